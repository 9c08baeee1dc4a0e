//! The steps of a task's call, shared by the Rust drivers and the Python ones.
//!
//! Each stage that is dropped unfinished leaves the log and the queue as a cancellation would.

use std::sync::Arc;
use std::time::Duration;

use leastwise_core::json::Json;
use leastwise_core::{Caller, Code, Decision, RecordRef};

use super::Task;
use crate::{
    Answer, Answerer, ApprovalError, Found, Gate, Held, Outcome, Paused, Permit, Request, Step,
};

#[must_use]
pub enum Stage {
    Run(Running),
    Stop(Decision),
    Lookup(Lookup),
    Hold(Hold),
}

/// A permit that is sure to be finished.
pub struct Running {
    gate: Arc<Gate>,
    permit: Option<Box<Permit>>,
}

/// A call that waits for a record.
pub struct Lookup {
    running: Running,
    paused: Box<Paused>,
}

/// A call that waits for a person.
pub struct Hold {
    gate: Arc<Gate>,
    held: Box<Held>,
    withdraws: bool,
}

impl Task {
    #[doc(hidden)]
    pub fn acting_as(self, caller: Caller) -> Self {
        Self { caller: Caller { conversation: self.caller.conversation, ..caller }, ..self }
    }

    /// Decides and records. Arguments that could not be read are a deny.
    #[doc(hidden)]
    pub fn begin(&self, tool: &str, args: Result<Json, String>) -> Stage {
        match self.to_call(tool, args) {
            Ok(call) => Stage::of(&self.gate, self.gate.decide(call)),
            Err(cause) => Stage::Stop(self.gate.refuse(&self.caller, Some(tool), &cause)),
        }
    }

    /// A person has rejected this call, whatever the policy would say of it now.
    #[doc(hidden)]
    pub fn reject(&self, tool: &str, args: Result<Json, String>, note: Option<&str>) -> Decision {
        match self.to_call(tool, args) {
            Ok(call) => self.gate.reject(&call, note),
            Err(cause) => self.gate.refuse(&self.caller, Some(tool), &cause),
        }
    }

    /// The error is the first record for which `find` gave `None`.
    #[doc(hidden)]
    pub fn check_finding(
        &self,
        tool: &str,
        args: Result<Json, String>,
        find: impl FnMut(&RecordRef) -> Option<Found>,
    ) -> Result<Decision, RecordRef> {
        match self.to_call(tool, args) {
            Ok(call) => self.gate.check_finding(call, find),
            Err(cause) => Ok(malformed(&cause)),
        }
    }
}

impl Stage {
    fn of(gate: &Arc<Gate>, step: Step) -> Self {
        let running = |permit| Running { gate: Arc::clone(gate), permit: Some(Box::new(permit)) };
        match step {
            Step::Run(permit) => Self::Run(running(permit)),
            Step::Stop(decision) => Self::Stop(decision),
            Step::Lookup(permit, paused) => {
                Self::Lookup(Lookup { running: running(permit), paused: paused.into() })
            }
            Step::Hold(held) => {
                Self::Hold(Hold { gate: Arc::clone(gate), held: held.into(), withdraws: true })
            }
        }
    }
}

impl Running {
    /// `None` only while it is being dropped.
    pub fn permit(&self) -> Option<&Permit> {
        self.permit.as_deref()
    }

    /// Gives the result as JSON text if rows or secrets had to go, and `None` if it may be
    /// released as it is.
    pub fn succeed(mut self, result: Json) -> Result<Option<String>, Decision> {
        // Many tools return their structure as text.
        let inner = result.as_str().and_then(|text| Json::parse(text).ok());
        let inner = inner.filter(|inner| matches!(inner, Json::Object(_) | Json::Array(_)));
        let filters = self.permit().is_some_and(Permit::filters_result);
        let (wrapper, document) = match inner {
            Some(inner) => (Some(result), inner),
            None => (None, result),
        };
        let unfiltered = filters.then(|| document.clone());
        let mut documents = [document];
        self.finish(Outcome::Succeeded, &mut documents)?;
        let [document] = documents;
        let has_lost_rows = unfiltered.is_some_and(|unfiltered| unfiltered != document);
        let secrets = self.gate.secrets();
        if !has_lost_rows && secrets.is_empty() {
            return Ok(None);
        }
        let text = match wrapper {
            Some(_) if has_lost_rows => Json::String(document.to_string()).to_string(),
            Some(wrapper) => wrapper.to_string(),
            None => document.to_string(),
        };
        let redacted = secrets.redact_json(&text);
        Ok((has_lost_rows || redacted != text).then(|| redacted.into_owned()))
    }

