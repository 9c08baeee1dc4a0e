//! How people are asked, and where requests and budgets are kept.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Policy, SecretText, Transport};
use crate::Call;

#[derive(Clone, Debug)]
pub struct Approvals {
    /// How long a call is held before it is answered as pending. It may be zero.
    pub wait: Duration,
    /// How long a request waits for its answer, and then an approval for its call.
    pub expires: Duration,
    /// How long a rejected call is refused without asking again.
    pub quiet: Duration,
    pub notify: Option<Notify>,
    /// Whether accepting a client's form counts as an approval.
    pub forms: bool,
    /// The console's address, for links.
    pub url: Option<Url>,
    /// The most requests that one user may have waiting.
    pub pending: u64,
}

#[derive(Clone, Debug)]
pub enum Notify {
    /// The URL may itself be a secret, as Slack's are. `secret` signs the body.
    Webhook {
        url: SecretText,
        secret: Option<SecretText>,
    },
    Command {
        program: PathBuf,
        args: Vec<String>,
        cwd: PathBuf,
    },
}

/// A PostgreSQL database in place of the state folder's.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Database {
    /// Its secrets come from variables and files.
    pub url: SecretText,
    /// Gates with the same database and name act as one.
    pub name: String,
}

/// `false` in a policy, or a sentence.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Undo {
    /// Always `false`: it cannot be undone.
    Possible(bool),
    How(String),
}

/// What the policy says about a tool to those who are asked.
pub struct Briefing {
    /// The scopes that an approver must hold, with spaces between them.
    pub approver: Option<String>,
    pub undo: Option<Undo>,
    /// Each declared argument's name and type.
    pub roles: Vec<(String, &'static str)>,
    /// Where the call would go: a server's URL, or else the root and any server's command.
    pub destination: Vec<String>,
}

impl Database {
    /// Whether a password stands in the policy's own text.
    pub(super) fn has_written_password(&self) -> bool {
        let parts = self.url.parts.iter().map(|(before, _)| before.as_str());
        let written = parts.chain([self.url.end.as_str()]).collect::<String>();
        let login = written.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        let in_login = login.and_then(|(login, _)| Some(login.split_once(':')?.1));
        let in_query = written.split_once("password=").and_then(|(_, rest)| rest.split('&').next());
        in_login.into_iter().chain(in_query).any(|password| !password.is_empty())
    }
}

impl Policy {
    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    pub fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    pub fn briefing(&self, call: &Call) -> Briefing {
        let tool = self.tool(call.server.as_deref(), &call.tool);
        let mut scopes: Vec<&str> =
            tool.entries.iter().filter_map(|entry| entry.approver.as_deref()).collect();
        scopes.sort_unstable();
        scopes.dedup();
        let args = tool.args().unwrap_or_default();
        let roles = args.iter().filter_map(|arg| Some((arg.name(), arg.roles.last()?.name())));
        let root = self.root().to_string_lossy().into_owned();
        Briefing {
            approver: Some(scopes.join(" ")).filter(|scopes| !scopes.is_empty()),
            undo: tool.entries.iter().find_map(|entry| entry.undo.clone()),
            roles: roles.collect(),
            destination: match tool.server.map(|server| &server.launch.transport) {
                Some(Transport::Http(remote) | Transport::Api(remote)) => {
                    vec![remote.url.to_string()]
                }
                Some(Transport::Stdio(program)) => [vec![root], program.command.clone()].concat(),
                None => vec![root],
            },
        }
    }
}
