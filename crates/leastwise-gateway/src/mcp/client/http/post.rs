//! One posted message, and its answer.

use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use leastwise_core::json::Json;
use tokio::time::timeout;

use super::session::Session;
use super::{Visit, headers, stream};
use crate::http::{Front, Lingering, Problem, json};
use crate::mcp::audience::Abilities;
use crate::mcp::client::decode::{self, Answer, Ask, Hop, Message, Unreadable};
use crate::mcp::client::encode;
use crate::mcp::client::flight::{Departure, Event, Flight};
use crate::mcp::client::legacy::Legacy;
use crate::mcp::client::unguessable;
use crate::mcp::lines::Line;
use crate::mcp::protocol::{self, MODERN, Reply, UNNAMED, code};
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

pub(super) async fn post(
    front: Arc<Front>,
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
        Message::Response { id, result } => {
            visit.session(&front)?.inspect(|session| session.legacy.answer(&id, result.as_ref()));
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        Message::Nothing => {
            return visit.session_if_here(&front).map(|_| StatusCode::ACCEPTED.into_response());
        }
    };
    if let Err(error) = check_headers(&front, &visit, &method, modern, &ask).await {
        let Some(target) = ask.target() else { return Ok(refusal(&id, error)) };
        let label = Label { id: Some(id), method: Some(method), name: Some(target.into()) };
        let cause = error.get("message").unwrap_or_default();
        let unreadable = Unreadable { label, cause, answer: Answer::Error(error) };
        return Ok(refuse(&front, visit, unreadable).await);
    }
    let session = match ask {
        _ if modern => None,
        Ask::Initialize { .. } => None,
        Ask::SetLevel(_) | Ask::Subscribe(_) | Ask::Unsubscribe(_) => visit.session(&front)?,
        _ => visit.session_if_here(&front)?,
    };
    Post { front, visit, session, id, modern }.answer(ask).await
}

async fn check_headers(
    front: &Front,
    Visit { asker, headers }: &Visit,
    method: &str,
    modern: bool,
    ask: &Ask,
) -> Result<(), Members> {
    headers::check(headers, method, modern, ask)?;
    let (true, Ask::Relayed { action: Action::CallTool(call), .. }) = (modern, ask) else {
        return Ok(());
    };
    let mirrors = front.mcp.flights.relay.mirrored(&asker.caller, &call.target).await;
    headers::check_arguments(headers, &mirrors, &call.args)
}

impl Post {
    async fn answer(self, ask: Ask) -> Result<Response, Problem> {
        let (relay, caller) = (&self.front.mcp.flights.relay, &self.visit.asker.caller);
        let session = self.session.as_deref().ok_or_else(encode::no_session);
        let done = |()| Members::default();
        let reply = match ask {
            Ask::Relayed { action, hop } => return self.relay(action, hop).await,
            Ask::Initialize { version, abilities } => {
                return self.initialize(version.as_deref(), abilities).await;
            }
            Ask::Listen(wanted, uris) => {
                return Ok(stream::of_subscription(self.front, caller, self.id, wanted, uris).await);
            }
            Ask::SetLevel(level) => session.map(|open| open.legacy.set_level(level)).map(done),
            Ask::Unsubscribe(uri) => session.map(|open| open.legacy.watches.remove(&uri)).map(done),
            Ask::Subscribe(uri) => match session {
                Ok(Session { legacy, updates, .. }) => {
                    let updates = updates.clone();
                    let deliver = move |note| drop(updates.send(note));
                    legacy.watches.add(relay, caller, uri, Members::default(), deliver).await
                }
                Err(error) => Err(error),
            },
            Ask::Discover => Ok(encode::discovery(&relay.features().await)),
            Ask::Ping => Ok(Members::default()),
            Ask::Invalid(error) if self.modern => return Ok(refusal(&self.id, error)),
            Ask::Invalid(error) => Err(error),
        };
        Ok(self.respond(reply))
    }

    async fn initialize(
        self,
        wanted: Option<&str>,
        abilities: Abilities,
    ) -> Result<Response, Problem> {
        let (asker, endpoint) = (&self.visit.asker, &self.front.mcp);
        let lease =
            self.front.users.open_session(&asker.caller.principal, asker.policy.limits())?;
        let (version, features) = (encode::agree(wanted), endpoint.flights.relay.features().await);
        let welcome = self.respond(Ok(encode::welcome(version, &features)));
        // A name that says whose it is lets other replicas serve its calls.
        let id =
            if abilities.can_answer() { unguessable() } else { endpoint.flights.courier.name() };
        let session = endpoint.sessions.open(
            id.map_err(Problem::unavailable)?,
            &asker.caller,
            Legacy::new(version, features, abilities),
            lease,
        );
        Ok(([(headers::SESSION, session.id.as_str())], welcome).into_response())
    }

    async fn relay(self, action: Action, mut hop: Hop) -> Result<Response, Problem> {
        let can_stream = headers::accepts_stream(&self.visit.headers);
        hop.serial = self.visit.asker.serial;
        let step_up = self.scopes_to_ask_for(&action);
        if let Some(session) = self.session.as_ref().filter(|_| can_stream) {
            hop.abilities = session.legacy.abilities();
        } else if !can_stream {
            (hop.progress_token, hop.abilities.log_level) = (None, None);
        }
        let mut flight = match self.depart(action, hop).await {
            Ok(flight) => flight,
            Err(unreadable) => return Ok(refuse(&self.front, self.visit, *unreadable).await),
        };
        let first = match can_stream {
            true => timeout(stream::KEEP_ALIVE, flight.next()).await.ok(),
            false => loop {
                match flight.next().await {
                    Event::Held => {}
                    event => break Some(event),
                }
            },
        };
        match (first, step_up) {
            (Some(Event::Response(Ok(result))), Some(scopes)) if is_denial(&result) => {
                Err(Problem::insufficient_scope(first_text(&result), &scopes))
            }
            (Some(Event::Response(reply)), _) => Ok(self.respond(reply)),
            (Some(Event::Message(message)), _) => Ok(stream::of_flight(Some(message), flight)),
            (Some(Event::Held), _) => {
                Ok((Extension(Lingering), stream::of_flight(None, flight)).into_response())
            }
            (Some(Event::Cancelled), _) => {
                Ok(self.respond(Err(protocol::error(code::INTERNAL, "the request was cancelled"))))
            }
            (None, _) => Ok(stream::of_flight(None, flight)),
        }
    }

    async fn depart(&self, action: Action, hop: Hop) -> Result<Flight, Box<Unreadable>> {
        let Visit { asker, headers } = &self.visit;
        let version = match &self.session {
            _ if self.modern => MODERN,
            Some(session) => session.legacy.version,
            None => headers::legacy_version(headers).unwrap_or(UNNAMED),
        };
        let (id, caller) = (self.id.clone(), asker.caller.clone());
        let legacy = self.session.as_ref().map(|session| Arc::clone(&session.legacy));
        let departure =
            Departure { id, version, legacy, caller, action, hop, turn: Turn::default() };
        let room = (Arc::clone(&asker.ticket), self.session.clone());
        let flights = &self.front.mcp.flights;
        if let Some(holder) = flights.holder(&departure) {
            return Box::pin(flights.resume_at(&holder, departure, room)).await;
        }
        let mut flight = flights.start(departure, room)?;
        if let Some(session) = &self.session {
            // In a session only a notification cancels, and a lost connection does not.
            session.track(self.id.clone(), flight.canceller());
            flight.detach();
        }
        Ok(flight)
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
