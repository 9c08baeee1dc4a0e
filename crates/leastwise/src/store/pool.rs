//! A few connections, shared between threads.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Result, Sql, StoreError};

/// For a queue that moves. One that does not ends with its first failure.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    state: Mutex<State>,
    returned: Condvar,
}

struct State {
    /// `None` is the right to connect.
    free: Vec<Option<Box<dyn Sql>>>,
    failures: u64,
    last_failure: Option<StoreError>,
}

pub(super) struct Lease<'a> {
    pool: &'a Pool,
    pub sql: Option<Box<dyn Sql>>,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        let free = (0..size).map(|_| None).collect();
        let state = State { free, failures: 0, last_failure: None };
        Self { state: Mutex::new(state), returned: Condvar::new() }
    }

    /// Those who queue share a failure, so that they do not each wait out a time-out in turn.
    pub fn lease(&self) -> Result<Lease<'_>> {
        let state = self.state();
        let seen = state.failures;
        let is_queued = |state: &mut State| state.free.is_empty() && state.failures == seen;
        let waited = self.returned.wait_timeout_while(state, PATIENCE, is_queued);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if let Some(failure) = state.last_failure.clone().filter(|_| state.failures != seen) {
            return Err(failure);
        }
        let sql =
            state.free.pop().ok_or_else(|| StoreError("the database is overloaded".into()))?;
        Ok(Lease { pool: self, sql })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease<'_> {
    pub fn end<T>(self, done: Result<T>) -> Result<T> {
        if let Err(failure) = &done {
            let mut state = self.pool.state();
            state.failures += 1;
            state.last_failure = Some(failure.clone());
            self.pool.returned.notify_all();
        }
        done
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state().free.push(self.sql.take());
        self.pool.returned.notify_one();
    }
}
