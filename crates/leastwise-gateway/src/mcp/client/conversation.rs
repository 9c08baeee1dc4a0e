//! One client's requests in flight and its subscriptions, whatever carries its messages.

use std::sync::Arc;
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::json::Json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::decode::{self, Answer, Ask, Message, Unreadable};
use super::encode::{self, Subject, on_subscription};
use crate::mcp::lines::Line;
use crate::mcp::protocol::{self, Feature, MODERN, NEWEST_LEGACY, Reply, code};
use crate::mcp::raw::Members;
use crate::mcp::relay::Relay;
use crate::mcp::request::{Action, Cancel, Exchange, Progress, Request, Turn, Turns};
use crate::mcp::salvage::Label;

const MAX_IN_FLIGHT: usize = 1024;
/// A larger request counts as several, which bounds the bytes in flight too.
const SLOT_BYTES: usize = 64 << 10;
/// How long a request waits for room, so that a burst is slowed and not refused.
const ROOM_PATIENCE: Duration = Duration::from_secs(1);
const MAX_SUBSCRIPTIONS: usize = 64;

pub struct Conversation {
    relay: Arc<Relay>,
    caller: Caller,
    outbox: mpsc::Sender<Members>,
    /// What `initialize` agreed on and advertised.
    legacy: Option<(&'static str, Vec<Feature>)>,
    subscriptions: Vec<(Json, Vec<Feature>)>,
    tasks: JoinSet<()>,
    cancels: Vec<(Json, watch::Sender<Option<String>>)>,
    turns: Turns,
    room: Arc<Semaphore>,
    /// The last wait for room failed, so the next request does not wait.
    is_full: bool,
}

impl Conversation {
    pub fn new(relay: Arc<Relay>, caller: Caller, outbox: mpsc::Sender<Members>) -> Self {
        Self {
            relay,
            caller,
            outbox,
            legacy: None,
            subscriptions: Vec::new(),
            tasks: JoinSet::new(),
            cancels: Vec::new(),
            turns: Turns::default(),
            room: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            is_full: false,
        }
    }

    /// Takes one message. It returns without waiting for any server.
    pub async fn receive(&mut self, line: Line) {
        while self.tasks.try_join_next().is_some() {}
        self.cancels.retain(|(_, cancel)| !cancel.is_closed());
        let size = if let Line::Whole(bytes) = &line { bytes.len() } else { 0 };
        match decode::message(line) {
            Message::Request { id, modern, ask, .. } => self.answer(id, modern, ask, size).await,
            Message::Cancel { id, reason } => {
                self.subscriptions.retain(|(open, _)| *open != id);
                for (_, cancel) in self.cancels.iter().filter(|(running, _)| *running == id) {
                    cancel.send_replace(Some(reason.clone()));
                }
            }
            Message::Unreadable(unreadable) => self.refuse(unreadable).await,
            Message::Nothing => {}
        }
    }

    /// Tells the client that a list changed, if it asked to hear of that.
    pub async fn announce(&self, feature: Feature) {
        let method = feature.changed_method();
        if self.legacy.as_ref().is_some_and(|(_, features)| features.contains(&feature)) {
            self.send(protocol::notification(&method, Members::default())).await;
        }
        for (id, _) in self.subscriptions.iter().filter(|(_, wanted)| wanted.contains(&feature)) {
            self.send(protocol::notification(&method, on_subscription(id))).await;
        }
    }

    /// Waits until every request has ended.
    pub async fn drain(&mut self) {
        while self.tasks.join_next().await.is_some() {}
        for (id, _) in std::mem::take(&mut self.subscriptions) {
            self.respond(&id, Ok(encode::complete(on_subscription(&id)))).await;
        }
    }

    pub fn cancel_all(&self, reason: &str) {
        for (_, cancel) in &self.cancels {
            cancel.send_replace(Some(reason.into()));
        }
    }

