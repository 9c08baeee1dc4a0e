//! Pins in the state folder: a file for each server, replaced whole under one lock.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use leastwise_core::{Disk, RealDisk};
use serde::Deserialize;

use super::sheet::{Sheet, VERSION};
use super::{Scope, Store};
use crate::audit::folder::{LOCK_PATIENCE, at, create_private, if_present, lock, open_to_append};

const MAX_SHEET_BYTES: usize = 64 << 20;

pub struct Folder(PathBuf);

#[derive(Deserialize)]
struct Versioned {
    v: u64,
}

impl Folder {
    pub fn new(state: &Path) -> Self {
        Self(state.join("pins"))
    }

    fn path(&self, scope: &Scope) -> PathBuf {
        self.0.join(scope.key()).with_extension("json")
    }

    fn replace(&self, path: &Path, sheet: &Sheet) -> io::Result<()> {
        let text = serde_json::to_vec(sheet)?;
        if text.len() > MAX_SHEET_BYTES {
            return Err(io::Error::other(format!("over {} MiB", MAX_SHEET_BYTES >> 20)));
        }
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft.write_all(&text)?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        Ok(())
    }
}

impl Store for Folder {
    fn read(&self, scope: &Scope) -> io::Result<Sheet> {
        let sheet = if_present(load(&self.path(scope)))?;
        Ok(sheet.unwrap_or_else(|| Sheet::empty(scope)))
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
        self.replace(&path, &sheet).map_err(at(&path))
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
    let bytes = RealDisk.read(path, MAX_SHEET_BYTES as _).map_err(at(path))?;
    let damaged = |error| format!("it is damaged ({error}); delete it to pin its tools afresh");
    let sheet = match serde_json::from_slice(&bytes) {
        Ok(Versioned { v }) if v != VERSION => {
            Err(format!("its version, {v}, needs a newer leastwise"))
        }
        _ => serde_json::from_slice(&bytes).map_err(damaged),
    };
    sheet.map_err(|cause| at(path)(io::Error::new(io::ErrorKind::InvalidData, cause)))
}
