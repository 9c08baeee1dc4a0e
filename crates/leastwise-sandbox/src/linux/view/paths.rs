//! Paths that are absolute and in their one plain spelling, and so can be compared as bytes.
//! That is several times faster than by components, and still puts a folder before its children.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The path and each folder above it, the root included.
pub fn ancestors(path: &Path) -> impl Iterator<Item = &OsStr> {
    let bytes = path.as_os_str().as_bytes();
    let above = std::iter::successors(Some(bytes), |path| {
        let slash = path.iter().rposition(|byte| *byte == b'/').filter(|_| path.len() > 1)?;
        path.get(..slash.max(1))
    });
    above.map(OsStr::from_bytes)
}

pub fn parent(path: &Path) -> Option<&Path> {
    ancestors(path).nth(1).map(Path::new)
}
