//! One relayed request from its start to its response, whatever carries its messages.

use std::sync::Arc;
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::json::Json;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::encode::{self, Subject};
use crate::mcp::protocol::{self, Reply, code};
use crate::mcp::raw::Members;
use crate::mcp::relay::Relay;
use crate::mcp::request::{Action, Cancel, Exchange, Progress, Request, Turn};

const QUEUED_NOTES: usize = 16;
/// How long cancelled calls get to record their outcomes.
const WIND_DOWN: Duration = Duration::from_secs(2);

pub type Canceller = watch::Sender<Option<String>>;

/// Every relayed request of one gateway.
pub struct Flights {
    pub relay: Arc<Relay>,
    /// Each running request holds a receiver.
    stopping: watch::Sender<bool>,
}

/// A request, and what the transport knows about who sent it.
pub struct Departure {
    pub id: Json,
    pub version: &'static str,
    pub caller: Caller,
    pub action: Action,
    pub progress_token: Option<Json>,
    pub turn: Turn,
}

/// The messages for the client. Dropping it cancels the request, unless it was detached.
pub struct Flight {
    id: Json,
    version: &'static str,
    subject: Subject,
    notes: mpsc::Receiver<Members>,
    task: JoinHandle<Option<Reply>>,
    canceller: Canceller,
    is_detached: bool,
}

pub enum Event {
    Message(Members),
    /// The last event.
    Response(Reply),
    /// The last event of a cancelled request.
    Cancelled,
}

impl Flights {
    pub fn new(relay: Arc<Relay>) -> Self {
        Self { relay, stopping: watch::Sender::new(false) }
    }

    /// Runs in a task of its own, so that its outcome is recorded whatever becomes of the client.
    /// `room` is kept until then.
    pub fn start(&self, departure: Departure, room: impl Send + 'static) -> Flight {
        let Departure { id, version, caller, action, progress_token, turn } = departure;
        let (outbox, notes) = mpsc::channel(QUEUED_NOTES);
        let (canceller, cancel) = Cancel::new();
        let progress = progress_token.map(|token| Progress { token, outbox, figures_only: false });
        let subject = Subject::of(&action);
        let request = Request { caller, action, exchange: Exchange { progress, cancel }, turn };
        let (relay, stopper) = (Arc::clone(&self.relay), canceller.clone());
        let mut stopping = self.stopping.subscribe();
        let task = tokio::spawn(async move {
            let _room = room;
            let mut serving = Box::pin(relay.serve(request));
            tokio::select! {
                biased;
                reply = &mut serving => return reply,
                _ = stopping.wait_for(|stopping| *stopping) => {}
            }
            stopper.send_replace(Some("the gateway is stopping".into()));
            serving.await
        });
        Flight { id, version, subject, notes, task, canceller, is_detached: false }
    }

    /// Waits until no request is running.
    pub async fn landed(&self) {
        self.stopping.closed().await;
    }

    /// Cancels every request, and waits briefly for their outcomes to be recorded.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        let _ = timeout(WIND_DOWN, self.landed()).await;
    }
}

impl Flight {
    pub fn id(&self) -> &Json {
        &self.id
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Lets the request go on when nobody listens any more.
    pub fn detach(&mut self) {
        self.is_detached = true;
    }

    /// Dropping the future loses nothing. It must not be called after the last event.
    pub async fn next(&mut self) -> Event {
        let ended = tokio::select! {
            biased;
            Some(note) = self.notes.recv() => return Event::Message(note),
            ended = &mut self.task => ended,
        };
        let failed = |_| Some(Err(protocol::error(code::INTERNAL, "the gateway failed")));
        match ended.unwrap_or_else(failed) {
            Some(reply) => Event::Response(encode::reply(reply, self.subject, self.version)),
            None => Event::Cancelled,
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if !self.is_detached && self.canceller.borrow().is_none() {
            self.canceller.send_replace(Some("the client has gone".into()));
        }
    }
}
