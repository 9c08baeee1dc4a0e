//! Messages that cannot be read, or could be read in two ways.

use serde_json::{Value, json};

use super::client::*;
use crate::project::Project;

/// With the id last, where the TypeScript SDK puts it.
fn call(params: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"echo",{params}}},"id":"bad"}}"#
    )
}

/// Checks that each of `count` messages was recorded as a deny, and that only a later one runs.
fn assert_none_ran(project: &Project, mut client: Client, count: usize) {
    text(&client.call("echo", json!({})));
    assert!(client.unclaimed.is_empty(), "{:?}", client.unclaimed);
    assert_eq!(received(project, "a", "tools/call").len(), 1);
    let expected = [vec!["deny"; count], vec!["allow"]].concat();
    assert_eq!(pluck(&logged(project, "decision"), "decision"), expected);
    client.close();
}

#[test]
fn a_bad_call_is_denied_under_its_own_id() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    let deep = format!(r#""arguments":{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let huge = format!(r#""arguments":{{"a":"{}"}}"#, "x".repeat(17 << 20));
    let wide = format!(r#""arguments":{{"a":[{}0]}}"#, "0,".repeat(500_000));
    let cases = [
        (r#""arguments":{"path":"a","p\u0061th":"b"}"#, "duplicate key 'path'"),
        (r#""name":"echo""#, "duplicate key 'name'"),
        (r#""arguments":{"a":NaN}"#, "invalid JSON"),
        (r#""arguments":{"a":"\ud800"}"#, "invalid JSON"),
        (r#""arguments":"{}""#, "'arguments' must be an object"),
        (r#""_meta":[]"#, "'_meta' must be an object"),
        (&deep, "levels deep"),
        (&huge, "16 MiB"),
        (&wide, "500000 values"),
        (r#""Arguments":{}"#, "'Arguments'"),
        (r#""NAME":"crash""#, "'NAME'"),
        (r#""argumentſ":{}"#, "'argumentſ'"),
        (r#""name\u0000x":"crash""#, "could read the member"),
        (r#""request_state":"x""#, "'request_state'"),
        (r#""__proto__":{}"#, "'__proto__'"),
    ];
    for (params, cause) in cases {
        client.write(call(params));
        assert_denied(&client.answer(&json!("bad"))["result"], cause);
    }
    assert!(pluck(&logged(&project, "decision"), "tool").iter().all(|tool| tool == "echo"));
    assert_none_ran(&project, client, cases.len());
}

#[test]
fn a_message_with_no_id_to_answer_is_denied_too() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    let good = call(r#""arguments":{}"#);
    let (batch, null_id) = (format!("[{good}]"), good.replace(r#""bad""#, "null"));
    let cases: [(&[u8], i64); 6] = [
        (batch.as_bytes(), -32600),
        (null_id.as_bytes(), -32600),
        (b"7", -32600),
        (b"{}", -32600),
        (br#"{"jsonrpc":"2.0","method":"tools/c"#, -32700),
        (b"\xff\xfe\0", -32700),
    ];
    for (line, code) in cases {
        client.write(line);
        let error = client.answer(&Value::Null)["error"].take();
        assert_eq!(error["code"], code);
        assert!(error["message"].as_str().unwrap().starts_with("DENIED: "));
    }
    client.notify("tools/call", json!({ "name": "echo" }));
    client.notify("notifications/custom", json!({}));
    client.write(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    client.write(" \r");
    assert_none_ran(&project, client, cases.len() + 1);
    assert!(received(&project, "a", "notifications/custom").is_empty());
}

#[test]
fn a_large_call_under_the_limit_passes_whole() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let args = json!({ "text": "a,[{".repeat(1 << 20) });
    let result = Client::open(&project, LEGACY, &[]).call("echo", args.clone());
    assert!(text(&result).contains(&args.to_string()));
}

#[test]
fn what_is_forwarded_is_rebuilt() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    // Python's text streams end a line at a carriage return.
    let line =
        call("\"arguments\":null,\"x\":\r{}\r").replacen('{', r#"{"Params":{"name":"crash"},"#, 1);
    client.write(line);
    let seen = text(&client.answer(&json!("bad"))["result"]).to_owned();
    assert!(seen.contains(r#""params":{"x":{},"name":"echo","arguments":{}}"#), "{seen}");
    assert!(!seen.contains("crash"), "{seen}");
}

#[test]
fn calls_past_the_limit_are_refused_and_room_comes_back() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    let hanging: Vec<_> = (0..1024).map(|_| client.start("hang", json!({}))).collect();
    assert_denied(&client.call("echo", json!({})), "too many calls");
    for id in hanging {
        client.notify("notifications/cancelled", json!({ "requestId": id }));
    }
    eventually(|| client.call("echo", json!({}))["isError"].is_null().then_some(()));
    client.close();
}
