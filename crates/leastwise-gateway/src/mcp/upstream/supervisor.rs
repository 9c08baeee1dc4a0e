//! Keeps one server running, and its list of tools current.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use leastwise::Gate;
use leastwise_core::text::quote;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::catalogue::is_same;
use super::connection::Connection;
use super::peer::{Fault, Peer};
use super::roster::Roster;
use super::session::Session;
use super::{Occasion, Phase, Tools, Upstream};
use crate::credentials::Credentials;
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::protocol::Feature;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// A server that lived this long, or answered a call, was not in a crash loop.
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// The least time between two reactions to a server's `list_changed`.
const CHANGE_INTERVAL: Duration = Duration::from_millis(200);
/// How often it looks for the acceptance of a changed tool.
const PIN_POLL: Duration = Duration::from_secs(1);

/// By server: a text that differs once a replica has seen or accepted a change of its tools.
pub type PinNews = watch::Sender<BTreeMap<String, String>>;

/// What every supervisor works with.
#[derive(Clone)]
pub struct Services {
    pub gate: Arc<Gate>,
    pub changes: broadcast::Sender<Feature>,
    pub pin_news: PinNews,
    pub diagnostics: Diagnostics,
    pub credentials: Arc<Credentials>,
}

pub struct Supervisor {
    upstream: Arc<Upstream>,
    /// Where one user's instance must find room.
    roster: Option<Arc<Roster>>,
    /// The tools that clients were last told to fetch.
    announced: Option<Tools>,
}

impl Supervisor {
    pub fn new(upstream: &Arc<Upstream>, roster: Option<Arc<Roster>>) -> Self {
        Self { upstream: Arc::clone(upstream), roster, announced: None }
    }

    /// Returns once the server is retired and its processes are gone.
    pub async fn run(mut self) {
        let upstream = Arc::clone(&self.upstream);
        let (mut backoff, mut restart, mut told) = (Duration::ZERO, Instant::now(), None);
        loop {
            tokio::select! {
                biased;
                () = upstream.retired() => return,
                () = sleep_until(restart), if upstream.owner.is_none() => {}
                () = upstream.wanted() => {}
            }
            upstream.enter(Phase::Starting);
            let started = Instant::now();
            let mut connection = tokio::select! {
                connection = self.connect() => connection,
                () = upstream.retired() => return,
            };
            let fault = match &mut connection {
                Ok(connection) => self.attend(connection).await,
                Err(fault) => fault.clone(),
            };
            let served = upstream.running().is_some_and(|session| session.has_served());
            if served || started.elapsed() > STABLE_AFTER {
                (backoff, told) = (Duration::ZERO, None);
            }
            let now = Instant::now();
            restart = now + backoff;
            let is_repeated = told.replace(fault.clone()).is_some_and(|told| told == fault);
            if !(upstream.is_retired() || upstream.starts_on_demand() && is_repeated) {
                self.report(&fault, backoff);
            }
            upstream.enter(Phase::Down { fault: fault.clone(), restart });
            self.announced.get_or_insert_default();
            if let Ok(connection) = connection {
                connection.close(&fault).await;
            }
            tokio::select! {
                () = sleep_until(now + backoff.min(FIRST_BACKOFF)) => {}
                () = upstream.retired() => return,
            }
            backoff = (backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        }
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        self.roster.iter().try_for_each(|roster| roster.admit(&self.upstream))?;
        let voice = self.upstream.services.diagnostics.voice_of(&self.upstream.name);
        let opened = Connection::open(&self.upstream, &self.upstream.services, &voice).await;
        opened.map_err(|cause| Fault::new(format!("could not be started: {cause}")))
    }

    fn report(&self, cause: &Fault, backoff: Duration) {
        let next = match (self.upstream.starts_on_demand(), backoff) {
            (true, _) => String::new(),
            (false, Duration::ZERO) => "; restarting now".into(),
            (false, _) => format!("; restarting in {backoff:?}"),
        };
        let name = quote(&self.upstream.name);
        self.upstream.services.diagnostics.say(&format!("server {name} {cause}{next}"));
    }

    /// Serves through one connection until it is of no more use, and says why.
    async fn attend(&mut self, connection: &mut Connection) -> Fault {
        let (upstream, peer) = (Arc::clone(&self.upstream), connection.peer());
        let credentials = Arc::clone(&self.upstream.services.credentials);
        tokio::select! {
            fault = connection.ended(&upstream, &credentials) => fault,
            Err(fault) = self.converse(peer) => fault,
            () = upstream.retired() => super::stopped(),
        }
    }

    async fn converse(&mut self, peer: Arc<Peer>) -> Result<Infallible, Fault> {
        let mut news = self.upstream.services.pin_news.subscribe();
        let mut heard = news.borrow().get(&self.upstream.name).cloned();
        let session = Arc::new(Session::open(peer).await?);
        self.upstream.review(Occasion::Listed(session.tools().await?)).await;
        self.upstream.enter(Phase::Running(Arc::clone(&session)));
        if self.announced.is_none() && Instant::now() < self.upstream.expected_by {
            // Every list asked for so far has waited for these tools.
            self.announced = self.upstream.tools();
        }
        loop {
            let tools = self.upstream.tools();
            if !is_same(&tools, &self.announced) {
                self.announced = tools;
                let _ = self.upstream.services.changes.send(Feature::Tools);
            }
            sleep(CHANGE_INTERVAL).await;
            let features = tokio::select! {
                features = session.changes() => features,
                () = self.upstream.until(|state| !is_same(&state.tools, &self.announced)) => continue,
                Ok(()) = news.changed() => {
                    let latest = news.borrow().get(&self.upstream.name).cloned();
                    if std::mem::replace(&mut heard, latest) != heard {
                        self.upstream.relist().await;
                    }
                    continue;
                }
                () = sleep(PIN_POLL), if self.upstream.holds_back() => {
                    self.upstream.review(Occasion::Polled).await;
                    continue;
                }
            };
            for feature in features {
                match feature {
                    Feature::Tools => self.upstream.relist().await,
                    _ => drop(self.upstream.services.changes.send(feature)),
                }
            }
        }
    }
}
