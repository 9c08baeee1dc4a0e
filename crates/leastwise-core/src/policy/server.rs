//! What the gateway runs: servers, built-in tools and the mail relay.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use wildmatch::WildMatch;

use crate::rules::Rules;

pub struct Server {
    pub name: String,
    /// Put before each of its tools' names.
    pub prefix: String,
    pub launch: Launch,
    pub(super) rules: Arc<Rules>,
    pub(super) resources: Vec<WildMatch>,
    pub(super) prompts: Vec<WildMatch>,
}

/// A running server is restarted when this changes.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// How long one call may go without an answer or progress.
    pub timeout: Duration,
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
    /// The variable that holds the password.
    pub password_env: String,
}

impl Server {
    pub fn lists_resource(&self, uri: &str) -> bool {
        // `docs/*` must not cover `docs/../secrets`, however often the server decodes it.
        let decode = |uri: String, _| percent_decode_str(&uri).decode_utf8_lossy().into_owned();
        let decoded = (0..3).fold(uri.to_owned(), decode);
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

    /// Values in `env` that look like credentials.
    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        let secret = self.launch.env.iter().filter(|(name, _)| crate::text::names_secret(name));
        secret.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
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
