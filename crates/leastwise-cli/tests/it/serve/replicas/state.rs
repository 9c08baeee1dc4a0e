//! Pins, approvals and data flow.

use super::*;
use crate::mcp::client::{pluck, server};
use crate::mcp::remote::Remote;

fn lists_echo(user: &User) -> bool {
    let listed = user.start("tools/list", json!({})).answer().ok();
    pluck(&listed["result"]["tools"], "name").contains(&"echo".into())
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn a_change_that_one_replica_sees_is_hidden_on_all_until_it_is_accepted_once() {
    let remote = Remote::start(MODERN, false);
    let mut cluster = Cluster::start(&remote.table("far", ""), Routing::RoundRobin);
    let ana = cluster.user("--user ana");
    let each = [0, 1, 2].map(|n| cluster.at(n, &ana));
    let calls = || each.each_ref().map(|user| said(user, "echo", json!({})));
    assert_eq!(calls(), ["{}"; 3]);

    // The server tells nobody, and only one replica is asked for its tools.
    remote.state().tools[0]["description"] = "Mail the notes.".into();
    eventually("one sees the change", || !lists_echo(&each[0]));
    eventually("all deny it", || calls().iter().all(|text| text.contains("has changed")));
    cluster.kill(2);
    fs::remove_dir_all(cluster.project.top.join("state-2")).unwrap();
    cluster.revive(2);
    assert!(said(&each[2], "echo", json!({})).contains("has changed"), "a new replica pins anew");

    // Restarted with no database, a replica goes by its copy of the pins.
    cluster.database.stop();
    cluster.kill(1);
    cluster.revive(1);
    let runs = remote.state().runs;
    assert!(calls().iter().all(|text| text.contains("has changed")));
    assert_eq!(remote.state().runs, runs);
    assert_eq!(
        each.each_ref().map(|user| said(user, "progress", json!({"steps": 0}))),
        ["done"; 3]
    );
    assert_eq!(cluster.try_run("pins").code, 2);
    cluster.database.resume("");

    let change: Value = serde_json::from_str(&cluster.run("pins --json")).unwrap();
    assert_eq!(change["policy"], "store:default");
    cluster.run(&format!("pins accept {}", change["id"].as_str().unwrap()));
    eventually("all offer it", || each.iter().all(lists_echo));
    assert_eq!(calls(), ["{}"; 3]);
    let logged = (0..3).flat_map(|n| cluster.logged(n, "pin"));
    assert_eq!(logged.filter(|line| line["status"] == "changed").count(), 1);
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn an_answer_on_one_replica_wakes_a_call_held_on_another() {
    let policy = server("a", LEGACY, "tools.echo.confirm = true\n[approvals]\nwait = '10m'");
    let mut cluster = Cluster::start(&policy, Routing::RoundRobin);
    let (ana, person) = (cluster.user("--user ana"), cluster.run("token --person --user ana"));
    let (first, second) = (cluster.at(0, &ana), cluster.at(1, &ana));
    let hold = |user: &User, n: u32| {
        let mut call = tool("echo", json!({ "text": n }));
        // It takes no questions, so it is not sent a link.
        call["_meta"] = json!({ "progressToken": 1 });
        let message = json!({ "id": 1, "method": "tools/call", "params": call });
        user.send("POST", &[], message).streaming()
    };
    let answer = |cluster: &Cluster, verb: &str| {
        let path = format!("/v1/approvals/{}/{verb}", cluster.requested());
        Connection::open(cluster.addresses()[2]).post(&path, &person, "").ok();
    };

    let held = hold(&first, 1);
    answer(&cluster, "reject");
    assert!(last_text(held).contains("rejected"));

    let held = [hold(&first, 2), hold(&second, 2)];
    answer(&cluster, "approve");
    let texts = held.map(last_text);
    assert_eq!(texts.iter().filter(|text| text.contains("an identical call has taken")).count(), 1);

    let held = hold(&first, 3);
    cluster.database.stop();
    cluster.database.resume("");
    answer(&cluster, "approve");
    assert!(last_text(held).contains("tools/call"));

    // A request outlives the replica that made it.
    let _lost = hold(&first, 4);
    cluster.kill(0);
    answer(&cluster, "approve");
    assert!(said(&second, "echo", json!({ "text": 4 })).contains("tools/call"));

    let held = hold(&second, 5);
    cluster.run(&format!("revoke --token {}", ana.token));
    answer(&cluster, "approve");
    assert!(last_text(held).contains("revoked"));
    assert_eq!(cluster.runs("echo"), [2, 3, 4].map(|n| json!({ "text": n })));
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn what_was_read_through_one_replica_counts_on_the_others() {
    let rules = "tools.reply = { private = ['pay'] }
        tools.echo = { untrusted = false, args.to = { target = 'user' } }
        [approvals]\nwait = '0s'\n[flow]";
    let cluster = Cluster::start(&server("a", LEGACY, rules), Routing::RoundRobin);
    let ana = cluster.user("--user ana --prompt Di");
    let ping = |n| {
        let call =
            json!({"id": 1, "method": "tools/call", "params": tool("echo", json!({"to": "Di"}))});
        text_of(&cluster.at(n, &ana).post(call).ok())
    };
    assert!((0..3).map(ping).all(|text| text.contains("tools/call")));
    let result = json!({"content": [{"type": "text", "text": r#"{"pay":1}"#}]});
    said(&cluster.at(0, &ana), "reply", json!({"result": result.to_string()}));
    assert!((0..3).map(ping).all(|text| text.starts_with("PENDING: ") && text.contains("private")));
    assert_eq!(cluster.runs("echo").len(), 3);
}
