//! The grants that would have let observed and approved calls pass. `docs/learn.md` has the rules.

mod choice;
mod edit;
mod evidence;
mod names;
mod need;
mod paths;
mod programs;
mod search;
mod tools;

use std::io;

use leastwise_core::Verdict;
use leastwise_core::policy::Stated;
use serde::Serialize;

pub use tools::Listed;

use super::rejudge::Rejudge;
use super::{Excerpt, PolicyText, Reading, Selection};
use evidence::Evidence;

#[derive(Default, Serialize)]
pub struct Proposal {
    /// The policy file with the grants in it.
    #[serde(skip)]
    pub text: String,
    pub grants: Vec<Grant>,
    /// Observed and approved calls that would still not pass.
    pub remaining: Vec<Remaining>,
    /// Grants that no call in the log used.
    pub unused: Vec<Stated>,
    pub calls: Totals,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Serialize)]
pub struct Grant {
    /// Its key in `[allow]`, or `tool`.
    pub verb: &'static str,
    pub pattern: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
    #[serde(flatten)]
    pub count: Count,
    /// How many different things it was needed for, and the first few.
    pub distinct: usize,
    pub examples: Vec<String>,
    /// What it allows beyond the obvious.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// Of calls.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Count {
    pub observed: u64,
    pub approved: u64,
}

#[derive(Serialize)]
pub struct Remaining {
    #[serde(flatten)]
    pub excerpt: Excerpt,
    #[serde(flatten)]
    pub count: Count,
    pub decision: Verdict,
    /// What the gate would say.
    pub reason: String,
    pub rule: Option<String>,
    /// Why nothing is proposed for it.
    pub why: String,
}

#[derive(Default, Serialize)]
pub struct Totals {
    /// The decisions in the log that were made under this policy file.
    pub logged: u64,
    /// Observed or approved, and stopped by the policy as it stands.
    pub wanted: u64,
    /// Those of them that pass under the proposal.
    pub passing: u64,
    /// Rejected or never answered, and checked to be still stopped.
    pub barred: u64,
    /// Denied while the gate was enforcing, and so evidence of nothing.
    pub denied: u64,
}

impl Count {
    pub fn total(self) -> u64 {
        self.observed + self.approved
    }

    fn add(&mut self, other: Self) {
        self.observed += other.observed;
        self.approved += other.approved;
    }
}

/// `broad` lets it propose grants that amount to running anything.
pub fn propose(subject: &PolicyText, selection: &Selection, broad: bool) -> io::Result<Proposal> {
    let mut rejudge = Rejudge::new(subject, selection.state(subject));
    let (evidence, reading) = Evidence::gather(subject, selection, &mut rejudge)?;
    let mut proposal = search::run(subject, &rejudge, &evidence.samples, broad)?;
    if evidence.logged > 0 {
        proposal.unused = evidence.coverage.unreached(&subject.policy);
        proposal.unused.retain(|stated| stated.decision == Verdict::Allow);
    }
    let calls = Totals { logged: evidence.logged, denied: evidence.denied, ..proposal.calls };
    Ok(Proposal { calls, reading, ..proposal })
}

/// An entry for each listed tool that the policy does not declare. Each asks on every call.
pub fn draft(subject: &PolicyText, listed: &[Listed]) -> io::Result<Proposal> {
    let entries = listed.iter().filter_map(|tool| tools::Entry::listed(&subject.policy, tool));
    let entries: Vec<_> = entries.collect();
    let text = tools::declare(&subject.text, &entries)?;
    subject.check(&text)?;
    let grants = entries.iter().map(|entry| entry.grant(Count::default())).collect();
    Ok(Proposal { text, grants, ..Proposal::default() })
}
