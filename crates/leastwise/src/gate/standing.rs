//! Whether a call that was held still has the token that it came with.

use leastwise_core::{Call, Code, Decision};

use super::{Gate, new_id};
use crate::events::DecisionEvent;
use crate::identity::{Rejection, Serial, Verifier};

impl Gate {
    /// The error is a recorded deny.
    #[doc(hidden)]
    pub fn recheck_token(&self, call: &Call, serial: Serial) -> Result<(), Decision> {
        // It may have been revoked on another replica just before the approval.
        let fetched = self.fetch_revocations().map_err(|_| Rejection::RevocationsUnknown);
        let verifier = Verifier::reading(self.state_dir(), self.state_dir().into());
        let checked = verifier.check_revocation(serial, &call.caller.principal).and(fetched);
        let Err(rejection) = checked else { return Ok(()) };
        let code = if rejection == Rejection::Revoked { Code::Expired } else { Code::Unavailable };
        let (id, policy) = (new_id(), self.policy());
        let decision = Decision::deny(code, rejection.to_string());
        let event = DecisionEvent::new(&id, call, &decision, &policy, self.mask());
        let decision = self.record("decision", &event, &policy).err().unwrap_or(decision);
        (self.observe)(&decision);
        Err(decision)
    }
}
