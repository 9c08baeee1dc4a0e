//! Ending the gate's own tokens before their time.

use std::sync::PoisonError;

use jiff::Timestamp;
use leastwise_core::text::quote;

use super::Gate;
use crate::identity::SigningKey;
use crate::identity::revoked::{self, Entry, Revocation};
use crate::store::StoreError;

#[doc(hidden)]
impl Gate {
    /// Holds at once for every process that shares the state folder, and for those that share
    /// only a PostgreSQL store once they [fetch it](Gate::fetch_revocations).
    pub fn revoke(&self, mut what: Revocation) -> Result<(), StoreError> {
        if let Revocation::Token(id) = &mut what {
            let parsed = id.trim().parse::<uuid::Uuid>();
            let unfit = |_| StoreError(format!("{} is not a token's id", quote(id)));
            *id = parsed.map_err(unfit)?.to_string();
        }
        let (policy, entry) = (self.policy(), Entry { v: 1, at: Timestamp::now(), revoked: what });
        let state = self.state_dir();
        let has_issued = SigningKey::path(state).exists() || revoked::path(state).exists();
        // Success in the wrong folder would leave the tokens working.
        if policy.database().is_none() && !has_issued {
            let advice = "name the gate's own with --state, or its store with --policy";
            let folder = quote(&state.to_string_lossy());
            return Err(StoreError(format!(
                "the state folder {folder} has issued no token; {advice}"
            )));
        }
        let line = serde_json::to_string(&entry).map_err(|error| StoreError(error.to_string()))?;
        self.list_revoked(std::slice::from_ref(&line))?;
        // It holds from here on, whatever else fails.
        let shared = match policy.database() {
            Some(database) => self.store(&policy).revoke(&database.name, &line),
            None => Ok(()),
        };
        let shared = shared.and_then(|()| match entry.revoked {
            Revocation::All => {
                self.discard_key(&policy).map_err(|error| StoreError(error.to_string()))
            }
            _ => Ok(()),
        });
        let fields = std::collections::BTreeMap::from([("revoked", &entry.revoked)]);
        let recorded = self.record_synced("revocation", &fields, &policy);
        shared.and(recorded).map_err(|error| {
            StoreError(format!("revoked in this state folder, but run this again, since: {error}"))
        })
    }

    /// Whether this is the first use of the link `id`, among all who share the store.
    pub fn use_once(&self, id: &str, expires: Timestamp) -> Result<bool, StoreError> {
        // Remembered for longer, as replicas' clocks differ.
        let until = expires.checked_add(jiff::SignedDuration::from_hours(24));
        self.store(&self.policy()).use_once(id, until.unwrap_or(Timestamp::MAX))
    }

    /// Copies a PostgreSQL store's revocations to the state folder. Without one it does nothing.
    pub fn fetch_revocations(&self) -> Result<(), StoreError> {
        let policy = self.policy();
        let Some(database) = policy.database() else { return Ok(()) };
        let store = self.store(&policy);
        let fetched = || store.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        let known = fetched().clone();
        if let Some((summary, entries)) = store.revocations(&database.name, &known)? {
            self.list_revoked(&entries)?;
            *fetched() = summary;
        }
        Ok(())
    }

    fn list_revoked(&self, entries: &[String]) -> Result<(), StoreError> {
        revoked::add(&self.places.state, entries).map_err(|error| {
            StoreError(format!("cannot write the list of revoked tokens: {error}"))
        })
    }
}
