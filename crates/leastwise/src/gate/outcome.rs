//! What happens under a permit: further hops of a fetch, and its end.

use std::net::IpAddr;

use jiff::Timestamp;
use leastwise_core::engine::narrow_hop;
use leastwise_core::json::Json;
use leastwise_core::{
    Code, Decision, Ownership, RealDisk, RecordRef, Verdict, judge_address, judge_url,
};
use url::Url;

use super::Gate;
use crate::Permit;
use crate::events::{HopEvent, OutcomeEvent};

#[derive(Clone, Debug)]
pub enum Outcome {
    Succeeded,
    Failed(String),
    Cancelled,
}

impl Gate {
    /// Ends a permit, before its result is released.
    ///
    /// If [`Permit::filters_result`], pass every JSON document in the result, and release only
    /// those, as they are left. If [`Permit::notes_result`], pass them too, with plain text as a
    /// string. On an error, release nothing.
    #[doc(hidden)]
    pub fn finish(
        &self,
        permit: Permit,
        outcome: Outcome,
        documents: &mut [Json],
    ) -> Result<(), Decision> {
        // The tool may have read a secret file that was rotated while it ran.
        self.secrets.learn(permit.policy());
        let filtered = permit.filters_result().then(|| self.filter(&permit, documents)).transpose();
        let filtered = filtered.and_then(|dropped| {
            let Some(flow) = &permit.plan.flow else { return Ok(dropped) };
            let noted =
                self.note(permit.policy(), permit.caller(), &flow.labels, &outcome, documents);
            noted.map(|()| dropped).map_err(|_| "the gate cannot note what it holds".to_owned())
        });
        let (outcome, error) = match (&filtered, &outcome) {
            (Err(fault), _) => ("withheld", Some(fault)),
            (_, Outcome::Succeeded) => ("succeeded", None),
            (_, Outcome::Failed(error)) => ("failed", Some(error)),
            (_, Outcome::Cancelled) => ("cancelled", None),
        };
        let event = OutcomeEvent {
            id: permit.id(),
            tool: permit.tool(),
            outcome,
            error: error.map(|error| self.mask().text(error)),
            dropped: filtered.clone().ok().flatten(),
            ms: Some(permit.issued.elapsed().as_millis()),
        };
        let withheld = |why: &str| {
            Decision::deny(
                Code::Unavailable,
                format!("the tool ran, but its result is withheld: {why}"),
            )
        };
        self.record("outcome", &event, permit.policy())
            .map_err(|_| withheld("the audit log cannot be written"))?;
        filtered.map(drop).map_err(|fault| withheld(&fault))
    }

    /// Judges and records a redirect, and gives the URL to send. Nobody can be asked midway, so
    /// an `ask` is an error too.
    #[doc(hidden)]
    pub fn follow(&self, permit: &Permit, url: &str) -> Result<Url, Decision> {
        let (decision, parsed) = judge_url(permit.policy(), &permit.call, url, &RealDisk);
        let decision = permit.narrow_hop(decision);
        self.record(
            "hop",
            &HopEvent::new(permit, url, None, &decision, self.mask()),
            permit.policy(),
        )?;
        let passes = decision.verdict == Verdict::Allow || permit.policy().layers().observing;
        parsed.filter(|_| passes).ok_or(decision)
    }

    /// Judges an address that the host of an allowed `url` resolved to. A refusal is recorded.
    #[doc(hidden)]
    pub fn connect(&self, permit: &Permit, url: &Url, address: IpAddr) -> Result<(), Decision> {
        judge_address(permit.policy(), &permit.call, url, address, &RealDisk).or_else(|refusal| {
            let event = HopEvent::new(permit, url.as_str(), Some(address), &refusal, self.mask());
            self.record("hop", &event, permit.policy())?;
            Err(refusal)
        })
    }

    /// The most rows that any document lost; the documents are copies of one result.
    fn filter(&self, permit: &Permit, documents: &mut [Json]) -> Result<usize, String> {
        let policy = permit.policy();
        let mut from_file = |record: &RecordRef| {
            Some(self.records.owner(policy, record)?.unwrap_or_else(Ownership::Unknown))
        };
        documents.iter_mut().try_fold(0, |most, document| {
            let principal = &permit.caller().principal;
            Ok(permit.plan.filter_result(policy, principal, document, &mut from_file)?.max(most))
        })
    }
}

impl Permit {
    /// Lets the engines judge a further URL that the running call goes on to.
    pub(super) fn narrow_hop(&self, decision: Decision) -> Decision {
        narrow_hop(self.policy(), &self.call, &self.plan, Timestamp::now(), decision)
    }
}
