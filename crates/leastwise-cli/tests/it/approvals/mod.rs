//! Calls that wait for a person: holding, asking, answering, notifying, racing and dying.

mod elicitation;
mod holding;
mod notify;
mod once;
#[path = "../../../../../tests/support/postgres.rs"]
pub mod postgres;
mod terminal;

use serde_json::{Value, json};

use crate::mcp::client::*;
use crate::project::Project;

/// The fixture's `echo`, `progress` and `hang` ask, and its other tools do not.
fn policy(approvals: &str) -> String {
    let asking = ["echo", "progress", "hang"].map(|tool| format!("tools.{tool}.confirm = true\n"));
    format!(
        "{}\n[approvals]\n{approvals}\n",
        server("a", LEGACY, &(asking.concat() + "tools.env = {}"))
    )
}

/// Every call gets its `PENDING` at once.
const HASTY: &str = "wait = '0s'";
/// No call gets it while a test lasts.
const PATIENT: &str = "wait = '10m'";

fn hello() -> Value {
    json!({ "text": "hello" })
}

fn queue(project: &Project) -> Vec<Value> {
    let ran = project.run(&["approvals", "--json"]);
    assert_eq!(ran.code, 0, "{}", ran.err);
    ran.json_lines()
}

/// Waits for a request, and gives its id. It must be the only one.
#[track_caller]
fn requested(project: &Project) -> String {
    let requests = eventually(|| Some(queue(project)).filter(|queue| !queue.is_empty()));
    assert_eq!(requests.len(), 1, "{requests:?}");
    requests[0]["id"].as_str().unwrap().into()
}

#[track_caller]
fn approve(project: &Project, id: &str) {
    let ran = project.run(&["approve", id]);
    assert_eq!(ran.code, 0, "{}", ran.err);
}

/// By the server's own record.
fn runs(project: &Project) -> usize {
    received(project, "a", "tools/call").len()
}

#[track_caller]
fn assert_pending(result: &Value, words: &str) {
    assert_failed(result, words);
    assert!(result["content"][0]["text"].as_str().unwrap().starts_with("PENDING: "), "{result}");
}

/// A call that asks for progress.
fn watched(tool: &str, args: Value) -> Value {
    json!({ "name": tool, "arguments": args, "_meta": { "progressToken": "p" } })
}

/// Sends `echo`, and gives its id once it is held.
fn hold(client: &mut Client) -> Value {
    static CALLS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let token = CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let mut call = watched("echo", hello());
    call["_meta"]["progressToken"] = token.into();
    let id = client.send("tools/call", call);
    while client.notification("notifications/progress")["progressToken"] != token {}
    id
}
