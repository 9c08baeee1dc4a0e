//! Which store a gate uses, and under what name.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leastwise_core::Policy;

use super::Gate;
use crate::approvals::binding;
use crate::audit::{Copies, Settings};
use crate::events::ApprovalEvent;
use crate::store::{Place, Store, StoreError};

/// Stands for the file of a gate that has no policy.
pub(super) const NO_POLICY: &str = "no policy";

const FILE: &str = "store.db";
const COPIES: &str = "shared";
const PRUNE_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Keeping {
    store: Mutex<Option<Arc<Store>>>,
    /// With connections of its own, so that no call queues behind a search or a shipment.
    copies: Mutex<Option<Copies>>,
    pruned: Mutex<Option<Instant>>,
    policy_file: OnceLock<String>,
}

impl Gate {
    /// Follows an edit of `[store]`. It opens nothing.
    pub(crate) fn store(&self, policy: &Policy) -> Arc<Store> {
        let mut kept = lock(&self.keeping.store);
        if let Some(store) = kept.as_ref().filter(|store| store.database() == policy.database()) {
            return Arc::clone(store);
        }
        let place = match policy.database() {
            Some(database) => Place::Server(database.clone(), Arc::clone(&self.secrets)),
            None => Place::File(self.places.state.join(FILE)),
        };
        Arc::clone(kept.insert(Arc::new(Store::new(place))))
    }

    /// The replicas' logs, if `policy` names a shared store. It opens nothing.
    #[doc(hidden)]
    pub fn log_copies(&self, policy: &Policy) -> Option<Copies> {
        let (database, mut kept) = (policy.database()?, lock(&self.keeping.copies));
        if kept.as_ref().is_none_or(|copies| copies.store.database() != Some(database)) {
            let store = Store::new(Place::Server(database.clone(), Arc::clone(&self.secrets)));
            *kept = Some(Copies { store: Arc::new(store), gate: database.name.clone() });
        }
        kept.clone()
    }

    /// Closes the idle connections, which must not be carried across a `fork`.
    #[doc(hidden)]
    pub fn close_store(&self) {
        *lock(&self.keeping.store) = None;
        *lock(&self.keeping.copies) = None;
    }

    /// What sets this gate's requests and budgets apart from others in the same store. Replicas
    /// may keep their policies anywhere, so they go by name.
    pub(crate) fn name(&self, policy: &Policy) -> String {
        policy.database().map_or_else(|| self.policy_file().into(), |shared| shared.name.clone())
    }

    /// The folder for what is copied from a PostgreSQL store, if there is one. It is apart from
    /// the state folder's own key and pins, which other policies may be using.
    pub(super) fn copies(&self, policy: &Policy) -> Option<PathBuf> {
        let key = binding::key([Some(&*policy.database()?.name), Some(self.policy_file())]);
        Some(self.places.state.join(COPIES).join(key))
    }

    /// Whether it has the user's own policy, or none.
    pub(crate) fn has_no_project(&self) -> bool {
        let policy = &self.places.policy;
        *policy == self.places.state.join(NO_POLICY)
            || crate::places::own_policy().as_ref() == Some(policy)
    }

    /// However the policy was named, it is the same project.
    pub(super) fn policy_file(&self) -> &str {
        self.keeping.policy_file.get_or_init(|| {
            let file = &self.places.policy;
            let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
            let real = folder.zip(file.file_name()).map(|(at, name)| at.join(name));
            real.as_ref().unwrap_or(file).to_string_lossy().into()
        })
    }

    pub(super) fn prune(&self, store: &Store) {
        let mut pruned = lock(&self.keeping.pruned);
        if pruned.is_some_and(|last| last.elapsed() < PRUNE_EVERY) {
            return;
        }
        *pruned = Some(Instant::now());
        drop(pruned);
        match store.prune(Timestamp::now()) {
            Ok(true) => *lock(&self.keeping.pruned) = None,
            Ok(false) => {}
            Err(error) => (self.report)(&format!("cannot prune the store: {error}")),
        }
    }

    pub(crate) fn record_approval(
        &self,
        event: &ApprovalEvent,
        policy: &Policy,
    ) -> Result<(), StoreError> {
        self.record_synced("approval", event, policy)
    }

    pub(crate) fn record_synced(
        &self,
        event: &str,
        fields: &impl serde::Serialize,
        policy: &Policy,
    ) -> Result<(), StoreError> {
        let settings = Settings { sync: true, rotate_bytes: policy.audit().rotate_bytes };
        let written = self.announce().and_then(|()| self.log.append(event, fields, settings));
        written.map_err(|error| StoreError(format!("cannot write the audit log: {error}")))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
