//! Keeps one user's commands from taking all of the gate's threads and descriptors.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use leastwise_core::Principal;

const MAX_RUNNING: usize = 32;

/// A tenant and a user.
type Owner = (Option<String>, Option<String>);

static RUNNING: Mutex<BTreeMap<Owner, usize>> = Mutex::new(BTreeMap::new());

/// The right to run one command, given back when it is dropped.
pub struct Slot(Owner);

impl Slot {
    pub fn take(principal: &Principal) -> Result<Self, String> {
        let owner = (principal.tenant.clone(), principal.user.clone());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let count = running.entry(owner.clone()).or_default();
        if *count == MAX_RUNNING {
            return Err(format!(
                "{MAX_RUNNING} commands are running for this user already; wait for one to end"
            ));
        }
        *count += 1;
        Ok(Self(owner))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(count @ 2..) = running.remove(&self.0) {
            running.insert(std::mem::take(&mut self.0), count - 1);
        }
    }
}
