//! An empty folder that stands at a missing name, since a mount needs something to sit on.
//!
//! Git and most other tools pass over empty folders. Removing one would take the mount off it in
//! every other sandbox, so each holds a shared lock and the last to leave removes it. The sticky
//! bit marks it as ours, so one that outlives a crash is adopted and removed by the next run.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{self, AtFlags, CWD, FileType, FlockOperation, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::c_string;

const STICKY: u32 = 0o1000;
const ATTEMPTS: u32 = 2000;

pub struct Placeholder {
    parent: OwnedFd,
    name: CString,
    folder: OwnedFd,
}

/// The sticky bit means nothing on a folder that only its owner can write.
pub fn is_marked(mode: u32) -> bool {
    FileType::from_raw_mode(mode) == FileType::Directory && mode & (STICKY | 0o022) == STICKY
}

impl Placeholder {
    /// `None` if something real is there by now.
    pub fn hold(path: &Path) -> io::Result<Option<Self>> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
        let name = c_string(name)?;
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let parent = fs::openat2(
            CWD,
            parent,
            flags | OFlags::PATH,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )?;
        for _ in 0..ATTEMPTS {
            let made = match fs::mkdirat(&parent, &*name, Mode::from_raw_mode(STICKY | 0o755)) {
                Err(Errno::EXIST) => false,
                other => other.map(|()| true)?,
            };
            let folder = match fs::openat(&parent, &*name, flags, Mode::empty()) {
                Err(Errno::NOENT) => continue,
                Err(Errno::NOTDIR | Errno::LOOP) => return Ok(None),
                other => other?,
            };
            if !made && !is_marked(fs::fstat(&folder)?.st_mode) {
                return Ok(None);
            }
            match fs::flock(&folder, FlockOperation::NonBlockingLockShared) {
                Ok(()) if stands(&parent, &name, &folder) => {
                    return Ok(Some(Self { parent, name, folder }));
                }
                // Another run is removing it.
                Ok(()) | Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_micros(500)),
                Err(error) => return Err(error.into()),
            }
        }
        Err(io::Error::other("another process keeps it locked"))
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.parent.as_raw_fd(), self.folder.as_raw_fd()]
    }

    /// Allocates nothing, and may be repeated.
    pub fn release(&self) {
        let _ = fs::flock(&self.folder, FlockOperation::Unlock);
        if fs::flock(&self.folder, FlockOperation::NonBlockingLockExclusive).is_err() {
            return;
        }
        if stands(&self.parent, &self.name, &self.folder)
            && fs::unlinkat(&self.parent, &*self.name, AtFlags::REMOVEDIR) == Err(Errno::NOTEMPTY)
            && let Ok(found) = fs::fstat(&self.folder)
        {
            // Someone has put it to use, so it is an ordinary folder from now on.
            let _ = fs::fchmod(&self.folder, Mode::from_raw_mode(found.st_mode & !STICKY));
        }
        let _ = fs::flock(&self.folder, FlockOperation::Unlock);
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        self.release();
    }
}

/// Whether `name` is still this very folder.
fn stands(parent: &OwnedFd, name: &CString, folder: &OwnedFd) -> bool {
    let identity = |found: fs::Stat| (found.st_dev, found.st_ino);
    let named = fs::statat(parent, &**name, AtFlags::SYMLINK_NOFOLLOW).map(identity);
    named.is_ok() && named == fs::fstat(folder).map(identity)
}
