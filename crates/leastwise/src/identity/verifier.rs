//! The one check that every token passes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leastwise_core::Principal;
use leastwise_core::policy::Identity;
use secrecy::SecretString;
use sha2::{Digest, Sha256};

use super::cache::Cache;
use super::revoked::{self, Revoked};
use super::{
    MAX_TOKEN_BYTES, Pass, Person, ProviderKeys, Purpose, Rejection, Serial, SigningKey, Verified,
    login, own, provider,
};
use crate::source::Stamp;

/// How long tokens outlive the deletion of their key.
const KEY_RECHECK: Duration = Duration::from_secs(1);

/// Verifies tokens, and remembers the good ones. It can be shared between threads.
pub struct Verifier {
    state: PathBuf,
    current: Mutex<Current>,
    revoked_file: PathBuf,
    revoked: Mutex<Revoked>,
}

struct Current {
    /// Replaced, never edited, so a check that raced with a change cannot reach the cache.
    trust: Arc<Trust>,
    cache: Cache,
    /// The state folder, or the one with the copy of a store's key.
    key_folder: PathBuf,
    key_stamp: Option<Stamp>,
    key_checked: Instant,
}

/// Everything that a verdict on a token depends on, but the time.
#[derive(Clone)]
struct Trust {
    own: Option<Arc<SigningKey>>,
    identity: Option<Identity>,
    keys: Option<Arc<ProviderKeys>>,
}

impl Verifier {
    /// Makes the state folder's signing key if there is none.
    pub fn open(state: &Path) -> io::Result<Self> {
        SigningKey::open(state).map(|_| Self::reading(state, state.into()))
    }

    /// The key is read when it is first needed, and need not be there yet.
    pub(crate) fn reading(state: &Path, key_folder: PathBuf) -> Self {
        let current = Current {
            trust: Arc::new(Trust { own: None, identity: None, keys: None }),
            cache: Cache::default(),
            key_folder,
            key_stamp: None,
            key_checked: Instant::now(),
        };
        Self {
            state: state.into(),
            current: Mutex::new(current),
            revoked_file: revoked::path(state),
            revoked: Mutex::default(),
        }
    }

    pub(crate) fn read_key_in(&self, folder: PathBuf) {
        let mut current = self.current();
        current.key_folder = folder;
        current.follow_key();
    }

    /// Replaces the provider's keys. Tokens that were signed with a withdrawn one stop working.
    pub fn trust(&self, keys: ProviderKeys) {
        let mut current = self.current();
        if current.trust.keys.as_deref() != Some(&keys) {
            current.change(|trust| trust.keys = Some(Arc::new(keys)));
        }
    }

