//! Which agents are here, and where each keeps its MCP servers.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::draft::{self, Draft};
use super::site::Site;
use crate::hook::{Host, wiring};

/// A file that may declare servers.
pub struct ServerFile {
    pub host: Host,
    pub path: PathBuf,
    pub in_project: bool,
}

pub const SHARED: &str =
    "its file comes with the repository; read it, then run `leastwise init --trust-project`";

/// Its folder in a project, and the files there that can hold hooks.
fn project_layout(host: Host) -> (&'static str, &'static [&'static str]) {
    match host {
        Host::ClaudeCode => (".claude", &["settings.json", "settings.local.json"]),
        Host::Codex => (".codex", &["hooks.json"]),
        Host::Gemini => (".gemini", &["settings.json"]),
        Host::Cursor => (".cursor", &["hooks.json"]),
    }
}

/// By its settings, the project's, or its program.
pub fn is_present(host: Host, site: &Site) -> bool {
    let programs: &[_] = match host {
        Host::ClaudeCode => &["claude"],
        Host::Cursor => &["cursor", "cursor-agent"],
        Host::Codex | Host::Gemini => &[host.name()],
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let is_installed = |bin: PathBuf| programs.iter().any(|name| bin.join(name).is_file());
    site.hook_file(host).parent().is_some_and(Path::exists)
        || server_files(host, site).iter().any(|file| file.path.exists())
        || site.folders.iter().any(|here| here.join(project_layout(host).0).exists())
        || env::split_paths(&path).any(is_installed)
}

pub fn project_hook_files(host: Host, site: &Site) -> impl Iterator<Item = PathBuf> {
    let (folder, names) = project_layout(host);
    site.folders.iter().flat_map(move |at| names.iter().map(move |name| at.join(folder).join(name)))
}

/// The user's first.
pub fn server_files(host: Host, site: &Site) -> Vec<ServerFile> {
    let own = wiring::user_servers(host, &site.home);
    let projects = site.folders.iter().map(|folder| folder.join(wiring::project_servers(host)));
    let projects: Vec<_> = projects.filter(|path| *path != own).collect();
    let file = |in_project| move |path| ServerFile { host, path, in_project };
    [own].into_iter().map(file(false)).chain(projects.into_iter().map(file(true))).collect()
}

impl ServerFile {
    /// Each entry, with the keys that lead to it. The last is its name.
    pub fn entries<'v>(&self, settings: &'v Value) -> Vec<(Vec<String>, &'v Value)> {
        let members =
            |value: &'v Value, key| value.get(key).and_then(Value::as_object).into_iter().flatten();
        let key = if self.host == Host::Codex { "mcp_servers" } else { "mcpServers" };
        let mut owners = vec![(Vec::new(), settings)];
        if self.host == Host::ClaudeCode && !self.in_project {
            let project =
                |(path, value): (&String, _)| (vec!["projects".into(), path.clone()], value);
            owners.extend(members(settings, "projects").map(project));
        }
        let entries = |(keys, owner): (Vec<String>, _)| {
            members(owner, key).map(move |(name, entry)| {
                ([&keys[..], &[key.into(), name.clone()]].concat(), entry)
            })
        };
        owners.into_iter().flat_map(entries).collect()
    }

    /// Whether it may have come with a clone, and go to others with a push. In doubt, it may.
    pub fn is_shared(&self, site: &Site) -> bool {
        if !self.in_project {
            return false;
        }
        let Ok(real) = draft::real(&self.path) else { return true };
        let (Some(folder), Some(name)) = (real.parent(), real.file_name()) else { return true };
        if !real.starts_with(&site.root) {
            return true;
        }
        if !folder.ancestors().any(|above| above.join(".git").exists()) {
            return false;
        }
        let mut git = Command::new("git");
        git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "--"]).arg(name);
        let listed = git.current_dir(folder).stdin(Stdio::null()).output();
        !listed.is_ok_and(|listed| listed.status.success() && listed.stdout.is_empty())
    }
}

/// Each setting that switches the agent's hooks off, with its file.
pub fn hook_switches(host: Host, site: &Site, draft: &Draft) -> Vec<(PathBuf, String)> {
    let switches: &[_] = match host {
        Host::ClaudeCode => &[("disableAllHooks", true)],
        Host::Codex => &[("features.hooks", false), ("features.codex_hooks", false)],
        Host::Gemini => &[("hooksConfig.enabled", false), ("hooks.enabled", false)],
        Host::Cursor => &[],
    };
    let files: Vec<_> = match host {
        Host::Codex => server_files(host, site).into_iter().map(|file| file.path).collect(),
        _ => [site.hook_file(host)].into_iter().chain(project_hook_files(host, site)).collect(),
    };
    let mut found = Vec::new();
    for file in files {
        let Ok(settings) = draft.open(&file).map(|document| document.value()) else { continue };
        let reach = |key: &str| key.split('.').try_fold(&settings, |value, step| value.get(step));
        for (key, off) in
            switches.iter().filter(|(key, off)| reach(key).is_some_and(|set| set == off))
        {
            found.push((file.clone(), format!("{key} is {off}")));
        }
        let disabled = reach("hooksConfig.disabled").and_then(Value::as_array);
        if disabled
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .any(|name| name.contains("leastwise"))
        {
            found.push((file, "hooksConfig.disabled names this hook".into()));
        }
    }
    found
}