    /// The tool ran, but what it returned cannot be checked for rows and secrets.
    pub fn withhold(mut self, cause: &str) -> Decision {
        let reason = format!("the tool ran, but its result is withheld: {cause}");
        let reason = self.gate.secrets().redact(&reason).into_owned();
        let finished = self.finish(Outcome::Failed(reason.clone()), &mut []);
        finished.err().unwrap_or_else(|| Decision::deny(Code::Unavailable, reason))
    }

    /// Gives the error without its secrets. A log that cannot be written has been reported.
    pub fn fail(mut self, error: &str) -> String {
        let _ = self.finish(Outcome::Failed(error.into()), &mut []);
        self.gate.secrets().redact(error).into_owned()
    }

    fn finish(&mut self, outcome: Outcome, documents: &mut [Json]) -> Result<(), Decision> {
        self.permit.take().map_or(Ok(()), |permit| self.gate.finish(*permit, outcome, documents))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let outcome = match std::thread::panicking() {
            true => Outcome::Failed("the tool panicked".into()),
            false => Outcome::Cancelled,
        };
        let _ = self.finish(outcome, &mut []);
    }
}

impl Lookup {
    pub fn record(&self) -> &RecordRef {
        self.paused.record()
    }

    pub fn resume(self, found: Found) -> Stage {
        let Self { mut running, paused } = self;
        let outcome = match &found {
            Found::Failed(cause) => Outcome::Failed(cause.clone()),
            Found::Record(_) | Found::Missing => Outcome::Succeeded,
        };
        match running.finish(outcome, &mut []) {
            Ok(()) => Stage::of(&running.gate, running.gate.resume(*paused, found)),
            Err(refusal) => Stage::Stop(refusal),
        }
    }
}

impl Hold {
    pub fn held(&self) -> &Held {
        &self.held
    }

    pub fn request(&self) -> Result<Request, ApprovalError> {
        self.gate.approvals().get(&Answerer::Owner, &self.held.id)
    }

    /// As the user, so the queue refuses it if the request names an approver. An answer that
    /// someone else gave first stands.
    pub fn answer(&self, answer: Answer) -> Result<(), ApprovalError> {
        match self.gate.approvals().answer(&Answerer::Owner, &self.held.id, answer) {
            Ok(_) | Err(ApprovalError::Settled(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Whether the request was settled in that time. A queue that cannot be read counts as
    /// settled, since deciding again then denies.
    pub fn wait(&self, at_most: Duration) -> bool {
        self.gate.approvals().wait(&self.held.id, at_most).unwrap_or(true)
    }

    /// Decides the same call again.
    pub fn retry(self) -> Stage {
        let gate = Arc::clone(&self.gate);
        Stage::of(&gate, gate.decide(*self.leave().call))
    }

    /// The request stays in the queue, for the identical call.
    pub fn leave(mut self) -> Held {
        self.withdraws = false;
        (*self.held).clone()
    }

    /// Asking has failed: the request is withdrawn, and the call denied.
    pub fn abandon(self, cause: &str) -> Decision {
        let reason = "this call needs a person's confirmation, and asking them failed";
        self.gate.abandon(&self.held.call, reason, cause)
    }

    /// A framework says that this call was approved, but no request was waiting for it.
    pub fn mismatch(self) -> Decision {
        let reason = "this call needs a person's confirmation, and the one that was given has \
            lapsed or was for other arguments; send the call again to ask afresh";
        self.gate.abandon(&self.held.call, reason, "it was resumed with no request waiting")
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.withdraws {
            // A failure has been reported.
            let _ = self.gate.approvals().withdraw(&self.held.id);
        }
    }
}

pub(super) fn malformed(cause: &str) -> Decision {
    Decision::deny(Code::Malformed, cause)
}
