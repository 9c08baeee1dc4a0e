//! What each user has of the gate just now, held to `[limits]`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use leastwise::Principal;
use leastwise_core::MAX_CALL_BYTES;
use leastwise_core::policy::{Limits, Rate};

use super::Problem;

/// Of the bodies of open requests.
const USER_BYTES: u64 = 4 * MAX_CALL_BYTES as u64;
const TOTAL_BYTES: u64 = 4 * USER_BYTES;
/// Who have something open, or part of their rate spent.
const MAX_USERS: usize = 100_000;
const SOON: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Users {
    table: Mutex<Table>,
    bytes: Counter,
}

#[derive(Default)]
struct Table {
    /// By tenant and user, so that a new token resets nothing.
    users: HashMap<(Option<String>, Option<String>), Usage>,
    swept: Option<Instant>,
}

#[derive(Default)]
struct Usage {
    calls: Bucket,
    requests: Counter,
    bytes: Counter,
    sessions: Counter,
}

type Counter = Arc<AtomicU64>;

/// Part of a counter, given back on drop.
pub(crate) struct Lease {
    counter: Counter,
    amount: u64,
}

/// One open request.
pub(crate) struct Ticket {
    _request: Lease,
    user_bytes: Lease,
    total_bytes: Lease,
}

/// A token bucket, kept as the time when it will be full again.
#[derive(Default)]
pub(super) struct Bucket(Option<(Rate, Instant)>);

impl Users {
    pub fn admit(&self, principal: &Principal, limits: Limits) -> Result<Ticket, Problem> {
        self.with(principal, |usage, now| {
            let request = Lease::one(&usage.requests, limits.concurrent).ok_or_else(|| {
                let most = limits.concurrent;
                Problem::too_many(format!("this user already has {most} requests open"), SOON)
            })?;
            usage.calls.take(limits.calls, now).map_err(|wait| {
                let Rate { count, per } = limits.calls;
                let seconds = per.as_secs();
                Problem::too_many(format!("this user is over {count} calls in {seconds} s"), wait)
            })?;
            let (user_bytes, total_bytes) = (Lease::empty(&usage.bytes), Lease::empty(&self.bytes));
            Ok(Ticket { _request: request, user_bytes, total_bytes })
        })
    }

    /// Counts further calls that came in one admitted request. Later requests wait for them.
    pub(super) fn charge(
        &self,
        principal: &Principal,
        rate: Rate,
        calls: u32,
    ) -> Result<(), Problem> {
        self.with(principal, |usage, now| {
            usage.calls.spend(rate, calls, now);
            Ok(())
        })
    }

    /// The session counts against its user until the lease is dropped.
    pub fn open_session(&self, principal: &Principal, limits: Limits) -> Result<Lease, Problem> {
        self.with(principal, |usage, _| {
            Lease::one(&usage.sessions, limits.sessions).ok_or_else(|| {
                let most = limits.sessions;
                Problem::too_many(format!("this user already has {most} sessions; end one"), SOON)
            })
        })
    }

    fn with<T>(
        &self,
        principal: &Principal,
        act: impl FnOnce(&mut Usage, Instant) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let key = (principal.tenant.clone(), principal.user.clone());
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        if let Some(usage) = table.users.get_mut(&key) {
            return act(usage, now);
        }
        if table.swept.is_none_or(|swept| now - swept > SOON) {
            table.users.retain(|_, usage| !usage.is_idle(now));
            table.swept = Some(now);
        }
        if table.users.len() >= MAX_USERS {
            return Err(Problem::unavailable("the gate is serving as many users as it can"));
        }
        act(table.users.entry(key).or_default(), now)
    }
}

impl Usage {
    fn is_idle(&self, now: Instant) -> bool {
        self.calls.0.is_none_or(|(_, full)| full <= now)
            && [&self.requests, &self.sessions].iter().all(|count| count.load(Relaxed) == 0)
    }
}

impl Ticket {
    pub fn hold(&mut self, bytes: u64) -> Result<(), Problem> {
        if !self.user_bytes.grow(bytes, USER_BYTES) {
            let message = format!("this user's open requests exceed {} MiB", USER_BYTES >> 20);
            return Err(Problem::too_many(message, SOON));
        }
        match self.total_bytes.grow(bytes, TOTAL_BYTES) {
            true => Ok(()),
            false => Err(Problem::unavailable("the gate holds as many large requests as it can")),
        }
    }
}

