//! Answering a question about a call that someone else may make.

use leastwise_core::{Call, Decision, Principal};
use serde::Serialize;

use super::{Case, Gate, new_id};
use crate::events::DecisionEvent;

#[derive(Serialize)]
struct CheckEvent<'a> {
    #[serde(flatten)]
    decision: DecisionEvent<'a>,
    asked_by: &'a Principal,
}

impl Gate {
    /// As [`Gate::check`], and records that `asker` was told. It makes no permit.
    #[doc(hidden)]
    pub fn advise(&self, call: Call, asker: &Principal) -> Decision {
        let mut case = Case::new(new_id(), call, self.policy());
        let decision = self.without_lookups(&mut case);
        let event = DecisionEvent::new(&case.id, &case.call, &decision, &case.policy, self.mask());
        let event = event.through(&case.plan.links, self.mask());
        let event = CheckEvent { decision: event.knowing(&case.facts), asked_by: asker };
        self.record("check", &event, &case.policy).err().unwrap_or(decision)
    }
}
