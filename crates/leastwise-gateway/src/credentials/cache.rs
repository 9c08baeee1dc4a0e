//! Keeps what a command or an exchange gave, and lets only one call at a time ask for each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use leastwise::Caller;
use leastwise_core::policy::Secret;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

const MAX_ENTRIES: usize = 10_000;
/// The calls that waited for a failure share it, and do not each try again.
const FAILURE_LIFE: SignedDuration = SignedDuration::from_millis(500);

#[derive(Clone)]
pub(super) struct Issued {
    pub value: SecretString,
    /// When to get another.
    pub renew: Timestamp,
    /// When it stops being of use to anyone, if that is known.
    pub expires: Option<Timestamp>,
}

/// The whole definition, and the digest of the caller's token for a secret that is per user.
type Key = (Arc<Secret>, Option<[u8; 32]>);

type Slot = tokio::sync::Mutex<Option<(Result<Issued, String>, Timestamp)>>;

#[derive(Default)]
pub(super) struct Cache(Mutex<HashMap<Key, Arc<Slot>>>);

impl Cache {
    /// If the call that is asking is cancelled, the next that waits takes over.
    pub async fn get(
        &self,
        secret: &Arc<Secret>,
        caller: &Caller,
        issue: impl Future<Output = Result<Issued, String>>,
    ) -> Result<Issued, String> {
        let slot = self.slot(key(secret, caller));
        let mut held = slot.lock().await;
        if let Some((outcome, _)) = held.as_ref().filter(|(_, until)| Timestamp::now() < *until) {
            return outcome.clone();
        }
        let outcome = issue.await;
        let until = outcome.as_ref().map_or_else(|_| from_now(FAILURE_LIFE), |issued| issued.renew);
        held.insert((outcome, until)).0.clone()
    }

    /// When what is held is to be renewed: long ago, if nothing is.
    pub async fn renewal(&self, secret: &Arc<Secret>, caller: &Caller) -> Timestamp {
        let slot = self.slot(key(secret, caller));
        slot.lock().await.as_ref().map_or(Timestamp::MIN, |(_, until)| *until)
    }

    pub fn forget(&self, secret: &Arc<Secret>, caller: &Caller) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&key(secret, caller));
    }

    fn slot(&self, key: Key) -> Arc<Slot> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= MAX_ENTRIES && !slots.contains_key(&key) {
            let mut keys: Vec<_> =
                slots.iter().map(|(key, slot)| (end(slot), key.clone())).collect();
            keys.sort_by_key(|(end, _)| *end);
            for (_, key) in keys.iter().take(MAX_ENTRIES / 4) {
                slots.remove(key);
            }
        }
        Arc::clone(slots.entry(key).or_default())
    }
}

pub(super) fn from_now(life: SignedDuration) -> Timestamp {
    Timestamp::now().checked_add(life).unwrap_or(Timestamp::MAX)
}

fn key(secret: &Arc<Secret>, caller: &Caller) -> Key {
    let token = caller.token.as_ref().filter(|_| secret.is_per_user());
    (Arc::clone(secret), token.map(|token| Sha256::digest(token.expose_secret()).into()))
}

fn end(slot: &Slot) -> Timestamp {
    let held = slot.try_lock();
    held.map_or(Timestamp::MAX, |held| held.as_ref().map_or(Timestamp::MIN, |(_, until)| *until))
}

#[cfg(test)]
mod tests {
    use leastwise_core::policy::SecretSource;

    use super::*;

    #[tokio::test]
    async fn when_full_it_drops_those_that_end_soonest() {
        let cache = Cache::default();
        let get = async |index: usize, value: &'static str| {
            let source = SecretSource::Env(String::new());
            let secret = Arc::new(Secret { name: index.to_string(), source });
            let renew = from_now(SignedDuration::from_hours(1 + index as i64));
            let issued = Issued { value: value.into(), renew, expires: None };
            let got = cache.get(&secret, &Caller::default(), async { Ok(issued) }).await;
            got.unwrap().value.expose_secret().to_owned()
        };
        for index in 0..2 * MAX_ENTRIES {
            get(index, "first").await;
        }
        assert!(cache.0.lock().unwrap().len() <= MAX_ENTRIES);
        assert_eq!(get(2 * MAX_ENTRIES - 1, "again").await, "first");
        assert_eq!(get(0, "again").await, "again");
    }
}
