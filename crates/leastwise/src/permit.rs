//! Proof that a call was allowed and recorded.

use std::sync::Arc;
use std::time::Instant;

use leastwise_core::json::Object;
use leastwise_core::{Call, Caller, Effect, Plan, Policy, Runner};

/// Proof that this exact call was allowed and recorded. Only a [`Gate`](crate::Gate) makes one,
/// and [`Gate::finish`](crate::Gate::finish) spends it: one decision buys one run.
///
/// ```compile_fail,E0599
/// fn run_twice(permit: leastwise::Permit) -> [leastwise::Permit; 2] {
///     [permit.clone(), permit]
/// }
/// ```
#[must_use]
pub struct Permit {
    pub(crate) id: String,
    pub(crate) call: Call,
    pub(crate) plan: Plan,
    pub(crate) effects: Vec<Effect>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) issued: Instant,
}

impl Permit {
    /// The `id` of the call's lines in the log.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn tool(&self) -> &str {
        &self.call.tool
    }

    /// The arguments to run with: bound, defaulted, and with paths absolute and free of links.
    pub fn args(&self) -> &Object {
        &self.plan.args
    }

    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    pub fn effects(&self) -> &[Effect] {
        &self.effects
    }

    /// Whether the result must be handed to [`Gate::finish`](crate::Gate::finish).
    pub fn filters_result(&self) -> bool {
        self.plan.filters_result()
    }

    #[doc(hidden)]
    pub fn runner(&self) -> &Runner {
        &self.plan.runner
    }

    /// The policy that it was judged under.
    #[doc(hidden)]
    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }
}
