//! What the gateway runs: servers, built-in tools and the mail relay.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;
use wildmatch::WildMatch;

use super::{Secret, SecretText};
use crate::rules::Rules;
use crate::text::names_secret;

pub struct Server {
    pub name: String,
    /// Put before each of its tools' names.
    pub prefix: String,
    pub launch: Launch,
    pub(crate) rules: Arc<Rules>,
    pub(super) resources: Vec<WildMatch>,
    pub(super) prompts: Vec<WildMatch>,
}

/// A running server is restarted when this changes.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub transport: Transport,
    /// How long one call may go without an answer or progress.
    pub timeout: Duration,
}

#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio(Program),
    /// MCP over Streamable HTTP.
    Http(Remote),
    /// A plain HTTP API, with its base URL.
    Api(Remote),
}

#[derive(Clone, PartialEq)]
pub struct Program {
    pub command: Vec<String>,
    pub env: BTreeMap<String, SecretText>,
    /// It gets the whole of the gateway's environment, which was set up for it alone.
    pub inherits_env: bool,
    pub cwd: PathBuf,
    /// Set if it runs in the sandbox: the policy's hash, since any edit may change its bounds.
    pub sandbox: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct Remote {
    pub url: Url,
    /// Sent in place of the URL's path and query, where those hold a secret.
    pub path: Option<SecretText>,
    /// By lower-case name.
    pub headers: BTreeMap<String, SecretText>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Builtin {
    ReadFile,
    WriteFile,
    RunShell,
    FetchUrl,
    SendEmail,
}

#[derive(Clone, Debug)]
pub struct Smtp {
    pub from: String,
    /// Without one, mail goes to the outbox.
    pub relay: Option<Relay>,
}

#[derive(Clone, Debug)]
pub struct Relay {
    pub host: String,
    pub port: u16,
    pub security: Security,
    pub login: Option<Login>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Security {
    Tls,
    StartTls,
    None,
}

#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub password: SecretText,
}

impl Server {
    pub fn lists_resource(&self, uri: &str) -> bool {
        // `docs/*` must not cover `docs/../secrets`, however often the server decodes it.
        let decoded = crate::web::decode_repeatedly(uri);
        let climbs = decoded.split(['/', '\\', ';', '?', '#']).any(|name| name.trim() == "..");
        !climbs
            && !decoded.contains(char::is_control)
            && self.resources.iter().any(|pattern| pattern.matches(uri))
    }

    pub fn lists_prompt(&self, name: &str) -> bool {
        self.prompts.iter().any(|pattern| pattern.matches(name))
    }

    pub fn lists_resources(&self) -> bool {
        !self.resources.is_empty()
    }

    pub fn lists_prompts(&self) -> bool {
        !self.prompts.is_empty()
    }

    pub fn is_api(&self) -> bool {
        matches!(self.launch.transport, Transport::Api(_))
    }

    /// It is sent an exchanged secret, so a connection or process may serve one principal only.
    pub fn is_per_user(&self) -> bool {
        self.launch.secrets().any(|secret| secret.is_per_user())
    }

    /// What looks like a credential and is written out in `env` or `headers`.
    pub fn written_credentials(&self) -> impl Iterator<Item = &str> {
        let named = self.launch.attached().iter().filter(|(name, _)| names_secret(name));
        let values = named.filter_map(|(name, value)| match value.literal()?.split_once(' ') {
            Some((_scheme, token)) if name.ends_with("authorization") => Some(token),
            _ => value.literal(),
        });
        values.filter(|value| !value.is_empty())
    }
}

impl Launch {
    /// Every secret that the server is sent.
    pub fn secrets(&self) -> impl Iterator<Item = &Arc<Secret>> {
        let path = match &self.transport {
            Transport::Stdio(_) => None,
            Transport::Http(remote) | Transport::Api(remote) => remote.path.as_ref(),
        };
        self.attached().values().chain(path).flat_map(SecretText::secrets)
    }

    /// The server's `env` or `headers`.
    pub fn attached(&self) -> &BTreeMap<String, SecretText> {
        match &self.transport {
            Transport::Stdio(program) => &program.env,
            Transport::Http(remote) | Transport::Api(remote) => &remote.headers,
        }
    }
}

impl Builtin {
    pub(super) const ALL: [Self; 5] =
        [Self::ReadFile, Self::WriteFile, Self::RunShell, Self::FetchUrl, Self::SendEmail];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadFile => "read_file",
            Self::WriteFile => "write_file",
            Self::RunShell => "run_shell",
            Self::FetchUrl => "fetch_url",
            Self::SendEmail => "send_email",
        }
    }
}