    async fn answer(&mut self, id: Json, modern: bool, ask: Ask, size: usize) {
        let reply = match ask {
            Ask::Relayed { action, progress_token } => {
                return self.relay(id, modern, action, progress_token, size).await;
            }
            Ask::Listen(wanted) if self.subscriptions.len() < MAX_SUBSCRIPTIONS => {
                return self.subscribe(id, wanted).await;
            }
            Ask::Listen(_) => Err(protocol::error(code::INTERNAL, "too many subscriptions")),
            Ask::Initialize { version } => {
                let agreed = (encode::agree(version.as_deref()), self.relay.features().await);
                let (version, features) = self.legacy.insert(agreed);
                Ok(encode::welcome(version, features))
            }
            Ask::Discover => Ok(encode::discovery(&self.relay.features().await)),
            Ask::Ping => Ok(Members::default()),
            Ask::Invalid(error) => Err(error),
        };
        self.respond(&id, reply).await;
    }

    async fn relay(
        &mut self,
        id: Json,
        modern: bool,
        action: Action,
        token: Option<Json>,
        size: usize,
    ) {
        let Some(room) = self.make_room(size).await else {
            let (method, name) = match action {
                Action::CallTool(call) => (Some("tools/call".into()), Some(call.target)),
                _ => (None, None),
            };
            let label = Label { id: Some(id), method, name };
            let cause = "too many calls are in flight; send it again when some have ended".into();
            return self
                .refuse(Unreadable { label, cause, answer: Answer::Refusal(code::INTERNAL) })
                .await;
        };
        let legacy = self.legacy.as_ref().map_or(NEWEST_LEGACY, |(version, _)| version);
        let (version, subject) = (if modern { MODERN } else { legacy }, Subject::of(&action));
        let (relay, outbox) = (Arc::clone(&self.relay), self.outbox.clone());
        let (canceller, cancel) = Cancel::new();
        let progress =
            token.map(|token| Progress { token, outbox: outbox.clone(), figures_only: false });
        let request = Request {
            caller: self.caller.clone(),
            action,
            exchange: Exchange { progress, cancel },
            turn: if subject == Subject::Tool { self.turns.take() } else { Turn::default() },
        };
        self.cancels.push((id.clone(), canceller));
        self.tasks.spawn(async move {
            if let Some(reply) = relay.serve(request).await {
                let _ = outbox
                    .send(protocol::response(id, encode::reply(reply, subject, version)))
                    .await;
            }
            drop(room);
        });
    }

    async fn make_room(&mut self, size: usize) -> Option<OwnedSemaphorePermit> {
        let slots = u32::try_from(size.div_ceil(SLOT_BYTES)).ok()?;
        let room = Arc::clone(&self.room);
        let room = match self.is_full {
            true => room.try_acquire_many_owned(slots).ok(),
            false => timeout(ROOM_PATIENCE, room.acquire_many_owned(slots))
                .await
                .ok()
                .and_then(Result::ok),
        };
        self.is_full = room.is_none();
        room
    }

    async fn subscribe(&mut self, id: Json, mut wanted: Vec<Feature>) {
        let carried = self.relay.features().await;
        wanted.retain(|feature| carried.contains(feature));
        self.send(encode::acknowledgement(&id, &wanted)).await;
        self.subscriptions.push((id, wanted));
    }

    async fn refuse(&mut self, unreadable: Unreadable) {
        let mut turn = self.turns.take();
        turn.wait().await;
        let id = unreadable.label.id.clone().unwrap_or_default();
        if let Some(reply) = encode::refusal(&self.relay, self.caller.clone(), unreadable).await {
            self.respond(&id, reply).await;
        }
    }

    async fn respond(&self, id: &Json, reply: Reply) {
        self.send(protocol::response(id, reply)).await;
    }

    async fn send(&self, message: Members) {
        // If the client is gone, the transport ends the conversation.
        let _ = self.outbox.send(message).await;
    }
}
