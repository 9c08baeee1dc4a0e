//! One client's requests in flight and its subscriptions, whatever carries its messages.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::json::Json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::decode::{self, Answer, Ask, Hop, Message, Unreadable};
use super::encode::{self, Subject, on_subscription};
use super::flight::{Canceller, Departure, Event, Flights};
use super::legacy::Legacy;
use super::lock;
use super::watches::Watches;
use crate::mcp::lines::Line;
use crate::mcp::protocol::{self, Feature, MODERN, NEWEST_LEGACY, Reply, code};
use crate::mcp::raw::Members;
use crate::mcp::relay::Relay;
use crate::mcp::request::{Action, Turn, Turns};
use crate::mcp::salvage::Label;

const MAX_IN_FLIGHT: usize = 1024;
/// A larger request counts as several, which bounds the bytes in flight too.
const SLOT_BYTES: usize = 64 << 10;
/// How long a request waits for room, so that a burst is slowed and not refused.
const ROOM_PATIENCE: Duration = Duration::from_secs(1);
const MAX_SUBSCRIPTIONS: usize = 64;

pub struct Conversation {
    relay: Arc<Relay>,
    flights: Flights,
    caller: Caller,
    outbox: mpsc::Sender<Members>,
    /// What `initialize` agreed on and advertised.
    legacy: Option<Arc<Legacy>>,
    subscriptions: Vec<(Json, Vec<Feature>, Watches)>,
    tasks: JoinSet<()>,
    cancels: Vec<(Json, Canceller)>,
    turns: Turns,
    room: Arc<Semaphore>,
    /// The last wait for room failed, so the next request does not wait.
    is_full: bool,
}

impl Conversation {
    pub fn new(relay: Arc<Relay>, caller: Caller, outbox: mpsc::Sender<Members>) -> Self {
        Self {
            flights: Flights::new(Arc::clone(&relay)),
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
                self.subscriptions.retain(|(open, ..)| *open != id);
                for (_, cancel) in self.cancels.iter().filter(|(running, _)| *running == id) {
                    cancel.send_replace(Some(reason.clone()));
                }
            }
            Message::Response { id, result } => {
                self.legacy.iter().for_each(|legacy| legacy.answer(&id, result.as_ref()));
            }
            Message::Unreadable(unreadable) => self.refuse(unreadable).await,
            Message::Nothing => {}
        }
    }

    /// Tells the client that a list changed, if it asked to hear of that.
    pub async fn announce(&self, feature: Feature) {
        let method = feature.changed_method();
        if self.legacy.as_ref().is_some_and(|legacy| legacy.features.contains(&feature)) {
            self.send(protocol::notification(&method, Members::default())).await;
        }
        for (id, ..) in self.subscriptions.iter().filter(|(_, wanted, _)| wanted.contains(&feature))
        {
            self.send(protocol::notification(&method, on_subscription(id))).await;
        }
    }

    /// Waits until every request has ended.
    pub async fn drain(&mut self) {
        self.flights.hang_up();
        while self.tasks.join_next().await.is_some() {}
        self.flights.landed().await;
        for (id, ..) in std::mem::take(&mut self.subscriptions) {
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
            Ask::Relayed { action, hop } => return self.relay(id, modern, action, hop, size).await,
            Ask::Listen(wanted, uris) if self.subscriptions.len() < MAX_SUBSCRIPTIONS => {
                return self.subscribe(id, wanted, uris).await;
            }
            Ask::Listen(..) => Err(protocol::error(code::INTERNAL, "too many subscriptions")),
            Ask::Initialize { version, abilities } => {
                let (version, features) =
                    (encode::agree(version.as_deref()), self.relay.features().await);
                let legacy = self.legacy.insert(Legacy::new(version, features, abilities).into());
                Ok(encode::welcome(version, &legacy.features))
            }
            Ask::SetLevel(level) => self.in_session(|legacy| legacy.set_level(level)),
            Ask::Unsubscribe(uri) => self.in_session(|legacy| legacy.watches.remove(&uri)),
            Ask::Subscribe(uri) => match self.legacy.clone() {
                Some(legacy) => return self.watch(id, legacy, uri),
                None => Err(encode::no_session()),
            },
            Ask::Discover => Ok(encode::discovery(&self.relay.features().await)),
            Ask::Ping => Ok(Members::default()),
            Ask::Invalid(error) => Err(error),
        };
        self.respond(&id, reply).await;
    }

    async fn relay(&mut self, id: Json, modern: bool, action: Action, mut hop: Hop, size: usize) {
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
        let room = Arc::new(room);
        let legacy = self.legacy.clone().filter(|_| !modern);
        let version = match &legacy {
            Some(legacy) => {
                hop.abilities = legacy.abilities();
                legacy.version
            }
            None if modern => MODERN,
            None => NEWEST_LEGACY,
        };
        let is_call = Subject::of(&action) == Subject::Tool;
        let turn = if is_call { self.turns.take() } else { Turn::default() };
        let (caller, outbox) = (self.caller.clone(), self.outbox.clone());
        let departure = Departure { id, version, legacy, caller, action, hop, turn };
        let mut flight = match self.flights.start(departure, Arc::clone(&room)) {
            Ok(flight) => flight,
            Err(unreadable) => return self.refuse(*unreadable).await,
        };
        self.cancels.push((flight.id().clone(), flight.canceller()));
        self.tasks.spawn(async move {
            let reply = loop {
                match flight.next().await {
                    Event::Message(message) => drop(outbox.send(message).await),
                    Event::Held => {}
                    Event::Response(reply) => break reply,
                    Event::Cancelled => return,
                }
            };
            let _ = outbox.send(protocol::response(flight.id(), reply)).await;
            drop(room);
        });
    }

    fn in_session(&self, act: impl FnOnce(&Legacy)) -> Reply {
        self.legacy.as_deref().map(act).map(|()| Members::default()).ok_or_else(encode::no_session)
    }

    fn watch(&mut self, id: Json, legacy: Arc<Legacy>, uri: String) {
        let (relay, caller) = (Arc::clone(&self.relay), self.caller.clone());
        let (outbox, deliver) = (self.outbox.clone(), self.deliverer());
        self.tasks.spawn(async move {
            let reply = legacy.watches.add(&relay, &caller, uri, Members::default(), deliver).await;
            let _ = outbox.send(protocol::response(id, reply)).await;
        });
    }

    fn deliverer(&self) -> impl Fn(Members) + Clone + use<> {
        let outbox = self.outbox.clone();
        move |note| drop(outbox.try_send(note))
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

    async fn subscribe(&mut self, id: Json, mut wanted: Vec<Feature>, uris: Vec<String>) {
        let carried = self.relay.features().await;
        wanted.retain(|feature| carried.contains(feature));
        let (watches, base) = (Watches::default(), on_subscription(&id));
        // No update may come before the acknowledgement.
        let is_acknowledged = Arc::new(Mutex::new(false));
        let (may_deliver, deliver) = (Arc::clone(&is_acknowledged), self.deliverer());
        let deliver = move |note| {
            if *lock(&may_deliver) {
                deliver(note);
            }
        };
        let uris = watches.add_all(&self.relay, &self.caller, uris, &base, deliver).await;
        if let Ok(slot) = self.outbox.reserve().await {
            let mut is_acknowledged = lock(&is_acknowledged);
            slot.send(encode::acknowledgement(&id, &wanted, &uris));
            *is_acknowledged = true;
        }
        self.subscriptions.push((id, wanted, watches));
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
