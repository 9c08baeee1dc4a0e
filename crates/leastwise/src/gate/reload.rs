//! Following edits of the policy.

use std::io;
use std::path::Path;
use std::sync::{Arc, MutexGuard, PoisonError};

use leastwise_core::Policy;
use leastwise_core::policy::Diagnostic;

use super::Gate;
use crate::events::PolicyEvent;
use crate::source::{self, OpenError, Watched};

pub(super) struct Current {
    policy: Arc<Policy>,
    /// Its files when they were last read, whether or not that went well.
    watched: Watched,
    /// Whether their texts are in the state folder.
    is_kept: bool,
}

/// What came of reading an edited file.
enum Reload {
    Loaded,
    Rejected(OpenError),
}

impl Current {
    pub fn new(policy: Policy, watched: Watched) -> Self {
        Self { policy: Arc::new(policy), watched, is_kept: false }
    }
}

impl Gate {
    /// The policy in force. An edit of one of its files is loaded first; a broken one is logged,
    /// reported and ignored.
    #[doc(hidden)]
    pub fn policy(&self) -> Arc<Policy> {
        let (policy, reload) = self.refresh();
        self.secrets.learn(&policy);
        match reload {
            Some(Reload::Loaded) => self.record_reload(&policy, None),
            Some(Reload::Rejected(error)) => self.record_reload(&policy, Some(&error)),
            None => {}
        }
        #[cfg(feature = "rego")]
        if let Some(refusal) = self.polling.follow(&policy) {
            self.record_refused_bundle(&refusal);
        }
        policy
    }

    #[doc(hidden)]
    pub fn record_refused_bundle(&self, refusal: &OpenError) {
        (self.report)(&format!("the last good bundle stays in force\n{refusal}"));
        self.record_reload(&self.policy_unrecorded(), Some(refusal));
    }

    fn record_reload(&self, policy: &Policy, rejection: Option<&OpenError>) {
        let (status, hash, error) = match rejection {
            None => ("loaded", Some(policy.hash()), None),
            Some(error) => ("rejected", None, Some(summary(error, &self.places.policy))),
        };
        let (file, error) =
            (self.places.policy.to_string_lossy(), error.as_ref().map(|e| self.mask().text(e)));
        // If the log is unwritable, that has been reported, and the next call is denied for it.
        let _ = self.record("policy", &PolicyEvent { status, file, policy: hash, error }, policy);
    }

    #[doc(hidden)]
    pub fn policy_unrecorded(&self) -> Arc<Policy> {
        let (policy, _) = self.refresh();
        self.secrets.learn(&policy);
        policy
    }

    #[cfg(feature = "rego")]
    pub(crate) fn policy_as_loaded(&self) -> Arc<Policy> {
        self.current().policy.clone()
    }

    /// Keeps the policy's text before the first line that names its hash.
    pub(super) fn announce(&self) -> io::Result<()> {
        let mut current = self.current();
        if !current.is_kept {
            for part in current.policy.parts() {
                self.log.keep_policy(&part.hash, &part.text)?;
            }
            // The user's own needs no mark, which spares each hook the look.
            if crate::places::own_policy().as_ref() != Some(&self.places.policy) {
                crate::trust::note_in_force(&self.places.state, &self.places.policy)?;
            }
            current.is_kept = true;
        }
        Ok(())
    }

    fn refresh(&self) -> (Arc<Policy>, Option<Reload>) {
        // Held while loading, so that no call slips through under rules that were just tightened.
        let mut current = self.current();
        if !(current.watched.has_changed() && current.watched.settle()) {
            return (current.policy.clone(), None);
        }
        let (loaded, watched) = source::load(&self.places, &self.layers);
        current.watched = watched.clone();
        let reload = match loaded {
            Ok(loaded) if loaded.hash() == current.policy.hash() => None,
            Ok(loaded) => {
                *current = Current::new(loaded, watched);
                Some(Reload::Loaded)
            }
            Err(error) => Some(Reload::Rejected(error)),
        };
        let policy = current.policy.clone();
        drop(current);
        if let Some(Reload::Rejected(error)) = &reload {
            (self.report)(&format!(
                "the edited policy is broken, so the previous one stays in force\n{error}"
            ));
        }
        (policy, reload)
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Without the policy's own lines, which may hold a credential.
fn summary(error: &OpenError, policy: &Path) -> String {
    let OpenError::Invalid(faults) = error else { return error.to_string() };
    let lines = faults.0.iter().map(|Diagnostic { file, line, message, .. }| {
        let file = if Path::new(file) == policy { String::new() } else { format!("{file} ") };
        format!("{file}line {line}: {message}")
    });
    lines.collect::<Vec<_>>().join("; ")
}
