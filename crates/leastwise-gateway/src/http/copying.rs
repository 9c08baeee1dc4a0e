//! Keeps a shared store's copy of this replica's log up to date.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use leastwise::Gate;
use leastwise::audit::{Copier, Round};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

const INTERVAL: Duration = Duration::from_secs(1);
/// For the last lines, when the gate stops. What is left goes when it next starts.
const PARTING: Duration = Duration::from_secs(3);

pub(super) struct Copying {
    work: Arc<Work>,
    task: JoinHandle<()>,
}

struct Work {
    gate: Arc<Gate>,
    /// With whether its last round failed.
    copier: Mutex<(Copier, bool)>,
}

impl Copying {
    pub fn start(gate: Arc<Gate>) -> Self {
        let work = Arc::new(Work { gate, copier: Mutex::default() });
        let worker = Arc::clone(&work);
        let task = tokio::spawn(async move {
            loop {
                if worker.catch_up(INTERVAL).await == Round::CaughtUp {
                    sleep(INTERVAL).await;
                }
            }
        });
        Self { work, task }
    }

    pub async fn finish(self) {
        self.task.abort();
        let _ = timeout(PARTING, self.work.catch_up(PARTING)).await;
    }
}

impl Work {
    async fn catch_up(self: &Arc<Self>, patience: Duration) -> Round {
        if self.gate.policy().database().is_none() {
            return Round::CaughtUp;
        }
        let (work, deadline) = (Arc::clone(self), Instant::now() + patience);
        let rounds = move || loop {
            let round = work.round();
            if round == Round::CaughtUp || Instant::now() >= deadline {
                return round;
            }
        };
        spawn_blocking(rounds).await.unwrap_or(Round::CaughtUp)
    }

    /// Reports each outage once.
    fn round(&self) -> Round {
        let (copier, has_failed) = &mut *self.copier.lock().unwrap_or_else(PoisonError::into_inner);
        let round = copier.round(&self.gate);
        if let (Err(error), false) = (&round, *has_failed) {
            self.gate.report(&format!("cannot copy the audit log to the store for now: {error}"));
        }
        *has_failed = round.is_err();
        round.unwrap_or(Round::CaughtUp)
    }
}
