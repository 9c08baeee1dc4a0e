//! What analysis learned about a command, kept for its sandbox.

use std::path::PathBuf;

use leastwise_shell::{Breadth, Change, Invocation, Programs, RunPattern};

use crate::Effect;

#[derive(Clone, Debug, Default)]
pub struct Footprint {
    pub(crate) cwd: PathBuf,
    /// What was judged. A permit exists, so whatever asked has been approved.
    pub effects: Vec<Effect>,
    pub(crate) runs: Vec<Invocation>,
    pub(crate) writes: Vec<Written>,
    /// Names that may not be read, and whose details the command shows.
    pub(crate) looked_at: Vec<PathBuf>,
    /// The words of a program that the user started, and that no analysis looked at.
    pub(crate) command: Vec<String>,
    pub(crate) is_server: bool,
    pub(crate) undetermined: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Written {
    /// With no link in it.
    pub path: PathBuf,
    pub change: Change,
    /// A folder that is deleted whole, with any settings in it.
    pub discarded: bool,
}

impl Footprint {
    /// Whether the effects are all that the command does.
    pub(super) fn is_complete(&self) -> bool {
        self.command.is_empty()
            && !self.undetermined
            && !self.runs.iter().any(Invocation::is_opaque)
    }

    pub(super) fn only_reads(&self, programs: &Programs) -> bool {
        if !self.writes.is_empty() || !self.is_complete() {
            return false;
        }
        let readers = RunPattern::parse("@readers", programs).unwrap_or_default();
        let reads = |run| readers.iter().any(|reader| reader.matches(run, Breadth::Narrow));
        self.runs.iter().all(|run| run.is_implied() || reads(run))
    }

    /// Each program's name as written.
    pub(super) fn programs(&self) -> impl Iterator<Item = String> {
        let name = |run: &Invocation| Some(run.to_string().split(' ').next()?.to_owned());
        self.runs.iter().filter_map(name).chain(self.command.first().cloned())
    }
}
