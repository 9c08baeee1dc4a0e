//! All of the gate's work goes through here: without the GIL, without a panic reaching Python,
//! and never across a `fork`, whose child would inherit locks that nobody releases.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

const POLL: Duration = Duration::from_micros(200);
/// Longer than the log or the store can keep a thread.
const PATIENCE: Duration = Duration::from_secs(10);

static WORKING: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    let done = py.detach(|| {
        WORKING.fetch_add(1, SeqCst);
        while FORKS.load(SeqCst) > 0 {
            WORKING.fetch_sub(1, SeqCst);
            std::thread::sleep(POLL);
            WORKING.fetch_add(1, SeqCst);
        }
        let done = catch_unwind(AssertUnwindSafe(work));
        WORKING.fetch_sub(1, SeqCst);
        done.ok()
    });
    done.ok_or_else(|| crate::Error::new_err("the gate failed, so the call goes no further"))
}

/// Before a fork: lets the work under way end, and holds up the rest.
#[pyfunction]
pub fn pause() {
    FORKS.fetch_add(1, SeqCst);
    let start = Instant::now();
    while WORKING.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        std::thread::sleep(POLL);
    }
}

/// After a fork.
#[pyfunction]
pub fn proceed(is_child: bool) {
    if is_child {
        WORKING.store(0, SeqCst);
        FORKS.store(0, SeqCst);
    } else {
        FORKS.fetch_sub(1, SeqCst);
    }
}
