//! Starts and stops servers to match the policy in force.

use std::collections::HashMap;
use std::sync::Arc;

use leastwise::Caller;
use leastwise_core::policy::{Policy, Server};
use tokio::task::JoinHandle;

use super::roster::{Lease, Roster};
use super::supervisor::{Services, Supervisor};
use super::{Phase, Tool, Upstream};
use crate::mcp::protocol::Feature;

pub struct Fleet {
    lineup: Arc<Lineup>,
    /// By server name. A retired server's stays, for a successor or the shutdown to wait on.
    supervisors: HashMap<String, JoinHandle<()>>,
    services: Services,
    closed: bool,
}

/// A policy, and the upstream of each of its servers.
pub struct Lineup {
    pub policy: Arc<Policy>,
    upstreams: Vec<Arc<Upstream>>,
    _leases: Vec<Lease>,
}

impl Lineup {
    fn new(policy: Arc<Policy>, upstreams: Vec<Arc<Upstream>>) -> Arc<Self> {
        Arc::new(Self { policy, upstreams, _leases: Vec::new() })
    }

    /// The same, with the caller's own instance of each server that acts as its user.
    pub fn serving(self: Arc<Self>, caller: &Caller) -> Arc<Self> {
        if self.upstreams.iter().all(|upstream| upstream.roster.is_none()) {
            return self;
        }
        let mut leases = Vec::new();
        let upstreams = spoken_to(&self.policy).zip(&self.upstreams).map(|(server, shared)| {
            let Some(roster) = &shared.roster else { return Arc::clone(shared) };
            let (own, lease) = roster.member(server, caller);
            leases.push(lease);
            own
        });
        let upstreams = upstreams.collect();
        Arc::new(Self { policy: Arc::clone(&self.policy), upstreams, _leases: leases })
    }

    pub fn servers(&self) -> impl Iterator<Item = (&Server, &Arc<Upstream>)> {
        spoken_to(&self.policy).zip(&self.upstreams)
    }

    /// The tool that `server` lists under the name that clients know it by.
    pub async fn tool(&self, server: Option<&str>, name: &str) -> Option<Arc<Tool>> {
        let (server, upstream) = self.servers().find(|(known, _)| Some(&*known.name) == server)?;
        upstream.tool(name.strip_prefix(&server.prefix)?).await
    }

    /// The upstream that runs `server` exactly as it is described.
    pub fn running(&self, server: &Server) -> Option<Arc<Upstream>> {
        let same = |old: &&Arc<Upstream>| old.name == server.name && old.launch == server.launch;
        self.upstreams.iter().find(same).cloned()
    }
}

impl Fleet {
    pub fn start(services: Services) -> Self {
        let policy = services.gate.policy();
        let lineup = Lineup::new(Arc::clone(&policy), Vec::new());
        let mut fleet = Self { lineup, supervisors: HashMap::new(), services, closed: false };
        fleet.adopt(policy);
        fleet
    }

    /// Servers whose launch is unchanged keep running.
    pub fn follow(&mut self, policy: Arc<Policy>) {
        if !self.closed && policy.hash() != self.lineup.policy.hash() {
            self.adopt(policy);
            for feature in Feature::ALL {
                let _ = self.services.changes.send(feature);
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
        self.lineup = Lineup::new(policy, upstreams);
    }

    fn launch(&mut self, server: &Server) -> Arc<Upstream> {
        let roster = server.is_per_user().then(|| Arc::new(Roster::new(self.services.clone())));
        let upstream = Arc::new(Upstream { roster, ..Upstream::new(server, None, &self.services) });
        let supervised = Arc::clone(&upstream);
        let predecessor = self.supervisors.remove(&server.name);
        let task = tokio::spawn(async move {
            // It may hold a port or a lock that the new one needs.
            if let Some(predecessor) = predecessor {
                let _ = predecessor.await;
            }
            match supervised.roster.clone() {
                Some(roster) => roster.tend(supervised).await,
                None => Supervisor::new(&supervised, None).run().await,
            }
        });
        self.supervisors.insert(server.name.clone(), task);
        upstream
    }
}

/// A plain API speaks no MCP, and has no upstream.
fn spoken_to(policy: &Policy) -> impl Iterator<Item = &Server> {
    policy.servers().iter().filter(|server| !server.is_api())
}
