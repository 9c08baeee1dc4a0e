//! The requests in flight to one server, whatever carries them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::{FutureExt, OptionFuture};
use leastwise_core::json::{Json, Object};
use tokio::sync::{Notify, broadcast, mpsc, oneshot};
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::asides::{self, Aside, Debt};
use super::attribution::Attribution;
use super::http::Link;
use crate::mcp::audience::{Abilities, Audience};
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::protocol::{self, Feature, Reply, meta};
use crate::mcp::raw::{Members, Raw};
use crate::mcp::redact;
use crate::mcp::request::{Cancel, Exchange};

const CONFIRM_PATIENCE: Duration = Duration::from_secs(10);
const QUEUED_ASIDES: usize = 1024;
const QUEUED_UPDATES: usize = 64;
const QUEUED_PROGRESS: usize = 512;
/// The size past which a notification or a server's own request is ignored.
const MAX_ASIDE_BYTES: usize = 64 << 10;

/// Why a server gave no answer, worded to follow its name: "exited (signal: 9)".
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    cause: String,
    /// The server is known not to have acted on the request.
    is_unsent: bool,
}

impl Fault {
    pub fn new(cause: String) -> Self {
        Self { cause, is_unsent: false }
    }

    pub fn unsent(cause: &str) -> Self {
        Self { cause: cause.into(), is_unsent: true }
    }

    /// For a later round of a call, whose first has run.
    pub fn after_a_round(self) -> Self {
        Self::new(self.cause)
    }

    pub fn is_unsent(&self) -> bool {
        self.is_unsent
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", self.cause, if self.is_unsent { "; nothing was run" } else { "" })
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
    /// The URIs of updated resources.
    updates: broadcast::Sender<String>,
    attribution: Mutex<Attribution>,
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
    asides: mpsc::Sender<Aside>,
    audience: Option<Audience>,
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
            updates: broadcast::Sender::new(QUEUED_UPDATES),
            attribution: Mutex::default(),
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
        let (asides, arrived) = mpsc::channel(QUEUED_PROGRESS);
        let audience = exchange.audience.clone();
        audience.iter().for_each(|audience| lock(&self.attribution).begin(audience));
        lock(&self.waiting)
            .as_mut()
            .map_err(|end| end.clone())?
            .insert(id, Waiter { reply, asides, audience });
        let mut pending = Pending { peer: self, id, cancellable: false, cancel: &exchange.cancel };
        let silent = |_| Fault::new(format!("did not answer within {patience:?}"));

        let posting = pin!(self.send(id, method, params, patience).await.map_err(silent)?);
        pending.cancellable = method != "initialize";
        let secrets = &self.voice.secrets;
        asides::pass_on(arrived, posting, exchange, secrets, patience).await.map_err(silent)?;
        replied.try_recv().unwrap_or_else(|_| Err(Fault::new("was stopped".into())))
    }

