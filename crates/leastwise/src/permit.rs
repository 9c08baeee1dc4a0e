//! Proof that a call was allowed and recorded.

use std::sync::Arc;
use std::time::Instant;

use leastwise_core::json::Object;
use leastwise_core::{Call, Caller, Effect, Plan, Policy, Principal, Runner};
use serde::de::DeserializeOwned;

/// Proof that this exact call was allowed and recorded. Only a [`Gate`](crate::Gate) makes one,
/// and the end of the call spends it: one decision buys one run.
///
/// It cannot be forged:
///
/// ```compile_fail,E0451
/// fn forge(other: leastwise::Permit) -> leastwise::Permit {
///     leastwise::Permit { id: "mine".into(), ..other }
/// }
/// ```
///
/// ```compile_fail,E0277
/// let permit: leastwise::Permit = serde_json::from_str("{}").unwrap();
/// ```
///
/// It cannot be used twice, or kept beyond its call:
///
/// ```compile_fail,E0382
/// use leastwise::{Gate, Outcome, Permit};
/// fn reuse(gate: &Gate, permit: Permit) {
///     let _ = gate.finish(permit, Outcome::Succeeded, &mut []);
///     let _ = gate.finish(permit, Outcome::Succeeded, &mut []);
/// }
/// ```
///
/// ```compile_fail,E0521
/// fn keep(task: &leastwise::Task) {
///     let mut kept = None;
///     let _ = task.call("tool", (), |permit| Ok::<_, String>(kept = Some(permit)));
/// }
/// ```
///
/// It cannot be cloned:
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

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.call.tool
    }

    /// The arguments to run with: bound, defaulted, and with paths absolute and free of links.
    pub fn args(&self) -> &Object {
        &self.plan.args
    }

    /// One of [`Permit::args`]. Ask for an `Option` if it may be absent.
    pub fn arg<T: DeserializeOwned>(&self, name: &str) -> serde_json::Result<T> {
        serde_json::from_str(&serde_json::to_string(&self.args().get(name))?)
    }

    /// Whom the call is made for.
    pub fn principal(&self) -> &Principal {
        &self.call.caller.principal
    }

    #[doc(hidden)]
    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    /// What the call was judged to do.
    pub fn effects(&self) -> &[Effect] {
        &self.effects
    }

    /// Whether the result must be handed to [`Gate::finish`](crate::Gate::finish).
    #[doc(hidden)]
    pub fn filters_result(&self) -> bool {
        self.plan.filters_result()
    }

    /// Whether data flow wants the result handed to [`Gate::finish`](crate::Gate::finish).
    #[doc(hidden)]
    pub fn notes_result(&self) -> bool {
        self.plan.flow.is_some()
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
