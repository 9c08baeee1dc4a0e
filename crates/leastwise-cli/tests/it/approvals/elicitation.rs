//! Asking through the client: a link to the console, or a form where the policy opts in.

use super::*;

const FORMS: &str = "wait = '10m'\nforms = true";

fn able<'a>(project: &'a Project, modes: Value) -> Client<'a> {
    let mut client = Client::open(project, LEGACY, &["--user", "ana", "--tenant", "acme"]);
    let hello = json!({ "protocolVersion": LEGACY, "capabilities": { "elicitation": modes } });
    client.request("initialize", hello);
    client
}

fn question(client: &mut Client) -> Value {
    client.wait_for(|message| message["method"] == "elicitation/create")
}

fn reply(client: &mut Client, asked: &Value, result: Value) {
    client.write(json!({ "jsonrpc": "2.0", "id": asked["id"], "result": result }).to_string());
}

fn yes() -> Value {
    json!({ "action": "accept", "content": { "approve": true } })
}

/// A modern client's `echo`, with the state of one result and an answer to the question of another.
fn retry(args: Value, state_of: &Value, question_of: &Value, answer: Value) -> Value {
    let (key, _) = question_of["inputRequests"].as_object().unwrap().iter().next().unwrap();
    let (state, answers) = (&state_of["requestState"], json!({ key: answer }));
    json!({ "name": "echo", "arguments": args, "requestState": state, "inputResponses": answers })
}

#[test]
fn a_form_shows_the_call_and_only_a_ticked_box_approves() {
    let project = Project::new(policy(FORMS));
    let mut client = able(&project, json!({}));
    let unticked =
        json!({ "action": "accept", "content": { "approve": false, "note": "Not now" } });
    let answers = [
        (unticked, Some("Not now")),
        (json!({ "action": "decline" }), Some("rejected")),
        (yes(), None),
    ];
    for (number, (answer, denial)) in answers.into_iter().enumerate() {
        let call = client.start("echo", json!({ "text": format!("{number}\u{202e}") }));
        let asked = question(&mut client);
        let shown = asked["params"]["message"].as_str().unwrap();
        assert!(shown.contains(&format!(r"{number}\u{{202e}}")), "{shown}");
        reply(&mut client, &asked, answer);
        let result = client.answer(&call)["result"].take();
        denial.inspect(|words| assert_denied(&result, words));
        assert_eq!(runs(&project), usize::from(denial.is_none()));
    }
}

#[test]
fn a_dismissed_or_blank_form_leaves_the_call_waiting() {
    for answer in [json!({ "action": "cancel" }), json!({ "action": "accept" }), json!(7)] {
        let project = Project::new(policy(FORMS));
        let mut client = able(&project, json!({}));
        let call = client.start("echo", hello());
        let asked = question(&mut client);
        reply(&mut client, &asked, answer);
        text(&client.call("env", json!({})));
        approve(&project, &requested(&project));
        text(&client.answer(&call)["result"]);
    }
}

#[test]
fn an_open_form_is_closed_by_an_answer_elsewhere_or_by_the_end_of_the_wait() {
    let project = Project::new(policy(FORMS));
    let mut client = able(&project, json!({}));
    let call = client.start("echo", hello());
    let asked = question(&mut client);
    approve(&project, &requested(&project));
    text(&client.answer(&call)["result"]);
    assert_eq!(client.notification("notifications/cancelled")["requestId"], asked["id"]);

    project.write("leastwise.toml", policy("wait = '2s'\nforms = true"));
    let call = client.start("echo", hello());
    let asked = question(&mut client);
    assert_pending(&client.answer(&call)["result"], &requested(&project));
    assert_eq!(client.notification("notifications/cancelled")["requestId"], asked["id"]);
    reply(&mut client, &asked, yes());
    client.close();
    assert_eq!((queue(&project).len(), runs(&project)), (1, 1));
}

#[test]
fn nothing_is_asked_without_opting_in_or_of_a_requester_who_may_not_answer() {
    let second_person = policy("wait = '300ms'\nforms = true\nurl = 'https://gate.example'")
        .replace("tools.echo.confirm = true", "tools.echo = { confirm = true, approver = 'boss' }");
    for policy in [policy("wait = '300ms'"), second_person] {
        let project = Project::new(policy);
        let mut client = able(&project, json!({ "form": {}, "url": {} }));
        assert_pending(&client.call("echo", hello()), &requested(&project));
        assert!(client.unclaimed.iter().all(|message| message["method"] != "elicitation/create"));
    }
}

#[test]
fn agreeing_to_open_the_link_approves_nothing() {
    let project = Project::new(policy(&format!("{PATIENT}\nurl = 'https://gate.example/'")));
    let mut client = able(&project, json!({ "url": {} }));
    let call = client.start("echo", hello());
    let (asked, id) = (question(&mut client), requested(&project));
    assert_eq!(asked["params"]["url"], format!("https://gate.example/requests/{id}"));
    reply(&mut client, &asked, yes());
    text(&client.call("env", json!({})));
    approve(&project, &id);
    text(&client.answer(&call)["result"]);
    let complete = client.notification("notifications/elicitation/complete");
    assert_eq!(complete["elicitationId"], asked["params"]["elicitationId"]);
}

#[test]
fn a_modern_answer_counts_once_and_only_for_its_own_call() {
    let project = Project::new(policy(FORMS));
    let mut client = Client::open(&project, MODERN, &[]);
    let other_args = json!({ "text": "other" });
    let (asked, other) = (client.call("echo", hello()), client.call("echo", other_args.clone()));
    let mut send = |call| client.request("tools/call", call);

    let in_advance = send(retry(hello(), &Value::Null, &asked, yes()));
    assert_eq!(in_advance["result"]["resultType"], "input_required");
    let with_anothers_answer = send(retry(other_args.clone(), &other, &asked, yes()));
    assert_eq!(with_anothers_answer["result"]["resultType"], "input_required");
    assert_eq!(send(retry(other_args, &asked, &asked, yes()))["error"]["code"], -32602);
    assert_eq!((queue(&project).len(), runs(&project)), (2, 0));

    text(&send(retry(hello(), &asked, &asked, yes()))["result"]);
    assert_eq!(send(retry(hello(), &asked, &asked, yes()))["error"]["code"], -32602);
    assert_eq!((queue(&project).len(), runs(&project)), (1, 1));
}

#[test]
fn a_modern_call_approved_while_its_form_is_open_runs_only_when_the_client_comes_back() {
    for (action, expected) in [(Some("cancel"), 1), (Some("decline"), 0), (None, 0)] {
        let project = Project::new(policy(FORMS));
        let mut client = Client::open(&project, MODERN, &[]);
        let asked = client.call("echo", hello());
        approve(&project, &requested(&project));
        if let Some(action) = action {
            let back = retry(hello(), &asked, &asked, json!({ "action": action }));
            let result = client.request("tools/call", back)["result"].take();
            assert_eq!(result["isError"] == true, expected == 0, "{result}");
        }
        client.close();
        assert_eq!(runs(&project), expected, "{action:?}");
    }
}
