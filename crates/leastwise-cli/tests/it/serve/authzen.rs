//! AuthZEN 1.0.

use serde_json::{Value, json};

use super::check::helpdesk;

const SINGLE: &str = "/access/v1/evaluation";
const BATCH: &str = "/access/v1/evaluations";
const ANA: &str = "--user ana --tenant acme --scope billing";

fn ticket(id: &str) -> Value {
    json!({"type": "ticket", "id": id})
}

/// Whether ana may read `T-1`, with these keys replaced.
fn question(changes: Value) -> Value {
    let mut question = json!({"subject": {"type": "user", "id": "ana"}, "action": {"name": "read_ticket"}, "resource": ticket("T-1")});
    question.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    question
}

fn decisions(answer: &Value) -> Vec<bool> {
    let evaluations = answer["evaluations"].as_array().unwrap();
    evaluations.iter().map(|entry| entry["decision"].as_bool().unwrap()).collect()
}

#[test]
fn an_evaluation_is_a_call() {
    let gate = helpdesk("");
    let token = gate.token(ANA);
    let refund = |amount| json!({"name": "refund", "properties": {"amount": amount}});
    let tool_call = |id| {
        json!({
            "action": {"name": "tools/call"},
            "resource": {"type": "tool", "id": "read_ticket", "properties": {"ticket_id": id}},
        })
    };
    let cases = [
        (json!({"future": 1, "context": {"time": "noon"}}), "allow"),
        (json!({"resource": ticket("T-2")}), "deny"),
        (json!({"resource": {"type": "ticket_id", "id": "T-1"}}), "allow"),
        (json!({"resource": {"type": "invoice", "id": "T-1"}}), "deny"),
        (json!({"action": refund(100)}), "allow"),
        (json!({"action": refund(101)}), "ask"),
        (
            json!({"action": {"name": "read_file"}, "resource": {"type": "path", "id": ".env"}}),
            "deny",
        ),
        (
            json!({"action": {"name": "read_file"}, "resource": {"type": "path", "id": "a"}, "context": {"cwd": ".."}}),
            "deny",
        ),
        (tool_call("T-1"), "allow"),
        (tool_call("T-2"), "deny"),
    ];
    for (changes, verdict) in cases {
        let answer = gate.post(SINGLE, &token, question(changes.clone())).ok();
        assert_eq!(answer["context"]["decision"], verdict, "{changes}");
        assert_eq!(
            (&answer["decision"], &answer["context"]["effects"]),
            (&json!(verdict == "allow"), &json!([]))
        );
    }
}

#[test]
fn another_subject_needs_the_dedicated_scope() {
    let gate = helpdesk("");
    let subject = json!({"type": "user", "id": "ben", "properties": {"tenant": "globex", "department": "sales"}});
    let about_ben = question(
        json!({"subject": subject, "resource": ticket("T-2"), "context": {"agent": "bot"}}),
    );
    gate.post(SINGLE, &gate.token(ANA), &about_ben).expect(403, "leastwise:check");
    let batch = gate.post(BATCH, &gate.token(ANA), json!({"evaluations": [about_ben]})).ok();
    assert_eq!(
        (decisions(&batch), &batch["evaluations"][0]["context"]["error"]["status"]),
        (vec![false], &json!(403))
    );
    assert_eq!(
        gate.post(SINGLE, &gate.token("--scope leastwise:check"), &about_ben).ok()["decision"],
        true
    );
    assert_eq!(
        gate.log()[0]["principal"],
        json!({"user": "ben", "tenant": "globex", "agent": "bot"})
    );
}

#[test]
fn an_invalid_request_gets_400_and_its_id_back() {
    let gate = helpdesk("");
    let token = gate.token(ANA);
    let faults = [
        json!({"subject": null}),
        json!({"subject": "ana"}),
        json!({"subject": {"id": "ana"}}),
        json!({"subject": {"type": "user"}}),
        json!({"subject": {"type": "user", "id": "ana", "properties": {"scopes": "billing"}}}),
        json!({"action": {}}),
        json!({"action": {"name": 7}}),
        json!({"action": {"name": "read_ticket", "properties": []}}),
        json!({"action": {"name": "read_ticket", "properties": {"ticket_id": "T-2"}}}),
        json!({"resource": {"type": "ticket"}}),
        json!({"resource": {"id": "T-1"}}),
        json!({"context": 1}),
    ];
    let bodies = faults.map(|changes| question(changes).to_string());
    for body in bodies.iter().map(String::as_str).chain(["", "{", "[]"]) {
        for path in [SINGLE, BATCH] {
            let answer = gate.post(path, &token, body);
            assert_eq!(
                (answer.status, answer.header("content-type")),
                (400, "text/plain; charset=utf-8"),
                "{body}"
            );
        }
    }
    let bearer = format!("Bearer {token}");
    let requests = [
        (&*bearer, "application/json; charset=utf-8", 200),
        (&bearer, "text/plain", 400),
        ("", "application/json", 401),
    ];
    for (authorization, kind, status) in requests {
        let headers =
            [("Authorization", authorization), ("Content-Type", kind), ("X-Request-ID", "r-1")];
        let answer =
            gate.connect().request("POST", SINGLE, &headers, &question(json!({})).to_string());
        assert_eq!((answer.status, answer.header("x-request-id")), (status, "r-1"));
    }
}

#[test]
fn a_batch_follows_its_semantic() {
    let gate = helpdesk("");
    let token = gate.token(ANA);
    let (yes, no, broken) =
        (json!({}), json!({"resource": ticket("T-2")}), json!({"resource": {"id": "T-1"}}));
    let run = |semantic: Value, entries: Value| {
        gate.post(
            BATCH,
            &token,
            question(
                json!({"options": {"evaluations_semantic": semantic}, "evaluations": entries}),
            ),
        )
    };
    let cases = [
        (Value::Null, json!([yes, no, broken, 7, yes]), vec![true, false, false, false, true]),
        (json!("execute_all"), json!([no, yes, no]), vec![false, true, false]),
        (json!("deny_on_first_deny"), json!([yes, no, yes]), vec![true, false]),
        (json!("deny_on_first_deny"), json!([broken, yes]), vec![false]),
        (json!("permit_on_first_permit"), json!([no, yes, no]), vec![false, true]),
    ];
    for (semantic, entries, expected) in cases {
        assert_eq!(decisions(&run(semantic, entries).ok()), expected);
    }
    run(json!("first"), json!([yes])).expect(400, "evaluations_semantic");
    run(Value::Null, json!({})).expect(400, "must be a list");
    assert_eq!(run(Value::Null, json!([])).ok()["decision"], true);
}

#[test]
fn a_batch_is_no_way_round_the_limits() {
    let gate = helpdesk("[limits]\ncalls = '10/hour'\nrequest_size = '256 KiB'");
    let token = gate.token(ANA);
    let batch = |count, note: &str| {
        gate.post(
            BATCH,
            &token,
            question(json!({"context": {"note": note}, "evaluations": vec![json!({}); count]})),
        )
    };
    batch(1001, "").expect(413, "at most 1000");
    batch(30, &"x".repeat(10_000)).expect(413, "defaults are filled in");
    assert_eq!(decisions(&batch(8, "").ok()), [true; 8]);
    assert_eq!(batch(1, "").status, 429);
}
