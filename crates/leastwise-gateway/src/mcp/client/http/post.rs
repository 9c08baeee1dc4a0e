//! One posted message, and its answer.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use leastwise_core::json::Json;
use tokio::time::timeout;

use super::session::Session;
use super::{Visit, headers, stream};
use crate::http::{Front, Problem, json};
use crate::mcp::client::decode::{self, Answer, Ask, Message, Unreadable};
use crate::mcp::client::encode;
use crate::mcp::client::flight::{Departure, Event, Flight};
use crate::mcp::lines::Line;
use crate::mcp::protocol::{self, MODERN, NEWEST_LEGACY, Reply, code};
use crate::mcp::raw::Members;
use crate::mcp::request::{Action, Turn};
use crate::mcp::salvage::Label;

/// A request that has passed the checks of its headers.
struct Post {
    front: Arc<Front>,
    visit: Visit,
    session: Option<Arc<Session>>,
    id: Json,
    modern: bool,
}

pub async fn post(
    State(front): State<Arc<Front>>,
    visit: Visit,
    body: Bytes,
) -> Result<Response, Problem> {
    if body.trim_ascii().is_empty() {
        return Ok(refusal(&Json::Null, protocol::error(code::PARSE, "the body is empty")));
    }
    let (id, method, modern, ask) = match decode::message(Line::Whole(body.into())) {
        Message::Request { id, method, modern, ask } => (id, method, modern, ask),
        Message::Unreadable(unreadable) => return Ok(refuse(&front, visit, unreadable).await),
        Message::Cancel { id, reason } => {
            visit.session(&front)?.inspect(|session| session.cancel(&id, &reason));
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        Message::Nothing => {
            return visit.session(&front).map(|_| StatusCode::ACCEPTED.into_response());
        }
    };
    if let Err(error) = headers::check(&visit.headers, &method, modern, &ask) {
        let Some(target) = ask.target() else { return Ok(refusal(&id, error)) };
        let label = Label { id: Some(id), method: Some(method), name: Some(target.into()) };
        let cause = error.get("message").unwrap_or_default();
        let unreadable = Unreadable { label, cause, answer: Answer::Error(error) };
        return Ok(refuse(&front, visit, unreadable).await);
    }
    let is_sessionless = modern || matches!(ask, Ask::Initialize { .. });
    let session = if is_sessionless { None } else { visit.session(&front)? };
    Post { front, visit, session, id, modern }.answer(ask).await
}

impl Post {
    async fn answer(self, ask: Ask) -> Result<Response, Problem> {
        let relay = &self.front.mcp.flights.relay;
        let reply = match ask {
            Ask::Relayed { action, progress_token } => {
                return self.relay(action, progress_token).await;
            }
            Ask::Initialize { version } => return self.initialize(version.as_deref()).await,
            Ask::Listen(mut wanted) => {
                let carried = relay.features().await;
                wanted.retain(|feature| carried.contains(feature));
                let caller = &self.visit.asker.caller;
                return Ok(stream::of_subscription(self.front, caller, self.id, wanted));
            }
            Ask::Discover => Ok(encode::discovery(&relay.features().await)),
            Ask::Ping => Ok(Members::default()),
            Ask::Invalid(error) if self.modern => return Ok(refusal(&self.id, error)),
            Ask::Invalid(error) => Err(error),
        };
        Ok(self.respond(reply))
    }

    async fn initialize(self, wanted: Option<&str>) -> Result<Response, Problem> {
        let (asker, endpoint) = (&self.visit.asker, &self.front.mcp);
        let lease =
            self.front.users.open_session(&asker.caller.principal, asker.policy.limits())?;
        let (version, features) = (encode::agree(wanted), endpoint.flights.relay.features().await);
        let welcome = self.respond(Ok(encode::welcome(version, &features)));
        let session = endpoint.sessions.open(&asker.caller, version, features, lease)?;
        Ok(([(headers::SESSION, session.id.as_str())], welcome).into_response())
    }

    async fn relay(self, action: Action, token: Option<Json>) -> Result<Response, Problem> {
        let can_stream = headers::accepts_stream(&self.visit.headers);
        let step_up = self.scopes_to_ask_for(&action);
        let mut flight = self.depart(action, token.filter(|_| can_stream));
        let first = match can_stream {
            true => timeout(stream::KEEP_ALIVE, flight.next()).await.ok(),
            false => Some(flight.next().await),
        };
        match (first, step_up) {
            (Some(Event::Response(Ok(result))), Some(scopes)) if is_denial(&result) => {
                Err(Problem::insufficient_scope(first_text(&result), &scopes))
            }
            (Some(Event::Response(reply)), _) => Ok(self.respond(reply)),
            (Some(Event::Message(message)), _) => Ok(stream::of_flight(Some(message), flight)),
            (Some(Event::Cancelled), _) => {
                Ok(self.respond(Err(protocol::error(code::INTERNAL, "the request was cancelled"))))
            }
            (None, _) => Ok(stream::of_flight(None, flight)),
        }
    }

    fn depart(&self, action: Action, progress_token: Option<Json>) -> Flight {
        let Visit { asker, headers } = &self.visit;
        let version = match &self.session {
            _ if self.modern => MODERN,
            Some(session) => session.version,
            None => headers::legacy_version(headers).unwrap_or(NEWEST_LEGACY),
        };
        let (id, caller) = (self.id.clone(), asker.caller.clone());
        let departure =
            Departure { id, version, caller, action, progress_token, turn: Turn::default() };
        let room = (Arc::clone(&asker.ticket), self.session.clone());
        let mut flight = self.front.mcp.flights.start(departure, room);
        if let Some(session) = &self.session {
            // In a session only a notification cancels, and a lost connection does not.
            session.track(self.id.clone(), flight.canceller());
            flight.detach();
        }
        flight
    }

    /// What a new login should ask for, if the call lacks only scopes and a provider could grant
    /// them. The scopes held are named too, since some clients ask for exactly these.
    fn scopes_to_ask_for(&self, action: &Action) -> Option<Vec<String>> {
        let (Action::CallTool(call), asker) = (action, &self.visit.asker) else { return None };
        asker.caller.token.as_ref()?;
        let lacking = asker.policy.scopes_lacking(&asker.caller, &call.target)?;
        Some(asker.caller.principal.scopes.iter().cloned().chain(lacking).collect())
    }

    fn respond(&self, reply: Reply) -> Response {
        match reply {
            Err(error) if self.modern && error.get("code") == Some(code::MISSING_CAPABILITY) => {
                refusal(&self.id, error)
            }
            reply => json(StatusCode::OK, &protocol::response(&self.id, reply)),
        }
    }
}

async fn refuse(front: &Front, visit: Visit, unreadable: Unreadable) -> Response {
    let id = unreadable.label.id.clone().unwrap_or_default();
    match encode::refusal(&front.mcp.flights.relay, visit.asker.caller, unreadable).await {
        Some(Ok(result)) => json(StatusCode::OK, &protocol::response(id, Ok(result))),
        Some(Err(error)) => refusal(&id, error),
        None => refusal(&id, protocol::error(code::INVALID_REQUEST, "a call needs an id")),
    }
}

/// An error in the message itself.
fn refusal(id: &Json, error: Members) -> Response {
    let status = match error.get("code") {
        Some(code::NO_METHOD) => StatusCode::NOT_FOUND,
        _ => StatusCode::BAD_REQUEST,
    };
    json(status, &protocol::response(id, Err(error)))
}

fn is_denial(result: &Members) -> bool {
    result.get("isError") == Some(true) && first_text(result).starts_with("DENIED: ")
}

fn first_text(result: &Members) -> String {
    let blocks: Vec<Members> = result.get("content").unwrap_or_default();
    blocks.first().and_then(|block| block.get("text")).unwrap_or_default()
}
