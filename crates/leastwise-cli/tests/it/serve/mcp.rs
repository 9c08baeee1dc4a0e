//! `/mcp`: profiles, sessions, headers, streams and the drain.

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::mcp_user::User;
use super::mock_provider::{Key, Provider};
use super::{Serving, eventually};
use crate::mcp::client::*;

pub fn tool(name: &str, args: Value) -> Value {
    json!({ "name": name, "arguments": args })
}

pub fn reaches_server(gate: &Serving, method: &str, times: usize) {
    eventually(method, || received(&gate.project, "a", method).len() == times);
}

fn echo() -> Value {
    tool("echo", json!({ "org": "x", "needed": "x" }))
}

#[test]
fn users_of_both_eras_share_one_server_and_act_as_themselves() {
    for theirs in [LEGACY, MODERN] {
        let gate = Serving::new(&open_server("a", theirs, ""));
        for (ours, flags) in [(LEGACY, "--user ana"), (MODERN, "--user bo")] {
            text(&User::new(&gate, ours, flags).call(echo()).ok()["result"]);
        }
        let decisions = logged(&gate.project, "decision");
        assert_eq!([0, 1].map(|n| &decisions[n]["principal"]["user"]), ["ana", "bo"]);
        assert_eq!(starts(&gate.project, "a").len(), 1);
        gate.get("/metrics").expect(200, r#"decisions_total{decision="allow",code="allowed"} 2"#);
        gate.get("/metrics").expect(200, "leastwise_mcp_sessions 1");
        assert_eq!(gate.connect().request("POST", "/mcp", &[], "{}").status, 401);
    }
}

#[test]
fn the_path_names_a_profile_unless_the_token_pins_another() {
    let profiles = "profiles.talk.tools = ['echo']\nprofiles.mute.tools = []\n";
    let gate = Serving::new(&format!("{profiles}{}", open_server("a", LEGACY, "")));
    let call = |flags, path| User { path, ..User::new(&gate, MODERN, flags) }.call(echo());
    text(&call("", "/mcp/talk").ok()["result"]);
    text(&call("--profile talk", "/mcp").ok()["result"]);
    assert_denied(&call("", "/mcp/mute").ok()["result"], "not in the profile");
    assert_denied(&call("", "/mcp").ok()["result"], "no profile");
    let mistyped = User { path: "/mcp/tlak", ..User::new(&gate, MODERN, "") };
    let listing = mistyped.start("tools/list", json!({})).answer().json();
    assert!(listing["error"]["message"].as_str().unwrap().contains("'mute', 'talk'"), "{listing}");
    call("--profile mute", "/mcp/talk").expect(403, "pinned");
}

#[test]
fn a_session_is_its_openers_alone_and_lends_no_scope() {
    let gate = Serving::new(&server("a", LEGACY, "tools.echo.scopes = ['talk']"));
    let ana = User::new(&gate, LEGACY, "--user ana --tenant acme --scope talk");
    let with = |flags| User { token: gate.token(flags), ..ana.clone() };
    for stranger in [with("--user bo --tenant acme"), with("--user ana --tenant globex")] {
        stranger.call(echo()).expect(404, "no such session");
        for verb in ["GET", "DELETE"] {
            stranger.send(verb, &[], json!({})).answer().expect(404, "no such session");
        }
    }
    assert_denied(&with("--user ana --tenant acme").call(echo()).ok()["result"], "scope");
    text(&ana.call(echo()).ok()["result"]);
}

#[test]
fn sessions_are_limited_for_each_user_and_end_with_their_calls() {
    let gate = Serving::new(&format!("limits.sessions = 1\n{}", open_server("a", LEGACY, "")));
    let ana = User::new(&gate, LEGACY, "--user ana");
    ana.initialize().expect(429, "sessions");
    User::new(&gate, LEGACY, "--user bo");

    let (mut stream, _call) = (ana.listen(), ana.start("tools/call", tool("hang", json!({}))));
    reaches_server(&gate, "tools/call", 1);
    assert_eq!(ana.send("DELETE", &[], json!({})).answer().status, 200);
    assert_eq!(stream.event(), None);
    reaches_server(&gate, "notifications/cancelled", 1);
    assert_eq!(ana.call(echo()).status, 404);
    ana.initialize().ok();
}

#[test]
fn a_header_that_disagrees_with_the_body_runs_nothing() {
    let gate = Serving::new(&open_server("a", MODERN, ""));
    let ana = User::new(&gate, MODERN, "");
    text(&ana.call(echo()).ok()["result"]);
    let params = json!({ "name": "notify", "arguments": { "method": "é" }, "_meta": envelope() });
    let post = |headers: &[_]| {
        let call = json!({ "id": 1, "method": "tools/call", "params": params });
        ana.send("POST", headers, call).answer()
    };
    let right = [
        ("MCP-Protocol-Version", MODERN),
        ("Mcp-Method", "tools/call"),
        ("Mcp-Name", "notify"),
        ("Mcp-Param-Method", "=?base64?w6k=?="),
    ];
    for (index, (name, _)) in right.into_iter().enumerate() {
        let mut without = right.to_vec();
        without.remove(index);
        post(&without).expect(400, "-32020");
        post(&[&without[..], &[(name, "echo")]].concat()).expect(400, "-32020");
        post(&[&right[..], &[(name, "echo")]].concat()).expect(400, "-32020");
    }
    assert_eq!(pluck(&logged(&gate.project, "decision"), "decision")[1..], ["deny"; 12]);
    assert_eq!(received(&gate.project, "a", "tools/call").len(), 1);
    text(&post(&right).ok()["result"]);
}

#[test]
fn an_unknown_revision_is_refused_on_every_request_and_none_means_2025_03_26() {
    let gate = Serving::new(&open_server("a", LEGACY, ""));
    let (ana, unknown) = (User::new(&gate, LEGACY, ""), [("MCP-Protocol-Version", "1999-01-01")]);
    for verb in ["POST", "GET", "DELETE"] {
        let message = json!({ "method": "notifications/initialized" });
        ana.send(verb, &unknown, message).answer().expect(400, "unsupported");
    }
    let result = json!({ "content": [{ "type": "resource_link", "uri": "doc://a" }] });
    let params = tool("reply", json!({ "result": result.to_string() }));
    let call = json!({ "id": 1, "method": "tools/call", "params": params });
    let kind = |user: &User| user.post(call.clone()).ok()["result"]["content"][0]["type"].clone();
    assert_eq!(kind(&ana), "resource_link");
    assert_eq!(kind(&User { session: None, ..ana }), "text");
}

#[test]
fn what_cannot_be_read_is_refused_and_recorded() {
    let gate = Serving::new(&open_server("a", LEGACY, ""));
    let post = |body: &str| gate.post("/mcp", &gate.token(""), body);
    let call = r#""jsonrpc":"2.0","method":"tools/call","params":{"name":"env""#;
    post(&format!(r#"[{{"id":1,{call}}}}}]"#)).expect(400, "batch");
    post(&format!("{{{call}}}}}")).expect(400, "needs an id");
    post(&format!(r#"{{"id":1,{call},"name":"crash"}}}}"#)).expect(200, "DENIED: ");
    post("{").expect(400, "-32700");
    assert_eq!(pluck(&logged(&gate.project, "decision"), "decision"), ["deny"; 4]);
    assert!(received(&gate.project, "a", "tools/call").is_empty());
}

#[test]
fn hanging_up_cancels_a_modern_call_and_only_a_notification_a_legacy_one() {
    let gate = Serving::new(&format!("limits.concurrent = 2\n{}", open_server("a", LEGACY, "")));
    let [ana, bo] = ["--user ana", "--user bo"].map(|flags| User::new(&gate, LEGACY, flags));
    let cy = User::new(&gate, MODERN, "--user cy");
    let calls = [&ana, &bo, &bo, &cy].map(|user| user.start("tools/call", tool("hang", json!({}))));
    reaches_server(&gate, "tools/call", 4);
    drop(calls);
    reaches_server(&gate, "notifications/cancelled", 1);
    bo.call(echo()).expect(429, "requests open");

    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(ana.post(cancel).status, 202);
    reaches_server(&gate, "notifications/cancelled", 2);
    eventually("two still run", || gate.get("/metrics").body.contains("requests_running 2"));
    eventually("both are recorded", || logged(&gate.project, "outcome")[1].is_object());
    assert_eq!(pluck(&logged(&gate.project, "outcome"), "outcome"), ["cancelled"; 2]);
}

#[test]
fn a_change_of_the_tools_reaches_the_streams_which_end_with_their_tokens() {
    let gate = Serving::new(&open_server("a", LEGACY, ""));
    for ours in [LEGACY, MODERN] {
        let mut brief = User::new(&gate, ours, "--ttl 4s").listen();
        while brief.event().is_some() {}
    }
    let users = [LEGACY, MODERN].map(|ours| User::new(&gate, ours, ""));
    let streams = users.each_ref().map(User::listen);
    users[0].call(tool("grow", json!({}))).ok();
    for mut stream in streams {
        assert_eq!(stream.event().unwrap()["method"], "notifications/tools/list_changed");
    }
}

#[test]
fn a_providers_token_is_challenged_for_a_missing_scope() {
    let key = Key::new("one");
    let provider = Provider::with(&[&key]);
    let tools = server("a", LEGACY, "tools.echo.scopes = ['talk']");
    let gate = Serving::new(&provider.policy(&format!("own_tokens = true\n{tools}")));
    let token = key.sign(&provider.claims(json!({ "scope": "read" })));
    let ana = User { token, ..User::new(&gate, MODERN, "") };
    let refused = ana.call(echo());
    refused.expect(403, "DENIED: ");
    let challenge = refused.header("www-authenticate");
    assert!(challenge.contains(r#"error="insufficient_scope", scope="read talk""#), "{challenge}");
    assert_eq!(pluck(&logged(&gate.project, "decision"), "code"), ["scope"]);
    assert_denied(&ana.call(tool("crash", json!({}))).ok()["result"], "unknown tool");
}

#[test]
fn a_drain_finishes_calls_ends_streams_and_leaves_no_server() {
    let mut gate = Serving::new(&open_server("a", &format!("{LEGACY} stubborn"), ""));
    let [ana, bo] = [LEGACY, MODERN].map(|ours| User::new(&gate, ours, ""));
    let streams = [ana.listen(), bo.listen()];
    let mut slow = bo.start("tools/call", tool("progress", json!({ "steps": 1, "ms": 1000 })));
    reaches_server(&gate, "tools/call", 1);
    gate.terminate();
    assert_eq!(text(&slow.answer().ok()["result"]), "done");
    let [mut session, mut subscription] = streams;
    assert_eq!(session.event(), None);
    assert_eq!(subscription.event().unwrap()["result"]["resultType"], "complete");
    drop((session, subscription, slow));
    assert_eq!(gate.exit_code(), Some(0));
    let server = Pid::from_raw(starts(&gate.project, "a")[0] as i32).unwrap();
    assert!(test_kill_process(server).is_err());
}

#[test]
fn a_decision_that_needs_a_folder_listed_is_made_in_full_and_recorded_once() {
    let tool_entry = server("a", LEGACY, "tools.env.args.command = 'shell'");
    let rules = "allow.read = ['.']\nallow.run = ['cat']\ndeny.read = ['**/*.key']\n";
    let gate = Serving::new(&format!("{rules}{tool_entry}"));
    gate.project.write("open/a.txt", "");
    gate.project.write("shut/a.key", "");
    let ana = User::new(&gate, MODERN, "");
    let run = |command| ana.call(tool("env", json!({ "command": command }))).ok()["result"].take();
    text(&run("cat open/*"));
    assert_denied(&run("cat shut/*"), "shut");
    assert_eq!(pluck(&logged(&gate.project, "decision"), "decision"), ["allow", "deny"]);
}
