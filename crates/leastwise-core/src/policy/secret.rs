//! Where secrets come from, and the text that names them. No value is ever held here.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

/// One entry of `[secrets]`.
#[derive(Debug, Eq, Hash, PartialEq)]
pub struct Secret {
    pub name: String,
    pub source: SecretSource,
}

#[derive(Debug, Eq, Hash, PartialEq)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    Command(SecretCommand),
    Exchange(Box<TokenExchange>),
}

/// A program that prints the secret.
#[derive(Debug, Eq, Hash, PartialEq)]
pub struct SecretCommand {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub timeout: Duration,
    /// How long its output is used before it is run again.
    pub ttl: Duration,
}

/// RFC 8693: the caller's token for one that only this server accepts.
#[derive(Debug, Eq, Hash, PartialEq)]
pub struct TokenExchange {
    pub endpoint: Url,
    pub client_id: String,
    /// Never itself exchanged.
    pub client_secret: Option<SecretText>,
    pub audience: Option<String>,
    pub resource: Option<String>,
    pub scopes: Vec<String>,
    pub timeout: Duration,
}

/// Text such as `Bearer {secrets.helpdesk}`. It differs when a named secret's source does.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct SecretText {
    /// Each secret with the text before it.
    pub parts: Vec<(String, Arc<Secret>)>,
    pub end: String,
}

impl Secret {
    pub fn is_per_user(&self) -> bool {
        matches!(self.source, SecretSource::Exchange(_))
    }
}

impl SecretText {
    pub fn secrets(&self) -> impl Iterator<Item = &Arc<Secret>> {
        self.parts.iter().map(|(_, secret)| secret)
    }

    /// The whole text, if it names no secret.
    pub fn literal(&self) -> Option<&str> {
        self.parts.is_empty().then_some(&self.end)
    }
}
