//! The coding agents that call the gate from a hook, and what else a policy is loaded with there.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Host {
    ClaudeCode,
    Codex,
    Gemini,
    Cursor,
}

/// What is loaded around a policy's own text.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// Whose tools are judged. Its pack takes the place of the built-in and servers' tools.
    pub host: Option<Host>,
    /// The root is a project that nobody has vouched for, so the files and programs that the
    /// policy names are found from the policy's own folder.
    pub distrusts_root: bool,
    /// Policies that nobody has vouched for, and that can only narrow.
    pub narrowing: Vec<PathBuf>,
    /// More files that the agent may not write.
    pub protected: Vec<PathBuf>,
    /// Calls are decided and recorded, and most of those that are refused run anyway.
    pub observing: bool,
    /// The one standalone server whose tools are offered, and no others.
    pub server: Option<String>,
}

impl Host {
    pub const ALL: [Self; 4] = [Self::ClaudeCode, Self::Codex, Self::Gemini, Self::Cursor];

    /// As the command line and the log spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
        }
    }

    /// As its makers spell it.
    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Cursor => "Cursor",
        }
    }

    pub(super) fn pack(self) -> &'static str {
        match self {
            Self::ClaudeCode => include_str!("../../packs/hosts/claude-code.toml"),
            Self::Codex => include_str!("../../packs/hosts/codex.toml"),
            Self::Gemini => include_str!("../../packs/hosts/gemini.toml"),
            Self::Cursor => include_str!("../../packs/hosts/cursor.toml"),
        }
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|host| host.name() == name);
        found.ok_or_else(|| format!("the hosts are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
