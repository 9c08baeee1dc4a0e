//! The HTTP front door.
//!
//! `listener` accepts connections, `site` refuses foreign hosts and origins, and `admission`
//! authenticates a request, charges it to its user and reads its body. Only then does a route
//! in `routes` see it.

mod admission;
mod authzen;
mod check;
mod copying;
mod discovery;
mod lingering;
mod listener;
mod metrics;
mod patience;
mod problem;
pub(crate) mod provider;
mod routes;
pub(crate) mod sharing;
mod site;
mod tls;
mod usage;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leastwise::Gate;
use leastwise::identity::Verifier;
use tokio::sync::watch;
use url::Url;

use crate::mcp::Endpoint;
pub(crate) use admission::{Authenticated, bearer};
pub(crate) use lingering::Lingering;
pub use listener::Server;
pub(crate) use problem::{Problem, json};
pub(crate) use site::Site;
pub(crate) use usage::{Lease, Ticket, Users};

pub struct Settings {
    /// An address and port, such as `127.0.0.1:0` or `localhost:8470`.
    pub listen: String,
    pub tls: Option<TlsFiles>,
    /// Where clients reach the gate, if that is not where it listens.
    pub public_url: Option<Url>,
    /// Further names to accept in `Host`.
    pub hosts: Vec<String>,
    /// Web pages that may call the gate from a browser.
    pub origins: Vec<Url>,
    pub max_connections: u32,
    /// How long a client may take over its headers, or stall in its body.
    pub client_timeout: Duration,
    /// How long requests may go on once the gate is told to stop.
    pub drain_timeout: Duration,
}

/// Both in PEM.
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// What every request shares.
pub(crate) struct Front {
    pub gate: Arc<Gate>,
    pub metrics: metrics::Metrics,
    pub users: Users,
    pub mcp: Endpoint,
    site: site::Site,
    verifier: Arc<Verifier>,
    provider: provider::Provider,
    client_timeout: Duration,
    draining: watch::Sender<bool>,
}

impl Front {
    fn new(mut gate: Gate, site: site::Site, client_timeout: Duration) -> io::Result<Self> {
        let metrics = metrics::Metrics::new();
        gate.on_decision(metrics.decision_counter());
        let gate = Arc::new(gate);
        Ok(Self {
            verifier: Arc::new(gate.verifier()?),
            provider: provider::Provider::default(),
            mcp: Endpoint::start(Arc::clone(&gate), site.reachable_at()),
            gate,
            metrics,
            users: Users::default(),
            site,
            client_timeout,
            draining: watch::Sender::new(false),
        })
    }

    /// Completes once the gate has been told to stop. A stream with no end of its own ends here.
    pub async fn draining(&self) {
        let _ = self.draining.subscribe().wait_for(|draining| *draining).await;
    }
}
