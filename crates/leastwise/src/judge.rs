//! The deciding step. The live gate, `check`, `test`, `replay` and `learn` all come through here,
//! so whatever has a say in a verdict belongs here, and none of them can differ.

use leastwise_core::{Call, Facts, Plan, Policy, Progress, decide, engine, flow};

/// What the policy makes of a planned call, before budgets and approvals. It records nothing.
pub(crate) fn judge<'a>(
    policy: &Policy,
    call: &Call,
    plan: &'a Plan,
    facts: &Facts,
) -> Progress<'a> {
    match decide(plan, facts) {
        Progress::Decided(decided) => {
            let narrowed = engine::narrow(policy, call, plan, facts.now, decided);
            Progress::Decided(flow::narrow(plan, facts, narrowed))
        }
        needs => needs,
    }
}
