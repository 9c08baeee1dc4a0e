//! Showing a call being blocked, by the very command that each agent's settings now hold.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use leastwise_core::text::visible;
use serde_json::{Value, json};

use super::draft::Draft;
use super::hooks;
use super::site::Site;
use crate::hook::{Host, wiring};

/// The answer is whether every hook blocked its call. Nothing is run but the hooks.
pub fn show(
    hosts: &[Host],
    site: &Site,
    observes: bool,
    out: &mut impl Write,
) -> anyhow::Result<bool> {
    let policy = Draft::default().read(&site.policy)?.unwrap_or_default();
    let has_preset = policy.starts_with(wiring::PRESET) && !observes;
    let mut all_blocked = true;
    for &host in hosts {
        // Whatever the rules are, and even when observing, the agent cannot remove its hook.
        let file = site.hook_file(host);
        let call = match has_preset {
            true => "cat .env".into(),
            false => format!("rm {}", shlex::try_quote(&file.to_string_lossy())?),
        };
        writeln!(out, "Asking {}'s hook about `{}`:", host.title(), visible(&call))?;
        let answer = ask(host, site, &call);
        all_blocked &= answer.is_ok();
        let line = match answer {
            Ok(reason) => format!("blocked: {}", reason.trim_start_matches("leastwise: ")),
            Err(error) => format!("NOT WORKING: {error:#}"),
        };
        writeln!(out, "  {}\n", visible(&line))?;
    }
    Ok(all_blocked)
}

/// The reason for the refusal.
fn ask(host: Host, site: &Site, call: &str) -> anyhow::Result<String> {
    let (event, tool, decision, reason) = match host {
        Host::ClaudeCode | Host::Codex => (
            "PreToolUse",
            "Bash",
            "/hookSpecificOutput/permissionDecision",
            "/hookSpecificOutput/permissionDecisionReason",
        ),
        Host::Gemini => ("BeforeTool", "run_shell_command", "/decision", "/reason"),
        Host::Cursor => ("preToolUse", "Shell", "/permission", "/agent_message"),
    };
    let settings = Draft::default().open(&site.hook_file(host))?.value();
    let entry = hooks::own(&settings).into_iter().find(|(name, _)| name == event);
    let handler = entry.as_ref().and_then(|(_, item)| hooks::handlers(item).first());
    let command = handler.and_then(|handler| handler.get("command")?.as_str());
    let folder = site.folders.first().unwrap_or(&site.home);
    let event = json!({
        "hook_event_name": event,
        "session_id": "leastwise-init",
        "cwd": folder.to_string_lossy(),
        "workspace_roots": [folder.to_string_lossy()],
        "tool_name": tool,
        "tool_input": {"command": call},
    });

    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command.context("its settings hold no hook")?]).current_dir(folder);
    for variable in ["LEASTWISE_POLICY", "LEASTWISE_STATE", "CLAUDE_PROJECT_DIR"] {
        shell.env_remove(variable);
    }
    let mut hook =
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // If it has ended without reading, its own message says more.
    let _ = hook.stdin.take().map(|mut input| input.write_all(event.to_string().as_bytes()));
    let output = hook.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let text = |pointer| answer.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    ensure!(text(decision) == "deny", "it did not deny the call");
    Ok(text(reason).into())
}
