//! What passes between a client and a server, in each pairing of eras.

use serde_json::{Value, json};

use super::client::*;
use super::fixture::TOOLS;
use crate::project::Project;

fn in_each_pairing(check: impl Fn(&Project, &mut Client, &str)) {
    for (ours, theirs) in PAIRINGS {
        let project = Project::new(open_server("a", theirs, ""));
        let mut client = Client::open(&project, ours, &[]);
        check(&project, &mut client, ours);
        assert_eq!(starts(&project, "a").len(), 1, "the probe must not kill the server");
        client.close();
    }
}

#[test]
fn calls_without_listing_and_lists_every_page() {
    in_each_pairing(|project, client, era| {
        let result = client.call("echo", json!({ "text": "hi" }));
        assert!(text(&result).contains(r#""arguments":{"text":"hi"}"#));
        assert_eq!(result["resultType"] == "complete", era == MODERN);
        assert_eq!(pluck(&logged(project, "decision"), "server"), ["a"]);
        assert_eq!(pluck(&logged(project, "outcome"), "outcome"), ["succeeded"]);

        let list = client.request("tools/list", json!({}))["result"].take();
        assert_eq!(pluck(&list["tools"], "name"), TOOLS);
        assert_eq!(list["tools"][0]["x-tool"], json!([1]));
        assert_eq!(list["tools"][0]["outputSchema"].is_object(), era == MODERN);
        assert_eq!(list["tools"][1]["inputSchema"], json!({ "type": "object" }));
        assert_eq!(list["cacheScope"] == "private" && list["ttlMs"] == 0, era == MODERN);
        assert_eq!(client.request("tools/list", json!({ "cursor": "x" }))["error"]["code"], -32602);
    });
}

#[test]
fn unknown_fields_and_long_numbers_reach_the_server() {
    in_each_pairing(|_, client, era| {
        let meta = if era == MODERN { envelope() } else { json!({}) };
        let meta = meta.to_string().replacen('{', r#"{"x/n":1.10,"#, 1).replace(",}", "}");
        let args = r#""arguments":{"z":12345678901234567890123,"a":-0.0}"#;
        client.write(format!(
            r#"{{"jsonrpc":"2.0","id":98765432109876543210,"method":"tools/call","params":{{"name":"echo",{args},"x-new":[1E+2],"_meta":{meta}}}}}"#
        ));
        let line = client.line();
        assert!(line.contains(r#""id":98765432109876543210,"#), "{line}");
        let answer: Value = serde_json::from_str(&line).unwrap();
        let seen = text(&answer["result"]);
        for kept in [args, r#""x-new":[1E+2]"#, r#""x/n":1.10"#] {
            assert!(seen.contains(kept), "{seen}");
        }
        assert!(!seen.contains("roots"), "{seen}");
    });
}

#[test]
fn a_result_passes_as_written_even_if_strict_parsing_would_reject_it() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let members = format!(
        r#""content":[{{"type":"text","text":"\ud83d","x":1}}],"structuredContent":{{"n":12345678901234567890123,"d":{deep},"k":1,"k":2}},"_meta":{{"a":1.10}},"x-new":null"#
    );
    in_each_pairing(|_, client, _| {
        client.start("reply", json!({ "result": format!("{{{members}}}") }));
        assert!(client.line().contains(&members));
        let error = client.request("tools/call", json!({ "name": "fail" }))["error"].take();
        assert_eq!(error, json!({ "code": 42, "message": "no: T-2", "data": { "x": 1 } }));
    });
}

#[test]
fn progress_comes_in_order_under_the_clients_token() {
    in_each_pairing(|_, client, _| {
        let meta = json!({ "progressToken": "t" });
        let call = json!({ "name": "progress", "arguments": { "steps": 200 }, "_meta": meta });
        assert_eq!(text(&client.request("tools/call", call)["result"]), "done");
        let expected =
            |step| json!({ "progressToken": "t", "progress": step, "message": "T-2", "x": 1 });
        let reports: Vec<_> = client.unclaimed.drain(..).map(|mut n| n["params"].take()).collect();
        assert_eq!(reports, (1..=200).map(expected).collect::<Vec<_>>());
        client.call("progress", json!({ "steps": 3 }));
        assert!(client.unclaimed.is_empty(), "progress that nobody asked for");
    });
}

#[test]
fn a_cancellation_reaches_the_server_and_the_log() {
    in_each_pairing(|project, client, _| {
        let id = client.start("hang", json!({}));
        let call = eventually(|| received(project, "a", "tools/call").pop());
        client.notify("notifications/cancelled", json!({ "requestId": id, "reason": "enough" }));
        let cancel = eventually(|| received(project, "a", "notifications/cancelled").pop());
        assert_eq!(cancel["params"], json!({ "requestId": call["id"], "reason": "enough" }));
        eventually(|| (logged(project, "outcome")[0]["outcome"] == "cancelled").then_some(()));
        text(&client.call("echo", json!({})));
        assert!(client.unclaimed.is_empty(), "a cancelled call gets no answer");
    });
}

#[test]
fn calls_run_at_the_same_time() {
    in_each_pairing(|_, client, _| {
        let ids: Vec<_> = (0..40).map(|_| client.start("gather", json!({ "count": 40 }))).collect();
        for id in ids {
            assert_eq!(text(&client.answer(&id)["result"]), "all here");
        }
    });
}

#[test]
fn a_servers_new_tool_is_announced() {
    in_each_pairing(|_, client, era| {
        let wanted =
            json!({ "notifications": { "toolsListChanged": true, "promptsListChanged": true } });
        let mut subscription = Value::Null;
        if era == MODERN {
            subscription = client.send("subscriptions/listen", wanted);
            let granted = client.notification("notifications/subscriptions/acknowledged");
            assert_eq!(granted["notifications"], json!({ "toolsListChanged": true }));
        }
        client.call("grow", json!({}));
        let change = client.notification("notifications/tools/list_changed");
        assert_eq!(change["_meta"]["io.modelcontextprotocol/subscriptionId"], subscription);
        assert!(client.tool_names().contains(&"grown".into()));
    });
}

#[test]
fn an_unannounced_tool_can_be_called() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    assert_denied(&client.call("grown", json!({})), "unknown tool 'grown'");
    client.call("grow", json!({ "quietly": true }));
    text(&client.call("grown", json!({})));
}

#[test]
fn a_servers_own_requests_are_answered_and_never_reach_the_client() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    client.notify("notifications/roots/list_changed", json!({}));
    assert!(text(&client.call("ask", json!({ "method": "ping" }))).contains(r#""result":{}"#));
    for method in ["roots/list", "sampling/createMessage", "elicitation/create"] {
        assert!(text(&client.call("ask", json!({ "method": method }))).contains("-32601"));
    }
    assert!(client.unclaimed.is_empty());
    let declared = received(&project, "a", "initialize")[0]["params"]["capabilities"].take();
    assert_eq!(declared, json!({ "elicitation": { "form": {}, "url": {} } }));
    assert!(received(&project, "a", "notifications/roots/list_changed").is_empty());
}

#[test]
fn a_modern_servers_rounds_are_the_gateways_own() {
    let project = Project::new(open_server("a", MODERN, ""));
    let mut client = Client::open(&project, MODERN, &[]);
    let call = json!({ "name": "resume", "inputResponses": { "x": {} }, "task": {} });
    assert_eq!(text(&client.request("tools/call", call)["result"]), "resumed");
    let first = received(&project, "a", "tools/call")[0]["params"].take();
    assert_eq!(
        first.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["name", "arguments", "_meta"]
    );

    let question =
        r#"{"resultType":"input_required","inputRequests":{"r":{"method":"roots/list"}}}"#;
    assert_failed(&client.call("reply", json!({ "result": question })), "asked for input");
}

#[test]
fn older_revisions_work_on_each_side() {
    let result = json!({ "content": [{ "type": "resource_link", "uri": "doc://a" }], "structuredContent": [1] });
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18"] {
        let project = Project::new(open_server("a", revision, ""));
        let mut client = Client::open(&project, revision, &[]);
        let got = client.call("reply", json!({ "result": result.to_string() }));
        let kind = if revision == "2025-06-18" { "resource_link" } else { "text" };
        assert_eq!(got["content"][0]["type"], kind);
        assert!(got.to_string().contains("doc://a") && got.get("structuredContent").is_none());
    }
}

#[test]
fn advertises_only_what_it_carries() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::spawn(&project, &[]);
    let only_tools = json!({ "tools": { "listChanged": true }, "logging": {} });
    let found = client.request("server/discover", json!({ "_meta": envelope() }))["result"].take();
    assert_eq!(
        (&found["capabilities"], &found["supportedVersions"]),
        (&only_tools, &json!([MODERN]))
    );
    let welcome =
        client.request("initialize", json!({ "protocolVersion": "1999-01-01" }))["result"].take();
    assert_eq!(
        (&welcome["capabilities"], &welcome["protocolVersion"]),
        (&only_tools, &json!(LEGACY))
    );
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
    for method in ["tasks/get", "Tools/Call"] {
        assert_eq!(client.request(method, json!({ "name": "echo" }))["error"]["code"], -32601);
    }

    let version = "io.modelcontextprotocol/protocolVersion";
    let mut call = json!({ "name": "echo", "_meta": { version: MODERN } });
    assert_eq!(client.request("tools/call", call.clone())["error"]["code"], -32602);
    call["_meta"][version] = "2099-01-01".into();
    let error = client.request("tools/call", call)["error"].take();
    assert_eq!((&error["code"], &error["data"]["supported"]), (&json!(-32022), &json!([MODERN])));
    assert_eq!(pluck(&logged(&project, "decision"), "decision"), ["deny", "deny"]);
}
