//! The deciding step. The live gate, `check`, `test`, `replay` and `learn` all come through here,
//! so whatever has a say in a verdict belongs here, and none of them can differ.

use leastwise_core::{Call, Facts, Plan, Policy, Progress, decide, flow};

/// What the policy makes of a planned call, before budgets and approvals. It records nothing.
pub(crate) fn judge<'a>(
    _policy: &Policy,
    _call: &Call,
    plan: &'a Plan,
    facts: &Facts,
) -> Progress<'a> {
    match decide(plan, facts) {
        Progress::Decided(decided) => Progress::Decided(flow::narrow(plan, facts, decided)),
        needs => needs,
    }
}
