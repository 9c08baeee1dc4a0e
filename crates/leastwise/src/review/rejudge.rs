//! Judges a past call again, and says whether the answer can be trusted.
//!
//! A different answer is put down to the policy only if the policy that judged the call then,
//! given the same facts, still gives what the log holds.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use leastwise_core::budget::Spent;
use leastwise_core::{
    Code, Decision, Plan, Policy, Progress, Trace, Verdict, analyse_traced, plan_item,
};
use serde::Serialize;

use super::PolicyText;
use super::disk::{Sight, Then, Today};
use super::kept::Kept;
use super::past::Past;
use super::policies::Policies;
use crate::judge::judge;

const MAX_FORMER: usize = 8;

/// Why a call cannot be judged again.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    Masked,
    Owner,
    Budget,
    Flow,
    Disk,
    NotThePolicy,
    Unloadable,
}

pub(super) struct Judged {
    pub decision: Decision,
    pub trace: Trace,
    pub sight: Sight,
    pub doubt: Option<Doubt>,
}

pub(super) struct Rejudge<'a> {
    subject: &'a PolicyText,
    kept: Kept,
    today: Today,
    /// By hash.
    former: HashMap<String, Option<Policies>>,
}

impl Doubt {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Masked => "part of the arguments is masked or cut in the log",
            Self::Owner => "the log does not say who owned the record",
            Self::Budget => "the log does not say how much of the budget was used",
            Self::Flow => "the log does not say where the call's values came from",
            Self::Disk => "the files have changed since, in a way that the log does not show",
            Self::NotThePolicy => "something other than the policy refused it",
            Self::Unloadable => "the policy does not load in the root where it was made",
        }
    }
}

impl<'a> Rejudge<'a> {
    pub fn new(subject: &'a PolicyText, state: PathBuf) -> Self {
        let kept = Kept(vec![state, subject.places.state.clone()]);
        Self { subject, kept, today: Today::default(), former: HashMap::new() }
    }

    /// Another text in the policy file's place.
    pub fn as_if(&self, text: String) -> Policies {
        Policies::like(self.subject, text, self.kept.clone())
    }

    pub fn judge(&mut self, policies: &mut Policies, past: &Past) -> Judged {
        let judged = self.judge_in(policies, past, Sight::Today);
        let is_same = judged.decision.verdict == past.verdict;
        if judged.doubt == Some(Doubt::Unloadable)
            || (is_same && past.has_effects_of(&judged.decision))
        {
            return judged;
        }
        let (sight, doubt) = match self.reproduce(policies, past) {
            Ok(sight) => (sight, None),
            Err(_) if is_same && past.verdict == Verdict::Deny => return judged,
            Err(doubt) => (Sight::Today, Some(doubt)),
        };
        let judged =
            if sight == judged.sight { judged } else { self.judge_in(policies, past, sight) };
        Judged { doubt: doubt.or(judged.doubt), ..judged }
    }

    /// With no check against the log.
    pub fn judge_in(&self, policies: &mut Policies, past: &Past, sight: Sight) -> Judged {
        match policies.try_under(&past.setting) {
            Ok(policy) => self.judge_by(&policy, past, sight),
            Err(fault) => Judged {
                decision: Decision::deny(Code::Unavailable, fault),
                trace: Trace::default(),
                sight,
                doubt: Some(Doubt::Unloadable),
            },
        }
    }

    fn judge_by(&self, policy: &Policy, past: &Past, sight: Sight) -> Judged {
        let disk = Then { today: &self.today, past, sight };
        let (plan, trace) = match past.item() {
            Some(item) => (plan_item(policy, &past.call, item, &disk), Trace::default()),
            None => analyse_traced(policy, &past.call, &disk),
        };
        let (decision, doubt) = match judge(policy, &past.call, &plan, &past.facts) {
            Progress::Decided(decision)
                if decision.code == Code::Flow && past.facts.flow.is_none() =>
            {
                (decision, Some(Doubt::Flow))
            }
            Progress::Decided(decision) => budgeted(decision, &plan, past),
            Progress::Needs(_) => {
                (Decision::deny(Code::Unavailable, Doubt::Owner.explain()), Some(Doubt::Owner))
            }
        };
        Judged { decision, trace, sight, doubt }
    }

