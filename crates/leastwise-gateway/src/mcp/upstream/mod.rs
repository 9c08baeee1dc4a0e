//! The servers behind the gate.

mod asides;
mod attribution;
mod catalogue;
mod confined;
mod connection;
mod entry;
mod feed;
mod fleet;
mod http;
mod peer;
mod process;
mod roster;
mod session;
mod stdio;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::json::{Json, Object};
use leastwise_core::policy::{Launch, Server, Transport};
use leastwise_core::text::quote;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::Instant;

use super::protocol::Reply;
use super::request::{Exchange, Turn};
pub use catalogue::Tool;
use catalogue::{Occasion, Tools, is_same};
pub use feed::Feed;
pub use fleet::{Fleet, Lineup};
pub use http::{Mirror, mirrors};
pub use peer::{Fault, lock};
use roster::Roster;
use session::Session;
pub use supervisor::{PinNews, Services};

/// How long a server that has yet to start may hold up what other servers could answer.
const START_GRACE: Duration = Duration::from_secs(8);
/// A call waits for a restart that is this near.
const RESTART_WAIT: Duration = Duration::from_secs(2);

/// That may go on with nobody waiting.
const MAX_RELISTINGS: usize = 4;

/// One server of the policy, across its restarts.
pub struct Upstream {
    pub name: String,
    pub launch: Launch,
    /// Past this, nothing waits for its first start except requests that need this very server.
    pub expected_by: Instant,
    /// Whose credential this instance carries, if it is one user's.
    pub owner: Option<Caller>,
    /// Set if this only stands for its users' instances, and never starts.
    roster: Option<Arc<Roster>>,
    services: Services,
    /// Held while tools are compared with their pins, so that an older list never wins.
    reviewing: Mutex<()>,
    relistings: Arc<Semaphore>,
    state: watch::Sender<State>,
}

struct State {
    phase: Phase,
    /// Kept while the server is down, so that a crash does not change what clients see.
    tools: Option<Tools>,
    has_failed: bool,
    starts: u64,
    /// A request is waiting for the next start.
    is_wanted: bool,
}

#[derive(Clone)]
enum Phase {
    Starting,
    Running(Arc<Session>),
    Down { fault: Fault, restart: Instant },
    Retired,
}

impl Upstream {
    fn new(server: &Server, owner: Option<Caller>, services: &Services) -> Self {
        let phase = match server.is_per_user() {
            true => {
                Phase::Down { fault: Fault::new("needs a user".into()), restart: Instant::now() }
            }
            false => Phase::Starting,
        };
        let state = State { phase, tools: None, has_failed: false, starts: 0, is_wanted: false };
        Self {
            name: server.name.clone(),
            launch: server.launch.clone(),
            expected_by: Instant::now() + START_GRACE,
            owner,
            roster: None,
            services: services.clone(),
            reviewing: Mutex::default(),
            relistings: Arc::new(Semaphore::new(MAX_RELISTINGS)),
            state: watch::Sender::new(state),
        }
    }

    /// Sends a client's request, again only if the server turned it away with its session.
    pub async fn request(
        &self,
        method: &str,
        params: Object,
        exchange: &Exchange,
        turn: Turn,
    ) -> Result<Reply, String> {
        let judged = self.tools();
        let is_remote = !matches!(self.launch.transport, Transport::Stdio(_));
        let session = self.session_for(method, &params, &judged).await?;
        drop(turn);
        let mut outcome = session.request(method, &params, exchange, self.launch.timeout).await;
        if let Err(fault) = &outcome
            && is_remote
            && fault.is_unsent()
            && !session.is_open()
        {
            outcome = self
                .session_for(method, &params, &judged)
                .await?
                .request(method, &params, exchange, self.launch.timeout)
                .await;
        }
        outcome.map_err(|fault| match fault.is_unsent() {
            true => format!("{}.", self.blame(&fault)),
            false => {
                format!(
                    "{}. The call may have taken effect, and was not retried.",
                    self.blame(&fault)
                )
            }
        })
    }

