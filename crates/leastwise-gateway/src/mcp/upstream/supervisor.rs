//! Keeps one server running, and its list of tools current.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::policy::Transport;
use leastwise_core::text::quote;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep, sleep_until};

use super::peer::{Fault, Peer};
use super::session::Session;
use super::stdio::Connection;
use super::{Phase, Tools, Upstream};
use crate::credentials::Credentials;
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::protocol::{Feature, List};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// A server that lived this long, or answered a call, was not in a crash loop.
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// The least time between two reactions to a server's `list_changed`.
const CHANGE_INTERVAL: Duration = Duration::from_millis(200);

pub struct Supervisor {
    pub upstream: Arc<Upstream>,
    pub changes: broadcast::Sender<Feature>,
    pub diagnostics: Diagnostics,
    pub credentials: Arc<Credentials>,
    /// The tools that clients were last told to fetch.
    pub announced: Option<Tools>,
}

impl Supervisor {
    /// Returns once the server is retired and its processes are gone.
    pub async fn run(mut self) {
        let upstream = Arc::clone(&self.upstream);
        let voice = self.diagnostics.voice_of(&upstream.name);
        let Transport::Stdio(program) = &upstream.launch.transport else {
            let fault = Fault("is on HTTP, which the gateway does not speak".into());
            return upstream.enter(Phase::Down { fault, restart: Instant::now() + MAX_BACKOFF });
        };
        let credentials = Arc::clone(&self.credentials);
        let mut backoff = Duration::ZERO;
        while !upstream.is_retired() {
            let started = Instant::now();
            let nobody = Caller::default();
            let env = tokio::select! {
                env = credentials.env(program, &nobody) => env,
                () = upstream.retired() => return,
            };
            let mut connection = env.and_then(|env| {
                let opened = Connection::open(program, &env, &voice);
                Ok((opened.map_err(|error| error.to_string())?, env))
            });
            let fault = match &mut connection {
                Ok((connection, env)) => {
                    self.attend(connection, credentials.rotated(program, env)).await
                }
                Err(error) => Fault(format!("could not be started: {error}")),
            };
            let served = upstream.running().is_some_and(|session| session.has_served());
            if served || started.elapsed() > STABLE_AFTER {
                backoff = Duration::ZERO;
            }
            let restart = Instant::now() + backoff;
            if !upstream.is_retired() {
                let (name, cause) = (quote(&upstream.name), &fault.0);
                let when = if backoff.is_zero() { "now".into() } else { format!("in {backoff:?}") };
                self.diagnostics.say(&format!("server {name} {cause}; restarting {when}"));
            }
            upstream.enter(Phase::Down { fault: fault.clone(), restart });
            self.announced.get_or_insert_default();
            if let Ok((connection, _)) = connection {
                connection.peer.close(&fault);
                connection.close().await;
            }
            tokio::select! {
                () = sleep_until(restart) => upstream.enter(Phase::Starting),
                () = upstream.retired() => {}
            }
            backoff = (backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        }
    }

    /// Serves through one connection until it is of no more use, and says why.
    async fn attend(&mut self, connection: &mut Connection, rotated: impl Future) -> Fault {
        let (upstream, peer) = (Arc::clone(&self.upstream), Arc::clone(&connection.peer));
        let outdated = async {
            rotated.await;
            while !upstream.running().is_some_and(|session| session.is_idle()) {
                sleep(CHANGE_INTERVAL).await;
            }
        };
        tokio::select! {
            fault = connection.ended() => fault,
            () = outdated => Fault("holds a secret that has been rotated".into()),
            Err(fault) = self.converse(peer) => fault,
            () = upstream.retired() => super::stopped(),
        }
    }

    async fn converse(&mut self, peer: Arc<Peer>) -> Result<Infallible, Fault> {
        let session = Arc::new(Session::open(peer).await?);
        self.upstream.set_tools(session.whole_list(List::TOOLS).await?);
        self.upstream.enter(Phase::Running(Arc::clone(&session)));
        if self.announced.is_none() && Instant::now() < self.upstream.expected_by {
            // Every list asked for so far has waited for these tools.
            self.announced = self.upstream.tools();
        }
        loop {
            let tools = self.upstream.tools();
            if tools != self.announced {
                self.announced = tools;
                let _ = self.changes.send(Feature::Tools);
            }
            sleep(CHANGE_INTERVAL).await;
            for feature in session.changes().await {
                match feature {
                    Feature::Tools => self.upstream.relist().await,
                    _ => drop(self.changes.send(feature)),
                }
            }
        }
    }
}
