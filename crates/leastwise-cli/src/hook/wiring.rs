//! Where each host keeps its settings, and what they must hold for it to call the hook.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Host;

/// The policy for coding agents that a new user starts from.
pub const PRESET: &str = include_str!("../../../../examples/coding/leastwise.toml");

/// Well past the hook's own deadline, as most hosts run the tool when a hook overruns.
const TIMEOUT_SECONDS: u64 = 90;

/// The folder of the user's settings, and whether a variable moved it.
fn folder(host: Host, home: &Path) -> (PathBuf, bool) {
    let set = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let (moved, usual) = match host {
        Host::ClaudeCode => (set("CLAUDE_CONFIG_DIR"), ".claude"),
        Host::Codex => (set("CODEX_HOME"), ".codex"),
        Host::Gemini => (set("GEMINI_CLI_HOME").map(|home| home.join(".gemini")), ".gemini"),
        Host::Cursor => (None, ".cursor"),
    };
    moved.map_or_else(|| (home.join(usual), false), |folder| (folder, true))
}

/// The JSON file that holds the user's hooks, for every project.
pub fn user_file(host: Host, home: &Path) -> PathBuf {
    folder(host, home).0.join(match host {
        Host::ClaudeCode | Host::Gemini => "settings.json",
        Host::Codex | Host::Cursor => "hooks.json",
    })
}

/// The file that declares the user's MCP servers.
pub fn user_servers(host: Host, home: &Path) -> PathBuf {
    match (host, folder(host, home)) {
        (Host::ClaudeCode, (_, false)) => home.join(".claude.json"),
        (Host::ClaudeCode, (folder, true)) => folder.join(".claude.json"),
        (Host::Codex, (folder, _)) => folder.join("config.toml"),
        (Host::Gemini, (folder, _)) => folder.join("settings.json"),
        (Host::Cursor, (folder, _)) => folder.join("mcp.json"),
    }
}

/// The file that declares a project's MCP servers, from the project's folder.
pub fn project_servers(host: Host) -> &'static str {
    match host {
        Host::ClaudeCode => ".mcp.json",
        Host::Codex => ".codex/config.toml",
        Host::Gemini => ".gemini/settings.json",
        Host::Cursor => ".cursor/mcp.json",
    }
}

/// The settings that a variable has moved from where self-protection expects them.
pub fn moved_files(home: &Path) -> impl Iterator<Item = PathBuf> {
    let moved = Host::ALL.into_iter().filter(move |host| folder(*host, home).1);
    moved.flat_map(move |host| [user_file(host, home), user_servers(host, home)])
}

/// What [`user_file`] must hold for `command` to be the hook. Each list under `hooks` has one
/// item, to be added to the user's own. `rewrites` says whether the command has `--exec`.
pub fn settings(host: Host, command: &str, rewrites: bool) -> Value {
    let group = |hook: Value| json!([{"matcher": "*", "hooks": [hook]}]);
    let plain = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS});
    let with = |key: &str, value: Value| {
        let mut hook = plain.clone();
        hook.as_object_mut().map(|hook| hook.insert(key.into(), value));
        group(hook)
    };
    match host {
        Host::ClaudeCode => json!({"hooks": {
            "PreToolUse": with("onFailure", "block".into()),
            "PostToolUse": group(plain.clone()),
            "PostToolUseFailure": group(plain.clone()),
            "UserPromptSubmit": [{"hooks": [plain]}],
        }}),
        Host::Codex => {
            json!({"hooks": {"PreToolUse": group(plain.clone()), "PostToolUse": group(plain.clone()), "UserPromptSubmit": [{"hooks": [plain]}]}})
        }
        Host::Gemini => {
            let hook = with("timeout", (TIMEOUT_SECONDS * 1000).into());
            json!({"hooks": {"BeforeTool": hook, "AfterTool": hook, "BeforeAgent": hook}})
        }
        Host::Cursor => cursor(command, rewrites),
    }
}

/// Only the shell's and MCP's own events can ask, and only `preToolUse` can rewrite. The matcher
/// keeps a call from being judged in both.
fn cursor(command: &str, rewrites: bool) -> Value {
    let before = json!([{"command": command, "timeout": TIMEOUT_SECONDS, "failClosed": true}]);
    let after = json!([{"command": command, "timeout": TIMEOUT_SECONDS}]);
    let matcher = if rewrites { "^(?!MCP:)" } else { "^(?!Shell$|MCP:)" };
    let general = json!([
        {"command": command, "timeout": TIMEOUT_SECONDS, "failClosed": true, "matcher": matcher}
    ]);
    let events = [
        Some(("preToolUse", general)),
        (!rewrites).then(|| ("beforeShellExecution", before.clone())),
        Some(("beforeMCPExecution", before)),
        Some(("postToolUse", after.clone())),
        Some(("postToolUseFailure", after.clone())),
        Some(("beforeSubmitPrompt", after)),
    ];
    json!({"version": 1, "hooks": events.into_iter().flatten().collect::<Value>()})
}
