//! Lays the binary out so that a start touches few of its pages.

use std::env::var;
use std::process::Command;

/// An older loader does not know the packed form.
const FIRST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=hot.ld");
    // Every start reads the relocations, and packed they are a megabyte less.
    if var("HOST") == var("TARGET") && glibc().is_some_and(|version| version >= FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // A hook or a gateway runs a twentieth of the code. Scattered, that keeps half of it in memory.
    if var("PROFILE").is_ok_and(|profile| profile == "release") && takes_scripts() {
        let folder = var("CARGO_MANIFEST_DIR").unwrap_or_default();
        println!("cargo::rustc-link-arg-bins=-T{folder}/hot.ld");
        // The unwinder is linked in, so that a start loads one library less.
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,-lgcc_eh,--no-whole-archive");
    }
}

/// The default linkers do. One that the user has chosen, such as mold, may not.
fn takes_scripts() -> bool {
    var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu"))
        && var("RUSTC_LINKER").is_err()
        && !var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"))
}

fn glibc() -> Option<(u32, u32)> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&answer).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
