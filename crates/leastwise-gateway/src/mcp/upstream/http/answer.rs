//! Posts one request, and reads whatever comes back until its answer.

use std::time::Duration;

use futures_util::FutureExt;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use leastwise_core::text::quote;
use tokio::time::{sleep, timeout};

use super::Link;
use super::client::Response;
use super::events::Events;
use crate::mcp::protocol::code;
use crate::mcp::raw::Members;
use crate::mcp::upstream::peer::{Fault, Peer};
use crate::mcp::upstream::stdio::{Chatter, MAX_MESSAGE_BYTES};
use crate::outbound;

const MAX_REFUSAL_BYTES: usize = 1 << 20;
/// How long a stream gets to end after its answer, so that its connection can be used again.
const LINGER: Duration = Duration::from_secs(1);
const USUAL_RETRY: Duration = Duration::from_millis(500);
const LEAST_RETRY: Duration = Duration::from_millis(50);

/// How the SDKs say that they do not know a session, with only the letters kept.
const LOST_SESSION: [&str; 5] =
    ["sessionid", "validsession", "unknownsession", "sessionnotfound", "notinitialized"];

/// The messages of an event stream.
pub(super) struct Stream {
    pub response: Response,
    pub events: Events,
    chatter: Chatter,
}

impl Link {
    /// Settles the request, one way or another. Dropping the future hangs up, which is how a
    /// modern request is cancelled.
    pub async fn exchange(
        &self,
        peer: &Peer,
        id: i64,
        labels: HeaderMap,
        request: Members,
        is_first_round: bool,
    ) {
        match self.fetch(peer, id, labels, request).await {
            Ok(answer) => drop(peer.receive(answer.with("id", id), 0)),
            Err(fault) if is_first_round => drop(peer.settle(id, Err(fault))),
            Err(fault) => drop(peer.settle(id, Err(fault.after_a_round()))),
        }
    }

    /// Sends a notification, or an answer to the server's own request.
    pub async fn tell(&self, peer: &Peer, message: &Members) {
        let posted = self.post(HeaderMap::new(), message.to_string()).await;
        // The server would wait for ever for an answer that can no longer be sent.
        if posted.is_err() && message.text("method").is_none() && self.has_expired() {
            peer.close(&Fault::new("cannot be answered, as the user's token has expired".into()));
        }
    }

    async fn fetch(
        &self,
        peer: &Peer,
        id: i64,
        labels: HeaderMap,
        request: Members,
    ) -> Result<Members, Fault> {
        let mut response = self.post(labels, request.to_json()).await?;
        if !response.status().is_success() {
            return self.refusal(peer, id, response).await;
        }
        if !self.is_agreed() && request.has("method", "initialize") {
            self.join(&response);
        }
        drop(request);
        if is_stream(&response) {
            return self.follow(peer, id, Stream::new(response, MAX_MESSAGE_BYTES)).await;
        }
        let body = outbound::bytes(response.body_mut(), MAX_MESSAGE_BYTES).await;
        match parse(&body.map_err(|cause| Fault::new(format!("gave no usable answer: {cause}")))?) {
            Some(message) if answers(&message, id) => Ok(message),
            Some(_) => Err(Fault::new("sent something other than an answer".into())),
            None => Err(Fault::new("sent an answer that is not valid JSON".into())),
        }
    }

    async fn follow(&self, peer: &Peer, id: i64, mut stream: Stream) -> Result<Members, Fault> {
        loop {
            while let Some((message, size)) = stream.next().await? {
                if answers(&message, id) {
                    stream.finish();
                    return Ok(message);
                }
                // An answer on this stream to another request could be meant for another user.
                if message.text("method").is_some() {
                    peer.receive_aside(&message, size, Some(id));
                    // Lets the call pass on its progress, which it does in this same task.
                    tokio::task::yield_now().await;
                }
            }
            let cut = || Fault::new("hung up before it answered".into());
            // A legacy stream is taken up where it ended. The request is not sent again.
            let after = stream.events.last_id.clone().filter(|_| !self.is_modern());
            let after = after.ok_or_else(cut)?;
            sleep(stream.events.retry.unwrap_or(USUAL_RETRY).max(LEAST_RETRY)).await;
            stream.response = self.get(Some(after)).await.ok().filter(is_stream).ok_or_else(cut)?;
            stream.events.restart();
        }
    }

