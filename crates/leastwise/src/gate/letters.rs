//! Letters between the replicas of one gate.

use jiff::Timestamp;

use super::Gate;
use crate::approvals::binding;
use crate::store::StoreError;

#[doc(hidden)]
impl Gate {
    /// A letter that is not collected within half a minute is lost.
    pub fn post_letter(&self, replica: &str, id: &str, body: &str) -> Result<(), StoreError> {
        let policy = self.policy();
        let mailbox = binding::key([Some(&*self.name(&policy)), Some(replica)]);
        self.store(&policy).post_letter(&mailbox, id, body, Timestamp::now())
    }

    /// In the order of their ids. Each is given once at most.
    pub fn collect_letters(&self, replica: &str) -> Result<Vec<String>, StoreError> {
        let policy = self.policy();
        let mailbox = binding::key([Some(&*self.name(&policy)), Some(replica)]);
        self.store(&policy).collect_letters(&mailbox, Timestamp::now())
    }
}
