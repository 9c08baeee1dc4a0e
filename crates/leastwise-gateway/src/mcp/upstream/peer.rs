//! The requests in flight to one server, whatever carries them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::{FutureExt, OptionFuture};
use leastwise_core::json::{Json, Object};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::http::Link;
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::protocol::{self, Feature, Reply, code, meta};
use crate::mcp::raw::{Members, Raw};
use crate::mcp::redact;
use crate::mcp::request::{Cancel, Exchange};

const CONFIRM_PATIENCE: Duration = Duration::from_secs(10);
const QUEUED_ASIDES: usize = 1024;
const QUEUED_PROGRESS: usize = 512;
/// The size past which a notification or a server's own request is ignored.
const MAX_ASIDE_BYTES: usize = 64 << 10;

/// Why a server gave no answer, worded to follow its name: "exited (signal: 9)".
#[derive(Clone, Debug, PartialEq)]
pub struct Fault(pub String);

impl Fault {
    /// Ends the fault of a request that the server is known not to have acted on.
    const UNSENT: &str = "; nothing was run";

    pub fn unsent(cause: &str) -> Self {
        Self(format!("{cause}{}", Self::UNSENT))
    }

    /// For a later round of a call, whose first has run.
    pub fn after_a_round(self) -> Self {
        Self(self.0.trim_end_matches(Self::UNSENT).into())
    }

    pub fn is_unsent(&self) -> bool {
        self.0.ends_with(Self::UNSENT)
    }
}

pub struct Peer {
    /// Over HTTP each request is posted by its caller, and the queues hold only the rest.
    pub link: Option<Arc<Link>>,
    next_id: AtomicI64,
    /// An error once the connection has ended.
    waiting: Mutex<Result<HashMap<i64, Waiter>, Fault>>,
    requests: mpsc::Sender<Members>,
    asides: mpsc::Sender<Members>,
    changed: Mutex<Vec<Feature>>,
    change: Notify,
    voice: Diagnostics,
}

/// What the transport is to send.
pub struct Outgoing {
    /// Holds one, so a server that stops reading piles nothing up: the rest wait in their callers.
    requests: mpsc::Receiver<Members>,
    /// Cancellations and answers to the server: small, and queued without waiting.
    asides: mpsc::Receiver<Members>,
}

struct Waiter {
    reply: oneshot::Sender<Result<Reply, Fault>>,
    progress: mpsc::Sender<Members>,
}

/// Tells the server to stop if the request is dropped before its answer.
struct Pending<'a> {
    peer: &'a Peer,
    id: i64,
    cancellable: bool,
    cancel: &'a Cancel,
}

impl Peer {
    pub fn new(voice: Diagnostics, link: Option<Arc<Link>>) -> (Arc<Self>, Outgoing) {
        let (requests, queued_requests) = mpsc::channel(1);
        let (asides, queued_asides) = mpsc::channel(QUEUED_ASIDES);
        let peer = Self {
            link,
            next_id: AtomicI64::new(1),
            waiting: Mutex::new(Ok(HashMap::new())),
            requests,
            asides,
            changed: Mutex::default(),
            change: Notify::new(),
            voice,
        };
        (Arc::new(peer), Outgoing { requests: queued_requests, asides: queued_asides })
    }

    /// Sends a request once, and waits until the server has been silent about it for `patience`.
    pub async fn request(
        &self,
        method: &str,
        mut params: Object,
        exchange: &Exchange,
        patience: Duration,
    ) -> Result<Reply, Fault> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        if exchange.progress.is_some() {
            // Two clients may pick the same token; the id is unique.
            set_meta(&mut params, meta::PROGRESS, id.into());
        }
        let (reply, mut replied) = oneshot::channel();
        let (progress, mut progressed) = mpsc::channel(QUEUED_PROGRESS);
        lock(&self.waiting)
            .as_mut()
            .map_err(|end| end.clone())?
            .insert(id, Waiter { reply, progress });
        let mut pending = Pending { peer: self, id, cancellable: false, cancel: &exchange.cancel };
        let silent = |_| Fault(format!("did not answer within {patience:?}"));

