//! Logging in with a one-time link, and logging out.

use std::io;
use std::sync::Arc;

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::SET_COOKIE;
use http::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};
use leastwise::Revocation;
use leastwise::identity::{Pass, Person, Purpose, Rejection, SigningKey};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::page::{Frame, render, shell};
use super::session::{self, Viewer};
use super::{Console, blocking, read};
use crate::http::{Problem, json};

const LINK_LIFE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Template)]
#[template(path = "login.html")]
struct Login {
    frame: Frame,
    has_provider: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Presented {
    link: String,
}

/// A link to the console at `origin` that opens a session lasting `until`, for a person or else
/// the owner. The secret is in the fragment, which a browser sends to nobody.
pub fn link(
    key: &SigningKey,
    origin: &str,
    person: Option<Person>,
    until: Timestamp,
) -> io::Result<String> {
    let expires = until.min(Timestamp::now() + LINK_LIFE);
    let pass = Pass { until: Some(until), ..Pass::new(person, expires) };
    let token = key.sign(Purpose::Link, &pass)?;
    Ok(format!("{origin}/login#{}", token.expose_secret()))
}

pub(super) async fn form(State(console): State<Arc<Console>>, headers: HeaderMap) -> Response {
    if headers.contains_key(session::HEADER) { page(&console, StatusCode::OK) } else { shell() }
}

pub(super) fn page(console: &Console, status: StatusCode) -> Response {
    let policy = console.gate.policy();
    let has_provider = policy.identity().is_some_and(|identity| identity.console.is_some());
    render(status, &Login { frame: Frame::default(), has_provider })
}

pub(super) async fn with_link(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let Presented { link } = read(body).await?;
    let link = console.verify(Purpose::Link, &link).map_err(|rejection| {
        refused(match rejection {
            Rejection::Expired => "this link has expired; make a new one",
            Rejection::Revoked => "this link has been revoked",
            Rejection::OwnTokensOff => "people log in to this gate with its identity provider",
            Rejection::KeyNotFetched => "the gate cannot reach its store; try again later",
            _ => "this link is incomplete, or was made for another gate",
        })
    })?;
    blocking(move || {
        let is_first = console.gate.use_once(&link.id, link.expires);
        if !is_first.map_err(|cause| console.trouble("the link cannot be checked", cause))? {
            return Err(refused("this link has been used already; make a new one"));
        }
        // It keeps the link's id and time of issue, so what revokes the link ends the session.
        let session = Pass { expires: link.until.unwrap_or(link.expires), until: None, ..link };
        console.open_session(session, &headers)
    })
    .await
}

pub(super) async fn out(viewer: Viewer, headers: HeaderMap) -> Result<Response, Problem> {
    blocking(move || {
        let ended = viewer.gate().revoke(Revocation::Token(viewer.pass.id.clone()));
        ended.map_err(|cause| viewer.console.trouble("the session cannot be ended", cause))?;
        let body = json(StatusCode::OK, &serde_json::json!({}));
        Ok(([(SET_COOKIE, session::cookie(&headers, "", 0))], body).into_response())
    })
    .await
}

pub(super) fn refused(cause: impl Into<String>) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", cause)
}
