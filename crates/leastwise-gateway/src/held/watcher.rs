//! Wakes held calls when their requests are answered, in this process or another.
//!
//! One thread asks the store about all of them at once, and it runs only while a call is held.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, sleep};
use std::time::Duration;

use leastwise::Gate;
use tokio::sync::Notify;

const POLL: Duration = Duration::from_millis(25);
const POLL_WHILE_DOWN: Duration = Duration::from_millis(500);

pub struct Watcher {
    gate: Arc<Gate>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    requests: HashMap<String, Queue>,
    is_polled: bool,
}

/// The identical calls that wait on one request, oldest first.
#[derive(Default)]
struct Queue {
    calls: Vec<Arc<Notify>>,
    is_settled: bool,
}

/// One call's place in its request's queue. The next is woken only once this is dropped.
pub struct Place {
    watcher: Arc<Watcher>,
    id: String,
    bell: Arc<Notify>,
}

impl Watcher {
    pub fn new(gate: Arc<Gate>) -> Arc<Self> {
        Arc::new(Self { gate, table: Mutex::default() })
    }

    pub fn join(self: &Arc<Self>, id: &str) -> Place {
        let (mut table, bell) = (self.table(), Arc::new(Notify::new()));
        table.requests.entry(id.into()).or_default().calls.push(Arc::clone(&bell));
        if !table.is_polled {
            // Not the runtime's pool, where each thread would keep the memory of a large query.
            let watcher = Arc::clone(self);
            table.is_polled = thread::Builder::new().spawn(move || watcher.poll()).is_ok();
        }
        Place { watcher: Arc::clone(self), id: id.into(), bell }
    }

    pub fn held_calls(&self) -> usize {
        self.table().requests.values().map(|queue| queue.calls.len()).sum()
    }

    fn poll(&self) {
        while let Some(ids) = self.unsettled() {
            let Ok(settled) = self.gate.approvals().settled(&ids) else {
                sleep(POLL_WHILE_DOWN);
                continue;
            };
            self.wake(&settled);
            sleep(POLL);
        }
    }

    /// `None` ends the polling.
    fn unsettled(&self) -> Option<Vec<String>> {
        let mut table = self.table();
        let open = table.requests.iter().filter(|(_, queue)| !queue.is_settled);
        let ids: Vec<_> = open.map(|(id, _)| id.clone()).collect();
        table.is_polled = !ids.is_empty();
        table.is_polled.then_some(ids)
    }

    fn wake(&self, settled: &[String]) {
        let mut table = self.table();
        for id in settled {
            if let Some(queue) = table.requests.get_mut(id) {
                queue.is_settled = true;
                queue.wake_newest();
            }
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    /// Some clients give up on a call without saying so, and then only the retry is listened to.
    fn wake_newest(&self) {
        self.calls.last().inspect(|bell| bell.notify_one());
    }
}

impl Place {
    /// Ends when the request is no longer pending, and it is this call's turn.
    pub async fn settled(&self) {
        self.bell.notified().await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut table = self.watcher.table();
        let Some(queue) = table.requests.get_mut(&self.id) else { return };
        queue.calls.retain(|bell| !Arc::ptr_eq(bell, &self.bell));
        if queue.calls.is_empty() {
            table.requests.remove(&self.id);
        } else if queue.is_settled {
            queue.wake_newest();
        }
    }
}
