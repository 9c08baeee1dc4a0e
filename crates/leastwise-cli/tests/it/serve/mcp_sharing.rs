//! What a shared server says about one user's call reaches no other user.

use serde_json::json;

use super::Serving;
use super::mcp::{reaches_server, tool};
use super::mcp_user::User;
use crate::mcp::asking::{accepted, notify, question, retry};
use crate::mcp::client::*;

fn two(gate: &Serving, revision: &str) -> [User; 2] {
    ["--user ana --scope s", "--user bo --scope s"].map(|flags| User::new(gate, revision, flags))
}

#[test]
fn progress_under_the_same_token_stays_with_its_call() {
    let gate = Serving::new(&open_server("a", LEGACY, ""));
    let [ana, bo] = two(&gate, MODERN);
    let calls = [(ana, 2), (bo, 5)].map(|(user, steps)| {
        let mut call = tool("progress", json!({ "steps": steps, "ms": 20 }));
        call["_meta"] = json!({ "progressToken": "same" });
        (user.start("tools/call", call), steps)
    });
    for (call, steps) in calls {
        let mut stream = call.streaming();
        for step in 1..=steps {
            let report = stream.event().unwrap()["params"].take();
            assert!(report["progress"] == step && report["progressToken"] == "same", "{report}");
        }
        assert_eq!(text(&stream.event().unwrap()["result"]), "done");
        assert_eq!(stream.event(), None);
    }
}

#[test]
fn only_the_session_that_was_asked_can_answer() {
    for theirs in [LEGACY, MODERN] {
        let gate = Serving::new(&open_server("a", theirs, ""));
        let [ana, bo] = two(&gate, LEGACY);
        let mut stream = ana.start("tools/call", question()).streaming();
        let id = stream.event().unwrap()["id"].take();
        bo.post(json!({ "id": id, "result": { "action": "decline" } }));
        assert_eq!(ana.post(json!({ "id": id, "result": accepted() })).status, 202);
        assert!(text(&stream.event().unwrap()["result"]).contains("teal"));
    }
}

#[test]
fn a_state_serves_once_and_only_its_own_user_and_request() {
    for theirs in [LEGACY, MODERN] {
        let gate = Serving::new(&open_server("a", theirs, ""));
        let [ana, bo] = two(&gate, MODERN);
        let right = retry(&ana.call(question()).ok()["result"]);
        let [mut forged, mut other_args, mut other_tool] = [(); 3].map(|()| right.clone());
        forged["requestState"] = "half".into();
        other_args["arguments"]["more"] = 1.into();
        other_tool["name"] = "env".into();
        let narrower = User::new(&gate, MODERN, "--user ana");
        for (user, call) in [(&bo, &right), (&narrower, &right)]
            .into_iter()
            .chain([&forged, &other_args, &other_tool].map(|call| (&ana, call)))
        {
            user.call(call.clone()).expect(400, "requestState");
        }
        assert!(text(&ana.call(right.clone()).ok()["result"]).contains("teal"));
        ana.call(right).expect(400, "requestState");
        assert_eq!(pluck(&logged(&gate.project, "decision"), "decision")[1..], ["deny"; 6]);
    }
}

#[test]
fn a_question_that_could_be_anothers_reaches_nobody() {
    let gate = Serving::new(&open_server("a", LEGACY, ""));
    let [ana, bo] = two(&gate, MODERN);
    for user in [&ana, &bo] {
        let asked = user.call(question()).ok()["result"].take();
        assert!(text(&user.call(retry(&asked)).ok()["result"]).contains("teal"));
    }
    let open = bo.start("tools/call", tool("hang", json!({})));
    reaches_server(&gate, "tools/call", 3);
    assert!(text(&ana.call(question()).ok()["result"]).contains("cannot tell whose"));
    // The server may not have stopped working on it.
    drop(open);
    reaches_server(&gate, "notifications/cancelled", 1);
    assert!(text(&ana.call(question()).ok()["result"]).contains("cannot tell whose"));
}

#[test]
fn a_pipes_log_reaches_nobody_once_it_has_served_two_users() {
    let gate = Serving::new(&open_server("a", LEGACY, ""));
    let [ana, bo] = two(&gate, MODERN);
    let mut log = notify("notifications/message", json!({ "level": "error", "data": "private" }));
    log["_meta"] = json!({ "io.modelcontextprotocol/logLevel": "debug" });
    let mut stream = ana.start("tools/call", log.clone()).streaming();
    assert_eq!(stream.event().unwrap()["params"]["data"], "private");
    for user in [bo, ana] {
        assert_eq!(text(&user.call(log.clone()).ok()["result"]), "sent");
    }
}
