//! Checking a provider's access token against its published keys.

use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use leastwise_core::json::Json;
use leastwise_core::policy::Identity;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Rejection, Verified, claims};

/// A token that names no key is tried against each.
const MAX_KEYS: usize = 100;

/// An issuer's public signing keys.
#[derive(PartialEq)]
pub struct ProviderKeys {
    pub(super) issuer: String,
    keys: Vec<Jwk>,
}

impl ProviderKeys {
    /// Reads a JWK Set. Keys of an unknown kind, or for another use, are passed over.
    pub fn parse(issuer: &str, document: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Box<RawValue>>,
        }
        let set: Set = serde_json::from_slice(document).map_err(|_| "it is not a JWK Set")?;
        let keys = set.keys.iter().filter_map(|key| serde_json::from_str(key.get()).ok());
        let keys: Vec<Jwk> = keys.filter(verifies_signatures).collect();
        if keys.len() > MAX_KEYS {
            return Err(format!("it has more than {MAX_KEYS} keys"));
        }
        Ok(Self { issuer: issuer.into(), keys })
    }

    /// The keys that could have made a signature with this header.
    fn candidates(&self, header: &Header) -> impl Iterator<Item = DecodingKey> {
        let fits = |key: &&Jwk| {
            (header.kid.is_none() || key.common.key_id == header.kid)
                && key.common.key_algorithm.is_none_or(|named| named == header.alg.into())
        };
        let keys = self.keys.iter().filter(fits).filter_map(|key| DecodingKey::from_jwk(key).ok());
        keys.filter(|key| key.family() == header.alg.family())
    }
}

fn verifies_signatures(key: &Jwk) -> bool {
    key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        && key.common.key_operations.as_ref().is_none_or(|ops| ops.contains(&KeyOperations::Verify))
}

/// Checks everything but the expiry, which the caller checks on every use.
pub(super) fn verify(
    token: &str,
    identity: &Identity,
    keys: Option<&ProviderKeys>,
    now: Timestamp,
) -> Result<Verified, Rejection> {
    let access_types = ["jwt", "at+jwt", "application/jwt", "application/at+jwt"];
    let claims = signed(token, &access_types, &identity.audience, keys)?;
    Ok(Verified { caller: claims::caller(&claims, identity, now)?, serial: None })
}

/// The claims of a token with a good signature, a fitting type and one of these audiences.
pub(super) fn signed(
    token: &str,
    types: &[&str],
    audience: &[String],
    keys: Option<&ProviderKeys>,
) -> Result<Json, Rejection> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| Rejection::Malformed)?;
    // Anyone who can read a published symmetric key could sign with it.
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err(Rejection::Malformed);
    }
    if header.typ.as_ref().is_some_and(|typ| !types.contains(&&*typ.to_lowercase())) {
        return Err(Rejection::Purpose);
    }
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["aud"]);
    validation.set_audience(audience);
    validation.validate_exp = false;

    let mut rejection = Rejection::UnknownKey;
    for key in keys.iter().flat_map(|keys| keys.candidates(&header)) {
        match jsonwebtoken::decode::<Box<RawValue>>(token, &key, &validation) {
            Ok(signed) => {
                return Json::parse(signed.claims.get()).map_err(|_| Rejection::Malformed);
            }
            Err(error) => match error.kind() {
                ErrorKind::InvalidSignature if header.kid.is_none() => {}
                ErrorKind::InvalidSignature => rejection = Rejection::Signature,
                ErrorKind::InvalidAudience | ErrorKind::MissingRequiredClaim(_) => {
                    return Err(Rejection::Audience);
                }
                _ => return Err(Rejection::Malformed),
            },
        }
    }
    Err(rejection)
}
