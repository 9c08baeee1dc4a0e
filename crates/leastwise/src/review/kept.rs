//! Earlier policies, from the texts that the state folder keeps by hash.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use leastwise_core::{Disk, Entry, Kind, RealDisk};

use crate::audit::kept_policy;

/// The state folders to look in.
#[derive(Clone, Default)]
pub(super) struct Kept(pub Vec<PathBuf>);

/// The real disk, with some files as they were.
#[derive(Default)]
pub(super) struct Parts {
    pub texts: Vec<(PathBuf, String)>,
    /// Files that are read from elsewhere, each with that place.
    pub moved: Vec<(PathBuf, PathBuf)>,
}

impl Kept {
    pub fn text(&self, hash: &str) -> Option<String> {
        self.0.iter().find_map(|state| kept_policy(state, hash))
    }

    /// The other files that a policy was loaded from, which its last lines name.
    pub fn parts(&self, hash: &str) -> Parts {
        let text = self.text(hash).unwrap_or_default();
        let named =
            text.lines().rev().map_while(|line| line.strip_prefix("# with ")?.split_once(' '));
        let mut parts: Vec<_> =
            named.filter_map(|(hash, path)| Some((path.into(), self.text(hash)?))).collect();
        parts.reverse();
        Parts { texts: parts, moved: Vec::new() }
    }
}

impl Parts {
    fn get(&self, file: &Path) -> Option<&str> {
        self.texts.iter().find(|(path, _)| path == file).map(|(_, text)| &**text)
    }

    fn place<'a>(&'a self, file: &'a Path) -> &'a Path {
        self.moved.iter().find(|(path, _)| path == file).map_or(file, |(_, place)| place)
    }
}

impl Disk for Parts {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        self.get(path).map_or_else(|| RealDisk.entry(path), |_| Ok(Entry::File))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        RealDisk.list(folder)
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        self.get(file)
            .map_or_else(|| RealDisk.read(self.place(file), limit), |text| Ok(text.into()))
    }

    fn ignores_case(&self, path: &Path) -> bool {
        RealDisk.ignores_case(path)
    }
}
