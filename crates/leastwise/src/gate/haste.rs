//! Deciding on a thread that must not wait.

use std::cell::Cell;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use leastwise_core::json::{Json, Object};
use leastwise_core::{Call, Decision, Disk, Entry, Kind, RealDisk, analyse};

use super::{Case, Gate, Step, new_id};

/// Of arguments, in bytes of text.
const MAX_WEIGHT: usize = 4096;

/// Looks names up, and only notes that more was wanted.
#[derive(Default)]
struct Shallow {
    fell_short: Cell<bool>,
}

impl Gate {
    /// As [`Gate::decide_screened`], if the call is small, needs no folder listed, no file
    /// read, no store and no Rego, and the log is not synced. Otherwise it records nothing and gives the
    /// call back.
    #[doc(hidden)]
    pub fn decide_at_once(
        &self,
        call: Call,
        screen: impl FnOnce(&Object) -> Result<(), Decision>,
    ) -> Result<Step, Box<Call>> {
        let (policy, disk) = (self.policy(), Shallow::default());
        let has_rego = policy.engine_settings().is_some_and(|engines| engines.has_rego());
        if policy.audit().sync || has_rego || weight(&call.args) > MAX_WEIGHT {
            return Err(call.into());
        }
        let plan = analyse(&policy, &call, &disk);
        if disk.fell_short.get() || plan.flow.as_ref().is_some_and(|flow| flow.stakes.is_some()) {
            return Err(call.into());
        }
        let mut case = Case::planned(new_id(), call, plan, policy);
        let decided = self.gather(&mut case).ok();
        if decided.as_ref().is_some_and(|decision| case.needs_store(decision)) {
            return Err(case.call.into());
        }
        Ok(self.screened(case, decided, screen))
    }
}

fn weight(object: &Object) -> usize {
    fn of(value: &Json) -> usize {
        1 + match value {
            Json::Object(object) => weight(object),
            Json::Array(items) => items.iter().map(of).sum(),
            other => other.as_word().map_or(0, str::len),
        }
    }
    object.iter().map(|(key, value)| key.len() + of(value)).sum()
}

impl Shallow {
    fn refuse<T>(&self) -> io::Result<T> {
        self.fell_short.set(true);
        Err(io::ErrorKind::WouldBlock.into())
    }
}

impl Disk for Shallow {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        RealDisk.entry(path)
    }

    fn list(&self, _: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        self.refuse()
    }

    fn read(&self, _: &Path, _: u64) -> io::Result<Vec<u8>> {
        self.refuse()
    }

    fn ignores_case(&self, path: &Path) -> bool {
        RealDisk.ignores_case(path)
    }
}
