//! What a gateway asks besides a decision on a tool that it can run.

use leastwise_core::json::Object;
use leastwise_core::{Call, Code, Decision, Item, RealDisk, Verdict, plan_item};

use super::{Case, Gate, Step, new_id};
use crate::events::DecisionEvent;

impl Gate {
    /// As [`Gate::decide`], but a call that the policy does not deny must also pass `screen`,
    /// which sees the judged arguments before any lookup runs.
    #[doc(hidden)]
    pub fn decide_screened(
        &self,
        call: Call,
        screen: impl FnOnce(&Object) -> Result<(), Decision>,
    ) -> Step {
        let mut case = Case::new(new_id(), call, self.policy());
        let decided = self.gather(&mut case).ok();
        self.screened(case, decided, screen)
    }

    pub(super) fn screened(
        &self,
        case: Case,
        decided: Option<Decision>,
        screen: impl FnOnce(&Object) -> Result<(), Decision>,
    ) -> Step {
        let objection = match &decided {
            Some(decision) if decision.verdict == Verdict::Deny => None,
            _ => screen(&case.plan.args).err(),
        };
        match objection.or(decided) {
            Some(decision) => self.conclude(case, decision),
            None => self.advance(case),
        }
    }

    /// Decides and records a request for a server's resource or prompt. An `ask` joins the queue
    /// only if the request `can_wait`.
    #[doc(hidden)]
    pub fn decide_item(&self, call: Call, item: Item, can_wait: bool) -> Step {
        let policy = self.policy();
        let plan = plan_item(&policy, &call, item, &RealDisk);
        self.advance(Case { host_asks: !can_wait, ..Case::planned(new_id(), call, plan, policy) })
    }

    /// Records a deny for a call that nothing can run. If the policy would not offer the tool to
    /// this caller anyway, that is the reason given, and otherwise `cause`.
    #[doc(hidden)]
    pub fn decline(&self, call: &Call, cause: &str) -> Decision {
        let policy = self.policy();
        let unoffered = policy.offer(&call.caller, call.server.as_deref(), &call.tool).is_none();
        let decision = (unoffered.then(|| self.check(call)))
            .filter(|decision| decision.verdict == Verdict::Deny)
            .unwrap_or_else(|| Decision::deny(Code::UnknownTool, cause));
        let id = new_id();
        let event = DecisionEvent::new(&id, call, &decision, &policy, self.mask());
        self.record("decision", &event, &policy).err().unwrap_or(decision)
    }
}