    /// The sight in which the call's own policy answers as it did.
    fn reproduce(&mut self, policies: &mut Policies, past: &Past) -> Result<Sight, Doubt> {
        if matches!(past.code, Some(Code::Malformed | Code::ToolChanged | Code::Unavailable)) {
            return Err(Doubt::NotThePolicy);
        }
        // A server's schema, a missing server and a revoked token refuse with no rule or effect.
        let is_bare =
            past.verdict == Verdict::Deny && past.rule.is_none() && past.effects.is_empty();
        let (Some(former), Some(policy)) = (self.former(past), policies.under(&past.setting))
        else {
            if is_bare && past.code == Some(Code::Argument) {
                return Err(Doubt::NotThePolicy);
            }
            let is_whole = |sight: &Sight| {
                let decision = self.judge_in(policies, past, *sight).decision;
                is_bare || decision.effects.is_empty() || past.has_effects_of(&decision)
            };
            return Sight::ALL.into_iter().find(is_whole).ok_or(Doubt::Disk);
        };
        let is_found_alike = |kind: &str| match (former.record(kind), policy.record(kind)) {
            (Some(then), Some(now)) => then.has_fields_of(now),
            _ => true,
        };
        if !past.facts.owners.iter().all(|(record, _)| is_found_alike(&record.kind)) {
            return Err(Doubt::Owner);
        }
        let agrees = |sight: &Sight| {
            let control = self.judge_by(&former, past, *sight).decision;
            // A bundle may have changed since, so only the effects can be compared.
            let is_engines = past.has_engines && !is_bare;
            (control.verdict == past.verdict || is_engines) && past.has_effects_of(&control)
        };
        let doubt = if is_bare { Doubt::NotThePolicy } else { Doubt::Disk };
        Sight::ALL.into_iter().find(agrees).ok_or(doubt)
    }

    fn former(&mut self, past: &Past) -> Option<Rc<Policy>> {
        if !self.former.contains_key(&past.policy) {
            if self.former.len() == MAX_FORMER {
                self.former.clear();
            }
            let mut places = self.subject.places.clone();
            places.policy = past.policy_file.as_ref().map_or(places.policy, Into::into);
            let is_current = past.policy == self.subject.policy.hash();
            let policies = Policies::former(&past.policy, places, self.kept.clone())
                .or_else(|| is_current.then(|| self.as_if(self.subject.text.clone())));
            self.former.insert(past.policy.clone(), policies);
        }
        self.former.get_mut(&past.policy)?.as_mut()?.under(&past.setting)
    }
}

/// Each budget is taken as it stood then, whatever earlier calls would now have cost.
fn budgeted(decision: Decision, plan: &Plan, past: &Past) -> (Decision, Option<Doubt>) {
    let mut doubt = None;
    for charge in plan.charges.iter().filter(|_| decision.verdict != Verdict::Deny) {
        let used = past
            .budgets
            .iter()
            .find(|used| used.argument == charge.argument && used.period == charge.budget.period);
        let spent = used.map(|used| Spent { amount: used.amount, until: past.facts.now });
        if let Err(mut refusal) = charge.fits(&past.call.tool, spent.as_slice()) {
            refusal.reason = format!(
                "it is over the limit of {} per {}",
                charge.budget.limit, charge.budget.period
            );
            refusal.effects = decision.effects.clone();
            refusal.undetermined = decision.undetermined;
            return (refusal, None);
        }
        // A call that flips for another cause is news, whatever its budget held.
        if used.is_none() && decision.verdict == past.verdict {
            doubt = Some(Doubt::Budget);
        }
    }
    (decision, doubt)
}
