//! Who is looking at a page.
//!
//! A session has two halves. The cookie is a random secret that no script can read, but that the
//! browser hands to every port of the host. The header is a signed pass, bound to that secret,
//! which only this origin's script has. Neither is of any use alone.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use leastwise::audit::search::Sight;
use leastwise::identity::{Pass, Person, Purpose, Rejection};
use leastwise::{Answerer, Gate};
use leastwise_core::policy::{Limits, Rate};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::page::{self, Frame};
use super::{Console, blocking, login, random};
use crate::http::{Problem, Ticket, json};

pub(super) const HEADER: &str = "leastwise-session";

/// Opens the records of its holder's whole tenant.
const AUDIT: &str = "leastwise:audit";

const LIMITS: Limits = Limits {
    calls: Rate { count: 500, per: std::time::Duration::from_secs(1) },
    concurrent: 32,
    sessions: 0,
    request_bytes: 0,
};

/// A person, or the owner of the state folder, whose credential has been checked.
pub(super) struct Viewer {
    pub console: Arc<Console>,
    pub pass: Pass,
    _ticket: Ticket,
}

impl Viewer {
    pub fn admit(console: &Arc<Console>, pass: Pass) -> Result<Self, Problem> {
        let ticket = console.people.admit(&pass.principal().unwrap_or_default(), LIMITS)?;
        Ok(Self { console: Arc::clone(console), pass, _ticket: ticket })
    }

    pub fn gate(&self) -> &Gate {
        &self.console.gate
    }

    pub fn is_owner(&self) -> bool {
        self.pass.person.is_none()
    }

    /// The owner holds every scope.
    pub fn holds(&self, scope: &str) -> bool {
        self.pass.person.as_ref().is_none_or(|who| who.scopes.iter().any(|held| held == scope))
    }

    pub fn answerer(&self) -> Answerer {
        self.pass.principal().map_or(Answerer::Owner, Answerer::Person)
    }

    pub fn sight(&self) -> Sight {
        match self.pass.person.clone() {
            None => Sight::All,
            Some(person) if self.holds(AUDIT) => Sight::Tenant(person.tenant),
            Some(Person { user, tenant, .. }) => Sight::Own { user, tenant },
        }
    }

    /// Makes a page under the tab at `path`, off the async threads. A problem becomes a page too.
    pub async fn page<T: Template>(
        self,
        path: &'static str,
        make: impl FnOnce(&Self, Frame) -> Result<T, Problem> + Send + 'static,
    ) -> Response {
        let frame = Frame::new(&self, path);
        let inner = frame.clone();
        let made = blocking(move || Ok(page::render(StatusCode::OK, &make(&self, inner)?))).await;
        made.unwrap_or_else(|problem| page::refusal(frame, &problem))
    }
}

impl FromRequestParts<Arc<Console>> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, it: &Arc<Console>) -> Result<Self, Response> {
        let Some(token) = parts.headers.get(HEADER) else { return Err(page::shell()) };
        let pass = it.verify(Purpose::Session, token.to_str().unwrap_or_default()).ok();
        let is_bound = |pass: &Pass| {
            secrets(&parts.headers).any(|secret| pass.binding == Some(it.binding(secret)))
        };
        match pass.filter(is_bound) {
            Some(pass) => Self::admit(it, pass).map_err(IntoResponse::into_response),
            None if parts.method.is_safe() => Err(login::page(it, StatusCode::UNAUTHORIZED)),
            None => {
                let cause = "your session has ended; log in again";
                Err(Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", cause).into_response())
            }
        }
    }
}

impl Console {
    pub(super) fn verify(&self, purpose: Purpose, token: &str) -> Result<Pass, Rejection> {
        self.verifier.verify_pass(purpose, token, self.gate.policy().identity(), Timestamp::now())
    }

    /// The answer to a login: the cookie, and the pass for the script to keep.
    pub(super) fn open_session(
        &self,
        mut pass: Pass,
        headers: &HeaderMap,
    ) -> Result<Response, Problem> {
        let secret = random()?;
        pass.binding = Some(self.binding(&secret));
        let session = self.verifier.sign(Purpose::Session, &pass);
        let session = session.map_err(|cause| self.trouble("no session can be opened", cause))?;
        let body = json(StatusCode::OK, &serde_json::json!({"session": session.expose_secret()}));
        let seconds = pass.expires.duration_since(Timestamp::now()).as_secs() + 1;
        Ok(([(SET_COOKIE, cookie(headers, &secret, seconds))], body).into_response())
    }

    fn binding(&self, secret: &str) -> String {
        hex::encode(Sha256::digest(format!("{} {secret}", self.realm)))
    }
}

pub(super) fn cookie(headers: &HeaderMap, value: &str, seconds: i64) -> String {
    let is_https = headers.get(ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let (name, secure) = (cookie_name(headers), if is_https { "; Secure" } else { "" });
    format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
}

/// With the port, so that two consoles on one host do not overwrite each other's.
fn cookie_name(headers: &HeaderMap) -> String {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    format!("leastwise-{}", host.and_then(|host| host.port_u16()).unwrap_or(0))
}

/// Another port can plant a cookie of the same name, or one that is not ASCII.
fn secrets(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let start = cookie_name(headers) + "=";
    let lists = headers.get_all(COOKIE).into_iter();
    let cookies = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b';'));
    cookies.filter_map(move |cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&*start))
}