    /// What a status other than success means.
    async fn refusal(
        &self,
        peer: &Peer,
        id: i64,
        mut response: Response,
    ) -> Result<Members, Fault> {
        let status = response.status();
        let body =
            outbound::bytes(response.body_mut(), MAX_REFUSAL_BYTES).await.unwrap_or_default();
        let message = parse(&body).unwrap_or_default();
        let error: Members = message.get("error").unwrap_or_default();
        let said: String =
            error.get("message").unwrap_or_else(|| String::from_utf8_lossy(&body).into());
        let (code, is_addressed) = (error.get::<i64>("code"), message.get("id") == Some(id));
        let words: String = said.to_lowercase().matches(char::is_alphabetic).collect();
        let names_session = !is_addressed && LOST_SESSION.iter().any(|lost| words.contains(lost));
        // A 404 that answers this very request may come from the tool, which has then run.
        // Many servers meet an unknown session with 400.
        let is_forgotten = match status {
            StatusCode::NOT_FOUND => self.has_session() && (!is_addressed || code == Some(-32001)),
            StatusCode::BAD_REQUEST if code == Some(code::UNSUPPORTED_VERSION) => true,
            StatusCode::BAD_REQUEST => names_session && self.has_session(),
            _ => false,
        };
        if is_forgotten && self.is_agreed() {
            self.lapse("ended the session");
            return Err(Fault::unsent("ended the session"));
        }
        if status == StatusCode::BAD_REQUEST && names_session {
            // It may have come back as a server that wants one. The next call finds out.
            self.lapse("asked for a session");
        }
        if code.is_some() && (is_addressed || status == StatusCode::BAD_REQUEST) {
            return Ok(message);
        }
        let said = match peer.voice().secrets.redact(said.trim()) {
            said if said.is_empty() => String::new(),
            said => format!(": {}", quote(&said)),
        };
        Err(match status.as_u16() {
            300..=399 => Fault::new(format!("answered {status}, and redirects are not followed")),
            401 | 403 => Fault::unsent(&format!("refused the gateway with {status}{said}")),
            _ => Fault::new(format!("answered {status}{said}")),
        })
    }
}

impl Stream {
    pub fn new(response: Response, limit: usize) -> Self {
        Self { response, events: Events::new(limit), chatter: Chatter::default() }
    }

    /// The next message and its size, or `None` once the stream ends or breaks.
    pub async fn next(&mut self) -> Result<Option<(Members, usize)>, Fault> {
        loop {
            self.chatter.pace().await;
            if let Some(data) = self.events.next() {
                match parse(&data) {
                    Some(message) => return Ok(Some((message, data.len()))),
                    None => continue,
                }
            }
            let Some(Ok(frame)) = self.response.frame().await else { return Ok(None) };
            let chunk = frame.into_data().unwrap_or_default();
            let too_large = |_| format!("sent an event over {} MiB", MAX_MESSAGE_BYTES >> 20);
            self.events.feed(&chunk).map_err(too_large).map_err(Fault::new)?;
        }
    }

    fn finish(self) {
        let mut response = self.response;
        if response.frame().now_or_never().is_none() {
            tokio::spawn(timeout(LINGER, async move { response.frame().await }));
        }
    }
}

pub(super) fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let essence = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
    response.status().is_success() && essence.trim().eq_ignore_ascii_case("text/event-stream")
}

/// In valid JSON a line break is only white space, but a client on stdio ends a message there.
fn parse(bytes: &[u8]) -> Option<Members> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').trim();
    let message = Members::parse(text)?;
    match text.contains('\n') || text.contains('\r') {
        true => Members::parse(&text.replace(['\r', '\n'], " ")),
        false => Some(message),
    }
}

/// An error with no id is the server's answer to a request that it could not read.
fn answers(message: &Members, id: i64) -> bool {
    let is_unaddressed = matches!(message.text("id"), None | Some("null"));
    message.text("method").is_none()
        && (message.get("id") == Some(id) || is_unaddressed && message.text("error").is_some())
}
