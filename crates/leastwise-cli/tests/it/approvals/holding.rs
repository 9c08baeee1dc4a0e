//! What becomes of a call while its request waits.

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::serve::Serving;
use crate::serve::mcp_user::User;

#[test]
fn a_held_call_runs_when_approved_and_others_flow_meanwhile() {
    for revision in [LEGACY, MODERN] {
        let project = Project::new(policy(PATIENT));
        let mut client = Client::open(&project, revision, &[]);
        let call = client.send("tools/call", watched("progress", json!({ "steps": 1 })));
        let first = client.notification("notifications/progress");
        let id = requested(&project);
        assert!(first["message"].as_str().unwrap().contains(&format!("leastwise approve {id}")));
        text(&client.call("env", json!({})));

        approve(&project, &id);
        assert_eq!(text(&client.answer(&call)["result"]), "done");
        let later = client
            .unclaimed
            .iter()
            .map(|note| &note["params"])
            .filter(|p| p["progress"].is_number());
        let figures: Vec<_> =
            [&first].into_iter().chain(later).map(|p| p["progress"].as_f64()).collect();
        assert!(figures.len() > 1 && figures.is_sorted_by(|a, b| a < b), "{figures:?}");
        assert_eq!(pluck(&logged(&project, "decision"), "decision"), ["ask", "allow", "allow"]);
        client.close();
    }
}

#[test]
fn progress_is_repeated() {
    let project = Project::new(policy(PATIENT));
    let mut client = Client::open(&project, LEGACY, &[]);
    hold(&mut client);
    assert_eq!(client.notification("notifications/progress")["progress"], 1);
}

#[test]
fn a_rejection_brings_its_note_and_stops_the_retry() {
    let project = Project::new(policy(PATIENT));
    let mut client = Client::open(&project, LEGACY, &[]);
    let call = hold(&mut client);
    assert_eq!(project.run(&["reject", &requested(&project), "--note", "Use the form"]).code, 0);
    assert_denied(&client.answer(&call)["result"], "Use the form");
    assert_denied(&client.call("echo", hello()), "Use the form");
    assert_eq!((queue(&project).len(), runs(&project)), (0, 0));
}

#[test]
fn of_identical_held_calls_the_newest_runs_and_nobody_is_asked_again() {
    let project = Project::new(policy(PATIENT));
    let mut client = Client::open(&project, LEGACY, &[]);
    let [older @ .., newest] = [(); 3].map(|()| hold(&mut client));
    approve(&project, &requested(&project));
    text(&client.answer(&newest)["result"]);
    for call in older {
        assert_denied(&client.answer(&call)["result"], "an identical call");
    }
    assert_eq!((queue(&project).len(), runs(&project)), (0, 1));
}

#[test]
fn cancelling_the_last_call_withdraws_its_request() {
    let project = Project::new(policy(PATIENT));
    let mut client = Client::open(&project, LEGACY, &[]);
    let (first, second) = (hold(&mut client), hold(&mut client));
    let id = requested(&project);
    client.notify("notifications/cancelled", json!({ "requestId": first }));
    text(&client.call("env", json!({})));
    assert_eq!(requested(&project), id);

    client.notify("notifications/cancelled", json!({ "requestId": second }));
    eventually(|| queue(&project).is_empty().then_some(()));
    assert_eq!(project.run(&["approve", &id]).code, 1);
    hold(&mut client);
    assert_ne!(requested(&project), id);
    assert_eq!(runs(&project), 1);
}

#[test]
fn a_call_that_timed_out_never_runs_but_its_retry_does() {
    let project = Project::new(policy(PATIENT));
    let mut client = Client::open(&project, LEGACY, &[]);
    let call = hold(&mut client);
    let reason = "McpError: MCP error -32001: Request timed out";
    client.notify("notifications/cancelled", json!({ "requestId": call, "reason": reason }));
    client.request("ping", json!({}));
    approve(&project, &requested(&project));
    text(&client.call("echo", hello()));
    client.close();
    assert_eq!(runs(&project), 1);
}

#[test]
fn the_end_of_input_or_a_signal_gives_pending_and_the_request_stands() {
    let project = Project::new(policy(PATIENT));
    for is_signalled in [false, true] {
        let mut client = Client::open(&project, LEGACY, &[]);
        let call = hold(&mut client);
        match is_signalled {
            true => kill_process(Pid::from_child(&client.gateway), Signal::TERM).unwrap(),
            false => drop(client.gateway.stdin.take()),
        }
        assert_pending(&client.answer(&call)["result"], &requested(&project));
        client.close();
    }
    approve(&project, &requested(&project));
    assert_eq!(runs(&project), 0);
    text(&Client::open(&project, MODERN, &[]).call("echo", hello()));
}

