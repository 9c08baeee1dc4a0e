//! The one door through which analysis looks at files.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What a path names, with a final link left unfollowed.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Entry {
    Missing,
    File,
    Folder,
    Link(PathBuf),
}

/// What a folder's child is. Devices, pipes and sockets count as files.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Link,
}

pub trait Disk {
    fn entry(&self, path: &Path) -> io::Result<Entry>;

    /// The children of a folder, in no order.
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>>;

    /// A regular file's bytes; an error if it holds more than `limit`.
    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>>;

    /// Whether the file system that holds `path` takes `a` and `A` for one name.
    fn ignores_case(&self, path: &Path) -> bool;
}

pub struct RealDisk;

impl Disk for RealDisk {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        match fs::symlink_metadata(path) {
            Ok(found) if found.is_symlink() => fs::read_link(path).map(Entry::Link),
            Ok(found) if found.is_dir() => Ok(Entry::Folder),
            Ok(_) => Ok(Entry::File),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Entry::Missing),
            // A single overlong name cannot exist. An overlong path can, behind a link.
            Err(error) if error.kind() == InvalidFilename && has_overlong_name(path) => {
                Ok(Entry::Missing)
            }
            Err(error) => Err(error),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        let describe = |child: io::Result<fs::DirEntry>| {
            let child = child?;
            let kind = match child.file_type()? {
                kind if kind.is_symlink() => Kind::Link,
                kind if kind.is_dir() => Kind::Folder,
                _ => Kind::File,
            };
            Ok((child.file_name(), kind))
        };
        fs::read_dir(folder)?.map(describe).collect()
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        // Opening a pipe would block.
        if !fs::metadata(file)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut bytes = Vec::new();
        fs::File::open(file)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            let limit = match limit.trailing_zeros() {
                20..64 => format!("{} MiB", limit >> 20),
                10..20 => format!("{} KiB", limit >> 10),
                _ => format!("{limit} bytes"),
            };
            let cause = format!("file too large: the limit is {limit}");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        Ok(bytes)
    }

    fn ignores_case(&self, path: &Path) -> bool {
        let identity = |path: &Path| fs::symlink_metadata(path).ok().map(|m| (m.dev(), m.ino()));
        let probe = |path: &Path| {
            let name = path.file_name()?.to_str()?;
            let other = [name.to_ascii_uppercase(), name.to_ascii_lowercase()]
                .into_iter()
                .find(|other| other != name)?;
            Some(Some(identity(path)?) == identity(&path.with_file_name(other)))
        };
        path.ancestors().find_map(probe).unwrap_or(false)
    }
}

fn has_overlong_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.len() > 1023)
        || (path.as_os_str().len() < 1024 && path.iter().any(|name| name.len() > 255))
}