impl Lease {
    fn empty(counter: &Counter) -> Self {
        Self { counter: counter.clone(), amount: 0 }
    }

    fn one(counter: &Counter, limit: u64) -> Option<Self> {
        let mut lease = Self::empty(counter);
        lease.grow(1, limit).then_some(lease)
    }

    /// Whether the counter is still within `limit`. The amount is held either way.
    fn grow(&mut self, amount: u64, limit: u64) -> bool {
        self.amount += amount;
        self.counter.fetch_add(amount, Relaxed) + amount <= limit
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.counter.fetch_sub(self.amount, Relaxed);
    }
}

impl Bucket {
    /// The error is how long to wait.
    pub fn take(&mut self, rate: Rate, now: Instant) -> Result<(), Duration> {
        let needed = self.owed(rate, now) + rate.per / rate.count;
        if needed > rate.per {
            return Err(needed - rate.per);
        }
        self.spend(rate, 1, now);
        Ok(())
    }

    fn spend(&mut self, rate: Rate, calls: u32, now: Instant) {
        self.0 = Some((rate, now + self.owed(rate, now) + rate.per / rate.count * calls));
    }

    /// An edit of the rate starts afresh.
    fn owed(&self, rate: Rate, now: Instant) -> Duration {
        let current = self.0.filter(|(kept, _)| *kept == rate);
        current.map_or(Duration::ZERO, |(_, full)| full.saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate { count: 3, per: Duration::from_secs(60) };
    const LIMITS: Limits = Limits { calls: RATE, sessions: 2, concurrent: 2, request_bytes: 1 };

    fn user(tenant: &str, name: &str) -> Principal {
        Principal { tenant: Some(tenant.into()), user: Some(name.into()), ..Principal::default() }
    }

    #[test]
    fn a_bucket_allows_a_burst_and_then_its_rate() {
        let (mut bucket, start) = (Bucket::default(), Instant::now());
        let mut take = |second| bucket.take(RATE, start + Duration::from_secs(second));
        assert_eq!([take(0), take(0), take(0)], [Ok(()); 3]);
        assert_eq!(take(5), Err(Duration::from_secs(15)));
        assert_eq!([take(20).is_ok(), take(20).is_ok()], [true, false]);
        assert_eq!([(); 4].map(|()| take(9000).is_ok()), [true, true, true, false]);
    }

    #[test]
    fn sessions_and_requests_are_counted_for_each_user_while_they_last() {
        let (users, ana) = (Users::default(), user("acme", "ana"));
        let sessions = [(); 2].map(|()| users.open_session(&ana, LIMITS).unwrap());
        let requests = [(); 2].map(|()| users.admit(&ana, LIMITS).unwrap());
        assert!(users.open_session(&ana, LIMITS).is_err() && users.admit(&ana, LIMITS).is_err());
        assert!(users.open_session(&user("globex", "ana"), LIMITS).is_ok());
        drop((sessions, requests));
        assert!(users.open_session(&ana, LIMITS).is_ok() && users.admit(&ana, LIMITS).is_ok());
    }

    #[test]
    fn bodies_are_bounded_for_a_user_and_for_all() {
        let users = Users::default();
        let holding = |name: &str, bytes| {
            let mut ticket = users.admit(&user("acme", name), LIMITS).unwrap();
            ticket.hold(bytes).map(|()| ticket).map_err(|problem| problem.status.as_u16())
        };
        let first = holding("a", USER_BYTES).unwrap();
        assert_eq!(holding("a", 1).err(), Some(429));
        let _others = ["b", "c", "d"].map(|name| holding(name, USER_BYTES).unwrap());
        assert_eq!(holding("e", 1).err(), Some(503));
        drop(first);
        assert!(holding("e", USER_BYTES).is_ok());
    }

    #[test]
    fn only_idle_users_are_forgotten() {
        let users = Users::default();
        let _session = users.open_session(&user("acme", "open"), LIMITS).unwrap();
        drop(users.admit(&user("acme", "spent"), LIMITS));
        drop(users.open_session(&user("acme", "idle"), LIMITS));
        users.table.lock().unwrap().swept = None;
        drop(users.admit(&user("acme", "new"), LIMITS));
        let table = users.table.lock().unwrap();
        let mut names: Vec<_> = table.users.keys().filter_map(|(_, name)| name.clone()).collect();
        names.sort();
        assert_eq!(names, ["new", "open", "spent"]);
    }
}
