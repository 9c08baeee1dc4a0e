//! Whether a call that was held still has the token that it came with.

use leastwise_core::{Call, Code, Decision};

use super::{Gate, new_id};
use crate::events::DecisionEvent;
use crate::identity::{Rejection, Serial, Verifier};

impl Gate {
    /// The error is a recorded deny.
    #[doc(hidden)]
    pub fn recheck_token(&self, call: &Call, serial: Serial) -> Result<(), Decision> {
        let verifier = Verifier::open(self.state_dir()).map_err(|_| Rejection::RevocationsUnknown);
        let checked = verifier.and_then(|it| it.check_revocation(serial, &call.caller.principal));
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
