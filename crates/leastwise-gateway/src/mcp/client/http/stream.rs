//! Answers that are streams of server-sent events.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, Stream, StreamExt};
use http::HeaderName;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use leastwise::Caller;
use leastwise_core::json::Json;
use tokio::sync::{broadcast, watch};
use tokio::time::{sleep, timeout};

use super::session::{QUEUED_UPDATES, Session};
use crate::http::Front;
use crate::mcp::client::encode;
use crate::mcp::client::flight::{Event, Flight};
use crate::mcp::client::watches::Watches;
use crate::mcp::protocol::{self, Feature};
use crate::mcp::raw::Members;

/// Clients and proxies give up on a connection that is silent for long.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: &str = ":\n\n";

/// The rest of a request's messages, after `first`.
pub fn of_flight(first: Option<Members>, flight: Flight) -> Response {
    let rest = stream::unfold(Some(flight), async |flight| {
        let mut flight = flight?;
        loop {
            return match flight.next().await {
                Event::Held => continue,
                Event::Message(message) => Some((message, Some(flight))),
                Event::Response(reply) => Some((protocol::response(flight.id(), reply), None)),
                Event::Cancelled => None,
            };
        }
    });
    events(stream::iter(first).chain(rest))
}

pub fn of_session(front: Arc<Front>, caller: &Caller, session: Arc<Session>) -> Response {
    let changes = changes(&front, session.legacy.features.clone(), Members::default());
    let news = stream::select(changes, received(session.updates.subscribe()).filter_map(ready));
    let end = end(front, caller.principal.valid_until, Some(session.take_stream()));
    events(news.take_until(end).inspect(move |_| {
        let _in_use = &session;
    }))
}

/// The answer to `subscriptions/listen`.
pub async fn of_subscription(
    front: Arc<Front>,
    caller: &Caller,
    id: Json,
    mut wanted: Vec<Feature>,
    uris: Vec<String>,
) -> Response {
    let (relay, base) = (&front.mcp.flights.relay, encode::on_subscription(&id));
    let carried = relay.features().await;
    wanted.retain(|feature| carried.contains(feature));
    let (watches, (sender, updates)) = (Watches::default(), broadcast::channel(QUEUED_UPDATES));
    let deliver = move |note| drop(sender.send(note));
    let uris = watches.add_all(relay, caller, uris, &base, deliver).await;

    let first = encode::acknowledgement(&id, &wanted, &uris);
    let last = protocol::response(&id, Ok(encode::complete(base.clone())));
    let news = stream::select(changes(&front, wanted, base), received(updates).filter_map(ready));
    let news = news.take_until(end(front, caller.principal.valid_until, None)).inspect(move |_| {
        let _in_use = &watches;
    });
    events(stream::iter([first]).chain(news).chain(stream::iter([last])))
}

fn changes(
    front: &Front,
    wanted: Vec<Feature>,
    params: Members,
) -> impl Stream<Item = Members> + use<> {
    received(front.mcp.flights.relay.changes()).flat_map(move |changed| {
        let changed = wanted.iter().filter(|each| changed.is_none_or(|one| one == **each));
        let notes = changed.map(|each| protocol::notification(&each.changed_method(), &params));
        stream::iter(notes.collect::<Vec<_>>())
    })
}

/// `None` stands for some that were missed.
fn received<T: Clone>(receiver: broadcast::Receiver<T>) -> impl Stream<Item = Option<T>> {
    stream::unfold(receiver, async |mut receiver| match receiver.recv().await {
        Err(broadcast::error::RecvError::Closed) => None,
        item => Some((item.ok(), receiver)),
    })
}

/// A stream with no end of its own lasts as long as its token, its session and the gate.
async fn end(front: Arc<Front>, expiry: Option<Timestamp>, session: Option<watch::Receiver<()>>) {
    let left = expiry.map(|expiry| expiry.duration_since(Timestamp::now()));
    let left = left.map_or(Duration::MAX, |left| left.try_into().unwrap_or_default());
    let replaced = async {
        match session {
            Some(mut session) => drop(session.changed().await),
            None => pending().await,
        }
    };
    tokio::select! {
        () = front.draining() => {}
        () = sleep(left) => {}
        () = replaced => {}
    }
}

fn events(messages: impl Stream<Item = Members> + Send + 'static) -> Response {
    let frames = stream::unfold(Box::pin(messages), async |mut messages| {
        let frame = match timeout(KEEP_ALIVE, messages.next()).await {
            // In JSON a line break can only be white space; here it would end the event.
            Ok(message) => {
                let data = message?.to_string().replace(['\r', '\n'], " ");
                format!("event: message\ndata: {data}\n\n")
            }
            Err(_) => COMMENT.into(),
        };
        Some((frame, messages))
    });
    // Some proxies hold the headers back until there is a body.
    let frames = stream::iter([COMMENT.to_owned()]).chain(frames).map(Ok::<_, Infallible>);
    let unbuffered = (HeaderName::from_static("x-accel-buffering"), "no");
    ([(CONTENT_TYPE, "text/event-stream"), unbuffered], Body::from_stream(frames)).into_response()
}
