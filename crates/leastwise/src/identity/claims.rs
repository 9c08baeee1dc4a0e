//! A provider's signed claims to a caller.

use jiff::{SignedDuration, Timestamp};
use leastwise_core::json::Json;
use leastwise_core::policy::Identity;
use leastwise_core::{Caller, Principal};

use super::Rejection;

/// A provider's clock may be a little ahead. Expiry gets no such allowance.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(60);

pub(super) fn caller(
    claims: &Json,
    identity: &Identity,
    now: Timestamp,
) -> Result<Caller, Rejection> {
    if !is_bearer_access_token(claims) {
        return Err(Rejection::Purpose);
    }
    named(claims, identity, now)
}

/// When a token ends, if it is the provider's and has begun.
pub(super) fn expiry(
    claims: &Json,
    identity: &Identity,
    now: Timestamp,
) -> Result<Timestamp, Rejection> {
    if claims.get("iss").and_then(Json::as_str) != Some(&identity.issuer) {
        return Err(Rejection::Issuer);
    }
    let expires = claims.get("exp").and_then(time).ok_or(Rejection::Claim("expiry"))?;
    if let Some(start) = claims.get("nbf")
        && time(start).is_none_or(|start| start.duration_since(now) > CLOCK_SKEW)
    {
        return Err(Rejection::Early);
    }
    Ok(expires)
}

/// Whom a token of any kind names.
pub(super) fn named(
    claims: &Json,
    identity: &Identity,
    now: Timestamp,
) -> Result<Caller, Rejection> {
    let expires = expiry(claims, identity, now)?;
    let names = &identity.claims;
    // An address that the provider never confirmed could be anyone's.
    let unconfirmed = names.user.as_deref() == Some("email")
        && claims
            .get("email_verified")
            .is_some_and(|flag| *flag != Json::Bool(true) && flag.as_str() != Some("true"));
    let user = word("user", find(claims, &names.user, &["sub"]))?.filter(|_| !unconfirmed);
    let principal = Principal {
        user: Some(user.ok_or(Rejection::Claim("user"))?),
        tenant: word("tenant", find(claims, &names.tenant, &["tenant"]))?,
        agent: word("agent", find(claims, &names.agent, &["client_id", "azp"]))?,
        scopes: scopes(find(claims, &names.scopes, &["scope", "scp"]))?,
        valid_until: Some(expires),
    };
    let profile = word("profile", find(claims, &names.profile, &[]))?;
    Ok(Caller { principal, profile, ..Caller::default() })
}

/// Not an ID token, nor one bound to a key that its bearer has not proved to hold (RFC 7800).
fn is_bearer_access_token(claims: &Json) -> bool {
    let says_id = |name| {
        claims.get(name).and_then(Json::as_str).is_some_and(|kind| kind.eq_ignore_ascii_case("id"))
    };
    !(claims.get("cnf").is_some()
        || claims.get("at_hash").is_some()
        || says_id("token_use")
        || says_id("typ"))
}

/// A name is tried whole before it is split at dots, since claims are often named by URL.
fn find<'a>(claims: &'a Json, chosen: &Option<String>, usual: &[&str]) -> Option<&'a Json> {
    let value = |name: &str| {
        claims.get(name).or_else(|| claims.reach(name)).filter(|value| !value.is_absent())
    };
    match chosen {
        Some(name) => value(name),
        None => usual.iter().find_map(|name| value(name)),
    }
}

fn word(part: &'static str, value: Option<&Json>) -> Result<Option<String>, Rejection> {
    let word = |value: &Json| match value.items() {
        [only] => only.as_word().map(str::to_owned),
        _ => None,
    };
    value.map(|value| word(value).ok_or(Rejection::Claim(part))).transpose()
}

/// A list, or one string with spaces between them.
fn scopes(value: Option<&Json>) -> Result<Vec<String>, Rejection> {
    let scopes = match value {
        None => Some(Vec::new()),
        Some(Json::String(text)) => Some(text.split_ascii_whitespace().map(String::from).collect()),
        Some(list) => list.items().iter().map(|scope| scope.as_str().map(String::from)).collect(),
    };
    scopes.ok_or(Rejection::Claim("scopes"))
}

fn time(value: &Json) -> Option<Timestamp> {
    let Json::Number(seconds) = value else { return None };
    Timestamp::from_second(seconds.as_str().parse::<f64>().ok()? as i64).ok()
}
