//! Which key signs the gate's own tokens: the state folder's, or the one in a PostgreSQL store.

use std::io;
use std::path::PathBuf;

use leastwise_core::Policy;
use secrecy::ExposeSecret;

use super::Gate;
use crate::identity::{SigningKey, Verifier};

#[doc(hidden)]
impl Gate {
    /// It is made on first use. A store's key is not copied here, but in an outage a copy that
    /// [`Gate::follow_store`] has left is used.
    pub fn signing_key(&self) -> io::Result<SigningKey> {
        let policy = self.policy();
        let Some(copies) = self.copies(&policy) else { return SigningKey::open(self.state_dir()) };
        self.shared_key(&policy).or_else(|outage| {
            let copy = SigningKey::read(&copies);
            let copy = copy.map_err(|_| io::Error::other(format!("no token key: {outage}")))?;
            (self.report)(&format!("using this state folder's copy of the token key: {outage}"));
            Ok(copy)
        })
    }

    /// It never asks the store itself: keep it current with [`Gate::follow_store`].
    pub fn verifier(&self) -> io::Result<Verifier> {
        let Some(copies) = self.copies(&self.policy()) else {
            return Verifier::open(self.state_dir());
        };
        // So that `leastwise token` finds the store before any call has been made.
        crate::trust::note_in_force(self.state_dir(), &self.places.policy)?;
        Ok(Verifier::reading(self.state_dir(), copies))
    }

    /// Copies a PostgreSQL store's revocations and key to the state folder, where `verifier` reads
    /// them. It also follows an edit of `[store]`.
    pub fn follow_store(&self, verifier: &Verifier) -> io::Result<()> {
        let policy = self.policy();
        let copies = self.copies(&policy);
        let fetched = copies.iter().try_for_each(|copies| {
            // First, so that a new replica never accepts a token that was revoked before it began.
            self.fetch_revocations().map_err(io::Error::other)?;
            self.shared_key(&policy)?.keep_in(copies)
        });
        verifier.read_key_in(copies.unwrap_or_else(|| PathBuf::from(self.state_dir())));
        fetched
    }
}

impl Gate {
    /// The next process that needs a key makes a new one.
    pub(super) fn discard_key(&self, policy: &Policy) -> io::Result<()> {
        let Some(copies) = self.copies(policy) else { return SigningKey::remove(self.state_dir()) };
        self.store(policy).discard_key(&self.name(policy)).map_err(io::Error::other)?;
        SigningKey::remove(&copies)
    }

    fn shared_key(&self, policy: &Policy) -> io::Result<SigningKey> {
        let candidate = SigningKey::random()?.text();
        let text = self.store(policy).key(&self.name(policy), candidate.expose_secret());
        SigningKey::parse(text.map_err(io::Error::other)?.as_bytes()).ok_or_else(|| {
            io::Error::other("the store's token key is damaged; `leastwise revoke --all` ends it")
        })
    }
}
