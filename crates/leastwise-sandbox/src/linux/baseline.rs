//! What every program may read.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

const SYSTEM: [&str; 11] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/sys/devices/system/cpu",
];

/// `/etc` holds passwords and keys, which root could read, so only these parts are shown.
const SETTINGS: [&str; 23] = [
    "alternatives",
    "ca-certificates/extracted",
    "crypto-policies",
    "fonts",
    "gitconfig",
    "group",
    "java",
    "ld.so.cache",
    "localtime",
    "maven/logging",
    "maven/m2.conf",
    "os-release",
    "passwd",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/ca-bundle.pem",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

pub const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// What `/proc` tells about the host to its owner or to root, even with no capability.
pub const HOST_PROC_FILES: [&str; 4] =
    ["/proc/cmdline", "/proc/keys", "/proc/timer_list", "/proc/vmallocinfo"];

pub fn readable() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = SYSTEM.map(Into::into).into();
    paths.extend(SETTINGS.map(|name| format!("/etc/{name}").into()));
    // Debian keeps the settings of `java-17-openjdk-amd64` in `/etc/java-17-openjdk`.
    for runtime in fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten() {
        if let Some((name, _)) = runtime.file_name().to_string_lossy().rsplit_once('-')
            && name.ends_with("-openjdk")
        {
            paths.push(format!("/etc/{name}").into());
        }
    }
    paths
}

/// Settings kept among the system folders that are not for everyone to read.
pub fn secrets() -> Vec<PathBuf> {
    let mut secrets = Vec::new();
    let mut folders: Vec<PathBuf> = vec!["/usr/etc".into(), "/usr/local/etc".into()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(found) if found.mode() & 0o004 == 0 => secrets.push(entry.path()),
                Ok(found) if found.is_dir() => folders.push(entry.path()),
                _ => {}
            }
        }
    }
    secrets
}

pub fn hosts_file() -> String {
    let system = rustix::system::uname();
    format!("127.0.0.1 localhost {}\n::1 localhost\n", system.nodename().to_string_lossy())
}
