//! Rules of the MCP specification that the conformance suite does not try.

use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use super::client::*;
use super::remote::Remote;
use crate::project::Project;

const UPDATED: &str = "notifications/resources/updated";

#[test]
fn a_tool_with_a_faulty_header_mark_is_left_out() {
    let mark = |name: &str, kind: &str| json!({ "type": kind, "x-mcp-header": name });
    let faulty = [
        json!({ "properties": { "a": mark("", "string") } }),
        json!({ "properties": { "a": mark("a b", "string") } }),
        json!({ "properties": { "a": mark("A", "number") } }),
        json!({ "properties": { "a": mark("A", "string"), "b": mark("a", "string") } }),
        json!({ "properties": { "a": { "items": mark("A", "string") } } }),
        json!({ "anyOf": [{ "properties": { "a": mark("A", "string") } }] }),
        json!({ "$defs": { "a": mark("A", "string") } }),
        json!({ "x-mcp-header": "A" }),
    ];
    let remote = Remote::start(MODERN, false);
    let sound = json!({ "properties": {
        "n": mark("N", "integer"), "x-mcp-header": { "default": { "x-mcp-header": "" } },
    } });
    remote.state().tools = vec![json!({ "name": "echo", "inputSchema": sound })];
    for (number, schema) in faulty.into_iter().enumerate() {
        remote.offer(json!({ "name": format!("faulty{number}"), "inputSchema": schema }));
    }
    let project = Project::new(remote.table("far", ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    assert_eq!(client.tool_names(), ["echo"]);
    text(&client.call("echo", json!({ "n": 7.0 })));
    assert_eq!(remote.seen("tools/call")[0].headers["mcp-param-n"], "7");
}

#[test]
fn a_client_gets_only_the_error_codes_that_are_meant_for_it() {
    let remote = Remote::start(LEGACY, false);
    let project = Project::new(remote.table("far", ""));
    for (revision, sent, relayed) in [
        (MODERN, -32042, -32603),
        (LEGACY, -32042, -32042),
        (MODERN, -32020, -32603),
        (MODERN, -32022, -32603),
    ] {
        let mut client = Client::open(&project, revision, &[]);
        let body = format!(r#"{{"id":$ID,"error":{{"code":{sent},"message":"no"}}}}"#);
        let id =
            client.start("raw", json!({ "response": format!("HTTP/1.1 200 X\r\n\r\n{body}") }));
        assert_eq!(client.answer(&id)["error"]["code"], relayed, "{revision}: {sent}");
    }
}

#[test]
fn an_unknown_log_level_is_refused() {
    let project = Project::new(open_server("a", MODERN, ""));
    let mut client = Client::open(&project, MODERN, &[]);
    let params = json!({ "name": "env", "_meta": { "io.modelcontextprotocol/logLevel": "loud" } });
    assert_eq!(client.request("tools/call", params)["error"]["code"], -32602);
    assert!(received(&project, "a", "tools/call").is_empty());
}

#[test]
fn an_update_of_a_part_is_an_update_of_the_resource() {
    let project = Project::new(open_server("a", LEGACY, "resources = ['doc://open/*']"));
    let mut client = Client::open(&project, LEGACY, &[]);
    for uri in ["doc://open/a", "doc://open/b"] {
        assert_eq!(
            client.request("resources/subscribe", json!({ "uri": uri }))["result"],
            json!({})
        );
    }
    for uri in ["doc://open/another", "doc://open/b/part"] {
        client.call("notify", json!({ "method": UPDATED, "params": { "uri": uri } }));
    }
    assert_eq!(client.notification(UPDATED)["uri"], "doc://open/b");
}

#[test]
fn no_update_comes_before_the_acknowledgement() {
    let script = format!("{LEGACY} eager");
    let project = Project::new(open_server("a", &script, "resources = ['doc://open/*']"));
    let mut client = Client::open(&project, MODERN, &[]);
    let wanted = json!({ "resourceSubscriptions": ["doc://open/a", "doc://open/b"] });
    client.send("subscriptions/listen", json!({ "notifications": wanted }));
    let first: Value = serde_json::from_str(&client.line()).unwrap();
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
}

#[test]
fn a_standing_stream_is_not_opened_again_before_its_retry() {
    let remote = Remote::start(LEGACY, false);
    let project = Project::new(remote.table("far", ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    client.tool_names();
    let mut stream = eventually(|| remote.state().listeners.pop());
    stream.write_all(b"f\r\nretry: 600000\n\n\r\n0\r\n\r\n").unwrap();
    // The gateway's own pause is half a second.
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(remote.seen("GET").len(), 1);
}
