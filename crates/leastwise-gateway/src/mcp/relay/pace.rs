//! Whether the gate may be asked on the async thread.
//!
//! A hop to another thread costs more than most decisions. But a slow disk, or a log that another
//! process keeps locked, would hold up every client, so after one slow answer the hop is made.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::mcp::upstream::lock;

const SLOW: Duration = Duration::from_millis(50);
const CAUTION: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pace {
    cautious_until: Mutex<Option<Instant>>,
}

impl Pace {
    pub fn is_brisk(&self) -> bool {
        lock(&self.cautious_until).is_none_or(|until| until <= Instant::now())
    }

    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let done = work();
        if started.elapsed() > SLOW {
            *lock(&self.cautious_until) = Some(Instant::now() + CAUTION);
        }
        done
    }
}
