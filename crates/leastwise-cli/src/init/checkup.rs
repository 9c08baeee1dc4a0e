//! The wiring checks of `leastwise doctor`.

use std::env;
use std::path::Path;

use leastwise_core::policy::{SecretSource, Severity};
use leastwise_core::text::quote;
use rustix::fs::{Access, access};
use serde::Serialize;
use serde_json::Value;

use super::agents::{self, ServerFile};
use super::draft::{self, Draft};
use super::server::{self, Server};
use super::site::Site;
use super::{credentials, hooks};
use crate::hook::trust::Trust;
use crate::hook::{Host, wiring};
use crate::options::Files;

#[derive(Clone, Copy, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Less is guarded than could be.
    Warning,
    /// What was set up does not work.
    Broken,
}

#[derive(Serialize)]
pub struct Check {
    pub status: Status,
    /// An agent's name, or `policy`.
    pub subject: &'static str,
    pub message: String,
}

struct Checkup<'a> {
    site: Site,
    files: &'a Files,
    checks: Vec<Check>,
    subject: &'static str,
}

pub fn examine(files: &Files) -> Vec<Check> {
    // With no home folder, there are no settings to look at.
    let Ok(site) = Site::new(files) else { return Vec::new() };
    let mut checkup = Checkup { site, files, checks: Vec::new(), subject: "policy" };
    let has_policy = checkup.site.policy.symlink_metadata().is_ok();
    let hosts: Vec<_> =
        Host::ALL.into_iter().filter(|host| agents::is_present(*host, &checkup.site)).collect();
    if has_policy && !hosts.is_empty() {
        let policy = checkup.site.policy.clone();
        match checkup.open(&policy) {
            Ok(_) => checkup.add(Status::Ok, format!("{} loads", checkup.site.show(&policy))),
            Err(fault) => checkup.add(Status::Broken, fault),
        }
    }
    for host in hosts {
        checkup.subject = host.name();
        if let Err(error) = checkup.hooks(host, has_policy && !checkup.site.is_policy_named) {
            checkup.add(Status::Broken, format!("{error:#}"));
        }
        for file in agents::server_files(host, &checkup.site) {
            if let Err(error) = checkup.servers(&file) {
                checkup.add(Status::Broken, format!("{error:#}"));
            }
        }
    }
    checkup
        .checks
        .dedup_by(|next, kept| next.subject == kept.subject && next.message == kept.message);
    checkup.checks
}

