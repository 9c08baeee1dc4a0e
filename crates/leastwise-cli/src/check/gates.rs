//! Which gate answers a call: the policy's own, or that of the coding agent whose tool it names.

use std::collections::HashMap;
use std::path::PathBuf;

use leastwise::{Call, Code, Decision, Gate, places};
use leastwise_core::policy::{Builtin, Layers};

use crate::hook::Host;
use crate::hook::trust::Trust;
use crate::options::Files;

const WHOLE_FILE: &str =
    "this takes ./leastwise.toml for the whole policy, of which a hook reads only what narrows";

/// A gate, and the folder in which it takes calls to be made.
type Rooted = (Gate, Option<PathBuf>);

pub struct Gates<'a> {
    files: &'a Files,
    first: Rooted,
    /// With no host, the user's own policy as `run_shell` meets it in this project.
    others: HashMap<Option<Host>, Rooted>,
    hosts: HashMap<String, Option<Host>>,
    /// Whether the policy here is a project's addition to the user's own.
    only_narrows: bool,
}

impl<'a> Gates<'a> {
    pub fn open(files: &'a Files, host: Option<Host>) -> anyhow::Result<Self> {
        let first = match host {
            Some(host) => rooted(&Trust::of_hook(files, host, &std::env::current_dir()?)?)?,
            None => (files.open_gate()?, None),
        };
        crate::bundle::poll_if_due(&first.0);
        let only_narrows = files.narrowed_policy()?.is_some();
        Ok(Self { files, first, others: HashMap::new(), hosts: HashMap::new(), only_narrows })
    }

    pub fn check(&mut self, call: Call) -> anyhow::Result<Decision> {
        let policy = self.first.0.policy();
        if policy.layers().host.is_some() {
            return Ok(judge(&self.first, call));
        }
        let is_builtin =
            [Builtin::ReadFile, Builtin::WriteFile].map(Builtin::name).contains(&&*call.tool);
        let is_new = !self.hosts.contains_key(&call.tool);
        let host = self.hosts.entry(call.tool.clone()).or_insert_with_key(|t| Host::of_tool(t));
        let host = host.filter(|_| !is_builtin);
        let is_only_a_demand = host.is_some() && self.only_narrows;
        if policy.declares(call.server.as_deref(), &call.tool) && !is_only_a_demand {
            let may_differ = || policy.servers().is_empty() && self.files.policy_above().is_some();
            if let Some(host) = host.filter(|_| is_new && may_differ()) {
                crate::warn(&format!(
                    "leastwise: {WHOLE_FILE}; for its answer, add `--host {host}`"
                ));
            }
            let is_rooted_here = call.tool == Builtin::RunShell.name() && self.files.is_users_own();
            let gate = if is_rooted_here { self.other(None)? } else { &self.first };
            return Ok(judge(gate, call));
        }
        let Some(host) = host else { return Ok(judge(&self.first, call)) };
        if policy.is_for_hooks() || self.files.is_users_own() || self.only_narrows {
            return Ok(judge(self.other(Some(host))?, call));
        }
        let mut decision = judge(&self.first, call);
        if decision.code == Code::UnknownTool {
            decision.reason += &format!("; for {}'s own tool, add `--host {host}`", host.title());
        }
        Ok(decision)
    }

    fn other(&mut self, host: Option<Host>) -> anyhow::Result<&Rooted> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        let files = self.files;
        let slot = match self.others.entry(host) {
            Occupied(known) => return Ok(known.into_mut()),
            Vacant(slot) => slot,
        };
        let here = std::env::current_dir()?;
        let has_own = places::own_policy().is_some_and(|own| own.symlink_metadata().is_ok());
        let trust = match host {
            None => Trust::in_project(files, files.policy_file()?, &here)?,
            Some(host) if has_own || files.policy.is_some() => Trust::of_hook(files, host, &here)?,
            // The project's file is all there is.
            Some(_) => {
                let layers = Layers { host, ..Layers::default() };
                Trust { options: files.options()?, layers, start: None }
            }
        };
        Ok(slot.insert(rooted(&trust)?))
    }
}

fn rooted(trust: &Trust) -> anyhow::Result<Rooted> {
    Ok((trust.open()?, trust.start.clone()))
}

fn judge((gate, start): &Rooted, call: Call) -> Decision {
    gate.check(&Call { cwd: call.cwd.or_else(|| start.clone()), ..call })
}
