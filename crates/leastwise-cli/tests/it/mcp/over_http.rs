//! Servers behind a `url`.

use std::net::TcpListener;

use serde_json::json;

use super::client::*;
use super::remote::Remote;
use crate::project::Project;

#[test]
fn every_pairing_is_served_in_json_and_in_events() {
    for ((revision, behind), streams) in PAIRINGS.into_iter().flat_map(|p| [(p, false), (p, true)])
    {
        let remote = Remote::start(behind, streams);
        let project = Project::new(remote.table("far", "prefix = 'far_'"));
        let mut client = Client::open(&project, revision, &[]);
        assert!(client.tool_names().contains(&"far_echo".into()));
        for _ in 0..20 {
            assert_eq!(text(&client.call("far_echo", json!({ "a": "é\n" }))), r#"{"a":"é\n"}"#);
        }
        let mut connections: Vec<_> =
            remote.seen("tools/call").iter().map(|s| s.connection).collect();
        connections.sort();
        connections.dedup();
        assert!(connections.len() < 10, "connections are not kept alive");

        let params = json!({
            "name": "far_progress", "arguments": { "steps": 600 }, "_meta": { "progressToken": "t" },
        });
        assert_eq!(text(&client.request("tools/call", params)["result"]), "done");
        for step in 1..=600 {
            let progress = client.notification("notifications/progress");
            assert_eq!(progress, json!({ "progressToken": "t", "progress": step }));
        }
        client.close();
        assert_eq!(remote.seen("DELETE").len(), usize::from(behind == LEGACY));
    }
}

#[test]
fn modern_headers_repeat_the_body_as_it_was_judged() {
    let remote = Remote::start(MODERN, false);
    let mirrored = |name| json!({ "x-mcp-header": name });
    let properties = json!({
        "org": mirrored("Org"), "note": mirrored("Note"), "gone": mirrored("Gone"),
        "deep": { "properties": { "n": mirrored("N"), "on": mirrored("On") } },
    });
    remote.offer(json!({ "name": "echo", "inputSchema": { "properties": properties } }));
    let declared = "args = { org = { bind = 'tenant' }, note = 'any', gone = 'any', deep = 'any' }";
    let project =
        Project::new(remote.table("far", &format!("prefix = 'x_'\ntools.echo.{declared}")));
    let mut client = Client::open(&project, LEGACY, &["--tenant", "acme"]);
    let args = json!({ "note": "a\r\nb: c", "gone": null, "deep": { "n": 7, "on": true } });
    text(&client.call("x_echo", args));
    let mut sent: Vec<_> = remote.seen("tools/call").remove(0).headers.into_iter().collect();
    sent.retain(|(name, _)| name.starts_with("mcp-"));
    sent.sort();
    let expected = json!([
        ["mcp-method", "tools/call"],
        ["mcp-name", "echo"],
        ["mcp-param-n", "7"],
        ["mcp-param-note", "=?base64?YQ0KYjogYw==?="],
        ["mcp-param-on", "true"],
        ["mcp-param-org", "acme"],
        ["mcp-protocol-version", MODERN],
    ]);
    assert_eq!(json!(sent), expected);
}

#[test]
fn a_forgotten_session_is_replaced_and_each_call_runs_once() {
    let remote = Remote::start(LEGACY, false);
    let project = Project::new(remote.table("far", ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    text(&client.call("echo", json!({})));
    remote.state().sessions.clear();
    let calls: Vec<_> = (0..10).map(|_| client.start("echo", json!({}))).collect();
    calls.iter().for_each(|id| assert_eq!(text(&client.answer(id)["result"]), "{}"));
    assert_eq!((remote.seen("initialize").len(), remote.state().runs), (2, 11));

    // This 404 is the tool's own.
    let body = r#"{"id":$ID,"error":{"code":4,"message":"no such session"}}"#;
    let id = client.start("raw", json!({ "response": format!("HTTP/1.1 404 X\r\n\r\n{body}") }));
    assert_eq!(client.answer(&id)["error"]["code"], 4);
    assert_eq!(remote.state().runs, 12);

    // What was judged against the old session's tool is not sent to a different one.
    remote.state().sessions.clear();
    remote.state().tools[0]["description"] = "new".into();
    assert_failed(&client.call("echo", json!({})), "Nothing was run: the tool 'echo'");
    assert_eq!(remote.state().runs, 12);
}

#[test]
fn a_legacy_stream_is_taken_up_again_and_its_requests_are_answered() {
    let remote = Remote::start(LEGACY, true);
    let project = Project::new(remote.table("far", ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    assert_eq!(text(&client.call("interrupt", json!({}))), "late");
    assert_eq!(remote.state().runs, 1);
    assert!(text(&client.call("ping", json!({}))).contains(r#""result":{}"#));
}

#[test]
fn each_era_is_cancelled_in_its_own_way_and_announces_changes() {
    for behind in [LEGACY, MODERN] {
        let remote = Remote::start(behind, true);
        let project = Project::new(remote.table("far", ""));
        let mut client = Client::open(&project, LEGACY, &[]);
        let id = client.start("hang", json!({}));
        let call = eventually(|| remote.seen("tools/call").pop());
        client.notify("notifications/cancelled", json!({ "requestId": id }));
        eventually(|| (remote.state().hang_ups == 1).then_some(()));

        eventually(|| remote.state().listeners.first().map(drop));
        remote.offer(json!({ "name": "added" }));
        client.notification("notifications/tools/list_changed");
        // A change made while the stream was down is found when it is back.
        let listener = remote.state().listeners.remove(0);
        remote.offer(json!({ "name": "missed" }));
        listener.shutdown(std::net::Shutdown::Both).unwrap();
        client.notification("notifications/tools/list_changed");
        client.close();

        let told = remote.seen("notifications/cancelled");
        let told: Vec<_> = told.iter().map(|seen| &seen.body["params"]["requestId"]).collect();
        assert_eq!(told, if behind == LEGACY { vec![&call.body["id"]] } else { vec![] });
    }
}

#[test]
fn a_bad_answer_fails_its_own_call_and_no_other() {
    let (remote, elsewhere) = (Remote::start(MODERN, false), Remote::start(MODERN, false));
    let project = Project::new(remote.table("far", ""));
    let mut client = Client::open(&project, MODERN, &[]);
    let waiting = client.start("hang", json!({}));
    let other = eventually(|| remote.seen("tools/call").pop()).body["id"].take();
    let events = "200 OK\r\nContent-Type: text/event-stream\r\n\r\n";
    let cases = [
        ("nonsense".into(), "gave no answer"),
        ("200 OK\r\n\r\n<html>".into(), "not valid JSON"),
        ("202 Accepted\r\n\r\n".into(), "not valid JSON"),
        ("200 OK\r\nContent-Length: 50\r\n\r\n{".into(), "gave no usable answer"),
        ("200 OK\r\nContent-Length: 99999999\r\n\r\n".into(), "larger than 64 MiB"),
        ("200 OK\r\n\r\n{\"id\":$ID}".into(), "sent an empty answer"),
        (format!("200 OK\r\n\r\n{{\"id\":{other},\"result\":{{}}}}"), "other than an answer"),
        (format!("{events}data: {{\"id\":{other},\"result\":{{}}}}\n\n"), "hung up before"),
        (format!("{events}id: 7\ndata: noise\n\n"), "hung up before"),
        ("502 X\r\n\r\ndown\x1b[2J".into(), r"502 Bad Gateway: 'down\u{1b}[2J'"),
        (format!("307 X\r\nLocation: {}\r\n\r\n", elsewhere.url), "redirects are not followed"),
    ];
    for (response, cause) in &cases {
        let response = format!("HTTP/1.1 {response}");
        assert_failed(&client.call("raw", json!({ "response": response })), cause);
    }
    assert_eq!((remote.state().runs, elsewhere.state().seen.len()), (1 + cases.len(), 0));
    assert!(client.unclaimed.iter().all(|message| message["id"] != waiting));
    text(&client.call("echo", json!({})));
}

#[test]
fn a_server_that_hangs_or_babbles_is_timed_out() {
    let remote = Remote::start(LEGACY, true);
    let project = Project::new(remote.table("far", "timeout = '1s'"));
    let mut client = Client::open(&project, LEGACY, &[]);
    let noise = ["data: {\"method\":\"x\"}\n\n", "data: x\n\n", ": alive\n"];
    let mut calls: Vec<_> = noise.map(|text| client.start("flood", json!({ "text": text }))).into();
    calls.push(client.start("hang", json!({})));
    for id in calls {
        assert_failed(&client.answer(&id)["result"], "did not answer within 1s");
    }
}

#[test]
fn a_server_that_fails_at_first_is_used_as_soon_as_it_is_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let project = Project::new(format!("[servers.far]\nurl = '{url}'\ntools.echo = {{}}"));
    let mut client = Client::open(&project, LEGACY, &[]);
    let id = client.start("echo", json!({}));
    listener.set_nonblocking(true).unwrap();
    eventually(|| {
        drop(listener.accept());
        logged(&project, "outcome").get(0).map(drop)
    });
    assert_failed(&client.answer(&id)["result"], "The server 'far' gave no answer");
    listener.set_nonblocking(false).unwrap();
    Remote::on(listener, MODERN, false);
    text(&client.call("echo", json!({})));
}

#[test]
fn a_credential_goes_to_its_own_server_and_is_fetched_anew_when_refused() {
    let (remote, other) = (Remote::start(LEGACY, false), Remote::start(MODERN, false));
    let project = Project::new(format!(
        "[secrets]\nkey = {{ command = ['cat', 'key.txt'] }}\n{}{}",
        remote.table("far", "headers = { Authorization = 'Bearer {secrets.key}' }"),
        other.table("other", "prefix = 'other_'"),
    ));
    project.write("key.txt", "first-dummy-key");
    let mut client = Client::open(&project, LEGACY, &[]);
    text(&client.call("echo", json!({})));
    text(&client.call("other_echo", json!({})));
    remote.state().revoked = Some("Bearer first-dummy-key".into());
    assert_failed(&client.call("echo", json!({})), "401 Unauthorized: 'No'; nothing was run");
    project.write("key.txt", "second-dummy-key");
    text(&client.call("echo", json!({})));
    assert_eq!(remote.state().runs, 2);
    assert!(remote.state().seen.iter().all(|seen| seen.headers.contains_key("authorization")));
    assert!(other.state().seen.iter().all(|seen| !seen.headers.contains_key("authorization")));
}

#[test]
fn a_tools_own_error_about_a_session_does_not_run_it_twice() {
    for behind in [LEGACY, MODERN] {
        let remote = Remote::start(behind, false);
        let project = Project::new(remote.table("far", ""));
        let mut client = Client::open(&project, LEGACY, &[]);
        let response =
            crate::web::response("400 X", r#"{"error":"checkout session already paid"}"#);
        assert_failed(&client.call("raw", json!({ "response": response })), "already paid");
        assert_eq!(remote.state().runs, 1);
    }
}

#[test]
fn a_list_ends_at_a_cursor_that_repeats_and_a_slow_one_still_shows_a_change() {
    let remote = Remote::start(MODERN, false);
    remote.state().last_cursor = Some("");
    let project = Project::new(remote.table("far", ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    text(&client.call("echo", json!({})));
    remote.state().list_pause = std::time::Duration::from_millis(700);
    remote.state().tools[0]["description"] = json!("Other.");
    client.request("tools/list", json!({}));
    eventually(|| project.run(&["pins"]).out.contains("Other.").then_some(()));
}
