//! The last two checks, budgets and confirmation, which need the store.

use jiff::Timestamp;
use leastwise_core::json::{Json, Object};
use leastwise_core::policy::Briefing;
use leastwise_core::text::{quote, visible};
use leastwise_core::{Call, Code, Decision, Verdict};

use super::{Case, Gate, Held, Step, new_id};
use crate::approvals::{Answered, Body, Request, Status, binding};
use crate::events::{ApprovalEvent, BudgetFact, changed};
use crate::store::{Admission, Application, Counter, Receipt, Row, StoreError, Usage};

/// What the store made of a call.
#[derive(Default)]
pub(super) struct Admitted {
    pub request: Option<String>,
    pub held: Option<Held>,
    /// Who gave the approval that was spent.
    pub approval: Option<Answered>,
    pub receipt: Option<Receipt>,
    pub budgets: Vec<BudgetFact>,
}

impl Gate {
    /// As [`Gate::decide`], for a front door that has a prompt of its own. An `ask` that names
    /// no approver comes back as [`Step::Stop`] and joins no queue. It is charged to its budgets,
    /// since the gate will not hear the answer.
    #[doc(hidden)]
    pub fn decide_asking_host(&self, call: Call) -> Step {
        self.advance(Case { host_asks: true, ..Case::new(self.call_id(), call, self.policy()) })
    }

    /// Changes `decision` to what the budgets and the queue make of it.
    pub(super) fn admit(&self, case: &Case, decision: &mut Decision) -> Admitted {
        let mut admitted = Admitted::default();
        if !case.needs_store(decision) {
            return admitted;
        }
        let Case { call, policy, .. } = case;
        let (store, name) = (self.store(policy), self.name(policy));
        let holder = binding::holder(&name, &call.caller.principal);
        let counters = case.counters(&holder);
        let briefing = case.briefing(decision);
        let application = (briefing.as_ref())
            .map(|briefing| self.application(case, name, decision, briefing))
            .transpose();
        let settled = application.and_then(|application| {
            let id = application.as_ref().map_or("", |application| &application.id);
            let tool = self.mask().text(&call.tool);
            let event = ApprovalEvent::new(id, "requested", &tool, &call.caller.principal);
            let record = || self.record_approval(&event, policy);
            store.admit(&holder, &counters, application.as_ref(), Timestamp::now, record)
        });
        let (admission, usage) = match settled {
            Ok(settled) => settled,
            Err(error) => {
                overrule(decision, self.unavailable(&error));
                return admitted;
            }
        };
        self.prune(&store);
        admitted.budgets = BudgetFact::all(&case.plan.charges, &usage);
        match admission {
            Admission::OverBudget => {
                overrule(decision, case.overdraft(&usage).unwrap_or_else(full))
            }
            Admission::QueueFull => overrule(decision, full()),
            Admission::Rejected(row) => {
                overrule(decision, rejection(&row));
                admitted.request = Some(row.id);
            }
            Admission::Held { id, expires, is_new } => {
                let approver = briefing.and_then(|briefing| briefing.approver);
                admitted.request = Some(id.clone());
                admitted.held = Some(Held {
                    id,
                    call: call.clone().into(),
                    decision: decision.clone(),
                    is_new,
                    expires,
                    approver,
                });
            }
            Admission::Run(receipt, approval) => {
                admitted.receipt = Some(receipt).filter(|_| !counters.is_empty());
                if let Some(row) = approval {
                    (decision.verdict, decision.code) = (Verdict::Allow, Code::Approved);
                    decision.reason = "a person approved this call".into();
                    admitted.approval = Some(Answered::of(&row));
                    admitted.request = Some(row.id);
                }
            }
        }
        admitted
    }

    /// Follows the decision's line. It is synced, which takes that line to the disk too.
    pub(super) fn record_spending(&self, case: &Case, admitted: &Admitted) -> Result<(), Decision> {
        let Some((id, answered)) = admitted.request.as_ref().zip(admitted.approval.as_ref()) else {
            return Ok(());
        };
        let tool = self.mask().text(&case.call.tool);
        let event = ApprovalEvent::new(id, "spent", &tool, &case.call.caller.principal);
        self.record_approval(&event.answered(answered).running(&case.id), &case.policy)
            .map_err(|error| self.unavailable(&error))
    }

    /// Undoes what can be undone for a call that could not be recorded. An approval stays spent.
    pub(super) fn retract(&self, case: &Case, admitted: Admitted) {
        if let Some(receipt) = admitted.receipt {
            let holder = binding::holder(&self.name(&case.policy), &case.call.caller.principal);
            if let Err(error) = self.store(&case.policy).refund(&holder, &receipt) {
                (self.report)(&format!("cannot refund a call that did not run: {error}"));
            }
        }
        if let Some(held) = admitted.held {
            // A failure has been reported.
            let _ = self.approvals().withdraw(&held.id);
        }
    }

    /// What the budgets would make of a call. It charges nothing and creates no database.
    pub(super) fn forecast(&self, case: &Case, decision: &mut Decision) {
        if decision.verdict == Verdict::Deny || case.plan.charges.is_empty() {
            return;
        }
        let holder = binding::holder(&self.name(&case.policy), &case.call.caller.principal);
        let refusal = match self.store(&case.policy).usage(&case.counters(&holder), case.facts.now)
        {
            Ok(usage) => case.overdraft(&usage),
            Err(error) => Some(self.unavailable(&error)),
        };
        if let Some(refusal) = refusal {
            overrule(decision, refusal);
        }
    }

