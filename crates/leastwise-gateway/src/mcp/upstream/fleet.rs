//! Starts and stops servers to match the policy in force.

use std::collections::HashMap;
use std::sync::Arc;

use leastwise_core::policy::{Policy, Server};
use tokio::sync::broadcast;
use tokio::task::JoinHandle;

use super::supervisor::Supervisor;
use super::{Phase, Upstream};
use crate::credentials::Credentials;
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::protocol::Feature;

pub struct Fleet {
    lineup: Arc<Lineup>,
    /// By server name. A retired server's stays, for a successor or the shutdown to wait on.
    supervisors: HashMap<String, JoinHandle<()>>,
    changes: broadcast::Sender<Feature>,
    diagnostics: Diagnostics,
    credentials: Arc<Credentials>,
    closed: bool,
}

/// A policy, and the upstream of each of its servers.
pub struct Lineup {
    pub policy: Arc<Policy>,
    upstreams: Vec<Arc<Upstream>>,
}

impl Lineup {
    pub fn servers(&self) -> impl Iterator<Item = (&Server, &Upstream)> {
        spoken_to(&self.policy).zip(self.upstreams.iter().map(Arc::as_ref))
    }

    /// The upstream that runs `server` exactly as it is described.
    pub fn running(&self, server: &Server) -> Option<Arc<Upstream>> {
        let same = |old: &&Arc<Upstream>| old.name == server.name && old.launch == server.launch;
        self.upstreams.iter().find(same).cloned()
    }
}

impl Fleet {
    pub fn start(
        policy: Arc<Policy>,
        credentials: Arc<Credentials>,
        changes: broadcast::Sender<Feature>,
        diagnostics: Diagnostics,
    ) -> Self {
        let lineup = Arc::new(Lineup { policy: Arc::clone(&policy), upstreams: Vec::new() });
        let mut fleet = Self {
            lineup,
            supervisors: HashMap::new(),
            changes,
            diagnostics,
            credentials,
            closed: false,
        };
        fleet.adopt(policy);
        fleet
    }

    /// Servers whose launch is unchanged keep running.
    pub fn follow(&mut self, policy: Arc<Policy>) {
        if !self.closed && policy.hash() != self.lineup.policy.hash() {
            self.adopt(policy);
            for feature in Feature::ALL {
                let _ = self.changes.send(feature);
            }
        }
    }

    pub fn lineup(&self) -> Arc<Lineup> {
        Arc::clone(&self.lineup)
    }

    /// Stops every server, and returns when their processes are gone.
    pub async fn close(&mut self) {
        self.closed = true;
        self.lineup.upstreams.iter().for_each(|upstream| upstream.enter(Phase::Retired));
        for (_, supervisor) in self.supervisors.drain() {
            let _ = supervisor.await;
        }
    }

    fn adopt(&mut self, policy: Arc<Policy>) {
        let old = Arc::clone(&self.lineup);
        let servers = spoken_to(&policy);
        let upstreams: Vec<_> = servers
            .map(|server| old.running(server).unwrap_or_else(|| self.launch(server)))
            .collect();
        for upstream in &old.upstreams {
            if !upstreams.iter().any(|kept| Arc::ptr_eq(kept, upstream)) {
                upstream.enter(Phase::Retired);
            }
        }
        self.lineup = Arc::new(Lineup { policy, upstreams });
    }

    fn launch(&mut self, server: &Server) -> Arc<Upstream> {
        let upstream = Arc::new(Upstream::new(server));
        let supervisor = Supervisor {
            upstream: Arc::clone(&upstream),
            changes: self.changes.clone(),
            diagnostics: self.diagnostics.clone(),
            credentials: Arc::clone(&self.credentials),
            announced: None,
        };
        let predecessor = self.supervisors.remove(&server.name);
        let task = tokio::spawn(async move {
            // It may hold a port or a lock that the new one needs.
            if let Some(predecessor) = predecessor {
                let _ = predecessor.await;
            }
            supervisor.run().await;
        });
        self.supervisors.insert(server.name.clone(), task);
        upstream
    }
}

/// A plain API speaks no MCP, and has no upstream.
fn spoken_to(policy: &Policy) -> impl Iterator<Item = &Server> {
    policy.servers().iter().filter(|server| !server.is_api())
}
