//! Observing: calls are decided and recorded as ever, and most refusals are then waived.

use leastwise_core::{Code, Decision, Progress, Verdict, decide};

use super::Case;

impl Case {
    /// Whether a refused call runs anyway. It does not if it fails on identity, ownership or
    /// self-protection, and `decision` then says so.
    pub(super) fn waives(&mut self, decision: &mut Decision) -> bool {
        if !self.policy.layers().observing || decision.verdict == Verdict::Allow {
            return false;
        }
        self.plan.lift();
        match decide(&self.plan, &self.facts) {
            Progress::Decided(lifted) if lifted.verdict == Verdict::Allow => return true,
            Progress::Decided(lifted)
                if (lifted.verdict, lifted.code) != (decision.verdict, decision.code) =>
            {
                (decision.verdict, decision.code) = (lifted.verdict, lifted.code);
                (decision.reason, decision.rule) = (lifted.reason, lifted.rule);
            }
            Progress::Decided(_) | Progress::Needs(_) => {}
        }
        false
    }

    /// Budgets are counted after the rest, and a full one stops nothing either.
    pub(super) fn waives_budget(&self, decision: &Decision) -> bool {
        self.policy.layers().observing && decision.code == Code::Budget
    }
}
