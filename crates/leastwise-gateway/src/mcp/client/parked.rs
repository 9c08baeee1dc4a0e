//! Calls that wait for a modern client to come back with answers.
//!
//! The call stays here under its one permit, and `requestState` is only its random name. So the
//! state cannot be forged or used twice, and a server's own state never reaches a client.

use std::collections::HashMap;
use std::sync::Mutex;

use leastwise::Caller;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::encode::Subject;
use super::{lock, unguessable};
use crate::mcp::audience::{ANSWER_PATIENCE, Owner};
use crate::mcp::request::Action;

pub struct Parked<T>(Mutex<HashMap<String, (Binding, Instant, T)>>);

/// What a retry must have in common with the request that was judged.
pub struct Binding {
    owner: Owner,
    subject: Subject,
    digest: [u8; 32],
    scopes: Vec<String>,
    policy: String,
}

impl Binding {
    pub fn new(caller: &Caller, action: &Action, policy: &str) -> Self {
        let call = action.invocation().map(|call| (&call.target, &call.args));
        Self {
            owner: Owner::of(caller),
            subject: Subject::of(action),
            digest: Sha256::digest(serde_json::to_vec(&call).unwrap_or_default()).into(),
            scopes: caller.principal.scopes.clone(),
            policy: policy.into(),
        }
    }

    fn admits(&self, retry: &Self) -> bool {
        (&self.owner, self.subject, self.digest) == (&retry.owner, retry.subject, retry.digest)
            && self.scopes.iter().all(|scope| retry.scopes.contains(scope))
    }
}

impl<T> Parked<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn park(&self, binding: Binding, call: T) -> Result<String, String> {
        self.sweep();
        let state = unguessable()?;
        lock(&self.0).insert(state.clone(), (binding, Instant::now() + ANSWER_PATIENCE, call));
        Ok(state)
    }

    /// A retry that does not fit leaves the call where it is.
    pub fn take(&self, state: &str, retry: &Binding) -> Result<T, &'static str> {
        let mut parked = lock(&self.0);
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
        lock(&self.0).retain(|_, (_, expiry, _)| now < *expiry);
    }
}
