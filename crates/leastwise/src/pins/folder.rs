//! Pins in the state folder: a file for each server, replaced whole under one lock.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use leastwise_core::{Disk, RealDisk};

use super::sheet::{MAX_BYTES, Sheet};
use super::{Scope, Store};
use crate::audit::folder::{LOCK_PATIENCE, at, create_private, if_present, lock, open_to_append};

pub struct Folder(PathBuf);

impl Folder {
    pub fn new(state: &Path) -> Self {
        Self(state.join("pins"))
    }

    /// An error if there is none.
    pub fn find(&self, scope: &Scope) -> io::Result<Sheet> {
        load(&self.path(scope))
    }

    /// Keeps a copy of a sheet that lives elsewhere. One that cannot be made current is removed.
    pub fn mirror(&self, scope: &Scope, text: Option<&str>) {
        let path = self.path(scope);
        let is_current = |text: &str| {
            RealDisk.read(&path, MAX_BYTES as _).is_ok_and(|kept| kept == text.as_bytes())
                || create_private(&self.0).and_then(|()| self.replace(&path, text)).is_ok()
        };
        if !text.is_some_and(is_current) {
            let _ = std::fs::remove_file(&path);
        }
    }

    fn path(&self, scope: &Scope) -> PathBuf {
        self.0.join(scope.key()).with_extension("json")
    }

    fn replace(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        Ok(())
    }
}

impl Store for Folder {
    fn read(&self, scope: &Scope) -> io::Result<Sheet> {
        Ok(if_present(self.find(scope))?.unwrap_or_else(|| Sheet::empty(scope)))
    }

    fn update(
        &self,
        scope: &Scope,
        edit: &mut dyn FnMut(&mut Sheet) -> io::Result<()>,
    ) -> io::Result<()> {
        create_private(&self.0)?;
        let (path, lock_path) = (self.path(scope), self.0.join("lock"));
        let held = open_to_append(&lock_path)?;
        lock(Instant::now() + LOCK_PATIENCE, || held.try_lock())
            .map_err(|error| at(&lock_path)(error.kind().into()))?;
        let mut sheet = self.read(scope)?;
        edit(&mut sheet)?;
        sheet.text().and_then(|text| self.replace(&path, &text)).map_err(at(&path))
    }

    fn sheets(&self) -> io::Result<Vec<io::Result<Sheet>>> {
        let mut sheets = Vec::new();
        for entry in if_present(fs_err::read_dir(&self.0))?.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                sheets.push(load(&path));
            }
        }
        Ok(sheets)
    }
}

fn load(path: &Path) -> io::Result<Sheet> {
    RealDisk.read(path, MAX_BYTES as _).and_then(|bytes| Sheet::parse(&bytes)).map_err(at(path))
}
