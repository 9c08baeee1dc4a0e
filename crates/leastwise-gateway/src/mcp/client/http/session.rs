//! The sessions of legacy clients. One holds no authority: each request acts under its own token.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::json::Json;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use crate::http::Lease;
use crate::mcp::audience::Owner;
use crate::mcp::client::flight::Canceller;
use crate::mcp::client::legacy::Legacy;
use crate::mcp::client::lock;
use crate::mcp::raw::Members;
use crate::mcp::request::SESSION_ENDED;

pub const QUEUED_UPDATES: usize = 16;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Slot>>);

struct Slot {
    session: Arc<Session>,
    used: Instant,
    _lease: Lease,
}

pub struct Session {
    pub id: String,
    pub legacy: Arc<Legacy>,
    /// Of resources, for the stream of changes.
    pub updates: broadcast::Sender<Members>,
    owner: Owner,
    running: Mutex<Vec<(Json, Canceller)>>,
    /// Signalled to end the stream of changes.
    stream: watch::Sender<()>,
}

impl Sessions {
    pub fn open(&self, id: String, caller: &Caller, legacy: Legacy, lease: Lease) -> Arc<Session> {
        let session = Arc::new(Session {
            id,
            legacy: Arc::new(legacy),
            updates: broadcast::Sender::new(QUEUED_UPDATES),
            owner: Owner::of(caller),
            running: Mutex::default(),
            stream: watch::Sender::new(()),
        });
        let slot = Slot { session: Arc::clone(&session), used: Instant::now(), _lease: lease };
        lock(&self.0).insert(session.id.clone(), slot);
        session
    }

    /// Another's session looks like none.
    pub fn find(&self, id: &str, caller: &Caller) -> Option<Arc<Session>> {
        let mut slots = lock(&self.0);
        let slot = slots.get_mut(id).filter(|slot| slot.session.owner == Owner::of(caller))?;
        slot.used = Instant::now();
        Some(Arc::clone(&slot.session))
    }

    pub fn count(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn end(&self, session: &Session) {
        lock(&self.0).remove(&session.id);
        session.stream.send_replace(());
        for (_, canceller) in lock(&session.running).drain(..) {
            canceller.send_replace(Some(SESSION_ENDED.into()));
        }
    }

    /// Forgets the sessions that have long had no request and no stream.
    pub fn sweep(&self) {
        let now = Instant::now();
        lock(&self.0).retain(|_, slot| {
            if Arc::strong_count(&slot.session) > 1 {
                slot.used = now;
            }
            now - slot.used < IDLE_TIMEOUT
        });
    }
}

impl Session {
    pub fn track(&self, id: Json, canceller: Canceller) {
        let mut running = lock(&self.running);
        running.retain(|(_, canceller)| !canceller.is_closed());
        running.push((id, canceller));
    }

    pub fn cancel(&self, id: &Json, reason: &str) {
        for (_, canceller) in lock(&self.running).iter().filter(|(running, _)| running == id) {
            canceller.send_replace(Some(reason.into()));
        }
    }

    /// Ends the stream before, as no message may go out on two. The receiver hears of its own end.
    pub fn take_stream(&self) -> watch::Receiver<()> {
        self.stream.send_replace(());
        self.stream.subscribe()
    }
}

#[cfg(test)]
mod tests {
    use leastwise_core::policy::{Limits, Rate};

    use super::*;
    use crate::http::Users;
    use crate::mcp::audience::Abilities;
    use crate::mcp::client::unguessable;

    #[tokio::test(start_paused = true)]
    async fn only_an_idle_session_expires_and_its_place_is_free_again() {
        let calls = Rate { count: 1, per: IDLE_TIMEOUT };
        let limits = Limits { calls, sessions: 3, concurrent: 1, request_bytes: 1 };
        let (users, sessions, caller) = (Users::default(), Sessions::default(), Caller::default());
        let open = || {
            let (id, legacy) =
                (unguessable().unwrap(), Legacy::new("", Vec::new(), Abilities::default()));
            let lease = users.open_session(&caller.principal, limits);
            lease.map(|lease| sessions.open(id, &caller, legacy, lease))
        };
        let [idle, used] = [(); 2].map(|()| open().unwrap().id.clone());
        let streaming = open().unwrap();
        assert!(open().is_err());
        for _ in 0..2 {
            sessions.find(&used, &caller);
            tokio::time::advance(IDLE_TIMEOUT * 2 / 3).await;
            sessions.sweep();
        }
        let is_open = |id| sessions.find(id, &caller).is_some();
        assert_eq!([&idle, &used, &streaming.id].map(|id| is_open(id)), [false, true, true]);
        assert!(open().is_ok());
    }
}
