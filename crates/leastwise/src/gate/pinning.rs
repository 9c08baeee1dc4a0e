//! Comparing a server's tools with their pins.

use std::collections::BTreeMap;
use std::io;

use leastwise_core::{Policy, Principal};

use super::Gate;
use crate::pins::{Definition, Owner, PinEvent, Pins, Scope};
use crate::store::StoreError;

impl Gate {
    /// Whether each tool, given as its name and its JSON, is as it was pinned. If it `notes`,
    /// a tool seen for the first time is pinned and a change is logged. `owner` is the user whom
    /// the server lists them for, if any.
    #[doc(hidden)]
    pub fn review_tools(
        &self,
        server: &str,
        owner: Option<&Principal>,
        tools: Vec<(String, String)>,
        notes: bool,
    ) -> io::Result<Vec<bool>> {
        let policy = self.policy_unrecorded();
        let (file, root) = match policy.database() {
            Some(database) => (format!("store:{}", database.name), String::new()),
            None => (self.policy_file().into(), self.places.root.to_string_lossy().into()),
        };
        let scope = Scope {
            policy: file,
            root,
            server: server.into(),
            principal: owner
                .map(|who| Owner { user: who.user.clone(), tenant: who.tenant.clone() }),
        };
        let tools =
            tools.into_iter().map(|(name, json)| (name, Definition::of(&json, &self.secrets)));
        let tools: Vec<_> = tools.collect();
        let pins = self.pins_in_store(&policy).unwrap_or_else(|| Pins::new(&self.places.state));
        let record =
            |event: &PinEvent| self.announce().and_then(|()| self.append("pin", event, &policy));
        pins.review(&scope, &tools, notes.then_some(&record))
    }

    /// Those in the policy's PostgreSQL store, if it has one.
    #[doc(hidden)]
    pub fn shared_pins(&self) -> Option<Pins> {
        self.pins_in_store(&self.policy())
    }

    /// For each server, a text that differs once any replica has logged or accepted a change.
    #[doc(hidden)]
    pub fn pin_news(&self) -> Result<BTreeMap<String, String>, StoreError> {
        let policy = self.policy();
        self.store(&policy).pin_news(&self.name(&policy))
    }

    fn pins_in_store(&self, policy: &Policy) -> Option<Pins> {
        let copies = self.copies(policy)?;
        Some(Pins::shared(self.store(policy), &self.name(policy), &copies))
    }
}
