//! Keeps each conversation's memory for data flow: in the task itself, or else in the store.

use std::sync::PoisonError;
use std::time::Duration;

use jiff::Timestamp;
use leastwise_core::flow::{Conversation, Labels, Notes, Stakes};
use leastwise_core::json::Json;
use leastwise_core::{Call, Caller, Code, Decision, Policy};

use super::{Case, Gate, Outcome};
use crate::approvals::binding;
use crate::store::StoreError;

/// A host's session can be resumed long after it was left.
const NAMED_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);

#[doc(hidden)]
impl Gate {
    /// Adds a prompt's notes to the caller's conversation. Without `[flow]` it does nothing.
    pub fn tell(&self, caller: &Caller, notes: &Notes) -> Result<(), StoreError> {
        self.remember(&self.policy_unrecorded(), caller, notes)
    }

    /// Notes the result of a call that a host ran.
    pub fn overhear(
        &self,
        call: &Call,
        outcome: &Outcome,
        documents: impl FnOnce() -> Vec<Json>,
    ) -> Result<(), StoreError> {
        let policy = self.policy_unrecorded();
        let Some(labels) = policy.labels(None, &call.tool) else { return Ok(()) };
        self.note(&policy, &call.caller, &labels, outcome, &documents())
    }
}

impl Gate {
    pub(super) fn note(
        &self,
        policy: &Policy,
        caller: &Caller,
        labels: &Labels,
        outcome: &Outcome,
        documents: &[Json],
    ) -> Result<(), StoreError> {
        let notes = match outcome {
            Outcome::Succeeded => labels.read(documents, false),
            Outcome::Failed(error) if documents.is_empty() => {
                labels.read(&[(&**error).into()], true)
            }
            Outcome::Failed(_) => labels.read(documents, true),
            // Its progress may have been shown.
            Outcome::Cancelled => labels.read(&[], false),
        };
        self.remember(policy, caller, &notes)
    }

    fn remember(&self, policy: &Policy, caller: &Caller, notes: &Notes) -> Result<(), StoreError> {
        let Some(settings) = policy.flow() else { return Ok(()) };
        let life = match &caller.conversation {
            Conversation::Own(memory) => {
                memory.lock().unwrap_or_else(PoisonError::into_inner).absorb(notes);
                return Ok(());
            }
            Conversation::Named(_) => NAMED_LIFE,
            Conversation::User => settings.forget,
        };
        let store = self.store(policy);
        let kept = store.remember(&self.memory_key(policy, caller), notes, Timestamp::now(), life);
        // A hook is a process for each call, and would prune each time.
        if kept.is_ok() && (policy.layers().host.is_none() || notes.is_prompt()) {
            self.prune(&store);
        }
        kept.inspect_err(|error| (self.report)(&format!("cannot use the store: {error}")))
    }

    /// Adds what the memory says of the call to its facts. The error is a deny.
    pub(super) fn recall(&self, case: &mut Case) -> Result<(), Decision> {
        let Some(stakes) = case.stakes() else { return Ok(()) };
        let (policy, caller) = (&case.policy, &case.call.caller);
        let known = match &caller.conversation {
            Conversation::Own(own) => {
                own.lock().unwrap_or_else(PoisonError::into_inner).recall(stakes)
            }
            _ => {
                let key = self.memory_key(policy, caller);
                let memory = self.store(policy).memory(&key, case.facts.now).map_err(|error| {
                    (self.report)(&format!("cannot use the store: {error}"));
                    let reason = "the gate cannot recall what this agent has read, as its store \
                        is unavailable; try again later, or tell the user";
                    Decision::deny(Code::Unavailable, reason).with_detail(error.to_string())
                });
                memory?.recall(stakes)
            }
        };
        case.facts.flow = Some(known);
        Ok(())
    }

    fn memory_key(&self, policy: &Policy, caller: &Caller) -> String {
        let name = match &caller.conversation {
            Conversation::Named(name) => Some(name.as_str()),
            _ => None,
        };
        binding::holder(&self.name(policy), &caller.principal) + &binding::key([name])
    }
}

impl Case {
    pub(super) fn stakes(&self) -> Option<&Stakes> {
        self.plan.flow.as_ref()?.stakes.as_ref()
    }
}
