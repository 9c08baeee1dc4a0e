//! Spares a load from looking at the same folders again for each pattern beneath them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use leastwise_shell::{Disk, Entry, Kind};

pub(super) struct Remembered<'a> {
    disk: &'a dyn Disk,
    entries: RefCell<BTreeMap<OsString, Entry>>,
}

impl<'a> Remembered<'a> {
    pub fn new(disk: &'a dyn Disk) -> Self {
        Self { disk, entries: RefCell::default() }
    }
}

impl Disk for Remembered<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        if let Some(entry) = self.entries.borrow().get(path.as_os_str()) {
            return Ok(entry.clone());
        }
        let entry = self.disk.entry(path)?;
        self.entries.borrow_mut().insert(path.into(), entry.clone());
        Ok(entry)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        self.disk.list(folder)
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        self.disk.read(file, limit)
    }

    fn ignores_case(&self, path: &Path) -> bool {
        self.disk.ignores_case(path)
    }
}
