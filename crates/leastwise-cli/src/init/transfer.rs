//! Turning an agent's server into a table of the policy, with its credentials apart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use toml_edit::{Array, InlineTable, Table, value};
use url::{Position, Url};

use super::credentials::{self, has_variable, without_scheme};
use super::server::{Header, Server};

pub struct Transfer {
    /// Its name in the policy.
    pub name: String,
    table: Table,
    secrets: BTreeMap<String, Secret>,
    /// What stays in the agent's entry. The agent fills in its variables, and the server inherits
    /// them through the gateway.
    pub env: BTreeMap<String, String>,
    /// Variables that Codex must be told to pass on.
    pub passed: Vec<String>,
}

enum Secret {
    Value(String),
    Variable(String),
}

const TOO_SHORT: &str = "a credential is too short or too long to be kept as a secret";

impl Transfer {
    pub fn new(name: &str, server: &Server) -> Result<Self, &'static str> {
        let mut transfer = Self {
            name: name.into(),
            table: Table::new(),
            secrets: BTreeMap::new(),
            env: BTreeMap::new(),
            passed: Vec::new(),
        };
        match server {
            Server::Program { words, env } => transfer.program(words, env)?,
            Server::Remote { url, headers } => transfer.remote(url, headers)?,
        }
        transfer.table.insert("standalone", value(true));
        match server.pack() {
            Some(pack) => drop(transfer.table.insert("pack", value(pack))),
            None => {
                let mut tools = Table::new();
                tools.set_dotted(true);
                tools.insert("*", value(InlineTable::new()));
                transfer.table.insert("tools", tools.into());
                for key in ["resources", "prompts"] {
                    transfer.table.insert(key, value(Array::from_iter(["*"])));
                }
            }
        }
        Ok(transfer)
    }

    /// The tables to add to the policy. `show` writes a secret file's path.
    pub fn text(&self, origin: &str, folder: &Path, show: impl Fn(&Path) -> String) -> String {
        let Self { name, table, .. } = self;
        let advice = match table.contains_key("pack") {
            true => "",
            false => " Every tool is allowed and recorded; list them to narrow that.",
        };
        let mut text = format!("\n# From {origin}.{advice}\n[servers.{name}]\n{table}");
        for (name, secret) in &self.secrets {
            let (key, source) = match secret {
                Secret::Value(_) => ("file", show(&folder.join(name))),
                Secret::Variable(variable) => ("env", variable.clone()),
            };
            text += &format!("\n[secrets.{name}]\n{key} = {}\n", value(source));
        }
        text
    }

    pub fn files(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, String)> {
        self.secrets.iter().filter_map(move |(name, secret)| match secret {
            Secret::Value(value) => Some((folder.join(name), format!("{value}\n"))),
            Secret::Variable(_) => None,
        })
    }

    fn program(
        &mut self,
        words: &[String],
        given: &BTreeMap<String, String>,
    ) -> Result<(), &'static str> {
        let mut env = InlineTable::new();
        for (name, text) in given {
            let credential = credentials::in_value(name, text);
            let moved = match credential {
                _ if has_variable(text) => None,
                Some(credential) => self.hide(name, text, credential).ok(),
                None => Some(text.clone()),
            };
            if let Some(moved) = moved {
                env.insert(name, moved.into());
                continue;
            }
            self.env.insert(name.clone(), text.clone());
            // Declared, so that it is redacted.
            if credential.is_none() && credentials::is_credential_name(name) {
                self.declare(name, Secret::Variable(name.clone()));
            }
        }

        // A policy's command holds neither secrets nor variables, so a shell appends the words from
        // the first such one on. The earlier ones stay apart, for a script among them to be protected.
        let (mut plain, mut appended) = (Array::new(), Vec::new());
        let previous = [""].into_iter().chain(words.iter().map(String::as_str));
        for (index, (previous, word)) in previous.zip(words).enumerate() {
            let variable = format!("SERVER_ARG_{index}");
            if has_variable(word) {
                self.env.insert(variable.clone(), word.clone());
            } else if let Some(credential) = credentials::in_word(previous, word) {
                env.insert(&variable, self.hide(&format!("arg_{index}"), word, credential)?.into());
            } else {
                match appended.is_empty() {
                    true => plain.push(word),
                    false => appended.push(
                        shlex::try_quote(word).map_err(|_| "a word holds a NUL")?.into_owned(),
                    ),
                }
                continue;
            }
            appended.push(format!("\"${variable}\""));
        }
        if !appended.is_empty() {
            let script = format!("exec \"$@\" {}", appended.join(" "));
            let shell = ["/bin/sh", "-c", &script, "sh"].map(toml_edit::Value::from);
            plain = shell.into_iter().chain(plain).collect();
            plain.fmt();
        }
        self.table.insert("command", value(plain));
        if !env.is_empty() {
            self.table.insert("env", value(env));
        }
        Ok(())
    }

    fn remote(&mut self, url: &Url, given: &BTreeMap<String, Header>) -> Result<(), &'static str> {
        let mut headers = InlineTable::new();
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
            let header = self.hide("login", &format!("Basic {login}"), &login)?;
            headers.insert("Authorization", header.into());
        }
        for (index, (name, header)) in given.iter().enumerate() {
            let text = match header {
                Header::Variable { scheme, name: variable } => {
                    self.passed.push(variable.clone());
                    format!("{scheme}{}", self.declare(name, Secret::Variable(variable.clone())))
                }
                Header::Written(text) if has_variable(text) => {
                    let (variable, rest) = (format!("SERVER_HEADER_{index}"), without_scheme(text));
                    self.env.insert(variable.clone(), rest.into());
                    text.replacen(rest, &self.declare(name, Secret::Variable(variable)), 1)
                }
                Header::Written(text) => match credentials::in_value(name, text) {
                    Some(credential) => self.hide(name, text, credential)?,
                    None => text.clone(),
                },
            };
            headers.insert(name, text.into());
        }

        let origin = url.origin().ascii_serialization();
        let written = &url[Position::BeforePath..Position::AfterQuery];
        let (spans, mut path) = (credentials::in_url(written), written.to_owned());
        for (index, span) in spans.iter().enumerate().rev() {
            let credential = written.get(span.clone()).unwrap_or_default();
            let name = self.hide(&format!("url_{index}"), credential, credential)?;
            path.replace_range(span.clone(), &name);
        }
        if spans.is_empty() {
            self.table.insert("url", value(origin + &path));
        } else {
            self.table.insert("url", value(origin));
            self.table.insert("path", value(path));
        }
        if !headers.is_empty() {
            self.table.insert("headers", value(headers));
        }
        Ok(())
    }

    /// `text`, with a secret's name in place of the credential.
    fn hide(&mut self, label: &str, text: &str, credential: &str) -> Result<String, &'static str> {
        leastwise::secrets::clean(credential.as_bytes()).map_err(|_| TOO_SHORT)?;
        Ok(text.replace(credential, &self.declare(label, Secret::Value(credential.into()))))
    }

    fn declare(&mut self, label: &str, secret: Secret) -> String {
        let mut name = format!("{}_{}", self.name, plain_name(label)).to_lowercase();
        while self.secrets.contains_key(&name) {
            name.push('_');
        }
        let reference = format!("{{secrets.{name}}}");
        self.secrets.insert(name, secret);
        reference
    }
}

/// Fit to be a bare key and a file's name.
pub fn plain_name(name: &str) -> String {
    let plain = |one: char| if one.is_ascii_alphanumeric() || one == '-' { one } else { '_' };
    let name: String = name.chars().take(64).map(plain).collect();
    if name.is_empty() || name.starts_with('-') { format!("_{name}") } else { name }
}
