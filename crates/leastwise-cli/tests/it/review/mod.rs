//! `leastwise test`, `replay` and `learn`. Calls are decided and logged, and none is run.

mod learn;
mod replay;
mod suites;

use leastwise::{Call, Caller, Gate, Options, Step};
use leastwise_core::policy::Layers;
use serde_json::{Value, json};

use crate::project::Project;

fn gate(project: &Project, observing: bool) -> Gate {
    let (policy, state) = (project.root.join("leastwise.toml"), project.top.join("state"));
    let layers = Layers { observing, ..Layers::default() };
    Gate::open_with(Options { policy, state, root: None }, layers).unwrap()
}

fn decide(gate: &Gate, call: &Value) -> Step {
    gate.decide(Call::parse(call.to_string().as_bytes(), &Caller::default()).unwrap())
}

fn log(project: &Project, observing: bool, calls: &[Value]) {
    let gate = gate(project, observing);
    calls.iter().for_each(|call| drop(decide(&gate, call)));
}

/// Queues the call, and answers it with the command `answer`, if there is one.
fn ask(project: &Project, call: &Value, answer: Option<&str>) {
    let gate = gate(project, false);
    let Step::Hold(held) = decide(&gate, call) else { panic!("{call} does not ask") };
    if let Some(answer) = answer {
        let ran = project.run(&[answer, &held.id]);
        assert_eq!(ran.code, 0, "{}", ran.err);
        drop(decide(&gate, call));
    }
}

fn shell(command: &str) -> Value {
    json!({ "tool": "run_shell", "args": { "command": command } })
}

fn read(path: &str) -> Value {
    json!({ "tool": "read_file", "args": { "path": path } })
}

fn report(project: &Project, args: &[&str]) -> Value {
    let ran = project.run(&[args, &["--json"]].concat());
    assert_eq!(ran.code, 0, "{}", ran.err);
    ran.json_lines().remove(0)
}

/// Sends Claude Code's `event` from the project, and says whether the call was let through.
fn hook(project: &Project, event: &str, call: &Value, flags: &[&str]) -> bool {
    let event = json!({
        "hook_event_name": event, "session_id": "s", "cwd": project.root,
        "tool_name": call["tool"], "tool_input": call["args"],
    });
    let ran = project.feed(&[&["hook", "claude-code"], flags].concat(), event.to_string());
    ran.code == 0 && !ran.out.contains("\"ask\"") && !ran.out.contains("\"deny\"")
}

fn bash(command: &str) -> Value {
    json!({ "tool": "Bash", "args": { "command": command } })
}

const OWN_POLICY: &str = "../home/.config/leastwise/leastwise.toml";

/// A project with no policy of its own, under the user's.
fn hooked(policy: &str) -> Project {
    let project = Project::new("");
    std::fs::remove_file(project.root.join("leastwise.toml")).unwrap();
    project.write(OWN_POLICY, policy);
    crate::cases::lay_out(&project);
    project
}
