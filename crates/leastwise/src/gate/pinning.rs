//! Comparing a server's tools with their pins.

use std::io;

use leastwise_core::Principal;

use super::Gate;
use crate::pins::{Definition, Owner, PinEvent, Pins, Scope};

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
        let scope = Scope {
            policy: self.policy_file().into(),
            root: self.places.root.to_string_lossy().into(),
            server: server.into(),
            principal: owner
                .map(|who| Owner { user: who.user.clone(), tenant: who.tenant.clone() }),
        };
        let tools =
            tools.into_iter().map(|(name, json)| (name, Definition::of(&json, &self.secrets)));
        let (pins, tools) = (Pins::new(&self.places.state), tools.collect::<Vec<_>>());
        let policy = self.policy_unrecorded();
        let record =
            |event: &PinEvent| self.announce().and_then(|()| self.append("pin", event, &policy));
        pins.review(&scope, &tools, notes.then_some(&record))
    }
}
