//! The headers that repeat parts of a message for proxies to route by. They never decide anything
//! here; one that disagrees with the body is refused, since a proxy may have believed it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderName};
use leastwise_core::json::{Json, Object};
use leastwise_core::text::quote;

use crate::mcp::client::decode::{self, Ask};
use crate::mcp::protocol::{self, LEGACY, MODERN, code, meta};
use crate::mcp::raw::Members;
use crate::mcp::upstream::Mirror;

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: &str = "mcp-protocol-version";
const METHOD: &str = "mcp-method";
const NAME: &str = "mcp-name";

/// With no `Accept`, anything is.
pub fn accepts_stream(headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    !headers.contains_key(ACCEPT)
        || accepted.any(|list| list.contains("text/event-stream") || list.contains("*/*"))
}

/// The legacy revision that a request names.
pub fn legacy_version(headers: &HeaderMap) -> Option<&'static str> {
    let named = headers.get(VERSION)?;
    LEGACY.into_iter().find(|known| named == known)
}

pub fn names_unknown_version(headers: &HeaderMap) -> bool {
    headers.get(VERSION).is_some_and(|named| named != MODERN) && legacy_version(headers).is_none()
}

/// A modern request needs each header. In a legacy one, those that are there must be right.
pub fn check(headers: &HeaderMap, method: &str, modern: bool, ask: &Ask) -> Result<(), Members> {
    let version = single(headers, VERSION)?;
    match (ask, version) {
        (Ask::Invalid(error), _) if error.get("code") != Some(code::NO_METHOD) && modern => {
            let requested = error.get::<Members>("data").and_then(|data| data.get("requested"));
            return requested.map_or(Ok(()), |body: String| agree(VERSION, version, &body, true));
        }
        _ if modern => agree(VERSION, version, MODERN, true)?,
        // Its body negotiates the revision.
        (Ask::Initialize { .. }, _) | (_, None) => {}
        (_, Some(version)) if LEGACY.contains(&version) => {}
        (_, Some(MODERN)) => return Err(decode::lacks(meta::VERSION)),
        (_, Some(version)) => return Err(decode::unsupported(version)),
    }
    agree(METHOD, single(headers, METHOD)?, method, modern)?;
    match ask.target() {
        Some(target) => agree(NAME, decoded(headers, NAME)?.as_deref(), target, modern),
        None => Ok(()),
    }
}

/// Checks the `Mcp-Param-*` headers of a modern call.
pub fn check_arguments(
    headers: &HeaderMap,
    mirrors: &[Mirror],
    args: &Object,
) -> Result<(), Members> {
    for (path, name) in mirrors {
        let Some((first, rest)) = path.split_first() else { continue };
        let value =
            args.get(first).and_then(|top| rest.iter().try_fold(top, |at, key| at.get(key)));
        let (name, header) = (name.as_str(), decoded(headers, name.as_str())?);
        match (value, header.as_deref().map(Json::parse)) {
            (Some(Json::Number(body)), Some(Ok(Json::Number(said))))
                if body.compare(&said).is_eq() => {}
            (Some(Json::String(body)), _) => agree(name, header.as_deref(), body, true)?,
            (Some(body @ (Json::Number(_) | Json::Bool(_))), _) => {
                agree(name, header.as_deref(), &body.to_string(), true)?;
            }
            (_, None) => {}
            (_, Some(_)) => return Err(mismatch(name, "repeats nothing in the body")),
        }
    }
    Ok(())
}

fn agree(name: &str, header: Option<&str>, body: &str, is_required: bool) -> Result<(), Members> {
    match header {
        Some(header) if header != body => {
            Err(mismatch(name, &format!("is {}, but the body has {}", quote(header), quote(body))))
        }
        None if is_required => Err(mismatch(name, "is missing")),
        _ => Ok(()),
    }
}

fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Members> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(value), None) => value.to_str().map(Some).map_err(|_| mismatch(name, "is not ASCII")),
        _ => Err(mismatch(name, "is given twice")),
    }
}

fn decoded(headers: &HeaderMap, name: &str) -> Result<Option<String>, Members> {
    let Some(value) = single(headers, name)? else { return Ok(None) };
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => STANDARD.decode(encoded).ok().and_then(|text| text.try_into().ok()),
        None => Some(value.to_owned()),
    }
    .map(Some)
    .ok_or_else(|| mismatch(name, "is not valid base64"))
}

fn mismatch(name: &str, fault: &str) -> Members {
    protocol::error(code::HEADER_MISMATCH, &format!("the header {} {fault}", quote(name)))
}
