//! The policy file, and noticing that a file has changed.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leastwise_core::policy::{Diagnostics, Layers, MAX_POLICY_BYTES, Places};
use leastwise_core::{Disk, Entry, Kind, Policy, RealDisk};

use crate::{Options, engines, places};

/// An editor may still be writing a file that changed this recently, and half a policy can be
/// valid and lack its `[deny]`.
const SETTLE: Duration = Duration::from_millis(100);
const MAX_SETTLES: usize = 20;

/// Why a gate could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is not UTF-8; save it again in that encoding", .0.display())]
    Encoding(PathBuf),
    #[error("there is no home folder to keep the log in; name a state folder")]
    NoState,
    /// The policy has faults, which the text shows.
    #[error(transparent)]
    Invalid(
        #[doc(hidden)]
        #[from]
        Diagnostics,
    ),
}

/// Files, each with its stamp from just before it was read.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Watched(Vec<(PathBuf, Option<Stamp>)>);

/// The real disk, which notes each file that is read.
#[derive(Default)]
struct Watching(RefCell<Watched>);

/// Differs whenever a file has been edited or replaced.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Stamp {
    identity: (u64, u64),
    size: u64,
    changed: (i64, i64),
    modified: SystemTime,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = std::fs::metadata(path).ok()?;
        Some(Self {
            identity: (file.dev(), file.ino()),
            size: file.size(),
            changed: (file.ctime(), file.ctime_nsec()),
            modified: file.modified().ok()?,
        })
    }

    /// While it is fresh, a further edit may share its time, as file clocks are coarse.
    pub fn is_fresh(self) -> bool {
        self.modified.elapsed().is_ok_and(|age| age < SETTLE)
    }

    /// The stamp, once the file has stopped changing.
    pub fn settled(path: &Path) -> Option<Self> {
        let mut stamp = Self::of(path);
        for _ in 0..MAX_SETTLES {
            if stamp.is_some_and(|stamp| !stamp.is_fresh()) {
                break;
            }
            std::thread::sleep(SETTLE);
            if std::mem::replace(&mut stamp, Self::of(path)) == stamp {
                break;
            }
        }
        stamp
    }
}

impl Watched {
    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }

    /// Waits until each file has stopped changing. False if all are as they were after all.
    pub fn settle(&self) -> bool {
        self.0.iter().filter(|(path, stamp)| Stamp::settled(path) != *stamp).count() > 0
    }
}

impl Disk for Watching {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        RealDisk.entry(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        RealDisk.list(folder)
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let Watched(files) = &mut *self.0.borrow_mut();
        // A bundle's copy is looked for again once it has been fetched.
        files.retain(|(known, stamp)| known != file || stamp.is_some());
        files.push((file.into(), Stamp::of(file)));
        RealDisk.read(file, limit)
    }

    fn ignores_case(&self, path: &Path) -> bool {
        RealDisk.ignores_case(path)
    }
}

pub(crate) fn locate(options: &Options) -> Result<Places, OpenError> {
    let absolute = |path: &Path| std::path::absolute(path).map_err(unreadable(path));
    let policy = absolute(&options.policy)?;
    let root = options.root.as_deref().or(policy.parent()).unwrap_or(Path::new("/"));
    let blamed = options.root.as_ref().unwrap_or(&options.policy);
    Ok(Places {
        root: root.canonicalize().map_err(unreadable(blamed))?,
        state: absolute(&options.state)?,
        home: places::home(),
        binary: std::env::current_exe().ok(),
        policy,
    })
}

/// The policy, and the files whose change calls for loading it again, also after a failure.
pub(crate) fn load(places: &Places, layers: &Layers) -> (Result<Policy, OpenError>, Watched) {
    let disk = Watching::default();
    let loaded = text(places, &disk).and_then(|text| parse(&text, places, layers, &disk));
    let mut watched = disk.0.take();
    if let Ok(policy) = &loaded {
        watched.0.retain(|(path, _)| policy.parts().iter().any(|part| part.path == *path));
    }
    (loaded, watched)
}

/// Every policy is made here, also one that `replay` or `learn` holds only as text.
pub(crate) fn parse(
    text: &str,
    places: &Places,
    layers: &Layers,
    disk: &dyn Disk,
) -> Result<Policy, OpenError> {
    Ok(engines::complete(&|| Policy::load_with(text, places.clone(), layers.clone(), disk))?)
}

/// It allows nothing if it names any.
#[cfg(feature = "cedar")]
pub(crate) fn without_engines(places: &Places) -> Result<Policy, OpenError> {
    Ok(Policy::load(&text(places, &RealDisk)?, places.clone(), &RealDisk)?)
}

fn text(places: &Places, disk: &dyn Disk) -> Result<String, OpenError> {
    let bytes = disk.read(&places.policy, MAX_POLICY_BYTES).map_err(unreadable(&places.policy))?;
    String::from_utf8(bytes).map_err(|_| OpenError::Encoding(places.policy.clone()))
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> OpenError {
    move |cause| OpenError::Unreadable { path: path.to_owned(), cause }
}
