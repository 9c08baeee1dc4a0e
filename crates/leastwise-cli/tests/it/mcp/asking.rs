//! Elicitation, logging, completion and subscriptions to resources.

use serde_json::{Value, json};

use super::client::*;
use crate::project::Project;

pub fn question() -> Value {
    let params = json!({ "message": "Which?", "requestedSchema": { "type": "object" } });
    json!({ "name": "ask", "arguments": { "method": "elicitation/create", "params": params } })
}

pub fn accepted() -> Value {
    json!({ "action": "accept", "content": { "colour": "teal" }, "smuggled": 1 })
}

/// `question` again, with the answer to the result that it got.
pub fn retry(asked: &Value) -> Value {
    let (key, _) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
    let mut call = question();
    call["requestState"] = asked["requestState"].clone();
    call["inputResponses"] = json!({ key: accepted() });
    call
}

pub fn notify(method: &str, params: Value) -> Value {
    json!({ "name": "notify", "arguments": { "method": method, "params": params } })
}

fn able<'a>(project: &'a Project, revision: &str) -> Client<'a> {
    let mut client = Client::open(project, revision, &["--tenant", "acme"]);
    if revision == LEGACY {
        let hello = json!({ "protocolVersion": LEGACY, "capabilities": { "elicitation": {} } });
        client.request("initialize", hello);
    }
    client
}

#[test]
fn a_question_is_answered_in_every_pairing_under_one_decision() {
    for (ours, theirs) in PAIRINGS {
        let project = Project::new(open_server("a", theirs, ""));
        let mut client = able(&project, ours);
        let id = client.send("tools/call", question());
        let answer = if ours == LEGACY {
            let asked: Value = serde_json::from_str(&client.line()).unwrap();
            assert_eq!(asked["params"], question()["arguments"]["params"]);
            let answer = json!({ "jsonrpc": "2.0", "id": asked["id"], "result": accepted() });
            client.write(answer.to_string());
            client.answer(&id)
        } else {
            let asked = client.answer(&id)["result"].take();
            assert!(asked.to_string().contains("Which?") && !asked.to_string().contains("half"));
            client.request("tools/call", retry(&asked))
        };
        let heard = text(&answer["result"]);
        assert!(heard.contains("teal") && !heard.contains("smuggled"), "{ours} {theirs}: {heard}");
        assert_eq!(pluck(&logged(&project, "decision"), "decision"), ["allow"]);
        client.close();
    }
}

#[test]
fn a_missing_answer_is_asked_for_again_and_an_edit_of_the_policy_ends_the_call() {
    let policy = open_server("a", MODERN, "");
    let project = Project::new(&policy);
    let mut client = able(&project, MODERN);
    let first = client.request("tools/call", question())["result"].take();
    let mut blank = retry(&first);
    blank["inputResponses"] = json!({ "q": 7 });
    let second = client.request("tools/call", blank)["result"].take();
    assert_eq!(second["inputRequests"], first["inputRequests"]);

    project.write("leastwise.toml", format!("deny.read = ['x']\n{policy}"));
    let refused = client.request("tools/call", retry(&second));
    assert!(refused["error"]["message"].as_str().unwrap().contains("policy changed"), "{refused}");
    assert_eq!(received(&project, "a", "tools/call").len(), 1);
    eventually(|| (logged(&project, "outcome")[0]["outcome"] == "cancelled").then_some(()));
}

#[test]
fn an_open_question_does_not_keep_the_gateway_running() {
    for (ours, theirs) in PAIRINGS {
        let project = Project::new(open_server("a", theirs, ""));
        let mut client = able(&project, ours);
        client.send("tools/call", question());
        assert!(client.line().contains("Which?"));
        client.close();
        assert_eq!(logged(&project, "outcome").as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_call_whose_result_is_filtered_can_neither_ask_nor_log() {
    let filtered = "tools.ask.returns.items = { record = 'row' }
        tools.notify.returns.items = { record = 'row' }
        tools.read_ticket.args.ticket_id = { record = 'row' }
        [records.row]\nlookup = 'read_ticket'\ntenant = 'tenant'";
    for theirs in [LEGACY, MODERN] {
        let project = Project::new(server("a", theirs, filtered));
        let mut client = able(&project, LEGACY);
        client.request("logging/setLevel", json!({ "level": "debug" }));
        let log = notify("notifications/message", json!({ "level": "error", "data": "a row" }));
        for call in [question(), log] {
            assert_eq!(client.request("tools/call", call)["result"]["isError"], true);
        }
        assert_eq!(received(&project, "a", "tools/call").len(), 2);
        assert_eq!(client.unclaimed, [Value::Null; 0]);
    }
}

#[test]
fn log_messages_pass_from_the_level_asked_for() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    let log = |level: &str| notify("notifications/message", json!({ "level": level, "data": 1 }));
    client.request("tools/call", log("alert"));
    client.request("logging/setLevel", json!({ "level": "warning" }));
    client.request("tools/call", log("info"));
    client.request("tools/call", log("error"));
    assert_eq!(client.notification("notifications/message")["level"], "error");
    assert!(client.unclaimed.is_empty());
}

#[test]
fn completion_is_only_for_what_the_policy_lists() {
    let project = Project::new(server("a", LEGACY, "prefix = 'a_'\nprompts = ['greet']"));
    let mut client = Client::open(&project, LEGACY, &[]);
    let mut complete = |name: &str| {
        let (prompt, argument) = (json!({ "type": "ref/prompt", "name": name }), json!({}));
        client.request("completion/complete", json!({ "ref": prompt, "argument": argument }))
    };
    assert_eq!(complete("a_greet")["result"]["completion"]["values"], json!(["greet"]));
    assert_eq!(complete("a_hidden")["error"]["code"], -32602);
    assert_eq!(pluck(&logged(&project, "decision"), "decision"), ["allow", "deny"]);
}

#[test]
fn updates_pass_for_listed_resources_that_were_subscribed_to() {
    for (ours, theirs) in PAIRINGS {
        let project = Project::new(open_server("a", theirs, "resources = ['doc://open/*']"));
        let mut client = Client::open(&project, ours, &[]);
        if ours == LEGACY {
            let mut subscribe = |uri| client.request("resources/subscribe", json!({ "uri": uri }));
            assert_eq!(subscribe("doc://open/a")["result"], json!({}));
            assert_eq!(subscribe("doc://shut")["error"]["code"], -32602);
        } else {
            let wanted = json!({ "resourceSubscriptions": ["doc://open/a", "doc://shut"] });
            client.send("subscriptions/listen", json!({ "notifications": wanted }));
            let granted = client.notification("notifications/subscriptions/acknowledged");
            assert_eq!(granted["notifications"]["resourceSubscriptions"], json!(["doc://open/a"]));
        }
        let updated = "notifications/resources/updated";
        for uri in ["doc://shut", "doc://open/b", "doc://open/a"] {
            client.request("tools/call", notify(updated, json!({ "uri": uri })));
        }
        assert_eq!(client.notification(updated)["uri"], "doc://open/a");
        let asked = if theirs == LEGACY { "resources/subscribe" } else { "subscriptions/listen" };
        let asked = json!(received(&project, "a", asked)).to_string();
        assert!(asked.contains("doc://open/a") && !asked.contains("shut"), "{asked}");
    }
}