    /// A start since the call was judged may have brought a different tool.
    async fn session_for(
        &self,
        method: &str,
        params: &Object,
        judged: &Option<Tools>,
    ) -> Result<Arc<Session>, String> {
        let session = self.session().await.map_err(|fault| self.blame(&fault))?;
        let name = params.get("name").and_then(Json::as_str).filter(|_| method == "tools/call");
        let Some(name) = name else { return Ok(session) };
        let Some(tool) = self.tool(name).await else { return Ok(session) };
        let is_judged = is_same(judged, &self.tools());
        let screened = match params.get("arguments").and_then(Json::as_object) {
            Some(args) if !is_judged => tool.screen(args, &self.services.gate),
            _ => tool.check_pin(),
        };
        screened
            .map(|()| session)
            .map_err(|refusal| format!("Nothing was run: {}.", refusal.reason))
    }

    /// The running session, waiting through at most one start.
    pub async fn session(&self) -> Result<Arc<Session>, Fault> {
        let mut state = self.state.subscribe();
        let (mut saw_start, starts) = (false, state.borrow().starts);
        loop {
            let phase = {
                let state = state.borrow_and_update();
                saw_start |= state.starts != starts;
                state.phase.clone()
            };
            match phase {
                Phase::Running(session) if session.is_open() => return Ok(session),
                Phase::Running(_) => {}
                Phase::Starting => saw_start = true,
                Phase::Down { fault, .. } if self.starts_on_demand() || self.roster.is_some() => {
                    if saw_start || self.roster.is_some() {
                        return Err(fault);
                    }
                    self.state.send_if_modified(|state| {
                        let is_down = matches!(state.phase, Phase::Down { .. });
                        is_down && !std::mem::replace(&mut state.is_wanted, true)
                    });
                }
                Phase::Down { fault, restart } => {
                    let wait = restart.saturating_duration_since(Instant::now());
                    if saw_start || wait > RESTART_WAIT {
                        let seconds = wait.as_secs() + 1;
                        return Err(Fault::new(format!("{fault}, and restarts within {seconds}s")));
                    }
                }
                Phase::Retired => return Err(stopped()),
            }
            state.changed().await.map_err(|_| stopped())?;
        }
    }

    pub fn running(&self) -> Option<Arc<Session>> {
        match &self.state.borrow().phase {
            Phase::Running(session) => Some(Arc::clone(session)),
            _ => None,
        }
    }

    /// Waits until the first start has succeeded or failed.
    pub async fn settled(&self) {
        if self.starts_on_demand() || self.roster.is_some() {
            return drop(self.session().await);
        }
        self.until(|state| state.has_failed || !matches!(state.phase, Phase::Starting)).await;
    }

    /// The tools last listed; `None` if the server has never got that far.
    pub fn tools(&self) -> Option<Tools> {
        self.state.borrow().tools.clone()
    }

    /// Ends as [`Self::relist`] does, but goes on if it is dropped, so that a slow server's changes
    /// are seen too.
    pub async fn relist_to_the_end(self: &Arc<Self>) {
        let Ok(slot) = Arc::clone(&self.relistings).try_acquire_owned() else {
            return self.relist().await;
        };
        let upstream = Arc::clone(self);
        let _ = tokio::spawn(async move {
            let _slot = slot;
            upstream.relist().await;
        })
        .await;
    }

    /// Asks a running server for its tools again.
    pub async fn relist(&self) {
        if let Some(session) = self.running()
            && let Ok(tools) = session.tools().await
        {
            self.review(Occasion::Listed(tools)).await;
        }
    }

    pub fn blame(&self, fault: &Fault) -> String {
        format!("The server {} {fault}", quote(&self.name))
    }

    fn enter(&self, phase: Phase) {
        self.state.send_modify(|state| {
            state.has_failed |= matches!(phase, Phase::Down { .. });
            if matches!(phase, Phase::Starting) {
                (state.starts, state.is_wanted) = (state.starts + 1, false);
            }
            if !matches!(state.phase, Phase::Retired) {
                state.phase = phase;
            }
        });
    }

    /// A request may try it at once: no process is started, or only its own user's.
    fn starts_on_demand(&self) -> bool {
        self.owner.is_some() || !matches!(self.launch.transport, Transport::Stdio(_))
    }

    fn is_live(&self) -> bool {
        matches!(self.state.borrow().phase, Phase::Starting | Phase::Running(_))
    }

    async fn wanted(&self) {
        self.until(|state| state.is_wanted).await;
    }

    fn is_retired(&self) -> bool {
        matches!(self.state.borrow().phase, Phase::Retired)
    }

    async fn retired(&self) {
        self.until(|state| matches!(state.phase, Phase::Retired)).await;
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(holds).await;
    }
}

fn stopped() -> Fault {
    Fault::new("was stopped because the policy changed".into())
}
