//! What an analysis relied on: the rules that it met, and the links on the disk.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use leastwise_shell::{Disk, Entry, Invocation, Kind};

use super::Judge;
use crate::decision::Origin;
use crate::policy::RuleId;
use crate::{Caller, Policy};

const MAX_NOTED_LINKS: usize = 64;

#[derive(Default)]
pub struct Trace {
    /// The rules that matched, at any level, and the entries that describe the tool.
    pub reached: Vec<RuleId>,
    /// The programs that no rule allows.
    pub unlisted: Vec<Invocation>,
}

impl Trace {
    pub(crate) fn reach(trace: Option<&RefCell<Self>>, origin: &Origin, text: &str) {
        let Some(mut trace) = trace.map(RefCell::borrow_mut) else { return };
        if !trace.reached.iter().any(|known| known.origin == *origin && known.text == text) {
            trace.reached.push(RuleId { origin: origin.clone(), text: text.into() });
        }
    }
}

/// The top-level rules that a URL reaches.
pub fn trace_url(policy: &Policy, url: &str, disk: &dyn Disk) -> Trace {
    let (trace, caller) = (RefCell::default(), Caller::default());
    let mut judge = Judge::new(policy, &caller, &policy.tool(None, ""), disk);
    judge.levels.trace = Some(&trace);
    judge.fetch(url);
    trace.take()
}

/// Notes the links that are met, so that the call can be judged again once they have changed.
pub(super) struct Noting<'a> {
    pub disk: &'a dyn Disk,
    pub links: RefCell<Vec<(PathBuf, PathBuf)>>,
}

impl Disk for Noting<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let entry = self.disk.entry(path)?;
        if let Entry::Link(target) = &entry {
            let mut links = self.links.borrow_mut();
            if links.len() < MAX_NOTED_LINKS && !links.iter().any(|(known, _)| known == path) {
                links.push((path.into(), target.clone()));
            }
        }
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
