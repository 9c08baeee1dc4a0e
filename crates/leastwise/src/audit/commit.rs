//! Group commit: one flush to disk serves every line written before it began.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

#[derive(Default)]
pub struct Commits {
    written: AtomicU64,
    flushed: Mutex<Flushed>,
    flush_ended: Condvar,
}

/// The highest tickets that a good flush, and a failed one, covered.
#[derive(Default)]
struct Flushed {
    good: u64,
    failed: u64,
    under_way: bool,
}

/// One write, in the order of writing.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

impl Commits {
    pub fn wrote(&self) -> Ticket {
        Ticket(self.written.fetch_add(1, Ordering::SeqCst) + 1)
    }

    /// Returns once the write is on disk. `flush` is told if none has succeeded before.
    pub fn wait(&self, ticket: Ticket, flush: impl Fn(bool) -> io::Result<()>) -> io::Result<()> {
        let lock = || self.flushed.lock().unwrap_or_else(PoisonError::into_inner);
        let waits = |it: &mut Flushed| it.under_way && ticket.0 > it.good.max(it.failed);
        let flushed = self.flush_ended.wait_while(lock(), waits);
        let mut flushed = flushed.unwrap_or_else(PoisonError::into_inner);
        // The kernel reports a lost write once, so a second flush would wrongly succeed.
        if ticket.0 <= flushed.failed {
            return Err(io::Error::other("the line could not be flushed to disk"));
        }
        if ticket.0 <= flushed.good {
            return Ok(());
        }
        flushed.under_way = true;
        let (covered, is_first) = (self.written.load(Ordering::SeqCst), flushed.good == 0);
        // Unlocked, so that those whom the last flush served can leave during this one.
        drop(flushed);
        let result = flush(is_first);
        let mut flushed = lock();
        match result {
            Ok(()) => flushed.good = covered,
            Err(_) => flushed.failed = self.written.load(Ordering::SeqCst),
        }
        flushed.under_way = false;
        drop(flushed);
        self.flush_ended.notify_all();
        result
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn one_flush_serves_earlier_writes_but_not_one_made_during_it() {
        let (commits, flushes, during) = (Commits::default(), Cell::new(0), Cell::new(None));
        let flush = |_| {
            flushes.set(flushes.get() + 1);
            during.set(Some(commits.wrote()));
            Ok(())
        };
        for ticket in [commits.wrote(), commits.wrote(), commits.wrote()] {
            commits.wait(ticket, flush).unwrap();
        }
        assert_eq!(flushes.get(), 1);
        commits.wait(during.get().unwrap(), flush).unwrap();
        assert_eq!(flushes.get(), 2);
    }

    #[test]
    fn a_failed_flush_fails_its_whole_group_and_no_later_one() {
        let commits = Commits::default();
        let (first, second) = (commits.wrote(), commits.wrote());
        assert!(commits.wait(first, |_| Err(io::Error::other("disk"))).is_err());
        assert!(commits.wait(second, |_| Ok(())).is_err());
        assert!(commits.wait(commits.wrote(), |_| Ok(())).is_ok());
    }
}
