//! The gate's own tokens: `lw1.` and a JWT, signed with a key in the state folder.

use std::fs::DirBuilder;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use leastwise_core::{Caller, Disk, Principal, RealDisk};
use secrecy::{ExposeSecret, SecretBox, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{MAX_TOKEN_BYTES, Rejection, Serial, Verified};

/// Names the format's version.
pub(super) const PREFIX: &str = "lw1.";

const KEY_FILE: &str = "token.key";
const KEY_LABEL: &str = "leastwise-token-key-1:";

pub struct SigningKey(SecretBox<[u8; 32]>);

pub struct Minted {
    pub token: SecretString,
    pub serial: Serial,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Grant {
    id: String,
    issued: Timestamp,
    expires: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    scopes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<String>,
}

impl SigningKey {
    /// The state folder's key, which is made on first use.
    pub fn open(state: &Path) -> io::Result<Self> {
        let key = match Self::read(state) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Self::create(state).and_then(|()| Self::read(state))
            }
            found => found,
        };
        key.map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", Self::path(state).display()))
        })
    }

    /// The id of a token that this state folder's key signed, expired or not.
    pub fn id_of(state: &Path, token: &str) -> Option<String> {
        let verified = Self::read(state).ok()?.verify(token.strip_prefix(PREFIX)?).ok()?;
        Some(verified.serial?.id.to_string())
    }

    pub(super) fn path(state: &Path) -> PathBuf {
        state.join(KEY_FILE)
    }

    pub(super) fn read(state: &Path) -> io::Result<Self> {
        let text = RealDisk.read(&Self::path(state), 1024)?;
        let digits = text.trim_ascii().strip_prefix(KEY_LABEL.as_bytes()).unwrap_or_default();
        let mut key = Box::new([0; 32]);
        hex::decode_to_slice(digits, &mut *key).map_err(|_| {
            let cause = "this is not a token key; delete it for a new one, which ends every token";
            io::Error::new(ErrorKind::InvalidData, cause)
        })?;
        Ok(Self(SecretBox::new(key)))
    }

    /// The file appears whole or not at all, and of several racing processes the first wins.
    fn create(state: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(state)?;
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
        // A temporary file is readable by its owner alone.
        let mut file = tempfile::NamedTempFile::new_in(state)?;
        writeln!(file, "{KEY_LABEL}{}", hex::encode(key))?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(Self::path(state)) {
            Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
            _ => Ok(()),
        }
    }

    /// A key for one other purpose. Nothing that is signed with it says anything of this one.
    pub(super) fn derive(&self, purpose: &str) -> [u8; 32] {
        Sha256::new_with_prefix(purpose).chain_update(self.0.expose_secret()).finalize().into()
    }

    /// A token for `caller`, pinned to its profile if it has one.
    pub fn mint(&self, caller: &Caller, expires: Timestamp) -> io::Result<Minted> {
        let serial = Serial { id: Uuid::now_v7(), issued: Timestamp::now() };
        let Principal { user, tenant, agent, scopes, valid_until } = caller.principal.clone();
        let grant = Grant {
            id: serial.id.to_string(),
            issued: serial.issued,
            expires: valid_until.map_or(expires, |end| end.min(expires)),
            user,
            tenant,
            agent,
            scopes,
            profile: caller.profile.clone(),
        };
        let signed = EncodingKey::from_secret(self.0.expose_secret())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), &grant, &key));
        let token = format!("{PREFIX}{}", signed.map_err(io::Error::other)?);
        if token.len() > MAX_TOKEN_BYTES {
            let cause = format!("the token would be larger than {} KiB", MAX_TOKEN_BYTES >> 10);
            return Err(io::Error::new(ErrorKind::InvalidInput, cause));
        }
        Ok(Minted { token: token.into(), serial })
    }

    /// Checks the signature of what follows the prefix, and not the time.
    pub(super) fn verify(&self, signed: &str) -> Result<Verified, Rejection> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.required_spec_claims.clear();
        let grant = DecodingKey::from_secret(self.0.expose_secret())
            .and_then(|key| jsonwebtoken::decode(signed, &key, &validation));
        let Grant { id, issued, expires, user, tenant, agent, scopes, profile } =
            grant.map_err(|_| Rejection::Signature)?.claims;
        let principal = Principal { user, tenant, agent, scopes, valid_until: Some(expires) };
        let serial = Serial { id: id.parse().map_err(|_| Rejection::Malformed)?, issued };
        Ok(Verified {
            caller: Caller { principal, profile, token: None, conversation: serial.conversation() },
            serial: Some(serial),
        })
    }
}
