//! The pins of one server.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Change, Definition};

const VERSION: u64 = 1;
pub const MAX_BYTES: usize = 64 << 20;
const MAX_TOOLS: usize = 20_000;
/// A server that goes back and forth between this many definitions is not logged again.
const REMEMBERED: usize = 16;

/// Whose pins these are. The command and URL are left out: an upgrade is a change to review.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Scope {
    /// Its file; or for replicas `store:` and the gate's name, with no root.
    pub policy: String,
    pub root: String,
    pub server: String,
    /// For a server that acts as its caller, and may describe its tools differently to each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<Owner>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Owner {
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Sheet {
    v: u64,
    pub scope: Scope,
    tools: BTreeMap<String, Pin>,
    /// In a user's sheet: the tools that are held to the pins which all users share.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub shared: BTreeSet<String>,
}

#[derive(Deserialize, Serialize)]
struct Pin {
    pinned: Definition,
    /// What the server last listed, if that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    offered: Option<Offer>,
    /// The digests of the changes that are in the log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    logged: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Offer {
    definition: Definition,
    seen: Timestamp,
}

#[derive(Deserialize)]
struct Versioned {
    v: u64,
}

impl Scope {
    pub fn key(&self) -> String {
        let owner = self.principal.as_ref().map(|owner| (&owner.user, &owner.tenant));
        digest(&(&self.policy, &self.root, &self.server, owner))
    }
}

impl Sheet {
    pub fn empty(scope: &Scope) -> Self {
        Self { v: VERSION, scope: scope.clone(), tools: BTreeMap::new(), shared: BTreeSet::new() }
    }

    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let damaged = |error| format!("it is damaged ({error}); delete it to pin its tools afresh");
        let sheet = match serde_json::from_slice(bytes) {
            Ok(Versioned { v }) if v != VERSION => {
                Err(format!("its version, {v}, needs a newer leastwise"))
            }
            _ => serde_json::from_slice(bytes).map_err(damaged),
        };
        sheet.map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
    }

    pub fn text(&self) -> io::Result<String> {
        let text = Some(serde_json::to_string(self)?).filter(|text| text.len() <= MAX_BYTES);
        text.ok_or_else(|| io::Error::other(format!("over {} MiB", MAX_BYTES >> 20)))
    }

    /// Stands for the changes that are logged and not accepted, and is empty if there are none.
    /// It stays the same while replicas whose servers differ take turns to note theirs.
    pub fn news(&self) -> String {
        let logged: Vec<_> = self.tools.values().flat_map(|pin| &pin.logged).collect();
        if logged.is_empty() { String::new() } else { digest(&logged) }
    }

    pub fn len(&self) -> usize {
        self.tools.len()
    }

    pub fn has(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    /// Whether this is the tool's pin, or a change to it that has been seen.
    pub fn knows(&self, name: &str, tool: &Definition) -> bool {
        let pin = self.tools.get(name);
        pin.is_some_and(|pin| pin.pinned.digest == tool.digest || pin.logged.contains(&tool.digest))
    }

    pub fn matches(&self, tools: &[(String, Definition)]) -> Vec<bool> {
        let pinned = |name| self.tools.get(name).map(|pin: &Pin| &pin.pinned.digest);
        tools.iter().map(|(name, tool)| pinned(name) == Some(&tool.digest)).collect()
    }

    /// Whether this is the definition that was last seen.
    pub fn has_noted(&self, name: &str, tool: &Definition) -> bool {
        self.tools.get(name).is_some_and(|pin| {
            pin.offered.as_ref().map_or(&pin.pinned, |offer| &offer.definition).digest
                == tool.digest
        })
    }

    /// Gives the change, if this is one that has not been logged.
    pub fn note(&mut self, name: &str, tool: &Definition) -> io::Result<Option<Change>> {
        if self.has_noted(name, tool) {
            return Ok(None);
        }
        let Some(pin) = self.tools.get_mut(name) else {
            if self.tools.len() >= MAX_TOOLS {
                return Err(io::Error::other(format!(
                    "the server has listed over {MAX_TOOLS} tools"
                )));
            }
            let pin = Pin { pinned: tool.clone(), offered: None, logged: Vec::new() };
            self.tools.insert(name.into(), pin);
            return Ok(None);
        };
        let offer = || Offer { definition: tool.clone(), seen: Timestamp::now() };
        pin.offered = (pin.pinned.digest != tool.digest).then(offer);
        if pin.offered.is_none() || pin.logged.contains(&tool.digest) {
            return Ok(None);
        }
        pin.logged.insert(0, tool.digest.clone());
        pin.logged.truncate(REMEMBERED);
        Ok(self.change(name))
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.tools.keys().filter_map(|name| self.change(name))
    }

    pub fn accept(&mut self, shown: &Change) -> bool {
        let current = self.change(&shown.tool).filter(|change| change.id == shown.id);
        let Some(Change { tool, offered, .. }) = current else { return false };
        self.tools.insert(tool, Pin { pinned: offered, offered: None, logged: Vec::new() });
        true
    }

    fn change(&self, name: &str) -> Option<Change> {
        let pin = self.tools.get(name)?;
        let Offer { definition: offered, seen } = pin.offered.as_ref()?;
        Some(Change {
            id: digest(&(self.scope.key(), name, &pin.pinned.digest, &offered.digest)),
            scope: self.scope.clone(),
            tool: name.into(),
            seen: *seen,
            pinned: pin.pinned.clone(),
            offered: offered.clone(),
        })
    }
}

/// 128 bits, so that a server cannot find two definitions with one id.
fn digest(parts: &impl Serialize) -> String {
    let whole = Sha256::digest(serde_json::to_vec(parts).unwrap_or_default());
    hex::encode(whole.split_at(16).0)
}
