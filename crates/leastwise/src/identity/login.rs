//! Checking what a provider's token endpoint answered when a person logged in.

use jiff::Timestamp;
use leastwise_core::json::Json;
use leastwise_core::policy::Identity;

use super::{Person, ProviderKeys, Rejection, claims, provider};

/// The claims are the access token's if one is given, and else the ID token's.
pub(super) fn person(
    id_token: &str,
    access_token: Option<&str>,
    nonce: &str,
    identity: &Identity,
    keys: Option<&ProviderKeys>,
) -> Result<Person, Rejection> {
    let now = Timestamp::now();
    let client = &identity.console.as_ref().ok_or(Rejection::Audience)?.client_id;
    let signed = provider::signed(id_token, &["jwt"], std::slice::from_ref(client), keys)?;
    // A token for several audiences must say that it was issued to this one.
    let parties = signed.get("azp").or(signed.get("aud")).map(Json::items).unwrap_or_default();
    if parties.is_empty() || parties.iter().any(|party| party.as_str() != Some(client)) {
        return Err(Rejection::Audience);
    }
    if signed.get("nonce").and_then(Json::as_str) != Some(nonce) {
        return Err(Rejection::Claim("nonce"));
    }
    if claims::expiry(&signed, identity, now)? <= now {
        return Err(Rejection::Expired);
    }
    let who = match access_token {
        Some(token) => provider::verify(token, identity, keys, now)?.caller.principal,
        None => claims::named(&signed, identity, now)?.principal,
    };
    let user = who.user.ok_or(Rejection::Claim("user"))?;
    Ok(Person { user, tenant: who.tenant, scopes: who.scopes, from_provider: true })
}