        let mut posting = pin!(self.send(id, method, params, patience).await.map_err(silent)?);
        pending.cancellable = method != "initialize";
        let mut narration = redact::Narration::new(&self.voice.secrets);
        while let Some(update) =
            timeout(patience, beside(&mut posting, progressed.recv())).await.map_err(silent)?
        {
            if let Some(progress) = &exchange.progress {
                progress.report(narration.next(update)).await;
            }
        }
        replied.try_recv().unwrap_or_else(|_| Err(Fault("was stopped".into())))
    }

    /// Queues a request for a pipe. Over HTTP it gives the work of posting it and reading the
    /// answer, to be done `beside` the wait.
    async fn send(
        &self,
        id: i64,
        method: &str,
        params: Object,
        patience: Duration,
    ) -> Result<impl Future<Output = Infallible>, Elapsed> {
        let labels = self.link.as_ref().map(|link| (link, link.labels(method, &params)));
        let is_first = params.get("requestState").or(params.get("inputResponses")).is_none();
        let message = protocol::notification(method, params).with("id", id);
        let post = match labels {
            Some((link, labels)) => {
                Some(link.exchange(self, id, labels, message, is_first).boxed())
            }
            // If the transport is gone, `close` is about to say why.
            None => timeout(patience, self.requests.send(message)).await.map(|_| None)?,
        };
        Ok(OptionFuture::from(post).then(|_| std::future::pending()))
    }

    /// Ends a legacy handshake, ahead of any later request.
    pub async fn confirm(&self) {
        let message = protocol::notification("notifications/initialized", Object::default());
        if let Some(link) = &self.link {
            let _ = timeout(CONFIRM_PATIENCE, link.tell(&message)).await;
        }
        let _ = self.requests.send(message).await;
    }

    /// Sends a request that stays open, and whose answer does not matter.
    pub async fn open_stream(&self, method: &str, params: Object) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let _ = self.requests.send(protocol::notification(method, params).with("id", id)).await;
    }

    /// The lists that the server says have changed since the last call.
    pub async fn changes(&self) -> Vec<Feature> {
        self.change.notified().await;
        std::mem::take(&mut lock(&self.changed))
    }

    /// Takes one message from the server. Returns whether it answered a request.
    pub fn receive(&self, message: Members, size: usize) -> bool {
        match message.get::<String>("method") {
            Some(method) if size <= MAX_ASIDE_BYTES => self.receive_aside(&method, &message),
            Some(_) => {}
            None => {
                let Some(id) = message.get("id") else { return false };
                // An error may be quoted and cut short, which would leave part of a secret.
                let error = message.get("error").map(|e| redact::members(&self.voice.secrets, e));
                let reply = error.map(Err).or_else(|| message.get("result").map(Ok));
                return self.settle(id, reply.ok_or_else(|| Fault("sent an empty answer".into())));
            }
        }
        false
    }

    /// Ends one request. Returns whether it was still waiting.
    pub fn settle(&self, id: i64, reply: Result<Reply, Fault>) -> bool {
        self.forget(id).map(|waiter| waiter.reply.send(reply)).is_some()
    }

    /// Fails every request, now and later.
    pub fn close(&self, fault: &Fault) {
        let waiting = std::mem::replace(&mut *lock(&self.waiting), Err(fault.clone()));
        for waiter in waiting.into_iter().flat_map(HashMap::into_values) {
            let _ = waiter.reply.send(Err(fault.clone()));
        }
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.waiting).as_ref().is_ok_and(HashMap::is_empty)
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.waiting).is_err() || self.link.as_ref().is_some_and(|link| link.has_lapsed())
    }

    pub fn voice(&self) -> &Diagnostics {
        &self.voice
    }

    pub fn note_change(&self, feature: Feature) {
        let mut changed = lock(&self.changed);
        if !changed.contains(&feature) {
            changed.push(feature);
        }
        self.change.notify_one();
    }

    fn receive_aside(&self, method: &str, message: &Members) {
        let params: Members = message.get("params").unwrap_or_default();
        if let Some(id) = message.get::<Raw>("id") {
            // No capability was declared, so roots, sampling and elicitation are all unknown.
            let reply = match method {
                "ping" => Ok(Members::default()),
                _ => {
                    Err(protocol::error(code::NO_METHOD, "the gateway does not carry this request"))
                }
            };
            let _ = self.asides.try_send(protocol::response(id, reply));
        } else if method == "notifications/progress" {
            let waiting = lock(&self.waiting);
            let token = params.get::<i64>(meta::PROGRESS);
            if let Some(waiter) = token.and_then(|id| waiting.as_ref().ok()?.get(&id)) {
                let _ = waiter.progress.try_send(params);
            }
        } else if method == "notifications/message" {
            self.voice.say(params.text("data").unwrap_or_default());
        } else if let Some(feature) =
            Feature::ALL.into_iter().find(|f| f.changed_method() == method)
        {
            self.note_change(feature);
        }
    }

    fn forget(&self, id: i64) -> Option<Waiter> {
        lock(&self.waiting).as_mut().ok()?.remove(&id)
    }
}

impl Outgoing {
    pub async fn next(&mut self) -> Option<Members> {
        tokio::select! {
            // A cancellation must not overtake its request.
            biased;
            request = self.requests.recv() => request,
            aside = self.asides.recv() => aside,
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.peer.forget(self.id).is_some() && self.cancellable {
            let reason = self.cancel.reason().unwrap_or_else(|| "timed out".into());
            let params = Members::default().with("requestId", self.id).with("reason", reason);
            let _ = self
                .peer
                .asides
                .try_send(protocol::notification("notifications/cancelled", params));
        }
    }
}

pub fn set_meta(params: &mut Object, key: &str, value: Json) {
    match params.get_mut("_meta") {
        Some(Json::Object(meta)) => meta.insert(key, value),
        _ => params.insert("_meta", Object::from([(key, value)])),
    }
}

async fn beside<T>(
    work: &mut (impl Future<Output = Infallible> + Unpin),
    wait: impl Future<Output = T>,
) -> T {
    tokio::select! {
        biased;
        never = work => match never {},
        done = wait => done,
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
