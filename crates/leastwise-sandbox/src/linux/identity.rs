//! Who the program is: the caller's own user, with no power over the sandbox.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Pid, getegid, geteuid};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use crate::Spec;

/// Makes ids mean the same inside the new user namespace as outside it.
pub fn map_ids(init: Pid) -> io::Result<()> {
    let write = |name: &str, text: &str| fs::write(format!("/proc/{init}/{name}"), text);
    write("setgroups", "deny")?;
    for (map, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        // Only root may map other users, and only with capabilities that a container may withhold.
        if !geteuid().is_root() || write(map, &every_id(map)?).is_err() {
            write(map, &format!("{own} {own} 1"))?;
        }
    }
    Ok(())
}

fn every_id(map: &str) -> io::Result<String> {
    let unchanged = |range: &str| {
        let mut fields = range.split_whitespace();
        let (first, count) = (fields.next()?, fields.nth(1)?);
        Some(format!("{first} {first} {count}\n"))
    };
    Ok(fs::read_to_string(format!("/proc/self/{map}"))?.lines().filter_map(unchanged).collect())
}

/// None, unless root is granted another user's files, as in a container with a mounted project.
pub fn needed_capabilities(spec: &Spec) -> CapabilitySet {
    let foreign = |path| fs::metadata(path).is_ok_and(|found| found.uid() != 0);
    let closed = |path| fs::metadata(path).is_ok_and(|found| found.mode() & 0o004 == 0);
    let needed = geteuid().is_root()
        && (spec.writable.iter().any(foreign)
            || spec.readable.iter().any(|path| foreign(path) && closed(path)));
    match needed {
        true => CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER,
        false => CapabilitySet::empty(),
    }
}

/// With `no_new_privs` set, no later `execve` brings any back, even for root.
pub fn drop_capabilities(except: CapabilitySet) -> Result<(), Errno> {
    let kept = capabilities(None)?.permitted & except;
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    rustix::thread::set_no_new_privs(true)
}
