//! One relayed request from its start to its response, whatever carries its messages.

mod elsewhere;

use std::sync::Arc;
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::json::{Json, Object};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::courier::Courier;
use super::decode::{Answer, Hop, Unreadable};
use super::encode::{self, Subject};
use super::legacy::Legacy;
use super::parked::{Binding, Parked};
use crate::mcp::audience::{Audience, Owner, Question, Reach};
use crate::mcp::protocol::{self, MODERN, Reply, code, meta};
use crate::mcp::raw::Members;
use crate::mcp::relay::Relay;
use crate::mcp::request::{
    Action, CLIENT_GONE, Cancel, Exchange, Note, Progress, Request, STOPPING, Turn,
};
use crate::mcp::salvage::Label;

const QUEUED_NOTES: usize = 16;
/// How long cancelled calls get to record their outcomes.
const WIND_DOWN: Duration = Duration::from_secs(2);

pub type Canceller = watch::Sender<Option<String>>;

/// Every relayed request of one gateway.
pub struct Flights {
    pub relay: Arc<Relay>,
    pub courier: Arc<Courier>,
    parked: Arc<Parked<Run>>,
    hang_up: (Canceller, Cancel),
    /// Each running request holds a receiver.
    stopping: watch::Sender<bool>,
}

/// A request, and what the transport knows about who sent it.
pub struct Departure {
    pub id: Json,
    pub version: &'static str,
    pub legacy: Option<Arc<Legacy>>,
    pub caller: Caller,
    pub action: Action,
    pub hop: Hop,
    pub turn: Turn,
}

/// The messages for the client. Dropping it cancels the request, unless it was detached.
pub struct Flight {
    id: Json,
    version: &'static str,
    /// `None` if the reply comes from another replica, in its final form.
    subject: Option<Subject>,
    progress_token: Option<Json>,
    /// Those that came with the request.
    answers: Object,
    asking: Asking,
    /// `None` once it is parked.
    run: Option<Run>,
}

/// How a question reaches the client.
enum Asking {
    Never,
    ByRequest(Arc<Legacy>),
    ByResult(Arc<Parked<Run>>, Binding),
}

/// A call in progress. It spans several requests of a modern client that is asked for input.
struct Run {
    subject: Subject,
    notes: mpsc::Receiver<Note>,
    questions: mpsc::Receiver<Vec<Question>>,
    unanswered: Vec<Question>,
    task: JoinHandle<Option<Reply>>,
    canceller: Canceller,
    is_detached: bool,
}

pub enum Event {
    Message(Members),
    /// The call may now wait long for a person.
    Held,
    /// The last event.
    Response(Reply),
    /// The last event of a cancelled request.
    Cancelled,
}

impl Flights {
    pub fn new(relay: Arc<Relay>) -> Self {
        let (courier, stopping) =
            (Courier::new(Arc::clone(relay.gate())), watch::Sender::new(false));
        let parked = Arc::new(Parked::new(Arc::clone(&courier)));
        Self { relay, courier, parked, hang_up: Cancel::new(), stopping }
    }

    /// Starts a call, or takes up the one that the request's state names. `room` is kept until
    /// a new call has ended.
    pub fn start(
        &self,
        departure: Departure,
        room: impl Send + 'static,
    ) -> Result<Flight, Box<Unreadable>> {
        let Departure { id, version, legacy, caller, action, hop, turn } = departure;
        let may_retry = version == MODERN && (hop.abilities.can_answer() || hop.state.is_some());
        let binding = may_retry.then(|| Binding::new(&caller, &action, self.relay.policy().hash()));
        let run = match (&hop.state, &binding) {
            (Some(state), Some(retry)) => {
                self.parked.take(state, retry).map_err(|cause| misfit(&id, &action, cause))?
            }
            _ => self.run(caller, action, &hop, version == MODERN, turn, room),
        };
        let asking = match (binding, legacy) {
            (Some(binding), _) => Asking::ByResult(Arc::clone(&self.parked), binding),
            (None, Some(legacy)) => Asking::ByRequest(legacy),
            (None, None) => Asking::Never,
        };
        let (Hop { progress_token, answers, .. }, subject) = (hop, Some(run.subject));
        Ok(Flight { id, version, subject, progress_token, answers, asking, run: Some(run) })
    }

