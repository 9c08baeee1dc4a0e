//! The log's files in the state folder, and the lock that guards them.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

pub const LOG: &str = "audit.log";
pub const LOCK: &str = "audit.lock";

/// A process that was stopped while it held the lock must not make every other one hang.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A rotated file, named for the number of its last line.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub struct Segment {
    pub last_seq: u64,
    pub path: PathBuf,
}

impl Segment {
    pub fn new(state: &Path, last_seq: u64) -> Self {
        Self { last_seq, path: state.join(format!("audit.{last_seq:012}.log")) }
    }

    /// Oldest first.
    pub fn list(state: &Path) -> io::Result<Vec<Self>> {
        let mut segments = Vec::new();
        for entry in if_present(fs_err::read_dir(state))?.into_iter().flatten() {
            segments.extend(Self::named(entry?.path()));
        }
        segments.sort();
        Ok(segments)
    }

    pub fn named(path: PathBuf) -> Option<Self> {
        let number = path.file_name()?.to_str()?.strip_prefix("audit.")?.strip_suffix(".log")?;
        let segment = Self::new(path.parent()?, number.parse().ok()?);
        (segment.path == path).then_some(segment)
    }
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(at(folder))
}

pub fn open_to_append(path: &Path) -> io::Result<File> {
    open_regular(path, File::options().read(true).append(true).create(true).mode(0o600))
}

pub fn open_to_read(path: &Path) -> io::Result<File> {
    open_regular(path, File::options().read(true))
}

/// A device or a pipe in the log's place would swallow records, or block.
fn open_regular(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path);
    file.and_then(|file| match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("not a regular file")),
    })
    .map_err(at(path))
}

/// Repeats `attempt`, one of [`File`]'s `try_lock` methods, until the deadline.
pub fn lock(deadline: Instant, attempt: impl Fn() -> Result<(), TryLockError>) -> io::Result<()> {
    let mut pause = Duration::from_micros(10);
    loop {
        match attempt() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                let seconds = LOCK_PATIENCE.as_secs();
                let cause = format!("another process has held {LOCK} for {seconds} seconds");
                return Err(io::Error::new(ErrorKind::TimedOut, cause));
            }
            Err(TryLockError::WouldBlock) => thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(1));
    }
}

/// What stays the same when a file is renamed, and changes when it is replaced.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Names the file in an error.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
