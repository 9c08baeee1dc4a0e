//! Where a path really leads.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Disk, Entry};

/// The kernel gives up after as many.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Resolved {
    /// Absolute, with no link and no `..`, unless a final link was kept.
    pub real: PathBuf,
    /// What is there now.
    pub entry: Entry,
    /// The other names it went by on the way, one for each link followed.
    pub aliases: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    #[error("its links form a loop")]
    Loop,
    #[error("it is longer than {MAX_PATH_BYTES} bytes")]
    TooLong,
    #[error("it cannot be examined: {0}")]
    Disk(#[from] io::Error),
}

/// Follows an absolute path as the kernel would, and carries on past parts that do not exist.
pub fn resolve(disk: &dyn Disk, path: &Path, follow_last: bool) -> Result<Resolved, ResolveError> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(ResolveError::TooLong);
    }
    // A trailing slash makes the kernel follow a final link.
    let bytes = path.as_os_str().as_encoded_bytes();
    let follow_last = follow_last || bytes.ends_with(b"/") || bytes.ends_with(b"/.");

    let mut real = PathBuf::with_capacity(bytes.len());
    real.push("/");
    let mut entry = Entry::Folder;
    let mut aliases = Vec::new();
    let mut links = 0;
    let mut pending: Vec<Cow<OsStr>> = names(path).rev().map(Cow::Borrowed).collect();
    while let Some(name) = pending.pop() {
        if *name == *".." {
            real.pop();
            entry = disk.entry(&real)?;
            continue;
        }
        real.push(&name);
        if entry == Entry::Missing {
            continue;
        }
        entry = disk.entry(&real)?;
        let Entry::Link(target) = &entry else { continue };
        if pending.is_empty() && !follow_last {
            break;
        }
        links += 1;
        if links > MAX_LINKS {
            return Err(ResolveError::Loop);
        }
        // With `..` still to come, the link's name says nothing about the destination.
        if !pending.iter().any(|name| **name == *"..") {
            aliases.push(pending.iter().rev().fold(real.clone(), |path, name| path.join(name)));
        }
        real.pop();
        if target.is_absolute() {
            real.push("/");
        }
        pending.extend(names(target).rev().map(|name| name.to_owned().into()));
        entry = Entry::Folder;
    }
    Ok(Resolved { real, entry, aliases })
}

/// Applies `.` and `..` to the text of an absolute path, without looking at the disk.
pub fn collapse(path: &Path) -> PathBuf {
    let mut collapsed = PathBuf::with_capacity(path.as_os_str().len() + 1);
    collapsed.push("/");
    for name in names(path) {
        if name == ".." {
            collapsed.pop();
        } else {
            collapsed.push(name);
        }
    }
    collapsed
}

fn names(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    let names = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
    names.filter(|name| !matches!(name, [] | [b'.'])).map(OsStr::from_bytes)
}
