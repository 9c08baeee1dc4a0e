//! Keeps a bundle up to date, off every call's path.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use leastwise_core::Policy;
use leastwise_core::engine::{Bundle, BundleSource};
use leastwise_core::policy::Diagnostics;

use super::bundle;
use crate::{Gate, OpenError};

/// A short process is gone by then, and has started nothing.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Polling {
    poller: Mutex<Option<Poller>>,
    /// Spares every other policy the lock.
    has_polled: AtomicBool,
}

struct Poller {
    policy: Arc<Policy>,
    refusals: Receiver<Diagnostics>,
    /// Dropping it ends the thread.
    _alive: Sender<()>,
}

impl Polling {
    /// Polls for this policy from now on, and gives what has newly gone wrong.
    pub fn follow(&self, policy: &Arc<Policy>) -> Option<OpenError> {
        if polled(policy).is_none() && !self.has_polled.load(Relaxed) {
            return None;
        }
        self.has_polled.store(true, Relaxed);
        let mut poller = self.poller.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(poller) = poller.as_ref().filter(|poller| Arc::ptr_eq(&poller.policy, policy)) {
            return poller.refusals.try_recv().ok().map(Into::into);
        }
        *poller = None;
        let (bundle, _) = polled(policy)?;
        let ((alive, ended), (refuse, refusals)) = (mpsc::channel(), mpsc::channel());
        *poller = Some(Poller { policy: policy.clone(), refusals, _alive: alive });
        let own = policy.clone();
        let thread = std::thread::Builder::new().name("bundle".into());
        let error = thread.spawn(move || keep_polling(&own, &ended, &refuse)).err()?;
        Some(bundle.fault(&format!("the bundle cannot be polled: {error}"), "").into())
    }
}

fn keep_polling(policy: &Policy, ended: &Receiver<()>, refuse: &Sender<Diagnostics>) {
    let Some((named, source)) = polled(policy) else { return };
    let pause = || bundle::time_to_poll(source).max(GRACE.min(source.poll));
    let (mut wait, mut last_refusal) = (pause(), None);
    while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let refusal = bundle::poll(named, source).err();
        let text = refusal.as_ref().map(ToString::to_string);
        if let Some(refusal) = refusal.filter(|_| text != last_refusal) {
            let _ = refuse.send(refusal);
        }
        (wait, last_refusal) = (source.poll, text);
    }
}

fn polled(policy: &Policy) -> Option<(&Bundle, &BundleSource)> {
    let bundle = policy.engine_settings()?.bundle.as_ref()?;
    Some((bundle, bundle.source.as_ref()?))
}

/// For a process that is too short to poll in the background.
#[doc(hidden)]
impl Gate {
    /// Whether a poll is due. If so, no other process will find it so.
    pub fn claim_poll(&self) -> bool {
        let is_due = |source| bundle::time_to_poll(source).is_zero();
        let policy = self.policy_as_loaded();
        polled(&policy).is_some_and(|(_, from)| is_due(from) && bundle::note_poll(from).is_ok())
    }

    /// Polls now, if the bundle comes from a URL.
    pub fn poll(&self) -> Result<(), OpenError> {
        let policy = self.policy_unrecorded();
        polled(&policy).map_or(Ok(()), |(named, source)| Ok(bundle::poll(named, source)?))
    }
}