#[test]
fn a_request_that_expires_ends_the_wait_and_is_not_renewed() {
    let project = Project::new(policy(&format!("{PATIENT}\nexpires = '1s'")));
    assert_pending(&Client::open(&project, LEGACY, &[]).call("echo", hello()), "expired");
    assert!(queue(&project).is_empty());
}

#[test]
fn a_prompt_is_held_but_a_completion_asks_nobody() {
    let listed = server("a", LEGACY, "prompts = ['greet']");
    let project = Project::new(format!("ask.text = ['secret']\napprovals.{PATIENT}\n{listed}"));
    let mut client = Client::open(&project, LEGACY, &[]);
    let (prompt, typed) =
        (json!({ "type": "ref/prompt", "name": "greet" }), json!({ "value": "secret" }));
    let refused =
        client.request("completion/complete", json!({ "ref": prompt, "argument": typed }));
    assert!(refused["error"]["message"].as_str().unwrap().starts_with("DENIED: "), "{refused}");
    assert!(queue(&project).is_empty());

    let call =
        client.send("prompts/get", json!({ "name": "greet", "arguments": { "a": "secret" } }));
    approve(&project, &requested(&project));
    assert!(client.answer(&call)["result"]["messages"].is_array());
    assert_eq!(received(&project, "a", "prompts/get").len(), 1);
}

fn holds(gate: &Serving, calls: usize) {
    let line = format!("leastwise_mcp_calls_held {calls}\n");
    eventually(|| gate.get("/metrics").body.contains(&line).then_some(()));
}

#[test]
fn over_http_a_call_whose_client_hung_up_never_runs_but_its_retry_does() {
    for revision in [LEGACY, MODERN] {
        let gate = Serving::new(&policy(PATIENT));
        let user = User::new(&gate, revision, "--user ana");
        let mut stream = user.start("tools/call", watched("echo", hello())).streaming();
        let (said, id) = (stream.event().unwrap(), requested(&gate.project));
        let link = format!("{}/requests/{id}", gate.url);
        assert!(said["params"]["message"].as_str().unwrap().contains(&link), "{said}");
        holds(&gate, 1);
        drop(stream);
        holds(&gate, 0);

        approve(&gate.project, &id);
        assert_eq!(runs(&gate.project), 0);
        text(&user.call(json!({ "name": "echo", "arguments": hello() })).ok()["result"]);
        assert_eq!(runs(&gate.project), 1);
    }
}

#[test]
fn a_client_that_takes_no_stream_gets_its_result_as_json() {
    let gate = Serving::new(&policy(PATIENT));
    let call = json!({ "id": 1, "method": "tools/call", "params": watched("echo", hello()) });
    let headers = [("Accept", "application/json")];
    let mut connection = User::new(&gate, LEGACY, "").send("POST", &headers, call);
    approve(&gate.project, &requested(&gate.project));
    text(&connection.answer().ok()["result"]);
}

#[test]
fn a_drain_answers_held_calls_at_once() {
    let mut gate = Serving::start(Project::new(policy(PATIENT)), &["--drain-timeout", "10m"]);
    let streams = [LEGACY, MODERN].map(|revision| {
        User::new(&gate, revision, "").start("tools/call", watched("echo", hello())).streaming()
    });
    holds(&gate, 2);
    gate.terminate();
    for mut stream in streams {
        let last = std::iter::from_fn(|| stream.event()).last().unwrap();
        assert_pending(&last["result"], &requested(&gate.project));
    }
    assert_eq!(gate.exit_code(), Some(0));
}

#[test]
fn a_call_whose_token_was_revoked_while_it_was_held_does_not_run() {
    let gate = Serving::new(&policy(PATIENT));
    let user = User::new(&gate, MODERN, "--user ana");
    let mut stream = user.start("tools/call", watched("echo", hello())).streaming();
    let id = requested(&gate.project);
    assert_eq!(gate.project.run(&["revoke", "--token", &user.token]).code, 0);
    eventually(|| (gate.check(&user.token).status == 401).then_some(()));
    approve(&gate.project, &id);
    let last = std::iter::from_fn(|| stream.event()).last().unwrap();
    assert_denied(&last["result"], "revoked");
    assert_eq!(runs(&gate.project), 0);
}
