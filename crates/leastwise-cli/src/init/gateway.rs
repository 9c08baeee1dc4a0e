//! Putting each MCP server behind a gateway of its own. Its entry keeps its name and its other
//! settings, so the agent's permissions and lists of tools go on applying.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use leastwise_core::policy::Severity;
use leastwise_core::text::{quote, visible};
use serde_json::{Value, json};

use super::agents::{SHARED, ServerFile};
use super::credentials;
use super::document::{Document, line_ending};
use super::draft::{self, Kind};
use super::plan::Plan;
use super::server::{self, REMOTE_KEYS, Server};
use super::transfer::{Transfer, plain_name};
use crate::hook::Host;

const MAX_NAMESAKES: usize = 1000;

impl Plan<'_> {
    pub fn wire_servers(&mut self, file: &ServerFile) -> anyhow::Result<()> {
        let mut document = self.draft.open(&file.path)?;
        let settings = document.value();
        let mut entries = file.entries(&settings);
        entries.retain(|(_, entry)| server::is_declared(entry));
        if entries.is_empty() {
            return Ok(());
        }
        let is_untrusted = !self.args.trust_project && file.is_shared(self.site);
        let place = self.site.show(&file.path);
        let mut is_changed = false;
        for (keys, entry) in entries {
            let path: Vec<&str> = keys.iter().map(String::as_str).collect();
            let name = path.last().copied().unwrap_or_default();
            let subject = format!("{} in {place}", quote(name));
            let new = match server::is_gateway(entry) {
                true if is_untrusted => continue,
                true => Ok(self.refreshed(entry)),
                false if is_untrusted => Err(anyhow!(SHARED)),
                false => self.take_over(file, name, entry, &subject),
            };
            if let Err(cause) = &new {
                self.left.push(format!("{subject} bypasses the gateway: {cause:#}"));
            }
            let new = new.unwrap_or_else(|_| entry.clone());
            if !credentials::within("", &new).is_empty() {
                self.left
                    .push(format!("{subject} still holds a credential that the agent could read"));
            }
            if new != *entry {
                document
                    .update(&path, entry, &new)
                    .with_context(|| format!("cannot edit {subject}"))?;
                self.notes.entries.push((file.path.clone(), keys));
                is_changed = true;
            }
        }
        match is_changed {
            true => self.draft.stage(&file.path, Kind::Settings, Some(document.text())),
            false => Ok(()),
        }
    }

    /// An entry from an earlier run follows the binary, and `--observe`.
    fn refreshed(&self, entry: &Value) -> Value {
        let mut new = entry.as_object().cloned().unwrap_or_default();
        if server::option(server::args(entry), "--server").is_some() {
            let args = server::args(entry).filter(|word| *word != "--observe");
            new.insert(
                "args".into(),
                args.chain(self.args.observe.then_some("--observe")).collect(),
            );
            new.insert("command".into(), json!(self.site.program));
        }
        new.into()
    }

    /// Adds the server to the policy, and gives the entry that starts its gateway.
    fn take_over(
        &mut self,
        file: &ServerFile,
        name: &str,
        entry: &Value,
        subject: &str,
    ) -> anyhow::Result<Value> {
        let server = Server::read(file.host, entry).map_err(anyhow::Error::msg)?;
        draft::expect_writable(&file.path)?;
        let transfer = self.declare(name, &server, &file.path)?;
        let judged = server
            .pack()
            .map_or("with every tool allowed".into(), |pack| format!("with the {pack} pack"));
        let trust = if file.in_project { "; this trusts the project's file" } else { "" };
        self.moved.push(format!("{subject} goes behind the gateway, {judged}{trust}"));

        let mut args = vec!["mcp".to_owned(), "--server".into(), transfer.name];
        args.extend(self.site.options(true)?);
        // Cursor does not start a server in the project.
        if file.host == Host::Cursor && server.pack().is_some() && entry.get("cwd").is_none() {
            args.extend(["--root".into(), "${workspaceFolder}".into()]);
        }
        args.extend(self.args.observe.then(|| "--observe".into()));
        let mut new = entry.as_object().cloned().unwrap_or_default();
        new.retain(|key, _| !REMOTE_KEYS.contains(&&**key) && key != "env");
        new.insert("command".into(), json!(self.site.program));
        new.insert("args".into(), json!(args));
        if let Some(kind) = new.get_mut("type") {
            *kind = json!("stdio");
        }
        if !transfer.env.is_empty() || entry.get("env") == Some(&json!({})) {
            new.insert("env".into(), json!(transfer.env));
        }
        if !transfer.passed.is_empty() {
            new.insert("env_vars".into(), json!(transfer.passed));
        }
        Ok(new.into())
    }

    /// The same server in two agents is declared once; another of the same name gets a number.
    fn declare(&mut self, name: &str, server: &Server, origin: &Path) -> anyhow::Result<Transfer> {
        let (site, folder) = (self.site, self.site.state.join("secrets"));
        let text = self.draft.read(&site.policy)?.unwrap_or_default();
        let policy = Document::parse(&site.policy, &text)?.value();
        let first = plain_name(name);
        let others = (2..MAX_NAMESAKES).map(|number| format!("{first}-{number}"));
        for name in [first.clone()].into_iter().chain(others) {
            let transfer = Transfer::new(&name, server).map_err(anyhow::Error::msg)?;
            let tables =
                transfer.text(&visible(&site.show(origin)), &folder, |path| site.show(path));
            let added = Document::parse(&site.policy, &tables)?.value();
            let (mut are_there, mut are_free) = (true, true);
            for (path, value) in transfer.files(&folder) {
                let held = self.draft.read(&path)?;
                are_there &= held.as_ref() == Some(&value);
                are_free &= held.is_none_or(|held| held == value);
            }
            let secrets = || added.get("secrets").and_then(Value::as_object).into_iter().flatten();
            let secret = |name: &str| policy.get("secrets").and_then(|all| all.get(name));
            let pointer = format!("/servers/{name}");
            if let Some(known) = policy.pointer(&pointer) {
                let agrees =
                    |key: &&str| known.get(key) == added.pointer(&format!("{pointer}/{key}"));
                let is_same =
                    ["command", "env", "url", "path", "headers", "standalone"].iter().all(agrees);
                if is_same && are_there && secrets().all(|(name, new)| secret(name) == Some(new)) {
                    return Ok(transfer);
                }
            } else if are_free && secrets().all(|(name, _)| secret(name).is_none()) {
                let gap = if text.ends_with('\n') { "" } else { "\n" };
                let tables = format!("{gap}{tables}").replace('\n', line_ending(&text));
                let longer = format!("{text}{tables}");
                if let Err(faults) = site.load(&longer) {
                    let errors = faults.0.iter().filter(|fault| fault.severity == Severity::Error);
                    let causes: Vec<_> = errors.map(|fault| &*fault.message).collect();
                    bail!(
                        "the policy could not hold it: {}",
                        leastwise::mask_credentials(&causes.join("; "))
                    );
                }
                self.draft.stage(&site.policy, Kind::Policy, Some(longer))?;
                for (path, value) in transfer.files(&folder) {
                    self.draft.stage(&path, Kind::Secret, Some(value))?;
                }
                self.notes.tables.push((name, tables));
                return Ok(transfer);
            }
        }
        bail!("too many servers have this name")
    }
}
