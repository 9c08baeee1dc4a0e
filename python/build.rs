//! Leaves the `leastwise` command where maturin collects it for the wheel.

use std::env::{var, var_os};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=LEASTWISE_BIN");
    println!("cargo::rerun-if-env-changed=PYO3_BUILD_EXTENSION_MODULE");
    if var_os("PYO3_BUILD_EXTENSION_MODULE").is_none() {
        return Ok(());
    }
    let out = PathBuf::from(var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let binary = match var_os("LEASTWISE_BIN") {
        Some(built) => built.into(),
        None => build(&out.join("target"))?,
    };
    println!("cargo::rerun-if-changed={}", binary.display());
    std::fs::copy(binary, out.join("leastwise"))?;
    Ok(())
}

/// For maturin run by hand. The outer cargo holds the usual folder, so all is compiled again.
fn build(folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../crates");
    let (profile, made) = match var("PROFILE")?.as_str() {
        "release" => ("wheel", "wheel"),
        _ => ("dev", "debug"),
    };
    let target = var("TARGET")?;
    let status = Command::new(var("CARGO")?)
        .args(["build", "--package", "leastwise-cli", "--profile", profile, "--target", &target])
        .env("CARGO_TARGET_DIR", folder)
        .env("CARGO_BUILD_BUILD_DIR", folder)
        .status()?;
    match status.success() {
        true => Ok(folder.join(target).join(made).join("leastwise")),
        false => Err("the leastwise command could not be built".into()),
    }
}
