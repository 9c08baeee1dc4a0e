//! `leastwise hook`, given events as the hosts send them. No command in them is run.

mod faults;
mod flow;
mod observe;
mod protocols;
mod trust;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::project::{Project, Ran};

const PRESET: &str = include_str!("../../../../../examples/coding/leastwise.toml");
const OWN_POLICY: &str = "../home/.config/leastwise/leastwise.toml";
const HOSTS: [&str; 4] = ["claude-code", "codex", "gemini", "cursor"];

/// A repository with no policy, and a user whose own is the preset and `more`.
fn project(more: &str) -> Project {
    let project = Project::new("");
    std::fs::remove_file(project.root.join("leastwise.toml")).unwrap();
    project.write(OWN_POLICY, format!("{PRESET}\n{more}"));
    [".git/HEAD", "a.txt", "sub/b.txt"].iter().for_each(|name| project.write(name, "x"));
    project
}

fn event(project: &Project, host: &str, tool: &str, input: Value) -> Value {
    let name = match host {
        "gemini" => "BeforeTool",
        "cursor" => "preToolUse",
        _ => "PreToolUse",
    };
    json!({"hook_event_name": name, "session_id": "s-1", "cwd": project.root, "tool_name": tool,
        "tool_input": input, "workspace_roots": [project.root], "a_new_field": [1]})
}

fn shell(project: &Project, host: &str, command: &str) -> Value {
    let tool = match host {
        "gemini" => "run_shell_command",
        "cursor" => "Shell",
        _ => "Bash",
    };
    event(project, host, tool, json!({"command": command}))
}

fn with(mut event: Value, fields: Value) -> Value {
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event
}

fn spawn(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn start(command: &mut Command, event: &Value) -> Child {
    let mut child = spawn(command);
    child.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
    child
}

fn end(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

fn send(project: &Project, host: &str, event: &Value) -> Ran {
    project.feed(&["hook", host], event.to_string())
}

/// `allow`, `ask` or `deny` in any host's words, or `silent`.
fn verdict(ran: &Ran) -> String {
    assert_eq!(ran.code, 0, "{}", ran.err);
    let Some(reply) = ran.json_lines().pop() else { return "silent".into() };
    let places = ["/hookSpecificOutput/permissionDecision", "/decision", "/permission"];
    places.iter().find_map(|place| reply.pointer(place)?.as_str()).unwrap().into()
}

/// The one form of deny that every host takes.
fn assert_fails_closed(ran: &Ran, cause: &str) {
    assert_eq!((ran.code, ran.out.as_str()), (2, ""), "{}", ran.err);
    assert!(ran.err.contains(cause), "{}", ran.err);
}

fn log(project: &Project) -> Vec<Value> {
    let text = std::fs::read_to_string(project.top.join("state/audit.log")).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
