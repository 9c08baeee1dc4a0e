//! The judge that the worst-case report puts its witnesses to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leastwise_core::json::Json;
use leastwise_core::policy::{Layers, MAX_POLICY_BYTES, Places, RecordSource};
use leastwise_core::threats::{self, Changes, Court, Report};
use leastwise_core::{
    Call, Decision, Disk, Entry, Facts, Kind, Ownership, Policy, Principal, Progress, RealDisk,
    analyse,
};

use super::Gate;
use crate::judge::judge;
use crate::source::{self, OpenError};

struct Hearing<'a> {
    gate: &'a Gate,
    reader: Option<&'a Principal>,
    /// Each record file's ids in order, so that a report names the same record each time.
    ids: RefCell<HashMap<PathBuf, Vec<String>>>,
}

/// The disk as an older policy reads it: a file that it names is taken from its own folder, if
/// that has one, and else from the root.
struct Beside<'a> {
    root: &'a Path,
    folder: Option<&'a Path>,
}

impl Gate {
    /// The worst that a tricked model can do. With a `reader`, only their own records are named.
    #[doc(hidden)]
    pub fn threats(&self, reader: Option<&Principal>) -> Report {
        threats::report(&self.policy_unrecorded(), &Hearing::new(self, reader))
    }

    /// What the policy grants that the one in the file `old` did not, from the same root.
    #[doc(hidden)]
    pub fn threats_against(&self, old: &Path) -> Result<Changes, OpenError> {
        let unreadable = |cause| OpenError::Unreadable { path: old.into(), cause };
        let path = std::path::absolute(old).map_err(unreadable)?;
        let bytes = RealDisk.read(&path, MAX_POLICY_BYTES).map_err(unreadable)?;
        let text = String::from_utf8(bytes).map_err(|_| OpenError::Encoding(old.into()))?;
        let hearing = Hearing::new(self, None);
        let old = hearing.load(&text, &path, &self.layers)?;
        Ok(threats::against(&old, &self.policy_unrecorded(), &hearing))
    }
}

impl<'a> Hearing<'a> {
    fn new(gate: &'a Gate, reader: Option<&'a Principal>) -> Self {
        Self { gate, reader, ids: RefCell::default() }
    }

    fn load(&self, text: &str, path: &Path, layers: &Layers) -> Result<Policy, OpenError> {
        let own = &self.gate.places;
        let disk = Beside { root: &own.root, folder: path.parent().filter(|_| path != own.policy) };
        source::parse(text, &Places { policy: path.into(), ..own.clone() }, layers, &disk)
    }
}

impl Court for Hearing<'_> {
    fn check(&self, policy: &Policy, call: &Call) -> Decision {
        let plan = analyse(policy, call, &RealDisk);
        let mut facts = Facts { now: Timestamp::now(), owners: Vec::new(), flow: None };
        loop {
            let record = match judge(policy, call, &plan, &facts) {
                Progress::Decided(decision) => return decision,
                Progress::Needs(record) => record.clone(),
            };
            let found = self.gate.records.owner(policy, &record).and_then(Result::ok);
            facts.owners.push((record, found.unwrap_or(Ownership::Unknown(String::new()))));
        }
    }

    fn record(
        &self,
        policy: &Policy,
        kind: &str,
        fits: &dyn Fn(&Json) -> bool,
    ) -> Option<(String, Json)> {
        let RecordSource::File(path) = &policy.record(kind)?.source else { return None };
        let records = self.gate.records.records(path).ok()?;
        let mut ids = self.ids.borrow_mut();
        let ids = ids.entry(path.clone()).or_insert_with(|| {
            let mut ids: Vec<String> = records.keys().cloned().collect();
            ids.sort_unstable();
            ids
        });
        ids.iter().find_map(|id| {
            records.get(id).filter(|row| fits(row)).map(|row| (id.clone(), row.clone()))
        })
    }

    fn reader(&self) -> Option<&Principal> {
        self.reader
    }

    fn reload(&self, policy: &Policy, layers: Layers) -> Option<Policy> {
        let own = policy.parts().first()?;
        self.load(&own.text, &own.path, &Layers { observing: false, ..layers }).ok()
    }

    fn mask(&self, text: &str) -> String {
        crate::mask_credentials(text).into()
    }

    fn disk(&self) -> &dyn Disk {
        &RealDisk
    }
}

impl Disk for Beside<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        RealDisk.entry(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        RealDisk.list(folder)
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let copy = self
            .folder
            .zip(file.strip_prefix(self.root).ok())
            .map(|(folder, name)| folder.join(name));
        RealDisk.read(copy.as_deref().filter(|copy| copy.is_file()).unwrap_or(file), limit)
    }

    fn ignores_case(&self, path: &Path) -> bool {
        RealDisk.ignores_case(path)
    }
}
