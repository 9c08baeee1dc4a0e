//! From a program's bounds to the running program. The benchmark compiles this file too.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::os::fd::OwnedFd;

use leastwise_core::sandbox::Bounds;
use leastwise_sandbox::{Child, Error, Layer, Spec};

use super::unguarded::Unguarded;

/// `accepted` is the policy's `accept_missing`.
pub fn launch(
    bounds: Bounds,
    argv: Vec<OsString>,
    accepted: &[&str],
    stdio: [OwnedFd; 3],
) -> Result<(Child, Unguarded), Error> {
    make_room(&bounds);
    let unguarded = Unguarded::new(&bounds);
    Ok((leastwise_sandbox::spawn(&spec(bounds, argv, accepted), stdio)?, unguarded))
}

/// If one cannot be made, the program meets the same obstacle and reports it.
fn make_room(bounds: &Bounds) {
    for folder in &bounds.make_folders {
        let _ = fs::create_dir_all(folder);
    }
    for file in &bounds.make_files {
        let _ = OpenOptions::new().write(true).create_new(true).open(file);
    }
}

fn spec(bounds: Bounds, argv: Vec<OsString>, accepted: &[&str]) -> Spec {
    let Bounds {
        cwd,
        home,
        home_files,
        env,
        readable,
        writable,
        hidden,
        looked_at,
        read_only,
        reserved,
        ..
    } = bounds;
    Spec {
        argv,
        env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        cwd,
        home,
        home_files,
        readable,
        writable,
        hidden,
        looked_at,
        read_only,
        reserved,
        proxy: true,
        unconfined_unix_sockets: accepted.contains(&"socket-scoping"),
        accept_missing: Layer::ALL
            .into_iter()
            .filter(|layer| accepted.contains(&layer.name()))
            .collect(),
    }
}
