//! The gate's own tokens: `lw1.` and a JWT, signed with a key that only gates have.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use leastwise_core::{Caller, Disk, Principal, RealDisk};
use secrecy::{ExposeSecret, SecretBox, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{MAX_TOKEN_BYTES, Purpose, Rejection, Serial, Verified};
use crate::audit::folder::{at, create_private, if_present};
use crate::audit::label;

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

    /// The id of an agent's or a person's token that this key signed, whether or not it holds.
    pub fn id_of(&self, token: &str) -> Option<String> {
        match token.strip_prefix(PREFIX) {
            Some(signed) => Some(self.verify(signed).ok()?.serial?.id.to_string()),
            None => Some(self.read_pass(Purpose::Api, token).ok()?.id),
        }
    }

    pub(crate) fn path(state: &Path) -> PathBuf {
        state.join(KEY_FILE)
    }

    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let text = RealDisk.read(&Self::path(folder), 1024)?;
        label::check_version(&String::from_utf8_lossy(&text), "token-key")
            .map_err(io::Error::other)?;
        Self::parse(&text).ok_or_else(|| {
            let cause = "this is not a token key; delete it for a new one, which ends every token";
            io::Error::new(ErrorKind::InvalidData, cause)
        })
    }

    pub(crate) fn random() -> io::Result<Self> {
        let mut key = Box::new([0; 32]);
        getrandom::fill(&mut *key).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(SecretBox::new(key)))
    }

    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let (digits, mut key) =
            (text.trim_ascii().strip_prefix(KEY_LABEL.as_bytes())?, Box::new([0; 32]));
        hex::decode_to_slice(digits, &mut *key).ok()?;
        Some(Self(SecretBox::new(key)))
    }

    pub(crate) fn text(&self) -> SecretString {
        format!("{KEY_LABEL}{}", hex::encode(self.0.expose_secret())).into()
    }

    /// Replaces the folder's key, unless that is this one.
    pub(crate) fn keep_in(&self, folder: &Path) -> io::Result<()> {
        if !Self::read(folder).is_ok_and(|kept| kept.0.expose_secret() == self.0.expose_secret()) {
            let path = Self::path(folder);
            self.draft(folder).and_then(|file| Ok(file.persist(&path)?)).map_err(at(&path))?;
        }
        Ok(())
    }

    pub(crate) fn remove(folder: &Path) -> io::Result<()> {
        if_present(fs_err::remove_file(Self::path(folder))).map(drop)
    }

    /// The file appears whole or not at all, and of several racing processes the first wins.
    fn create(state: &Path) -> io::Result<()> {
        match Self::random()?.draft(state)?.persist_noclobber(Self::path(state)) {
            Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
            _ => Ok(()),
        }
    }

    /// A temporary file is readable by its owner alone.
    fn draft(&self, folder: &Path) -> io::Result<tempfile::NamedTempFile> {
        create_private(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", self.text().expose_secret())?;
        file.as_file().sync_all()?;
        Ok(file)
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