    /// Queues a request for a pipe. Over HTTP it gives the work of posting it and reading the
    /// answer, to be done beside the wait.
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
            let _ = timeout(CONFIRM_PATIENCE, link.tell(self, &message)).await;
        }
        let _ = self.requests.send(message).await;
    }

    /// Sends a request that stays open, and whose answer does not matter.
    pub async fn open_stream(&self, method: &str, params: Object) -> i64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let _ = self.requests.send(protocol::notification(method, params).with("id", id)).await;
        id
    }

    pub fn cancel(&self, id: i64, reason: String) {
        let params = Members::default().with("requestId", id).with("reason", reason);
        let _ = self.asides.try_send(protocol::notification("notifications/cancelled", params));
    }

    pub fn updates(&self) -> broadcast::Receiver<String> {
        self.updates.subscribe()
    }

    /// The lists that the server says have changed since the last call.
    pub async fn changes(&self) -> Vec<Feature> {
        self.change.notified().await;
        std::mem::take(&mut lock(&self.changed))
    }

    /// Takes one message from the server. Returns whether it answered a request.
    pub fn receive(&self, message: Members, size: usize) -> bool {
        if message.text("method").is_some() {
            self.receive_aside(&message, size, None);
            return false;
        }
        let Some(id) = message.get("id") else { return false };
        // An error may be quoted and cut short, which would leave part of a secret.
        let error = message.get("error").map(|e| redact::members(&self.voice.secrets, e));
        let reply = error.map(Err).or_else(|| message.get("result").map(Ok));
        let was_awaited =
            self.settle(id, reply.ok_or_else(|| Fault::new("sent an empty answer".into())));
        if !was_awaited {
            lock(&self.attribution).answered_late(id);
        }
        was_awaited
    }

    /// Ends one request. Returns whether it was still waiting.
    pub fn settle(&self, id: i64, reply: Result<Reply, Fault>) -> bool {
        let may_go_on = reply.as_ref().is_err_and(|fault| !fault.is_unsent());
        self.forget(id, may_go_on).map(|waiter| waiter.reply.send(reply)).is_some()
    }

    /// Fails every request, now and later.
    pub fn close(&self, fault: &Fault) {
        let waiting = std::mem::replace(&mut *lock(&self.waiting), Err(fault.clone()));
        for waiter in waiting.into_iter().flat_map(HashMap::into_values) {
            let _ = waiter.reply.send(Err(fault.clone()));
        }
    }

    /// Whether this queued message is a call that nobody waits for any more.
    pub fn is_given_up(&self, message: &Members) -> bool {
        let is_awaited = |id| lock(&self.waiting).as_ref().is_ok_and(|all| all.contains_key(&id));
        message.has("method", "tools/call") && !message.get::<i64>("id").is_some_and(is_awaited)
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

    /// Takes a notification or a request. `during` is the request on whose own stream it came.
    pub fn receive_aside(&self, message: &Members, size: usize, during: Option<i64>) {
        let method = message.get::<String>("method").filter(|_| size <= MAX_ASIDE_BYTES);
        let Some(method) = method else { return };
        let params: Members = message.get("params").unwrap_or_default();
        if let Some(id) = message.get::<Raw>("id") {
            let debt = Debt::new(id, self.asides.clone());
            match method.as_str() {
                "ping" => debt.pay(Ok(Members::default())),
                protocol::ELICIT => self.pass_question(debt, params, during),
                // Roots could widen what a server reaches, and sampling lets it drive the model.
                _ => debt.refuse("the gateway does not carry this request"),
            }
        } else if method == "notifications/progress" {
            let waiting = lock(&self.waiting);
            let token = params.get::<i64>(meta::PROGRESS);
            if let Some(waiter) = token.and_then(|id| waiting.as_ref().ok()?.get(&id)) {
                let _ = waiter.asides.try_send(Aside::Progress(params));
            }
        } else if method == "notifications/message" {
            self.voice.say(params.text("data").unwrap_or_default());
            if (during.is_some() || lock(&self.attribution).places_logs())
                && let Ok(waiting) = &*lock(&self.waiting)
                && let Some(waiter) = newest(waiting, during, |can| can.log_level.is_some())
            {
                let _ = waiter.asides.try_send(Aside::Log(params));
            }
        } else if method == protocol::UPDATED {
            let _ = params.get("uri").map(|uri| self.updates.send(uri));
        } else if let Some(feature) =
            Feature::ALL.into_iter().find(|f| f.changed_method() == method)
        {
            self.note_change(feature);
        }
    }

    fn pass_question(&self, debt: Debt, params: Members, during: Option<i64>) {
        let Ok(waiting) = &*lock(&self.waiting) else { return };
        let open = waiting.values().filter_map(|waiter| waiter.audience.as_ref());
        if during.is_none() && !lock(&self.attribution).places_questions(open) {
            return debt.refuse("the gateway cannot tell whose call this question belongs to");
        }
        match newest(waiting, during, |can| can.takes(&params)) {
            Some(waiter) => drop(waiter.asides.try_send(Aside::Question(debt, params))),
            None => debt.refuse("the client does not take this kind of elicitation"),
        }
    }

    /// `may_go_on` if the server could still be working on the request.
    fn forget(&self, id: i64, may_go_on: bool) -> Option<Waiter> {
        let mut waiting = lock(&self.waiting);
        let waiter = waiting.as_mut().ok()?.remove(&id)?;
        if let Some(audience) = waiter.audience.as_ref().filter(|_| may_go_on) {
            lock(&self.attribution).abandon(id, audience);
        }
        Some(waiter)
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
        if self.peer.forget(self.id, self.cancellable).is_some() && self.cancellable {
            self.peer.cancel(self.id, self.cancel.reason().unwrap_or_else(|| "timed out".into()));
        }
    }
}

/// The latest request whose client is able, among all or else only `during`.
fn newest(
    waiting: &HashMap<i64, Waiter>,
    during: Option<i64>,
    is_able: impl Fn(Abilities) -> bool,
) -> Option<&Waiter> {
    let able = waiting.iter().filter(|(id, waiter)| {
        let reach = waiter.audience.as_ref().and_then(|audience| audience.reach.as_ref());
        during.is_none_or(|during| during == **id) && reach.is_some_and(|r| is_able(r.abilities))
    });
    able.max_by_key(|(id, _)| **id).map(|(_, waiter)| waiter)
}

pub fn set_meta(params: &mut Object, key: &str, value: Json) {
    match params.get_mut("_meta") {
        Some(Json::Object(meta)) => meta.insert(key, value),
        _ => params.insert("_meta", Object::from([(key, value)])),
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
