//! The instances of a server that is sent its caller's own credential: one for each token.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use leastwise::Caller;
use leastwise_core::policy::{Server, Transport};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::peer::{Fault, lock};
use super::supervisor::{Services, Supervisor};
use super::{Phase, Upstream};

const MAX_PROCESSES: usize = 64;
const MAX_LINKS: usize = 256;
/// One user may hold several tokens at once, but must not crowd the others out.
const MAX_PER_USER: usize = 8;
const IDLE_LIFE: Duration = Duration::from_secs(300);
const SWEEP: Duration = Duration::from_secs(1);

/// The digest of a token. Callers with none share an instance, which can never start.
type Key = Option<[u8; 32]>;

pub struct Roster {
    services: Services,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    by_token: HashMap<Key, Member>,
    supervisors: JoinSet<()>,
    closed: bool,
}

struct Member {
    upstream: Arc<Upstream>,
    lease: Lease,
    used: Instant,
}

/// An instance is not ended to make room, or for being idle, while a request holds one of these.
#[derive(Clone, Default)]
pub struct Lease(Arc<()>);

impl Roster {
    pub fn new(services: Services) -> Self {
        Self { services, members: Mutex::default() }
    }

    /// The caller's instance, which starts only when it is asked for something.
    pub fn member(self: &Arc<Self>, server: &Server, caller: &Caller) -> (Arc<Upstream>, Lease) {
        let key = caller.token.as_ref().map(|token| Sha256::digest(token.expose_secret()).into());
        let Members { by_token, supervisors, closed } = &mut *lock(&self.members);
        let member = by_token.entry(key).or_insert_with(|| {
            let upstream = Arc::new(Upstream::new(server, Some(caller.clone()), &self.services));
            if *closed {
                upstream.enter(Phase::Retired);
            }
            let roster = Some(Arc::clone(self));
            supervisors.spawn(Supervisor::new(&upstream, roster).run());
            Member { upstream, lease: Lease::default(), used: Instant::now() }
        });
        member.used = Instant::now();
        (Arc::clone(&member.upstream), member.lease.clone())
    }

    /// Makes room for an instance that is starting, by ending the one that has rested longest.
    pub fn admit(&self, newcomer: &Upstream) -> Result<(), Fault> {
        let most = match newcomer.launch.transport {
            Transport::Stdio(_) => MAX_PROCESSES,
            _ => MAX_LINKS,
        };
        let members = &mut lock(&self.members).by_token;
        let is_own = |other: &Upstream| user(other) == user(newcomer);
        if !make_room(members, MAX_PER_USER, is_own) {
            return Err(Fault::new(format!(
                "is busy with {MAX_PER_USER} other tokens of this user"
            )));
        }
        match make_room(members, most, |_| true) {
            true => Ok(()),
            false => Err(Fault::new(format!("is busy with {most} other users"))),
        }
    }

    /// Ends idle instances until the server is retired, and returns when all are gone.
    pub async fn tend(self: Arc<Self>, server: Arc<Upstream>) {
        while !server.is_retired() {
            tokio::select! {
                () = sleep(SWEEP) => self.sweep(),
                () = server.retired() => {}
            }
        }
        let mut supervisors = {
            let mut members = lock(&self.members);
            members.closed = true;
            members.by_token.clear();
            std::mem::take(&mut members.supervisors)
        };
        while supervisors.join_next().await.is_some() {}
    }

    fn sweep(&self) {
        let mut members = lock(&self.members);
        while members.supervisors.try_join_next().is_some() {}
        members.by_token.retain(|_, member| {
            let upstream = &member.upstream;
            let end = upstream.owner.as_ref().and_then(|owner| owner.principal.valid_until);
            if end.is_some_and(|end| end <= Timestamp::now()) {
                return member.is_leased();
            }
            if member.is_leased() {
                member.used = Instant::now();
                return true;
            }
            upstream.is_live() && member.used.elapsed() < IDLE_LIFE
        });
    }
}

impl Member {
    fn is_leased(&self) -> bool {
        Arc::strong_count(&self.lease.0) > 1
            || self.upstream.running().is_some_and(|session| !session.is_idle())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.upstream.enter(Phase::Retired);
    }
}

/// Whether at most `most` of the instances that `counts` picks are live now.
fn make_room(
    members: &mut HashMap<Key, Member>,
    most: usize,
    counts: impl Fn(&Upstream) -> bool,
) -> bool {
    let live = || members.iter().filter(|(_, m)| m.upstream.is_live() && counts(&m.upstream));
    if live().count() <= most {
        return true;
    }
    let resting = live().filter(|(_, member)| !member.is_leased());
    let oldest = resting.min_by_key(|(_, member)| member.used).map(|(key, _)| *key);
    oldest.is_some_and(|key| members.remove(&key).is_some())
}

fn user(upstream: &Upstream) -> Option<(&Option<String>, &Option<String>)> {
    upstream.owner.as_ref().map(|owner| (&owner.principal.tenant, &owner.principal.user))
}
