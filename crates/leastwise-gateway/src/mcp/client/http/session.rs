//! The sessions of legacy clients. One holds no authority: each request acts under its own token.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::json::Json;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::http::{Lease, Problem};
use crate::mcp::client::flight::Canceller;
use crate::mcp::client::{lock, unguessable};
use crate::mcp::protocol::Feature;
use crate::mcp::request::Owner;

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
    pub version: &'static str,
    pub features: Vec<Feature>,
    owner: Owner,
    running: Mutex<Vec<(Json, Canceller)>>,
    /// Signalled to end the stream of changes.
    stream: watch::Sender<()>,
}

impl Sessions {
    pub fn open(
        &self,
        caller: &Caller,
        version: &'static str,
        features: Vec<Feature>,
        lease: Lease,
    ) -> Result<Arc<Session>, Problem> {
        let session = Arc::new(Session {
            id: unguessable().map_err(Problem::unavailable)?,
            version,
            features,
            owner: Owner::of(caller),
            running: Mutex::default(),
            stream: watch::Sender::new(()),
        });
        let slot = Slot { session: Arc::clone(&session), used: Instant::now(), _lease: lease };
        lock(&self.0).insert(session.id.clone(), slot);
        Ok(session)
    }

    /// Another's session looks like none.
    pub fn find(&self, id: &str, caller: &Caller) -> Option<Arc<Session>> {
        let mut slots = lock(&self.0);
        let slot = slots.get_mut(id).filter(|slot| slot.session.owner == Owner::of(caller))?;
        slot.used = Instant::now();
        Some(Arc::clone(&slot.session))
    }

    pub fn end(&self, session: &Session) {
        lock(&self.0).remove(&session.id);
        session.stream.send_replace(());
        for (_, canceller) in lock(&session.running).drain(..) {
            canceller.send_replace(Some("the session has ended".into()));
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
