//! The lines that the gate writes to the log. `docs/audit.md` describes their fields.

use std::borrow::Cow;
use std::net::IpAddr;
use std::path::PathBuf;

use leastwise_core::budget::{Amount, Charge, Spent};
use leastwise_core::engine::Label;
use leastwise_core::flow::Known;
use leastwise_core::json::Object;
use leastwise_core::{Call, Decision, Facts, Ownership, Policy, Principal, RecordRef};
use serde::Serialize;

use crate::approvals::Answered;
use crate::mask::Mask;

#[derive(Serialize)]
pub(crate) struct DecisionEvent<'a> {
    id: &'a str,
    tool: Cow<'a, str>,
    args: Object,
    #[serde(flatten)]
    answer: Answer,
    principal: &'a Principal,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cwd: Option<Cow<'a, str>>,
    /// The arguments that the gate added or rewrote, as they were sent.
    #[serde(skip_serializing_if = "Object::is_empty")]
    sent: Object,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    facts: Vec<Fact<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow: Option<&'a Known>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    budgets: &'a [BudgetFact],
    /// The request that it waits for, or whose answer settled it.
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<&'a str>,
    /// It runs whatever the verdict, as the gate only observes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    waived: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    links: Vec<Link>,
    policy: &'a str,
    policy_file: Cow<'a, str>,
    /// A hook puts it on all of its lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    root: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    engines: &'a [Label],
    /// The call that a lookup serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<&'a str>,
}

/// A link as it stood, so that the call can be judged again once it has changed.
#[derive(Serialize)]
struct Link {
    path: String,
    target: String,
}

/// A counter as it stood before the call.
#[derive(Serialize)]
pub(crate) struct BudgetFact {
    #[serde(skip_serializing_if = "Option::is_none")]
    argument: Option<String>,
    limit: Amount,
    per: &'static str,
    used: Amount,
    cost: Amount,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct ApprovalEvent<'a> {
    request: &'a str,
    status: &'a str,
    tool: &'a str,
    principal: &'a Principal,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
    /// The call that spent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
}

#[derive(Serialize)]
pub(crate) struct HopEvent<'a> {
    id: &'a str,
    tool: &'a str,
    principal: &'a Principal,
    url: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<IpAddr>,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Serialize)]
pub(crate) struct OutcomeEvent<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ms: Option<u128>,
}

#[derive(Serialize)]
pub(crate) struct PolicyEvent<'a> {
    pub status: &'a str,
    pub file: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

#[derive(Serialize)]
struct Fact<'a> {
    #[serde(flatten)]
    record: &'a RecordRef,
    found: &'a Ownership,
}

impl<'a> DecisionEvent<'a> {
    pub fn new(
        id: &'a str,
        call: &'a Call,
        decision: &Decision,
        policy: &'a Policy,
        mask: Mask,
    ) -> Self {
        let mut args = call.args.clone();
        mask.object(&mut args);
        Self {
            id,
            tool: mask.text(&call.tool),
            args,
            answer: Answer::new(decision, mask),
            principal: &call.caller.principal,
            profile: call.caller.profile.as_deref(),
            server: call.server.as_deref(),
            cwd: call.cwd.as_ref().map(|cwd| cwd.to_string_lossy()),
            sent: Object::default(),
            facts: Vec::new(),
            flow: None,
            budgets: &[],
            request: None,
            waived: false,
            links: Vec::new(),
            policy: policy.hash(),
            policy_file: policy.file().to_string_lossy(),
            root: policy.layers().host.is_none().then(|| policy.root().to_string_lossy()),
            engines: policy.engine_labels(),
            parent: None,
        }
    }

    pub fn sending(mut self, supplied: &Object, judged: &Object, mask: Mask) -> Self {
        self.sent = changed(supplied, judged);
        mask.object(&mut self.sent);
        self
    }

    pub fn through(self, links: &[(PathBuf, PathBuf)], mask: Mask) -> Self {
        let text = |path: &PathBuf| mask.text(&path.to_string_lossy()).into_owned();
        let link = |(path, target): &(_, _)| Link { path: text(path), target: text(target) };
        Self { links: links.iter().map(link).collect(), ..self }
    }

    pub fn knowing(self, Facts { owners, flow, .. }: &'a Facts) -> Self {
        Self {
            facts: owners.iter().map(|(record, found)| Fact { record, found }).collect(),
            flow: flow.as_ref(),
            ..self
        }
    }

    pub fn waiving(self, waived: bool) -> Self {
        Self { waived, ..self }
    }

    pub fn serving(self, parent: Option<&'a str>) -> Self {
        Self { parent, ..self }
    }

    pub fn admitted(self, request: Option<&'a str>, budgets: &'a [BudgetFact]) -> Self {
        Self { request, budgets, ..self }
    }
}

/// The arguments that the gate added or rewrote.
pub(crate) fn changed(supplied: &Object, judged: &Object) -> Object {
    let before: std::collections::HashMap<_, _> = supplied.iter().collect();
    let mut changed = Object::default();
    for (key, value) in judged.iter().filter(|(key, value)| before.get(key) != Some(value)) {
        changed.insert(key, value.clone());
    }
    changed
}

impl BudgetFact {
    pub fn all(charges: &[Charge], usage: &[Vec<Spent>]) -> Vec<Self> {
        let fact = |(charge, spent): (&Charge, &Vec<Spent>)| Self {
            argument: charge.argument.clone(),
            limit: charge.budget.limit,
            per: charge.budget.period,
            used: Amount::total(spent),
            cost: charge.amount,
        };
        charges.iter().zip(usage).map(fact).collect()
    }
}

impl<'a> ApprovalEvent<'a> {
    pub fn new(request: &'a str, status: &'a str, tool: &'a str, principal: &'a Principal) -> Self {
        Self { request, status, tool, principal, by: None, note: None, id: None }
    }

    pub fn answered(self, answered: &'a Answered) -> Self {
        Self { by: answered.by.as_deref(), note: answered.note.as_deref(), ..self }
    }

    pub fn running(self, call: &'a str) -> Self {
        Self { id: Some(call), ..self }
    }
}

impl<'a> HopEvent<'a> {
    pub fn new(
        permit: &'a crate::Permit,
        url: &'a str,
        address: Option<IpAddr>,
        decision: &Decision,
        mask: Mask,
    ) -> Self {
        Self {
            id: permit.id(),
            tool: permit.tool(),
            principal: &permit.call.caller.principal,
            url: mask.text(url),
            address,
            answer: Answer::new(decision, mask),
        }
    }
}

impl Answer {
    fn new(decision: &Decision, mask: Mask) -> Self {
        let mut decision = decision.clone();
        let mut detail = decision.detail.take();
        let targets = decision.effects.iter_mut().map(|effect| &mut effect.target);
        targets.chain([&mut decision.reason]).chain(&mut detail).for_each(|text| mask.string(text));
        Self { decision, detail }
    }
}