    /// In a task of its own, so that its outcome is recorded whatever becomes of the client.
    fn run(
        &self,
        caller: Caller,
        action: Action,
        hop: &Hop,
        is_modern: bool,
        turn: Turn,
        room: impl Send + 'static,
    ) -> Run {
        let (outbox, notes) = mpsc::channel(QUEUED_NOTES);
        let (asker, questions) = mpsc::channel(1);
        let (canceller, cancel) = Cancel::new();
        let progress = (hop.progress_token.clone()).map(|token| Progress {
            token,
            outbox: outbox.clone(),
            figures_only: false,
            own_reports: 0,
        });
        let hang_up = self.hang_up.1.clone();
        let reach =
            Reach { abilities: hop.abilities, notes: outbox, questions: asker, hang_up, is_modern };
        let audience = Some(Audience { owner: Owner::of(&caller), reach: Some(reach) });
        let exchange = Exchange { progress, cancel, audience, serial: hop.serial };
        let subject = Subject::of(&action);
        let request = Request { caller, action, exchange, turn };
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
            stopper.send_replace(Some(STOPPING.into()));
            serving.await
        });
        Run {
            subject,
            notes,
            questions,
            unanswered: Vec::new(),
            task,
            canceller,
            is_detached: false,
        }
    }

    pub fn count(&self) -> usize {
        self.stopping.receiver_count()
    }

    pub fn sweep(&self) {
        self.parked.sweep();
    }

    /// No client can answer any more: fails every question, now and later.
    pub fn hang_up(&self) {
        self.hang_up.0.send_replace(Some(String::new()));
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
        self.run.as_ref().map(|run| run.canceller.clone()).unwrap_or_default()
    }

    /// Lets the request go on when nobody listens any more.
    pub fn detach(&mut self) {
        self.run.iter_mut().for_each(|run| run.is_detached = true);
    }

    /// Dropping the future loses nothing. It must not be called after the last event.
    pub async fn next(&mut self) -> Event {
        let ended = loop {
            if let Some(event) = self.ask() {
                return event;
            }
            let Some(run) = &mut self.run else { return Event::Cancelled };
            tokio::select! {
                biased;
                Some(note) = run.notes.recv() => {
                    let Note::Message(message) = note else { return Event::Held };
                    if let Some(message) = addressed(*message, &self.progress_token) {
                        return Event::Message(message);
                    }
                }
                Some(questions) = run.questions.recv() => run.unanswered = questions,
                ended = &mut run.task => break ended,
            }
        };
        let failed = |_| Some(Err(protocol::error(code::INTERNAL, "the gateway failed")));
        match (ended.unwrap_or_else(failed), self.subject) {
            (Some(reply), Some(subject)) => {
                Event::Response(encode::reply(reply, subject, self.version))
            }
            (Some(reply), None) => Event::Response(reply),
            (None, _) => Event::Cancelled,
        }
    }

    /// Settles the questions that the request answered, and puts the others to the client.
    fn ask(&mut self) -> Option<Event> {
        let run = self.run.as_mut().filter(|run| !run.unanswered.is_empty())?;
        let answers = std::mem::take(&mut self.answers);
        let open = std::mem::take(&mut run.unanswered).into_iter().filter_map(|question| {
            let answer = answers.get(&question.key);
            question.settle(answer).filter(|question| !question.is_withdrawn())
        });
        run.unanswered = open.collect();
        run.unanswered.first()?;
        if let Asking::ByRequest(legacy) = &self.asking {
            return Some(Event::Message(legacy.pose(run.unanswered.remove(0))));
        }
        let Asking::ByResult(parked, binding) = std::mem::replace(&mut self.asking, Asking::Never)
        else {
            run.unanswered.clear();
            return None;
        };
        let result = encode::input_required(&run.unanswered);
        Some(Event::Response(match parked.park(binding, self.run.take()?) {
            Ok(state) => Ok(result.with("requestState", state)),
            Err(cause) => Err(protocol::error(code::INTERNAL, &cause)),
        }))
    }
}

/// A retry that cannot take up the call that it names.
fn misfit(id: &Json, action: &Action, cause: &str) -> Box<Unreadable> {
    let name = action.invocation().map(|call| call.target.clone());
    let method = Some(Subject::of(action).method().into());
    let answer = Answer::Error(protocol::error(code::INVALID_PARAMS, cause));
    let label = Label { id: Some(id.clone()), method, name };
    Box::new(Unreadable { label, cause: cause.into(), answer })
}

/// Progress goes under the token of the request that is open now, which may be a retry.
fn addressed(note: Members, token: &Option<Json>) -> Option<Members> {
    if !note.has("method", "notifications/progress") {
        return Some(note);
    }
    let params = note.get::<Members>("params")?.with(meta::PROGRESS, token.as_ref()?);
    Some(note.with("params", params))
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.is_detached && self.canceller.borrow().is_none() {
            self.canceller.send_replace(Some(CLIENT_GONE.into()));
        }
    }
}
