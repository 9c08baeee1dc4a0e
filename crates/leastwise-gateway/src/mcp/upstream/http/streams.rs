//! What passes between the gateway and a server outside any call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use leastwise_core::json::Object;
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::Link;
use super::answer::{Stream, is_stream};
use crate::mcp::protocol::Feature;
use crate::mcp::raw::Members;
use crate::mcp::upstream::peer::{Outgoing, Peer};

const MAX_EVENT_BYTES: usize = 1 << 20;
const MAX_TELLINGS: usize = 32;
const TELL_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Sends what the peer queues, until `stop` and for as long as more is queued.
pub async fn carry(
    link: Arc<Link>,
    peer: Arc<Peer>,
    mut outgoing: Outgoing,
    mut stop: oneshot::Receiver<()>,
) {
    let (mut streams, mut tellings) = (JoinSet::new(), JoinSet::new());
    let mut open = HashMap::<Option<i64>, AbortHandle>::new();
    loop {
        let message = tokio::select! {
            biased;
            Some(_) = tellings.join_next() => continue,
            Some(_) = streams.join_next() => continue,
            Some(message) = outgoing.next(), if tellings.len() < MAX_TELLINGS => message,
            _ = &mut stop => break,
        };
        let (link, peer) = (Arc::clone(&link), Arc::clone(&peer));
        match (message.get::<String>("method").as_deref(), message.get::<i64>("id")) {
            // It has been posted already, and is queued as the cue for the server's own stream.
            (Some("notifications/initialized"), _) => {
                streams.spawn(listen(link, peer, None));
            }
            (Some(_), id @ Some(_)) => {
                open.retain(|_, stream| !stream.is_finished());
                open.insert(id, streams.spawn(listen(link, peer, Some(message))));
            }
            // Hanging up is all the cancellation that a modern server is given.
            (Some("notifications/cancelled"), _) if link.is_modern() || !link.is_agreed() => {
                let id = message.get::<Members>("params").and_then(|about| about.get("requestId"));
                open.remove(&id).inspect(|stream| stream.abort());
            }
            _ => drop(
                tellings
                    .spawn(timeout(TELL_PATIENCE, async move { link.tell(&peer, &message).await })),
            ),
        }
    }
    drop(streams);
    while tellings.join_next().await.is_some() {}
}

/// Keeps a stream open: the answer to `request`, or else a legacy server's own.
async fn listen(link: Arc<Link>, peer: Arc<Peer>, request: Option<Members>) {
    let (mut pause, mut has_opened, mut retry) = (FIRST_PAUSE, false, Duration::ZERO);
    loop {
        let opening = match &request {
            Some(request) => {
                let method = request.get::<String>("method").unwrap_or_default();
                link.post(link.labels(&method, &Object::default()), request.to_string()).await
            }
            None => link.get(None).await,
        };
        match opening {
            Ok(response) if is_stream(&response) => {
                if std::mem::replace(&mut has_opened, true) {
                    // A change may have been announced in the gap.
                    peer.note_change(Feature::Tools);
                }
                let (mut stream, opened) = (Stream::new(response, MAX_EVENT_BYTES), Instant::now());
                while let Ok(Some((message, size))) = stream.next().await {
                    if message.text("method").is_some() {
                        peer.receive(message, size);
                    }
                }
                retry = stream.events.retry.unwrap_or(retry);
                if opened.elapsed() > pause {
                    pause = FIRST_PAUSE;
                }
            }
            Ok(response) => match response.status() {
                StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND if has_opened => {
                    return link.lapse("ended the session");
                }
                StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS => {}
                status if status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED => {}
                // It offers no such stream.
                _ => return,
            },
            Err(_) => {}
        }
        sleep(pause.max(retry)).await;
        pause = (pause * 2).min(MAX_PAUSE);
    }
}
