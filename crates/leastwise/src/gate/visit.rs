//! A hook's process, which sees only the start of one call or only its end.

use std::borrow::Cow;

use leastwise_core::{Decision, Policy};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Gate, Outcome, new_id};
use crate::events::OutcomeEvent;

pub(super) struct Visit {
    session: String,
    /// The same in the process before the call and the one after it.
    id: String,
}

/// A line with what all of this gate's lines say.
#[derive(Serialize)]
pub(super) struct Marked<'a, F> {
    #[serde(flatten)]
    fields: &'a F,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    root: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    observe: bool,
}

#[doc(hidden)]
impl Gate {
    /// Ties this gate to one call of a host. `call` is whatever tells it from the session's others.
    pub fn visit(&mut self, session: &str, call: &str) {
        let digest = Sha256::digest(format!("{}:{session}{call}", session.len()));
        let bytes = digest.first_chunk().copied().unwrap_or_default();
        let id = uuid::Builder::from_custom_bytes(bytes).into_uuid().to_string();
        self.visit = Some(Visit { session: session.chars().take(200).collect(), id });
    }

    /// Records how the visited call ended, which the host alone saw.
    pub fn hear(&self, tool: &str, outcome: &Outcome, ms: Option<u128>) -> Result<(), Decision> {
        let policy = self.policy();
        let (outcome, error) = match outcome {
            Outcome::Succeeded => ("succeeded", None),
            Outcome::Failed(error) => ("failed", Some(self.mask().text(error))),
            Outcome::Cancelled => ("cancelled", None),
        };
        let (id, tool) = (&self.call_id(), &self.mask().text(tool));
        let event = OutcomeEvent { id, tool, outcome, error, dropped: None, ms };
        self.record("outcome", &event, &policy)
    }

    pub(super) fn call_id(&self) -> String {
        self.visit.as_ref().map_or_else(new_id, |visit| visit.id.clone())
    }

    pub(super) fn marked<'a, F>(&'a self, fields: &'a F, policy: &'a Policy) -> Marked<'a, F> {
        let host = policy.layers().host;
        Marked {
            fields,
            host: host.map(|host| host.name()),
            session: self.visit.as_ref().map(|visit| visit.session.as_str()),
            root: host.map(|_| policy.root().to_string_lossy()),
            observe: policy.layers().observing,
        }
    }
}
