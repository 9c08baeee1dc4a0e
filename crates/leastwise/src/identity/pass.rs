//! Credentials that stand for a person, never for an agent.
//!
//! Each purpose has its own prefix and its own key, derived from the gate's, so none can be passed
//! off as another, or as an agent's token.

use std::io;

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use leastwise_core::Principal;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{MAX_TOKEN_BYTES, Rejection, SigningKey};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Purpose {
    /// A bearer token for the approvals API.
    Api,
    /// Logs in to the console, once.
    Link,
    Session,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    pub id: String,
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// `None` for the owner of the state folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<Person>,
    /// When the session that a link opens ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// A digest of what must be shown together with a session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The identity provider vouched for this person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_provider: bool,
}

impl Purpose {
    /// Names the format's version too.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Api => "lwp1.",
            Self::Link => "lwl1.",
            Self::Session => "lws1.",
        }
    }
}

impl Pass {
    pub fn new(person: Option<Person>, expires: Timestamp) -> Self {
        let id = Uuid::now_v7().to_string();
        Self { id, issued: Timestamp::now(), expires, person, until: None, binding: None }
    }

    /// `None` for the owner.
    pub fn principal(&self) -> Option<Principal> {
        let Person { user, tenant, scopes, .. } = self.person.clone()?;
        let valid_until = Some(self.expires);
        Some(Principal { user: Some(user), tenant, agent: None, scopes, valid_until })
    }
}

impl SigningKey {
    pub fn sign(&self, purpose: Purpose, pass: &Pass) -> io::Result<SecretString> {
        let signed = EncodingKey::from_secret(&self.derive(purpose.prefix()))
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), pass, &key));
        let token = format!("{}{}", purpose.prefix(), signed.map_err(io::Error::other)?);
        if token.len() > MAX_TOKEN_BYTES {
            let cause = format!("the token would be larger than {} KiB", MAX_TOKEN_BYTES >> 10);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        Ok(token.into())
    }

    /// Checks the purpose and the signature, and not the time.
    pub(super) fn read_pass(&self, purpose: Purpose, token: &str) -> Result<Pass, Rejection> {
        let signed = token.strip_prefix(purpose.prefix());
        let signed = signed.filter(|_| token.len() <= MAX_TOKEN_BYTES);
        let signed = signed.ok_or(Rejection::Malformed)?;
        let mut validation = Validation::new(Algorithm::HS256);
        validation.required_spec_claims.clear();
        let pass = DecodingKey::from_secret(&self.derive(purpose.prefix()))
            .and_then(|key| jsonwebtoken::decode(signed, &key, &validation));
        Ok(pass.map_err(|_| Rejection::Signature)?.claims)
    }
}
