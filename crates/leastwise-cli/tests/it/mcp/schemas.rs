//! Arguments against the tool's input schema.

use serde_json::json;

use super::client::*;
use super::remote::Remote;
use crate::project::Project;

#[test]
fn the_judged_arguments_must_fit_and_a_misfit_is_the_recorded_decision() {
    let remote = Remote::start(LEGACY, false);
    let properties = json!({ "org": { "enum": ["acme"] }, "n": { "type": "integer" } });
    remote.offer(
        json!({ "name": "echo", "inputSchema": { "properties": properties, "required": ["org"] } }),
    );
    let declared = "tools.echo.args = { org = { bind = 'tenant' }, n = 'any' }";
    let project = Project::new(remote.table("far", declared));
    let mut client = Client::open(&project, LEGACY, &["--tenant", "acme"]);
    text(&client.call("echo", json!({ "n": 1 })));
    assert_eq!(text(&client.call("echo", json!({ "n": null }))), r#"{"n":null,"org":"acme"}"#);
    assert_denied(&client.call("echo", json!({ "n": "1" })), "'n' does not fit");
    assert_denied(&client.call("echo", json!({ "n": "1", "x": 1 })), "does not declare");
    let mut other = Client::open(&project, LEGACY, &["--tenant", "globex"]);
    let refusal = other.call("echo", json!({}));
    assert_denied(&refusal, "'org' does not fit");
    assert!(!refusal.to_string().contains("globex"), "{refusal}");
    let decisions = pluck(&logged(&project, "decision"), "decision");
    assert_eq!(decisions, ["allow", "allow", "deny", "deny", "deny"]);
    assert_eq!(remote.state().runs, 2);
}

#[test]
fn a_schema_that_cannot_be_used_is_reported_once_and_no_reference_is_fetched() {
    let (remote, elsewhere) = (Remote::start(MODERN, false), Remote::start(MODERN, false));
    remote.offer(json!({ "name": "broken", "inputSchema": { "type": 7 } }));
    remote.offer(json!({ "name": "dialect", "inputSchema": { "$schema": elsewhere.url } }));
    remote.offer(json!({ "name": "far", "inputSchema": { "$ref": elsewhere.url } }));
    let project = Project::new(remote.table("far", ""));
    let calls = ["broken", "broken", "dialect", "far"].iter().enumerate().map(|(id, name)| {
        let params = json!({ "name": name });
        format!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
        )
    });
    let ran = project.feed(&["mcp"], calls.collect::<String>());
    assert_eq!((remote.state().runs, elsewhere.state().seen.len()), (4, 0));
    assert_eq!(ran.err.matches("'broken' of the server 'far' cannot be used").count(), 1);
    assert!(ran.err.contains("is checked without its $ref"), "{}", ran.err);
}