impl Checkup<'_> {
    fn add(&mut self, status: Status, message: String) {
        self.checks.push(Check { status, subject: self.subject, message });
    }

    /// As a hook or a gateway would here, with the project's own file.
    fn open(&self, policy: &Path) -> Result<leastwise::Gate, String> {
        let open = || Trust::in_project(self.files, policy.into(), &env::current_dir()?)?.open();
        open().map_err(|error| {
            let Some(leastwise::OpenError::Invalid(faults)) = error.downcast_ref() else {
                return format!("{error:#}");
            };
            let first = faults.0.iter().find(|fault| fault.severity == Severity::Error);
            first
                .map(|at| format!("{}:{}:{}: {}", at.file, at.line, at.column, at.message))
                .unwrap_or_default()
        })
    }

    /// `is_expected` says whether this user has set up hooks at all.
    fn hooks(&mut self, host: Host, is_expected: bool) -> anyhow::Result<()> {
        let read = |file: &Path| Draft::default().open(file).map(|document| document.value());
        let user_file = self.site.hook_file(host);
        let files =
            [user_file.clone()].into_iter().chain(agents::project_hook_files(host, &self.site));
        let mut wired = None;
        for file in files {
            let settings = read(&file)?;
            let words = hooks::commands(&settings).into_iter().next();
            wired = wired.or(words.map(|words| (self.site.show(&file), settings, words)));
        }
        let Some((place, settings, words)) = wired else {
            let status = if is_expected { Status::Broken } else { Status::Warning };
            let place = self.site.show(&user_file);
            self.add(
                status,
                format!(
                    "{place} has no hook, so its own tools are unguarded; run `leastwise init`"
                ),
            );
            return Ok(());
        };
        let has = |option: &str| words.iter().any(|word| word == option);
        let mut faults = Vec::new();
        let wanted = hooks::own(&wiring::settings(host, "leastwise hook", has("--exec")));
        let present = hooks::own(&settings);
        for (event, item) in &wanted {
            let mut same = present.iter().filter(|(name, _)| name == event).peekable();
            if same.peek().is_none() {
                faults.push(format!("{place} has no hook for {event}; run `leastwise init`"));
            } else if !same.any(|(_, own)| covers(own, item)) {
                faults.push(format!("the hook for {event} in {place} misses some tools, or can fail open; run `leastwise init`"));
            }
        }
        for words in hooks::commands(&settings) {
            faults.extend(words.first().and_then(|program| absence(program, &place)));
        }
        let policy = server::option(words.iter().map(String::as_str), "--policy").map(Into::into);
        let policy = policy.or_else(leastwise::places::own_policy).unwrap_or_default();
        if policy != self.site.policy || policy.symlink_metadata().is_err() {
            faults.extend(
                self.open(&policy)
                    .err()
                    .map(|fault| format!("the hook denies everything: {fault}")),
            );
        }
        for (file, switch) in agents::hook_switches(host, &self.site, &Draft::default()) {
            faults.push(format!("hooks are off, since {switch} in {}", self.site.show(&file)));
        }
        if has("--observe") {
            self.add(Status::Warning, format!("the hooks in {place} only observe"));
        } else if faults.is_empty() {
            let proviso = if host == Host::Codex {
                "; see /hooks in Codex for whether they are trusted"
            } else {
                ""
            };
            self.add(Status::Ok, format!("hooks are in {place}{proviso}"));
        }
        faults.into_iter().for_each(|fault| self.add(Status::Broken, fault));
        Ok(())
    }

    fn servers(&mut self, file: &ServerFile) -> anyhow::Result<()> {
        let settings = Draft::default().open(&file.path)?.value();
        let place = self.site.show(&file.path);
        for (keys, entry) in file.entries(&settings) {
            let subject = format!("{} in {place}", quote(keys.last().map_or("", String::as_str)));
            if server::is_gateway(entry) {
                match self.gateway_fault(entry, &place) {
                    Some(fault) => {
                        self.add(Status::Broken, format!("{subject} cannot start: {fault}"))
                    }
                    None if server::args(entry).any(|word| word == "--observe") => {
                        self.add(
                            Status::Warning,
                            format!("the gateway of {subject} only observes"),
                        );
                    }
                    None => self.add(Status::Ok, format!("{subject} is behind the gateway")),
                }
            } else if server::is_declared(entry) {
                let cause = match Server::read(file.host, entry) {
                    Err(cause) => cause,
                    Ok(_) if file.is_shared(&self.site) => agents::SHARED,
                    Ok(_) => "run `leastwise init`",
                };
                self.add(Status::Warning, format!("{subject} bypasses the gateway: {cause}"));
            }
            if !credentials::within("", entry).is_empty() {
                self.add(
                    Status::Warning,
                    format!("{subject} holds a credential that the agent could read"),
                );
            }
        }
        Ok(())
    }

    fn gateway_fault(&self, entry: &Value, place: &str) -> Option<String> {
        if let Some(fault) = absence(entry.get("command")?.as_str()?, place) {
            return Some(fault);
        }
        let option = |name| server::option(server::args(entry), name);
        let name = option("--server")?;
        let policy = match self.open(option("--policy").map_or(&self.site.policy, Path::new)) {
            Ok(gate) => gate.policy_unrecorded(),
            Err(fault) => return Some(fault),
        };
        let Some(server) = policy.standalone_servers().find(|server| server.name == name) else {
            return Some(format!("the policy has no standalone server {}", quote(name)));
        };
        server.launch.secrets().find_map(|secret| match &secret.source {
            SecretSource::File(path) if !matches!(draft::read(path), Ok(Some(_))) => {
                Some(format!("the secret file {} cannot be read", self.site.show(path)))
            }
            _ => None,
        })
    }
}

/// Whether an entry is called for as many tools as the shipped one, and fails closed as it does.
fn covers(own: &Value, shipped: &Value) -> bool {
    let matcher = own.get("matcher");
    let is_wide = matcher.is_none_or(|text| ["", "*", ".*"].iter().any(|all| text == all));
    let (own_handler, shipped_handler) =
        (hooks::handlers(own).first(), hooks::handlers(shipped).first());
    let agrees = |key: &&str| {
        let wanted = shipped_handler.and_then(|handler| handler.get(key));
        wanted.is_none() || wanted == own_handler.and_then(|handler| handler.get(key))
    };
    (is_wide || matcher == shipped.get("matcher")) && ["failClosed", "onFailure"].iter().all(agrees)
}

fn absence(program: &str, place: &str) -> Option<String> {
    let runs = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let path = env::var_os("PATH").unwrap_or_default();
    let is_there = match program.contains('/') {
        true => runs(Path::new(program)),
        false => env::split_paths(&path).any(|folder| runs(&folder.join(program))),
    };
    (!is_there).then(|| {
        format!("{place} names {}, which cannot be run; run `leastwise init`", quote(program))
    })
}
