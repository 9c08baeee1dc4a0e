//! What a [`Task`](crate::Task) needs of its gate.

use std::path::PathBuf;
use std::sync::Arc;

use leastwise_core::{Call, Code, Decision, Ownership, RecordRef};

use super::{Case, Found, Gate, Options, Paused, new_id};
use crate::events::DecisionEvent;
use crate::{OpenError, places};

impl Options {
    /// With the state folder of the `leastwise` command: `LEASTWISE_STATE`, else the platform's.
    pub fn new(policy: impl Into<PathBuf>) -> Result<Self, OpenError> {
        let named = std::env::var_os("LEASTWISE_STATE").filter(|state| !state.is_empty());
        let state = named.map(PathBuf::from).or_else(places::default_state);
        Ok(Self { policy: policy.into(), state: state.ok_or(OpenError::NoState)?, root: None })
    }
}

impl Paused {
    pub(crate) fn record(&self) -> &RecordRef {
        &self.record
    }
}

impl Gate {
    /// Opens a policy with [`Options::new`]. Trouble is told on standard error.
    pub fn load(policy: impl Into<PathBuf>) -> Result<Arc<Self>, OpenError> {
        use std::io::Write;
        let mut gate = Self::open(Options::new(policy)?)?;
        gate.on_problem(|problem| drop(writeln!(std::io::stderr(), "leastwise: {problem}")));
        Ok(Arc::new(gate))
    }

    /// As [`Gate::check`]. `find` gives a record that only its lookup knows, or `None` to stop
    /// there, and the error is that record.
    pub(crate) fn check_finding(
        &self,
        call: Call,
        mut find: impl FnMut(&RecordRef) -> Option<Found>,
    ) -> Result<Decision, RecordRef> {
        let mut case = Case::new(String::new(), call, self.policy_unrecorded());
        loop {
            let record = match self.gather(&mut case) {
                Ok(mut decision) => {
                    self.forecast(&case, &mut decision);
                    return Ok(decision);
                }
                Err(record) => record,
            };
            let Some(found) = find(&record) else { return Err(record) };
            case.learn(record, found);
        }
    }

    /// Records a deny for a call whose driver has failed.
    pub(crate) fn abandon(&self, call: &Call, reason: &str, cause: &str) -> Decision {
        self.turn_down(call, Decision::deny(Code::Unavailable, reason).with_detail(cause))
    }

    /// Records a deny for a call that a person rejected outside the queue.
    pub(crate) fn reject(&self, call: &Call, note: Option<&str>) -> Decision {
        let note = note.map(|note| self.mask().text(note));
        self.turn_down(call, super::admission::rejected(note.as_deref()))
    }

    fn turn_down(&self, call: &Call, decision: Decision) -> Decision {
        let policy = self.policy();
        let id = new_id();
        let event = DecisionEvent::new(&id, call, &decision, &policy, self.mask());
        let recorded = self.record("decision", &event, &policy);
        let decision = recorded.err().unwrap_or(decision);
        (self.observe)(&decision);
        decision
    }
}

impl Case {
    pub(super) fn learn(&mut self, record: RecordRef, found: Found) {
        let ownership = match (found, self.policy.record(&record.kind)) {
            (Found::Record(fields), Some(kind)) => Ownership::Owner(kind.owner(&fields)),
            (Found::Failed(cause), _) => {
                self.trouble = Some(cause);
                Ownership::Unknown("the lookup failed; try again later".into())
            }
            _ => Ownership::Missing,
        };
        self.facts.owners.push((record, ownership));
    }
}
