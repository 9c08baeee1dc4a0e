//! What a client asks for, with nothing left of its transport or protocol era.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use leastwise::Caller;
use leastwise::identity::Serial;
use leastwise_core::Item;
use leastwise_core::json::{Json, Object};
use tokio::sync::{mpsc, oneshot, watch};

use super::audience::{Audience, Reach};
use super::protocol::{self, List, meta};
use super::raw::Members;

/// How long a slow call may hold up those sent after it.
const TURN_PATIENCE: Duration = Duration::from_millis(250);

/// The gateway's own reasons for cancelling a request.
pub const STOPPING: &str = "the gateway is stopping";
pub const CLIENT_GONE: &str = "the client has gone";
pub const SESSION_ENDED: &str = "the session has ended";

pub struct Request {
    pub caller: Caller,
    pub action: Action,
    pub exchange: Exchange,
    pub turn: Turn,
}

pub enum Action {
    List {
        list: List,
        cursor: Option<String>,
    },
    CallTool(Invocation),
    GetPrompt(Invocation),
    ReadResource(Invocation),
    /// Suggests values for an argument of a prompt or a resource template.
    Complete(Item, Invocation),
}

impl Action {
    /// What it would run.
    pub fn invocation(&self) -> Option<&Invocation> {
        match self {
            Self::CallTool(call) | Self::GetPrompt(call) | Self::ReadResource(call) => Some(call),
            Self::List { .. } | Self::Complete(..) => None,
        }
    }
}

pub struct Invocation {
    /// The tool's or prompt's name, or the resource's URI.
    pub target: String,
    pub args: Object,
    /// `_meta` and unknown members, to be relayed. None can be mistaken for the two above.
    pub rest: Object,
}

/// The way back to the client while its request runs. The default is for the gateway's own requests.
#[derive(Clone, Default)]
pub struct Exchange {
    pub progress: Option<Progress>,
    pub cancel: Cancel,
    pub audience: Option<Audience>,
    /// Of the request's token, if that is one of the gate's own. It may be revoked during a wait.
    pub serial: Option<Serial>,
}

impl Exchange {
    /// For a call whose result is filtered or hidden: only the figures of its progress pass.
    pub fn muffled(&self) -> Self {
        let mut muffled = self.clone();
        muffled.progress.iter_mut().for_each(|progress| progress.figures_only = true);
        muffled.audience.iter_mut().for_each(|audience| audience.reach = None);
        muffled
    }

    pub fn reach(&self) -> Option<&Reach> {
        self.audience.as_ref()?.reach.as_ref()
    }
}

/// What a request sends towards its client before its response.
pub enum Note {
    /// Boxed, as every request's queue has room for 32.
    Message(Box<Members>),
    /// It may now wait long for a person.
    Held,
}

impl From<Members> for Note {
    fn from(message: Members) -> Self {
        Self::Message(message.into())
    }
}

#[derive(Clone)]
pub struct Progress {
    pub token: Json,
    pub outbox: mpsc::Sender<Note>,
    /// Whether to drop all but the figures, as a message could hold what a result may not.
    pub figures_only: bool,
    /// How many reports the gateway made itself. A server's figures go on from there, as a
    /// request's progress must increase.
    pub own_reports: u32,
}

impl Progress {
    pub async fn report(&self, mut params: Members) {
        if self.figures_only {
            params = ["progress", "total"].into_iter().fold(Members::default(), |kept, key| {
                match params.get::<serde_json::Number>(key) {
                    Some(figure) => kept.with(key, figure),
                    None => kept,
                }
            });
        }
        for key in ["progress", "total"].into_iter().filter(|_| self.own_reports > 0) {
            if let Some(figure) = params.get::<f64>(key) {
                params.set(key, figure + f64::from(self.own_reports));
            }
        }
        let _ = self.outbox.send(self.notification(params)).await;
    }

    /// The gateway's own report. It is dropped if the client is not reading.
    pub fn tell(&mut self, message: &str) {
        let params = Members::default().with("progress", self.own_reports).with("message", message);
        let _ = self.outbox.try_send(self.notification(params));
        self.own_reports = self.own_reports.saturating_add(1);
    }

    fn notification(&self, params: Members) -> Note {
        protocol::notification("notifications/progress", params.with(meta::PROGRESS, &self.token))
            .into()
    }
}

/// Holds the reason once the request is cancelled.
#[derive(Clone, Default)]
pub struct Cancel(Option<watch::Receiver<Option<String>>>);

impl Cancel {
    pub fn new() -> (watch::Sender<Option<String>>, Self) {
        let (sender, receiver) = watch::channel(None);
        (sender, Self(Some(receiver)))
    }

    pub fn reason(&self) -> Option<String> {
        self.0.as_ref()?.borrow().clone()
    }

    /// Whether the client said that it no longer wants the call. After a time-out or a lost
    /// connection it may well send the call again.
    pub fn is_deliberate(&self) -> bool {
        const ACCIDENTS: [&str; 6] =
            [STOPPING, CLIENT_GONE, SESSION_ENDED, "timed out", "timeout", "deadline"];
        let reason = self.reason().map(|reason| reason.to_lowercase());
        reason.is_some_and(|reason| !ACCIDENTS.iter().any(|words| reason.contains(words)))
    }

    /// Ends when the request is cancelled.
    pub async fn happened(&self) {
        self.or(std::future::pending::<()>()).await;
    }

    /// Runs `work`, dropping it if the request is cancelled first.
    pub async fn or<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let Some(mut reason) = self.0.clone() else { return Some(work.await) };
        tokio::select! {
            biased;
            true = async { reason.wait_for(Option::is_some).await.is_ok() } => None,
            done = work => Some(done),
        }
    }
}

/// Keeps one client's calls in the order sent, unless one of them is slow. Dropping it lets the
/// next call go.
#[derive(Default)]
pub struct Turn {
    previous: Option<oneshot::Receiver<()>>,
    _next: Option<oneshot::Sender<()>>,
    ended: Arc<AtomicUsize>,
}

#[derive(Default)]
pub struct Turns {
    last: Option<oneshot::Receiver<()>>,
    ended: Arc<AtomicUsize>,
}

impl Turns {
    pub fn take(&mut self) -> Turn {
        let (next, waiting) = oneshot::channel();
        Turn { previous: self.last.replace(waiting), _next: Some(next), ended: self.ended.clone() }
    }
}

impl Turn {
    /// Waits for the call before, for as long as the queue keeps moving.
    pub async fn wait(&mut self) {
        let Some(mut previous) = self.previous.take() else { return };
        loop {
            let ended = self.ended.load(Ordering::Relaxed);
            let is_due = tokio::time::timeout(TURN_PATIENCE, &mut previous).await.is_ok();
            if is_due || ended == self.ended.load(Ordering::Relaxed) {
                return;
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.ended.fetch_add(1, Ordering::Relaxed);
    }
}
