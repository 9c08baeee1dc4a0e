//! Servers that each have a gateway to themselves, and so a list of tools of their own.

use std::collections::HashMap;

use wildmatch::WildMatch;

use super::{Policy, Server, Tool};

pub(super) struct Standalone {
    pub server: Server,
    pub tools: HashMap<String, Tool>,
    pub tool_globs: Vec<(WildMatch, Tool)>,
}

impl Standalone {
    /// Whether a name or glob in a profile could match one of its tools.
    pub fn could_offer(&self, pattern: &str) -> bool {
        let glob = WildMatch::new(pattern);
        !self.tool_globs.is_empty() || self.tools.keys().any(|name| glob.matches(name))
    }
}

impl Policy {
    pub fn standalone_servers(&self) -> impl Iterator<Item = &Server> {
        self.standalone.iter().map(|one| &one.server)
    }

    /// Puts the standalone server that the layers name in the place of every other source of
    /// tools. If the policy has none of that name, no tool is left.
    pub(super) fn with_chosen_server(mut self) -> Self {
        let Some(name) = self.layers.server.clone() else { return self };
        // What `[tools]` demands of a name still holds.
        let exact = self.tools.drain().map(|(name, tool)| (WildMatch::new(&name), tool));
        let mut shared: Vec<_> = exact.chain(self.tool_globs.drain(..)).collect();
        shared.retain(|(_, tool)| tool.server.is_none() && tool.builtin.is_none());
        self.servers.clear();
        self.builtins.clear();
        let Some(index) = self.standalone.iter().position(|one| one.server.name == name) else {
            return self;
        };
        let Standalone { server, tools, tool_globs } = self.standalone.remove(index);
        self.servers.push(server);
        self.tools = tools;
        self.tool_globs = tool_globs.into_iter().chain(shared).collect();
        self
    }
}
