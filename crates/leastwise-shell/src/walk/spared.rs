//! The files that `git checkout .` and its like reach, but leave as they are.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Filter, Repository, Restored};
use crate::{Disk, limits};

/// Asked only about the few files that matter, since each is read whole.
pub struct Spared<'a> {
    disk: &'a dyn Disk,
    root: &'a Path,
    restores: Option<Restored>,
    hashes: OnceCell<HashMap<PathBuf, Vec<u8>>>,
}

impl<'a> Spared<'a> {
    /// `root` is the folder that is walked with `filter`.
    pub fn new(disk: &'a dyn Disk, root: &'a Path, filter: &Filter) -> Self {
        Self { disk, root, restores: filter.restores, hashes: OnceCell::new() }
    }

    /// Whether the file already holds what git would put there.
    pub fn contains(&self, file: &Path) -> bool {
        let Some(restores) = self.restores else { return false };
        let hashes = self.hashes.get_or_init(|| {
            let repository = Repository::enclosing(self.disk, self.root);
            repository.and_then(|found| found.hashes(self.disk, restores)).unwrap_or_default()
        });
        hashes.get(file).is_some_and(|hash| {
            self.disk.read(file, limits::FILE_BYTES).is_ok_and(|bytes| {
                let mut blob = sha1_smol::Sha1::from(format!("blob {}\0", bytes.len()));
                blob.update(&bytes);
                blob.digest().bytes() == **hash
            })
        })
    }
}
