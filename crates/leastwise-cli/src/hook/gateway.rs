//! Telling whether an MCP tool comes from the gate's own gateway, which judges it by itself.
//!
//! A server's name proves nothing, as a project can declare any. So every entry in the host's
//! settings that could be behind the tool must start this very program on a policy of the user's.

use std::path::Path;

use leastwise::places;
use leastwise_core::{Disk, RealDisk};
use serde_json::Value;

use super::event::Server;
use super::trust::Trust;
use super::{Host, wiring};

const MAX_SETTINGS_BYTES: u64 = 64 << 20;

/// What the user calls a `serve` that is reached over HTTP.
const REMOTE_NAME: &str = "leastwise";

/// `tool` is `mcp__SERVER__TOOL`, and `start` is where the agent was started.
pub fn is_own(host: Host, tool: &str, told: &Server, start: &Path, trust: &Trust) -> Option<()> {
    let (tool, home) = (plain(tool.strip_prefix("mcp__")?), places::home()?);
    let binary = std::env::current_exe().ok()?;
    let is_binary = |command: &str| is_same_file(command, &binary);
    // Plugins and flags declare servers too, where this cannot look.
    told.source.is_none_or(|from| ["user", "local", "project"].contains(&from)).then_some(())?;
    told.command.is_none_or(is_binary).then_some(())?;

    let own = wiring::user_servers(host, &home);
    let projects = start.ancestors().map(|folder| folder.join(wiring::project_servers(host)));
    let mut found = None;
    for file in [own.clone()].into_iter().chain(projects.filter(|file| *file != own)) {
        let settings = read(&file)?;
        let by_project =
            start.ancestors().filter_map(|at| settings.get("projects")?.get(at.to_str()?));
        let key = if host == Host::Codex { "mcp_servers" } else { "mcpServers" };
        let tables = by_project.chain([&settings]).filter_map(|owner| owner.get(key)?.as_object());
        for (name, entry) in tables.flatten() {
            let could_be_it = match told.name {
                Some(told) => plain(name) == plain(told),
                None => tool.starts_with(&(plain(name).trim_end_matches('_').to_owned() + "__")),
            };
            if could_be_it {
                let is_own = match entry.get("command") {
                    Some(command) => {
                        command.as_str().is_some_and(is_binary)
                            && is_gateway(entry, file == own, trust)
                    }
                    None => file == own && name == REMOTE_NAME,
                };
                found = Some(is_own.then_some(())?);
            }
        }
    }
    found
}

/// Whether this program, started so, is a gateway under a policy that the user chose.
fn is_gateway(entry: &Value, is_users: bool, trust: &Trust) -> bool {
    let args = entry.get("args").and_then(Value::as_array).into_iter().flatten();
    let args: Vec<&str> = args.map(|word| word.as_str().unwrap_or_default()).collect();
    let Some((&"mcp", options)) = args.split_first() else { return false };
    let named = options.iter().skip_while(|word| **word != "--policy").nth(1).copied();
    if is_users {
        // With none named, it would take the policy of whatever project it is started in.
        let policy = named.or_else(|| entry.pointer("/env/LEASTWISE_POLICY")?.as_str());
        return policy.is_some_and(|policy| Path::new(policy).is_absolute());
    }
    let is_harmless = |option: &[&str]| match *option {
        ["--server", _] | ["--root", "${workspaceFolder}"] => true,
        ["--policy", policy] => is_same_file(policy, &trust.options.policy),
        ["--state", state] => is_same_file(state, &trust.options.state),
        _ => false,
    };
    let is_set =
        |key| entry.get(key).is_some_and(|value| value.as_object().is_none_or(|o| !o.is_empty()));
    named.is_some()
        && options.chunks(2).all(is_harmless)
        && !["env", "envFile", "cwd", "url", "httpUrl", "tcp"].into_iter().any(is_set)
}

fn is_same_file(written: &str, file: &Path) -> bool {
    let written = Path::new(written);
    let real = || written.canonicalize().ok();
    written.is_absolute()
        && (written == file || (real().is_some() && real() == file.canonicalize().ok()))
}

/// Hosts put `_` for the characters of a name that a model's API refuses.
fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// `None` if the file is there and cannot be understood.
fn read(file: &Path) -> Option<Value> {
    let text = match RealDisk.read(file, MAX_SETTINGS_BYTES) {
        Ok(bytes) => String::from_utf8(bytes).ok()?,
        Err(_) if !file.is_file() => return Some(Value::Null),
        Err(_) => return None,
    };
    let text = text.trim_start_matches('\u{feff}');
    match file.extension().is_some_and(|ending| ending == "toml") {
        true => toml::from_str(text).ok(),
        false => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok(),
    }
}
