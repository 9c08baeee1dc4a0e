//! Sessions and retries that reach another replica than the one which knows them.

use super::*;
use crate::mcp::asking::{accepted, question, retry};
use crate::mcp::client::{open_server, server};

fn open_session(user: &User, capabilities: Value) -> User {
    let hello = json!({ "protocolVersion": LEGACY, "capabilities": capabilities });
    let welcome = user.post(json!({ "id": 0, "method": "initialize", "params": hello }));
    User { session: Some(welcome.header("mcp-session-id").into()), ..user.clone() }
}

/// Sorted, as nginx may be anywhere in its round.
fn thrice(mut request: impl FnMut() -> u16) -> [u16; 3] {
    let mut statuses = [(); 3].map(|()| request());
    statuses.sort_unstable();
    statuses
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn round_robin_serves_a_legacy_session_unless_it_needs_its_own_replica() {
    let cluster = Cluster::start(&open_server("a", LEGACY, ""), Routing::RoundRobin);
    let ana = cluster.user("--user ana");
    let plain = open_session(&ana, json!({}));
    let sent = |message: Value| thrice(|| plain.post(message.clone()).status);
    assert_eq!(sent(json!({ "method": "notifications/initialized" })), [202; 3]);
    (0..3).for_each(|_| assert!(said(&plain, "echo", json!({})).contains("tools/call")));
    assert!((0..3).all(|n| cluster.logged(n, "decision").len() == 1));

    let level = json!({ "id": 2, "method": "logging/setLevel", "params": { "level": "info" } });
    assert_eq!(sent(level), [200, 404, 404]);
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(sent(cancel), [202, 404, 404]);
    for verb in ["GET", "DELETE"] {
        assert_eq!(thrice(|| plain.send(verb, &[], json!({})).answer().status), [200, 405, 405]);
    }

    let asking = open_session(&ana, json!({ "elicitation": {} }));
    assert_eq!(thrice(|| asking.call(tool("env", json!({}))).status), [200, 404, 404]);
    assert_eq!(cluster.runs("env").len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn the_deployed_routing_keeps_each_session_on_its_replica() {
    let mut cluster = Cluster::start(&open_server("a", MODERN, ""), Routing::AsDeployed);
    let ana = cluster.user("--user ana");
    let home = |cluster: &Cluster| {
        (0..3).find(|n| cluster.metrics(*n).contains("leastwise_mcp_sessions 1")).unwrap()
    };
    let mut asking = open_session(&ana, json!({ "elicitation": {} }));
    asking.token = cluster.run("token --user ana");
    for _ in 0..10 {
        let mut stream = asking.start("tools/call", question()).streaming();
        let id = stream.event().unwrap()["id"].take();
        assert_eq!(asking.post(json!({ "id": id, "result": accepted() })).status, 202);
        assert!(last_text(stream).contains("teal"));
    }
    let lost = home(&cluster);
    cluster.kill(lost);
    // nginx may first try a connection that it had kept.
    eventually("the client is told to start again", || status(&asking) == 404);
    cluster.revive(lost);

    let plain = open_session(&ana, json!({}));
    cluster.kill(home(&cluster));
    eventually("another replica serves it", || status(&plain) == 200);
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn a_retry_finds_its_call_once_from_any_replica() {
    let policy = open_server("a", LEGACY, "");
    let mut cluster = Cluster::start(&policy, Routing::RoundRobin);
    let (ana, bo) = (cluster.user("--user ana"), cluster.user("--user bo"));
    let mut blank = retry(&ana.call(question()).ok()["result"]);
    blank["inputResponses"] = json!({});
    let asked_again = ana.call(blank).ok()["result"].take();
    assert_eq!(asked_again["resultType"], "input_required");
    let right = retry(&asked_again);
    let mut other_args = right.clone();
    other_args["arguments"]["more"] = 1.into();
    for (user, call) in [(&bo, &right), (&ana, &other_args)] {
        (0..3).for_each(|_| user.call(call.clone()).expect(400, "for another request"));
    }
    let racers = [0, 1, 2].map(|n| cluster.at(n, &ana).start("tools/call", right.clone()));
    let mut answers = racers.map(|mut racer| racer.answer());
    answers.sort_by_key(|answer| answer.status);
    assert!(text_of(&answers[0].ok()).contains("teal"));
    answers[1..].iter().for_each(|answer| answer.expect(400, "spent"));
    assert_eq!(cluster.runs("ask").len(), 1);

    let (holder, other) = (cluster.at(0, &ana), cluster.at(1, &ana));
    let right = retry(&holder.call(question()).ok()["result"]);
    let mut large = right.clone();
    large["inputResponses"]["more"] = "x".repeat(1 << 20).into();
    other.call(large).expect(400, "over 1 MiB");
    let result = other.call(right).ok();
    assert!(text_of(&result).contains("teal") && result["result"]["resultType"] == "complete");

    let orphan = retry(&holder.call(question()).ok()["result"]);
    cluster.kill(0);
    other.call(orphan).expect(400, "does not answer");
    assert_eq!(cluster.logged(1, "decision").last().unwrap()["decision"], "deny");
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn a_held_call_is_followed_and_left_through_another_replica() {
    let rules = "tools.echo.confirm = true\n[approvals]\nwait = '10m'\nforms = true";
    let cluster = Cluster::start(&server("a", LEGACY, rules), Routing::RoundRobin);
    let ana = cluster.user("--user ana");
    let dismiss = |n: u32| {
        let mut call = tool("echo", json!({ "text": n }));
        call["_meta"] = json!({ "progressToken": "first" });
        let asked = cluster.at(0, &ana).call(call.clone()).ok()["result"].take();
        let (key, _) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
        call["requestState"] = asked["requestState"].clone();
        call["inputResponses"] = json!({ key: { "action": "cancel" } });
        call["_meta"] = json!({ "progressToken": "second" });
        let mut stream = cluster.at(1, &ana).start("tools/call", call).streaming();
        assert_eq!(stream.event().unwrap()["params"]["progressToken"], "second");
        stream
    };
    let held = dismiss(1);
    cluster.database.stop();
    cluster.database.resume("");
    cluster.run(&format!("approve {}", cluster.requested()));
    assert!(last_text(held).contains("tools/call"));

    let held = dismiss(2);
    assert!(cluster.metrics(0).contains("leastwise_mcp_calls_held 1"));
    drop(held);
    eventually("the call ends", || cluster.metrics(0).contains("leastwise_mcp_calls_held 0"));
    cluster.run(&format!("approve {}", cluster.requested()));
    assert_eq!(cluster.runs("echo"), [json!({ "text": 1 })]);
}
