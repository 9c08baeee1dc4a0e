//! Reaching a judged path without following a link.
//!
//! The gate resolved the path, so a link anywhere in it now was put there since the decision. Each
//! name is opened relative to the handle of the folder before it, which leaves no gap to race.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// Passing through a folder should not need the right to list it.
#[cfg(target_os = "linux")]
const PASS: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
const PASS: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

pub struct Folder(pub OwnedFd);

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Missing {
    Fail,
    Create,
}

impl Folder {
    /// The folder that holds `path`, and the name within it.
    pub fn holding(path: &Path, missing: Missing) -> io::Result<(Self, &OsStr)> {
        let mut parts = path.components();
        let unresolved = || io::Error::other("the path is not absolute and resolved");
        if parts.next() != Some(Component::RootDir) {
            return Err(unresolved());
        }
        let mut folder = Self(fs::open("/", PASS | NO_LINK, Mode::empty())?);
        let mut last = None;
        for part in parts {
            let Component::Normal(name) = part else { return Err(unresolved()) };
            if let Some(parent) = last.replace(name) {
                folder = folder.enter(parent, missing)?;
            }
        }
        Ok((folder, last.unwrap_or(OsStr::new("."))))
    }

    /// What `name` is, without opening it. A link is an error.
    pub fn inspect(&self, name: &OsStr) -> io::Result<Stat> {
        let stat = fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Symlink => {
                Err(io::Error::other("part of the path became a link after it was checked"))
            }
            _ => Ok(stat),
        }
    }

    /// Never blocks, even on a pipe.
    pub fn open(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        self.open_with(name, flags, Mode::empty()).map(File::from)
    }

    pub fn create_new(&self, name: &OsStr, mode: Mode) -> io::Result<File> {
        self.open_with(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode).map(File::from)
    }

    fn enter(&self, name: &OsStr, missing: Missing) -> io::Result<Self> {
        let open = || self.open_with(name, PASS, Mode::empty()).map(Self);
        match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && missing == Missing::Create => {
                match fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => open(),
                    Err(error) => Err(error.into()),
                }
            }
            other => other,
        }
    }

    fn open_with(&self, name: &OsStr, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
        // Systems differ in the error that they give for a link, so look.
        fs::openat(&self.0, name, flags | NO_LINK, mode).map_err(|error| match error {
            Errno::LOOP | Errno::NOTDIR => self.inspect(name).err().unwrap_or(error.into()),
            _ => error.into(),
        })
    }
}
