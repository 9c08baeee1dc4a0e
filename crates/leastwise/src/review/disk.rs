//! The disk as a past call found it, as far as the log shows.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::Path;

use leastwise_core::{Disk, Entry, Kind, RealDisk, Verb};

use super::past::Past;

/// Names that are remembered, so that memory does not grow with the log.
const MAX_NAMES: usize = 150_000;

/// How to fill in what a line does not say. In each, the links are those of the line.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Sight {
    /// With what is there today.
    Today,
    /// And with the line's paths, where they have vanished.
    Restored,
    /// A folder holds only the line's paths.
    Logged,
    /// And what the call only wrote was not there yet.
    Unwritten,
}

/// Today's disk, asked about each path once.
#[derive(Default)]
pub(super) struct Today {
    entries: RefCell<HashMap<OsString, Entry>>,
    lists: RefCell<HashMap<OsString, Vec<(OsString, Kind)>>>,
    names: Cell<usize>,
}

pub(super) struct Then<'a> {
    pub today: &'a Today,
    pub past: &'a Past,
    pub sight: Sight,
}

impl Sight {
    pub const ALL: [Self; 4] = [Self::Today, Self::Restored, Self::Logged, Self::Unwritten];
}

impl Today {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        if let Some(entry) = self.entries.borrow().get(path.as_os_str()) {
            return Ok(entry.clone());
        }
        let entry = RealDisk.entry(path)?;
        self.make_room(1 + path.as_os_str().len() / 32);
        self.entries.borrow_mut().insert(path.into(), entry.clone());
        Ok(entry)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        if let Some(children) = self.lists.borrow().get(folder.as_os_str()) {
            return Ok(children.clone());
        }
        let children = RealDisk.list(folder)?;
        self.make_room(2 + children.len());
        self.lists.borrow_mut().insert(folder.into(), children.clone());
        Ok(children)
    }

    fn make_room(&self, names: usize) {
        if self.names.get() + names > MAX_NAMES {
            self.entries.borrow_mut().clear();
            self.lists.borrow_mut().clear();
            self.names.set(0);
        }
        self.names.set(self.names.get() + names);
    }
}

impl Then<'_> {
    fn links(&self) -> impl Iterator<Item = &Path> {
        self.past.links.iter().map(|(link, _)| &**link)
    }

    /// What the line shows `path` to have been, if it names it or something beneath it.
    fn logged(&self, path: &Path) -> Option<Entry> {
        let named = || self.past.paths().map(|(_, named)| named);
        let is_above = |other: &Path| other != path && other.starts_with(path);
        if named().any(is_above) || self.past.call.cwd.iter().any(|cwd| cwd.starts_with(path)) {
            return Some(Entry::Folder);
        }
        named().any(|named| named == path).then_some(Entry::File)
    }
}

impl Disk for Then<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        if let Some((_, target)) = self.past.links.iter().find(|(link, _)| link == path) {
            return Ok(Entry::Link(target.clone()));
        }
        if self.links().any(|link| link.starts_with(path)) {
            return Ok(Entry::Folder);
        }
        let today = self.today.entry(path);
        if self.sight == Sight::Today && !matches!(today, Ok(Entry::Link(_))) {
            return today;
        }
        let was_read = || self.past.paths().any(|named| named == (Verb::Read, path));
        match self.logged(path) {
            Some(Entry::File) if self.sight == Sight::Unwritten && !was_read() => {
                Ok(Entry::Missing)
            }
            Some(Entry::File) if matches!(today, Ok(Entry::Folder)) => today,
            Some(entry) => Ok(entry),
            None => today,
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        let mut children = match self.sight {
            Sight::Today => return self.today.list(folder),
            Sight::Restored => self.today.list(folder).unwrap_or_default().into_iter().collect(),
            Sight::Logged | Sight::Unwritten => BTreeMap::new(),
        };
        let named = self.past.paths().map(|(_, named)| named).chain(self.links());
        for name in named.filter_map(|path| path.strip_prefix(folder).ok()?.iter().next()) {
            let kind = match self.entry(&folder.join(name))? {
                Entry::Missing => continue,
                Entry::File => Kind::File,
                Entry::Folder => Kind::Folder,
                Entry::Link(_) => Kind::Link,
            };
            children.insert(name.to_owned(), kind);
        }
        Ok(children.into_iter().collect())
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        RealDisk.read(file, limit)
    }

    fn ignores_case(&self, path: &Path) -> bool {
        RealDisk.ignores_case(path)
    }
}
