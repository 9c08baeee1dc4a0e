//! `/v1/approvals` and `/v1/revocations`.

use serde_json::{Value, json};

use super::Serving;
use super::mock_provider::{Key, Provider};
use super::person::{ANA, ASKS};

fn person(gate: &Serving, flags: &str) -> String {
    gate.token(&format!("--person {flags}"))
}

#[test]
fn each_person_lists_and_answers_only_what_is_theirs() {
    let gate = Serving::new(ASKS);
    let mail = gate.decide("ana", "mail", r#"{"n":12345678901234567890123}"#);
    let refund = gate.decide("ana", "refund", "{}");
    let (ana, bob) = (person(&gate, ANA), person(&gate, "--user bob --tenant acme"));
    let boss = person(&gate, "--user boss --tenant acme --scope refunds:approve");
    let foreign = person(&gate, "--user ana --tenant other --scope refunds:approve");
    let listed = |token: &str| {
        gate.get_as("/v1/approvals", token).ok()["requests"].as_array().unwrap().len()
    };
    assert_eq!(
        [&ana, &bob, &boss, &foreign, &person(&gate, "")].map(|it| listed(it)),
        [2, 0, 1, 0, 2]
    );
    gate.get_as("/v1/approvals", &ana).expect(200, "12345678901234567890123");

    let answer = |token, id: &str, verb, body: &str| {
        gate.post(&format!("/v1/approvals/{id}/{verb}"), token, body)
    };
    let unknown = answer(&bob, "000000000000", "approve", "");
    unknown.expect(404, "there is no such request");
    for (token, id) in [(&bob, &*mail), (&foreign, &refund), (&ana, "%ff%00"), (&ana, "%00")] {
        assert_eq!(answer(token, id, "approve", "").body, unknown.body);
        assert_eq!(gate.get_as(&format!("/v1/approvals/{id}"), token).body, unknown.body);
    }
    answer(&ana, &refund, "approve", "").expect(403, "never the requester");
    answer(&ana, &mail, "approve", r#"{"args":{}}"#).expect(400, "unknown field");
    answer(&ana, &mail, "reject", r#"{"note":"a","note":"b"}"#).expect(400, "duplicate");
    let note = |length| json!({"note": "x".repeat(length)}).to_string();
    answer(&ana, &mail, "reject", &note(2001)).expect(400, "at most 2000");
    answer(&ana, &mail, "reject", &note(33_000)).expect(413, "32 KiB");

    assert_eq!(answer(&boss, &refund, "approve", "").ok()["answered_by"], "user:boss");
    assert_eq!(answer(&ana, &mail, "reject", r#"{"note":"no"}"#).ok()["note"], "no");
    answer(&ana, &mail, "approve", "{}").expect(409, "already been rejected");
}

#[test]
fn no_token_stands_for_both_an_agent_and_a_person() {
    let (key, answer) = (Key::new("k"), "/v1/approvals/000000000000/approve");
    let provider = Provider::with(&[&key]);
    let gate = provider.gate();
    for agent in [gate.token("--user ana"), provider.token(&key)] {
        gate.check(&agent).ok();
        gate.post(answer, &agent, "").expect(403, "an agent's token");
        let relabelled = format!("lwp1.{}", agent.trim_start_matches("lw1."));
        gate.post(answer, &relabelled, "").expect(401, "signature");
    }
    let ana = person(&gate, ANA);
    gate.post("/mcp", &ana, "{}").expect(401, "stands for a person");
    gate.check(&ana.replacen("lwp1.", "lw1.", 1)).expect(401, "signature");
    for other in [gate.link(ANA), gate.log_in(ANA).pass] {
        assert_eq!(gate.post(answer, &other, "").status, 401);
        assert_eq!(gate.check(&other).status, 401);
    }
    gate.project.write("leastwise.toml", provider.policy("own_tokens = false"));
    gate.post(answer, &ana, "").expect(401, "only its identity provider");
    gate.post(answer, &person(&gate, ""), "").expect(404, "no such request");
    assert_eq!(gate.project.run(&["token", "--person", "--scope", "a"]).code, 2);
}

#[test]
fn revocation_reaches_only_as_far_as_the_person_may() {
    let gate = Serving::new(super::READS);
    let revoke = |token: &str, body: Value| gate.post("/v1/revocations", token, body);
    let works = |token: &String| gate.check(token).status == 200;
    let ana = person(&gate, ANA);
    let admin = person(&gate, "--user root --tenant acme --scope leastwise:revoke");
    let bobs =
        ["--tenant acme", "--tenant other", ""].map(|it| gate.token(&format!("--user bob {it}")));

    revoke(&ana, json!({"user": "bob"})).expect(403, "leastwise:revoke");
    revoke(&admin, json!({"user": "bob", "tenant": "other"})).expect(403, "another tenant");
    for body in
        [json!({}), json!({"user": ""}), json!({"token": "x"}), json!({"token": ana, "user": "a"})]
    {
        assert_eq!(revoke(&admin, body).status, 400);
    }
    revoke(&person(&gate, "--user bob"), json!({"user": "bob"})).ok();
    assert_eq!(bobs.each_ref().map(works), [true, true, false]);
    revoke(&admin, json!({"user": "bob"})).ok();
    assert_eq!(bobs.each_ref().map(works), [false, true, false]);

    let minted: Value = serde_json::from_str(&gate.token("--user cy --json")).unwrap();
    revoke(&ana, json!({"token": minted["id"]})).expect(403, "leastwise:revoke");
    revoke(&admin, json!({"token": minted["id"]})).ok();
    gate.check(minted["token"].as_str().unwrap()).expect(401, "revoked");
    revoke(&ana, json!({"token": ana})).ok();
    gate.get_as("/v1/approvals", &ana).expect(401, "revoked");
}
