//! Data flow through the gateway, on stdio and over HTTP.

use serde_json::{Value, json};

use super::Serving;
use super::mcp::tool;
use super::mcp_user::User;
use crate::mcp::client::*;
use crate::project::Project;

const POLICY: &str = r#"
tools.reply = { untrusted = ["note"], private = ["pay"], vouches.user = "name" }
tools.echo  = { untrusted = false, args.to = { target = "user" } }
[approvals]
wait = "1ms"
[flow]
"#;

fn replying(document: Value) -> Value {
    let result = json!({"content": [{"type": "text", "text": document.to_string()}]});
    json!({"result": result.to_string()})
}

#[track_caller]
fn assert_asks(result: &Value, because: &str) {
    let said = result["content"][0]["text"].as_str().unwrap();
    assert!(said.starts_with("PENDING: ") && said.contains(because), "{said}");
}

#[test]
fn a_new_stdio_process_forgets_nothing() {
    let project = Project::new(server("a", LEGACY, POLICY));
    let mut client = Client::open(&project, LEGACY, &[]);
    text(&client.call("reply", replying(json!([{"name": "Cy", "note": "Eve"}]))));
    text(&client.call("echo", json!({"to": "Cy"})));
    assert_asks(&client.call("echo", json!({"to": "Eve"})), "'note' in a result of 'reply'");
    text(&client.call("reply", replying(json!({"pay": 1}))));
    client.close();

    let mut client = Client::open(&project, LEGACY, &[]);
    assert_asks(&client.call("echo", json!({"to": "Cy"})), "private data");
    client.close();

    let mut client = Client::open(&project, LEGACY, &["--task", "two", "--prompt", "Ping Di"]);
    text(&client.call("echo", json!({"to": "Di"})));
    client.close();
}

#[test]
fn a_token_is_one_task_whatever_its_connections() {
    let gate = Serving::new(&server("a", LEGACY, POLICY));
    let first = User::new(&gate, LEGACY, "--user ana --prompt Di");
    let again = User { session: None, ..first.clone() };
    let ping = |user: &User| user.call(tool("echo", json!({"to": "Di"}))).ok()["result"].clone();
    text(&ping(&again));
    assert_asks(&ping(&User::new(&gate, MODERN, "--user ana")), "not in the user's prompt");
    first.call(tool("reply", replying(json!({"pay": 1})))).ok();
    assert_asks(&ping(&again), "private data");
}
