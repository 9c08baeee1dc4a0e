//! MCP over Streamable HTTP, for many users at once.

mod headers;
mod post;
mod session;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use leastwise::Gate;
use percent_encoding::percent_decode_str;
use tokio::time::sleep;

use super::flight::Flights;
use crate::http::{Authenticated, Front, Problem};
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::relay::Relay;
use session::{Session, Sessions};

/// How often an idle gateway looks for an edit of the policy, and for idle sessions.
const POLL: Duration = Duration::from_millis(500);

/// The servers that all users share, and the users' sessions.
pub struct Endpoint {
    flights: Flights,
    sessions: Sessions,
}

/// Who sent a request, with the profile that its token and path give it.
struct Visit {
    asker: Authenticated,
    headers: HeaderMap,
}

/// Whether this is `/mcp`, or that and a profile's name.
pub fn is_endpoint(path: &str) -> bool {
    path == "/mcp" || path.strip_prefix("/mcp/").is_some_and(|profile| !profile.contains('/'))
}

pub async fn answer(
    front: Arc<Front>,
    mut asker: Authenticated,
    request: Parts,
    body: Bytes,
) -> Result<Response, Problem> {
    let named = request.uri.path().strip_prefix("/mcp/").filter(|name| !name.is_empty());
    let named = named.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned());
    asker.caller.profile = asker.profile(named)?;
    let visit = Visit { asker, headers: request.headers };
    match request.method {
        Method::POST => post::post(front, visit, body).await,
        Method::GET => listen(front, &visit),
        Method::DELETE => end(&front, &visit),
        _ => Ok(only_post()),
    }
}

impl Endpoint {
    /// Starts the policy's servers, without waiting for them. `console` is where people reach
    /// this process's console, if that is known.
    pub fn start(gate: Arc<Gate>, console: Option<String>) -> Self {
        let (diagnostics, _) = Diagnostics::start(Arc::clone(gate.secrets()));
        let relay = Relay::start(gate, diagnostics, console);
        Self { flights: Flights::new(Arc::new(relay)), sessions: Sessions::default() }
    }

    pub fn open_sessions(&self) -> usize {
        self.sessions.count()
    }

    pub fn running_requests(&self) -> usize {
        self.flights.count()
    }

    pub fn held_calls(&self) -> usize {
        self.flights.relay.held_calls()
    }

    /// Never returns.
    pub async fn keep_house(&self) {
        let sweep = async {
            loop {
                sleep(POLL).await;
                self.flights.relay.lineup().await;
                self.sessions.sweep();
                self.flights.sweep();
            }
        };
        tokio::select! {
            () = sweep => {}
            () = self.flights.relay.follow_pins() => {}
            () = self.flights.serve_replicas() => {}
        }
    }

    /// The gate takes no more requests, so no question will be answered and no call is held.
    pub fn hang_up(&self) {
        self.flights.hang_up();
    }

    /// Waits for the calls that outlive their connections.
    pub async fn drain(&self) {
        self.flights.landed().await;
    }

    /// Cancels what still runs. Every server is gone when it returns.
    pub async fn close(&self) {
        self.flights.stop().await;
        self.flights.relay.close().await;
    }
}

impl Visit {
    /// As [`Visit::session`], for a request that can do without it. Another replica's session is then left
    /// aside, unless its client could be asked a question, whose answer might not find the call.
    fn session_if_here(&self, front: &Front) -> Result<Option<Arc<Session>>, Problem> {
        let id = self.headers.get(headers::SESSION).and_then(|id| id.to_str().ok());
        match id.and_then(|id| front.mcp.flights.courier.maker(id)) {
            Some(_) => Ok(None),
            None => self.session(front),
        }
    }

    /// The session that the request names, if it names one.
    fn session(&self, front: &Front) -> Result<Option<Arc<Session>>, Problem> {
        if headers::names_unknown_version(&self.headers) {
            return Err(Problem::bad_request("MCP-Protocol-Version names an unsupported revision"));
        }
        let Some(id) = self.headers.get(headers::SESSION) else { return Ok(None) };
        let found = front.mcp.sessions.find(id.to_str().unwrap_or_default(), &self.asker.caller);
        let cause = "there is no such session; initialize again";
        found.map(Some).ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "not_found", cause))
    }
}

/// A legacy session's stream of changes.
fn listen(front: Arc<Front>, visit: &Visit) -> Result<Response, Problem> {
    let Some(session) = visit.session_if_here(&front)? else { return Ok(only_post()) };
    Ok(stream::of_session(front, &visit.asker.caller, session))
}

fn end(front: &Front, visit: &Visit) -> Result<Response, Problem> {
    let Some(session) = visit.session_if_here(front)? else { return Ok(only_post()) };
    front.mcp.sessions.end(&session);
    Ok(StatusCode::OK.into_response())
}

fn only_post() -> Response {
    let cause = "without an Mcp-Session-Id of this process, this path takes only POST";
    let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", cause);
    ([(http::header::ALLOW, "POST")], problem).into_response()
}
