//! Calls that wait for a modern client to come back with answers.
//!
//! The call stays here under its one permit, and `requestState` is only its random name. So the
//! state cannot be forged or used twice, and a server's own state never reaches a client.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use leastwise::Caller;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::courier::Courier;
use super::encode::Subject;
use super::lock;
use crate::mcp::audience::{ANSWER_PATIENCE, Owner};
use crate::mcp::request::Action;

pub struct Parked<T> {
    calls: Mutex<HashMap<String, (Binding, Instant, T)>>,
    courier: Arc<Courier>,
}

/// What a retry must have in common with the request that was judged.
#[derive(Deserialize, Serialize)]
pub struct Binding {
    /// Of its owner, method, target and arguments.
    digest: [u8; 32],
    scopes: Vec<String>,
    policy: String,
}

impl Binding {
    pub fn new(caller: &Caller, action: &Action, policy: &str) -> Self {
        let call = action.invocation().map(|call| (&call.target, &call.args));
        let call = (Owner::of(caller), Subject::of(action).method(), call);
        Self {
            digest: Sha256::digest(serde_json::to_vec(&call).unwrap_or_default()).into(),
            scopes: caller.principal.scopes.clone(),
            policy: policy.into(),
        }
    }

    pub fn under(self, policy: &str) -> Self {
        Self { policy: policy.into(), ..self }
    }

    fn admits(&self, retry: &Self) -> bool {
        self.digest == retry.digest && self.scopes.iter().all(|scope| retry.scopes.contains(scope))
    }
}

impl<T> Parked<T> {
    pub fn new(courier: Arc<Courier>) -> Self {
        Self { calls: Mutex::default(), courier }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.calls).is_empty()
    }

    pub fn park(&self, binding: Binding, call: T) -> Result<String, String> {
        self.sweep();
        let state = self.courier.name()?;
        lock(&self.calls).insert(state.clone(), (binding, Instant::now() + ANSWER_PATIENCE, call));
        self.courier.rouse();
        Ok(state)
    }

    /// A retry that does not fit leaves the call where it is.
    pub fn take(&self, state: &str, retry: &Binding) -> Result<T, &'static str> {
        let mut parked = lock(&self.calls);
        let fits = (parked.get(state))
            .is_some_and(|(first, expiry, _)| first.admits(retry) && Instant::now() < *expiry);
        match fits.then(|| parked.remove(state)).flatten() {
            Some((first, _, call)) if first.policy == retry.policy => Ok(call),
            Some(_) => {
                Err("the policy changed while this call waited for input, so it was cancelled")
            }
            None => Err("'requestState' is unknown, spent, expired or for another request"),
        }
    }

    pub fn sweep(&self) {
        let now = Instant::now();
        lock(&self.calls).retain(|_, (_, expiry, _)| now < *expiry);
    }
}
