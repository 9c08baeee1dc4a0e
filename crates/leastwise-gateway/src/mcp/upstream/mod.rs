//! The servers behind the gate.

mod fleet;
mod peer;
mod process;
mod session;
mod stdio;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use leastwise_core::json::Object;
use leastwise_core::policy::{Launch, Server};
use leastwise_core::text::quote;
use tokio::sync::watch;
use tokio::time::Instant;

use super::protocol::{List, Reply};
use super::request::{Exchange, Turn};
pub use fleet::{Fleet, Lineup};
pub use peer::Fault;
use session::{Entry, Session};

/// How long a server that has yet to start may hold up what other servers could answer.
const START_GRACE: Duration = Duration::from_secs(8);
/// A call waits for a restart that is this near.
const RESTART_WAIT: Duration = Duration::from_secs(2);

pub type Tools = Arc<Vec<Entry>>;

/// One server of the policy, across its restarts.
pub struct Upstream {
    pub name: String,
    pub launch: Launch,
    /// Past this, nothing waits for its first start except requests that need this very server.
    pub expected_by: Instant,
    state: watch::Sender<State>,
}

struct State {
    phase: Phase,
    /// Kept while the server is down, so that a crash does not change what clients see.
    tools: Option<Tools>,
    has_failed: bool,
}

#[derive(Clone)]
enum Phase {
    Starting,
    Running(Arc<Session>),
    Down { fault: Fault, restart: Instant },
    Retired,
}

impl Upstream {
    fn new(server: &Server) -> Self {
        let state = State { phase: Phase::Starting, tools: None, has_failed: false };
        Self {
            name: server.name.clone(),
            launch: server.launch.clone(),
            expected_by: Instant::now() + START_GRACE,
            state: watch::Sender::new(state),
        }
    }

    /// Sends a client's request, once: whatever happens to the server, it is not sent again.
    pub async fn request(
        &self,
        method: &str,
        params: Object,
        exchange: &Exchange,
        turn: Turn,
    ) -> Result<Reply, String> {
        let session = self.session().await.map_err(|fault| self.blame(&fault))?;
        drop(turn);
        session.request(method, params, exchange, self.launch.timeout).await.map_err(|fault| {
            format!("{}. The call may have taken effect, and was not retried.", self.blame(&fault))
        })
    }

    /// The running session, waiting through at most one start.
    pub async fn session(&self) -> Result<Arc<Session>, Fault> {
        let mut state = self.state.subscribe();
        let mut saw_start = false;
        loop {
            let phase = state.borrow_and_update().phase.clone();
            match phase {
                Phase::Running(session) if session.is_open() => return Ok(session),
                Phase::Running(_) => {}
                Phase::Starting => saw_start = true,
                Phase::Down { fault, restart } => {
                    let wait = restart.saturating_duration_since(Instant::now());
                    if saw_start || wait > RESTART_WAIT {
                        let seconds = wait.as_secs() + 1;
                        return Err(Fault(format!("{}, and restarts within {seconds}s", fault.0)));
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
        self.until(|state| state.has_failed || !matches!(state.phase, Phase::Starting)).await;
    }

    /// The tools last listed; `None` if the server has never got that far.
    pub fn tools(&self) -> Option<Tools> {
        self.state.borrow().tools.clone()
    }

    /// Asks a running server for its tools again.
    pub async fn relist(&self) {
        if let Some(session) = self.running()
            && let Ok(tools) = session.whole_list(List::TOOLS).await
        {
            self.set_tools(tools);
        }
    }

    pub fn blame(&self, fault: &Fault) -> String {
        format!("The server {} {}", quote(&self.name), fault.0)
    }

    fn set_tools(&self, tools: Vec<Entry>) {
        self.state.send_modify(|state| state.tools = Some(Arc::new(tools)));
    }

    fn enter(&self, phase: Phase) {
        self.state.send_modify(|state| {
            state.has_failed |= matches!(phase, Phase::Down { .. });
            if !matches!(state.phase, Phase::Retired) {
                state.phase = phase;
            }
        });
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
    Fault("was stopped because the policy changed".into())
}
