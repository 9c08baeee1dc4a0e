//! Which of a policy's rules some call has reached.

use std::collections::HashSet;

use leastwise_core::policy::{RuleId, Stated};
use leastwise_core::{Policy, Trace};

#[derive(Default)]
pub(super) struct Coverage(HashSet<RuleId>);

impl Coverage {
    pub fn add(&mut self, trace: &Trace) {
        for rule in &trace.reached {
            if !self.0.contains(rule) {
                self.0.insert(rule.clone());
            }
        }
    }

    pub fn unreached(&self, policy: &Policy) -> Vec<Stated> {
        policy.stated().into_iter().filter(|stated| !self.0.contains(&stated.id)).collect()
    }
}