    fn application(
        &self,
        Case { call, plan, policy, facts, .. }: &Case,
        gate: String,
        decision: &Decision,
        briefing: &Briefing,
    ) -> Result<Application, StoreError> {
        // A guess at a credential hides nothing here: the model chooses what looks like one.
        let (shown, settings) = (|text: &str| self.secrets.redact(text).into(), policy.approvals());
        let (args, sent) =
            (self.shown(call.args.clone())?, self.shown(changed(&call.args, &plan.args))?);
        let mut effects = decision.effects.clone();
        effects.iter_mut().for_each(|effect| self.secrets.redact_in_place(&mut effect.target));
        // Short enough to type. Knowing it grants nothing.
        let id: String = binding::key([Some(new_id().as_str())]).chars().take(12).collect();
        let request = Request {
            id: id.clone(),
            status: Status::Pending,
            tool: shown(&call.tool),
            args,
            sent,
            principal: call.caller.principal.clone(),
            profile: call.caller.profile.clone(),
            server: call.server.clone(),
            cwd: call.cwd.as_ref().map(|cwd| cwd.to_string_lossy().into()),
            effects,
            reason: shown(&decision.reason),
            code: decision.code,
            rule: decision.rule.as_deref().map(Into::into),
            policy: policy.hash().into(),
            marks: decision.marks.iter().map(|text| shown(text)).collect(),
            undetermined: decision.undetermined,
            approver: briefing.approver.clone(),
            undo: briefing.undo.clone(),
            roles: briefing.roles.iter().map(|(arg, role)| (arg.clone(), (*role).into())).collect(),
            created: facts.now,
            expires: facts.now,
            answered_by: None,
            note: None,
        };
        let body =
            Body { request, approval_lasts: settings.expires, rejection_lasts: settings.quiet };
        let body = serde_json::to_string(&body).map_err(|error| StoreError(error.to_string()))?;
        Ok(Application {
            id,
            digest: binding::digest(&gate, call, &plan.args, decision, briefing),
            gate,
            body,
            lasts: settings.expires,
            most_pending: settings.pending,
        })
    }

    /// Arguments as a person may see them. A secret could also be a key or a number.
    fn shown(&self, args: Object) -> Result<Object, StoreError> {
        match Json::parse(&*self.secrets.redact_json(&Json::from(args).to_string())) {
            Ok(Json::Object(args)) => Ok(args),
            _ => Err(StoreError("the arguments cannot be shown without their secrets".into())),
        }
    }

    fn unavailable(&self, error: &StoreError) -> Decision {
        (self.report)(&format!("cannot use the store: {error}"));
        let reason = "this call needs the gate's store of approvals and budgets, which is \
            unavailable; try again later, or tell the user";
        Decision::deny(Code::Unavailable, reason).with_detail(error.to_string())
    }
}

impl Case {
    pub(super) fn needs_store(&self, decision: &Decision) -> bool {
        decision.verdict != Verdict::Deny
            && (!self.plan.charges.is_empty() || self.briefing(decision).is_some())
    }

    /// `None` unless the call goes to the queue.
    fn briefing(&self, decision: &Decision) -> Option<Briefing> {
        let briefing = (decision.verdict == Verdict::Ask).then(|| self.policy.briefing(&self.call));
        briefing.filter(|briefing| !self.host_asks || briefing.approver.is_some())
    }

    fn counters(&self, holder: &str) -> Vec<Counter<'_>> {
        let (holder, tool) = (Some(holder), Some(self.call.tool.as_str()));
        let counters = self.plan.charges.iter().map(|charge| {
            let words = [holder, tool, charge.argument.as_deref(), Some(charge.budget.period)];
            Counter { key: binding::key(words), charge }
        });
        counters.collect()
    }

    /// Of the budgets that refuse the call, the one with the longest period.
    fn overdraft(&self, usage: &Usage) -> Option<Decision> {
        let charges = self.plan.charges.iter().zip(usage);
        let over = charges.filter(|(charge, spent)| !charge.is_within(spent));
        let (charge, spent) = over.max_by_key(|(charge, _)| charge.budget.window)?;
        charge.fits(&self.call.tool, spent).err()
    }
}

/// The effects stay, for the log.
fn overrule(decision: &mut Decision, mut refusal: Decision) {
    refusal.effects = std::mem::take(&mut decision.effects);
    refusal.undetermined = decision.undetermined;
    *decision = refusal;
}

fn full() -> Decision {
    let reason = "too many of this user's calls are waiting for a person; ask the user to answer \
        those first";
    Decision::deny(Code::QueueFull, reason)
}

pub(super) fn rejected(note: Option<&str>) -> Decision {
    let reason = match note {
        Some(note) => format!("a person rejected this call, and said: {}", visible(note)),
        None => "a person rejected this call; do not send it again unchanged".into(),
    };
    Decision::deny(Code::Rejected, reason)
}

fn rejection(row: &Row) -> Decision {
    rejected(Answered::of(row).note.as_deref()).with_detail(format!(
        "request {} stays rejected until {}",
        quote(&row.id),
        row.expires
    ))
}
