//! The web console, and the queue's HTTP API. Both are for people, and take no agent's token.
//!
//! A page is a handler that takes a [`Viewer`](session::Viewer) and gives it a template that
//! extends `layout.html`. Add its route to [`pages`], and its tab to [`page::TABS`].

mod activity;
mod alone;
mod api;
mod arguments;
mod call;
mod chart;
mod diff;
mod login;
mod oidc;
mod page;
mod queue;
mod record;
mod session;
mod text;
mod threats;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::{CONTENT_TYPE, HeaderName};
use http::{HeaderValue, StatusCode};
use leastwise::Gate;
use leastwise::identity::Verifier;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

pub use alone::Alone;
pub use login::link;

use crate::http::{Problem, Users};

const MAX_BODY_BYTES: usize = 32 << 10;
const BODY_PATIENCE: Duration = Duration::from_secs(10);

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) struct Console {
    gate: Arc<Gate>,
    verifier: Arc<Verifier>,
    /// Consoles with the same realm and key accept each other's sessions.
    realm: String,
    /// Apart from their agents' allowances, so that a busy agent cannot lock its person out.
    people: Users,
    provider: oidc::Provider,
}

pub(crate) fn routes<S>(gate: Arc<Gate>, verifier: Arc<Verifier>, realm: String) -> Router<S> {
    let provider = oidc::Provider::new(&gate);
    let console = Console { gate, verifier, realm, people: Users::default(), provider };
    pages().route_layer(from_fn(guard)).merge(api::routes()).with_state(Arc::new(console))
}

fn pages() -> Router<Arc<Console>> {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(CONTENT_TYPE, kind)], text) })
    };
    Router::new()
        .route("/", get(queue::list))
        .route("/live", post(queue::live))
        .route("/requests/{id}", get(queue::one))
        .route("/requests/{id}/approve", post(queue::approve))
        .route("/requests/{id}/reject", post(queue::reject))
        .route("/activity", get(activity::list))
        .route("/activity/{place}", get(record::one))
        .route(threats::PATH, get(threats::page))
        .route("/login", get(login::form))
        .route("/login/link", post(login::with_link))
        .route("/login/provider", post(oidc::start))
        .route(oidc::CALLBACK, get(async || page::shell()).post(oidc::finish))
        .route("/logout", post(login::out))
        .route("/console.css", asset("text/css", include_str!("assets/console.css")))
        .route("/console.js", asset("text/javascript", include_str!("assets/console.js")))
        .route("/console.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
}

/// Only the console's own script may change anything, or even try to log in.
async fn guard(request: Request, next: Next) -> Response {
    let site = request.headers().get("sec-fetch-site");
    let is_own = request.headers().contains_key(session::HEADER)
        && site.is_none_or(|site| site == "same-origin");
    let mut response = match is_own || request.method().is_safe() {
        true => next.run(request).await,
        false => Problem::forbidden("only the console's own pages may send this").into_response(),
    };
    let header = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    response.headers_mut().extend(HEADERS.map(header));
    response
}

/// A small JSON body. An empty one stands for `{}`.
async fn read<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    let bytes = tokio::time::timeout(BODY_PATIENCE, to_bytes(body, MAX_BODY_BYTES)).await;
    let slow = "the request's body arrived too slowly";
    let bytes = bytes.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", slow))?;
    let large = format!("the request is cut short, or larger than {} KiB", MAX_BODY_BYTES >> 10);
    let bytes = bytes.map_err(|_| Problem::too_large(large))?;
    serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).map_err(|error| {
        let cause = leastwise_core::text::quote(&error.to_string());
        Problem::bad_request(format!("the request's body cannot be read: {cause}"))
    })
}

/// The console's work takes turns, so that it cannot use up the threads that calls need.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    static TURNS: Semaphore = Semaphore::const_new(8);
    let turn = TURNS.acquire().await;
    let done = tokio::task::spawn_blocking(move || {
        let _held = turn;
        work()
    });
    done.await.unwrap_or_else(|_| Err(Problem::unavailable("the gate could not finish this")))
}

impl Console {
    /// The operator hears the cause, and the person only what failed.
    fn trouble(&self, what: &str, cause: impl std::fmt::Display) -> Problem {
        self.gate.report(&format!("{what}: {cause}"));
        Problem::unavailable(format!("{what}; the gate's operator has been told why"))
    }
}

fn random() -> Result<String, Problem> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|_| Problem::unavailable("there is no randomness"))?;
    Ok(hex::encode(bytes))
}
