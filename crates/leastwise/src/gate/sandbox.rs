//! What the gate does for a program in the sandbox.

use std::net::IpAddr;

use leastwise_core::sandbox::{self, Bounds, Passage, Variables};
use leastwise_core::{Call, Decision, RealDisk, Verb, Verdict, plan_start};
use serde::Serialize;
use url::Url;

use super::{Case, Gate, Held, Step, new_id};
use crate::Permit;
use crate::events::HopEvent;

#[derive(Serialize)]
struct SandboxEvent<'a> {
    id: &'a str,
    tool: &'a str,
    warning: &'a str,
}

#[doc(hidden)]
impl Gate {
    /// Records the start of a program that the user or the policy chose, not the agent. No `run`
    /// rule applies to it: the sandbox is its bound.
    pub fn start(&self, mut call: Call, command: &[String]) -> Result<Permit, Decision> {
        let policy = self.policy();
        let plan = plan_start(&policy, &call, command, &RealDisk);
        call.args = plan.args.clone();
        match self.advance(Case::planned(new_id(), call, plan, policy)) {
            Step::Run(permit) | Step::Lookup(permit, _) => Ok(permit),
            Step::Stop(decision) | Step::Hold(Held { decision, .. }) => Err(decision),
        }
    }

    /// Judges and records what a running program asks the proxy for, and gives the URL.
    pub fn pass(&self, permit: &Permit, passage: Passage) -> Result<Url, Decision> {
        let (policy, call) = (permit.policy(), &permit.call);
        let (mut decision, mut url) =
            sandbox::judge_passage(policy, call, &permit.plan, passage, &RealDisk);
        // A tunnel hides the path, and may serve a URL that the engines have passed.
        let is_judged = |url: &Url| {
            let fetched = permit.effects.iter().filter(|effect| effect.verb == Verb::Fetch);
            let mut fetched = fetched.filter_map(|effect| Url::parse(&effect.target).ok());
            matches!(passage, Passage::Tunnel(_)) && fetched.any(|f| f.origin() == url.origin())
        };
        if policy.engine_settings().is_some() && !url.as_ref().is_some_and(is_judged) {
            decision = permit.narrow_hop(decision);
            url = url.filter(|_| decision.verdict == Verdict::Allow || policy.layers().observing);
        }
        let (Passage::Request(asked) | Passage::Tunnel(asked)) = passage;
        let target = decision.effects.first().map_or(asked, |effect| &effect.target);
        self.record("hop", &HopEvent::new(permit, target, None, &decision, self.mask()), policy)?;
        url.ok_or(decision)
    }

    /// Judges an address that the host of a passed `url` resolved to. A refusal is recorded.
    pub fn pass_to(&self, permit: &Permit, url: &Url, address: IpAddr) -> Result<(), Decision> {
        let policy = permit.policy();
        sandbox::judge_passage_address(policy, &permit.call, url, address, &RealDisk).or_else(
            |refusal| {
                self.record(
                    "hop",
                    &HopEvent::new(permit, url.as_str(), Some(address), &refusal, self.mask()),
                    policy,
                )?;
                Err(refusal)
            },
        )
    }

    /// Records, and tells the operator, that a sandbox held less than it should.
    pub fn warn(&self, permit: &Permit, warning: &str) {
        (self.report)(warning);
        let event = SandboxEvent { id: permit.id(), tool: permit.tool(), warning };
        let _ = self.record("sandbox", &event, permit.policy());
    }
}

#[doc(hidden)]
impl Permit {
    /// Works out the sandbox, given the gate's own variables. It may walk a large tree, so it
    /// borrows nothing and can go to another thread.
    pub fn bounds(&self) -> impl FnOnce(&Variables) -> Result<Bounds, String> + Send + use<> {
        let Call { tool, caller, server, .. } = &self.call;
        let call = Call {
            tool: tool.clone(),
            caller: caller.clone(),
            server: server.clone(),
            ..Call::default()
        };
        let (policy, footprint) = (self.policy.clone(), self.plan.footprint());
        move |host| sandbox::bounds(&policy, &call, &footprint, host, &RealDisk)
    }
}