    /// `identity` is that of the policy in force.
    pub fn verify(
        &self,
        token: &str,
        identity: Option<&Identity>,
        now: Timestamp,
    ) -> Result<Verified, Rejection> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(Rejection::Malformed);
        }
        let mut verified = self.genuine(token, identity, now)?;
        if verified.caller.principal.valid_until.is_none_or(|end| end <= now) {
            return Err(Rejection::Expired);
        }
        match verified.serial {
            Some(serial) => self.check_revocation(serial, &verified.caller.principal)?,
            None => verified.caller.token = Some(token.into()),
        }
        Ok(verified)
    }

    /// Whether a token that was verified earlier still stands. It costs one `stat`.
    pub fn check_revocation(&self, serial: Serial, who: &Principal) -> Result<(), Rejection> {
        let stamp = Stamp::of(&self.revoked_file);
        let mut revoked = self.revoked.lock().unwrap_or_else(PoisonError::into_inner);
        revoked.follow(&self.revoked_file, stamp);
        revoked.check(serial, who)
    }

    /// Checks a person's credential, which no other method accepts.
    pub fn verify_pass(
        &self,
        purpose: Purpose,
        token: &str,
        identity: Option<&Identity>,
        now: Timestamp,
    ) -> Result<Pass, Rejection> {
        let pass = self.key().ok_or_else(|| self.keyless())?.read_pass(purpose, token)?;
        if identity.is_some_and(|identity| !identity.own_tokens)
            && pass.person.as_ref().is_some_and(|person| !person.from_provider)
        {
            return Err(Rejection::OwnTokensOff);
        }
        if pass.expires <= now {
            return Err(Rejection::Expired);
        }
        let id = pass.id.parse().map_err(|_| Rejection::Malformed)?;
        let who = pass.principal().unwrap_or_default();
        self.check_revocation(Serial { id, issued: pass.issued }, &who).map(|()| pass)
    }

    pub fn sign(&self, purpose: Purpose, pass: &Pass) -> io::Result<SecretString> {
        match self.key() {
            Some(key) => key.sign(purpose, pass),
            None => match self.keyless() {
                Rejection::KeyNotFetched => Err(io::Error::other(Rejection::KeyNotFetched)),
                _ => SigningKey::open(&self.state)?.sign(purpose, pass),
            },
        }
    }

    /// The id of an agent's or a person's token that this gate signed, whether or not it holds.
    pub fn id_of(&self, token: &str) -> Option<String> {
        self.key()?.id_of(token)
    }

    /// Who has logged in, by the tokens that the provider's token endpoint gave for a code.
    pub fn verify_login(
        &self,
        id_token: &str,
        access_token: Option<&str>,
        nonce: &str,
        identity: &Identity,
    ) -> Result<Person, Rejection> {
        let keys = self.current().trust.keys.clone().filter(|keys| keys.issuer == identity.issuer);
        login::person(id_token, access_token, nonce, identity, keys.as_deref())
    }

    fn key(&self) -> Option<Arc<SigningKey>> {
        let mut current = self.current();
        current.follow_key();
        current.trust.own.clone()
    }

    /// Why a token is refused when there is no key to check it with.
    fn keyless(&self) -> Rejection {
        let is_shared = self.current().key_folder != self.state;
        if is_shared { Rejection::KeyNotFetched } else { Rejection::Signature }
    }

    fn genuine(
        &self,
        token: &str,
        identity: Option<&Identity>,
        now: Timestamp,
    ) -> Result<Verified, Rejection> {
        let fingerprint = Sha256::digest(token).into();
        let mut current = self.current();
        if current.trust.identity.as_ref() != identity {
            current.change(|trust| trust.identity = identity.cloned());
        }
        // An unseen token may be the first of a new key.
        if current.key_checked.elapsed() > KEY_RECHECK || current.cache.get(&fingerprint).is_none()
        {
            current.follow_key();
        }
        if let Some(known) = current.cache.get(&fingerprint) {
            return Ok(known.clone());
        }
        let trust = current.trust.clone();
        drop(current);
        let verified = trust.verify(token, now, || self.keyless())?;
        let mut current = self.current();
        if Arc::ptr_eq(&trust, &current.trust) {
            current.cache.insert(fingerprint, token.len(), verified.clone());
        }
        Ok(verified)
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Current {
    fn change(&mut self, edit: impl FnOnce(&mut Trust)) {
        let mut trust = Trust::clone(&self.trust);
        edit(&mut trust);
        (self.trust, self.cache) = (Arc::new(trust), Cache::default());
    }

    fn follow_key(&mut self) {
        self.key_checked = Instant::now();
        let stamp = Stamp::of(&SigningKey::path(&self.key_folder));
        // A read that failed, for want of descriptors perhaps, is tried again.
        if stamp != self.key_stamp || (stamp.is_some() && self.trust.own.is_none()) {
            let key = SigningKey::read(&self.key_folder).ok().map(Arc::new);
            if key.is_some() || self.trust.own.is_some() {
                self.change(|trust| trust.own = key);
            }
            self.key_stamp = stamp;
        }
    }
}

impl Trust {
    fn verify(
        &self,
        token: &str,
        now: Timestamp,
        keyless: impl FnOnce() -> Rejection,
    ) -> Result<Verified, Rejection> {
        match (token.strip_prefix(own::PREFIX), &self.identity) {
            _ if token.starts_with(Purpose::Api.prefix()) => Err(Rejection::Personal),
            (Some(_), Some(identity)) if !identity.own_tokens => Err(Rejection::OwnTokensOff),
            (Some(signed), _) => self.own.as_ref().ok_or_else(keyless)?.verify(signed),
            (None, Some(identity)) => {
                let keys = self.keys.as_deref().filter(|keys| keys.issuer == identity.issuer);
                provider::verify(token, identity, keys, now)
            }
            (None, None) => Err(Rejection::Malformed),
        }
    }
}
