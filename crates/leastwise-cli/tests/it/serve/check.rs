//! `POST /v1/check`.

use serde_json::{Value, json};

use super::{READS, Serving};
use crate::project::Project;

const PATH: &str = "/v1/check";

/// Ticket `T-1` is acme's and `T-2` is globex's.
pub fn helpdesk(more: &str) -> Serving {
    let project = Project::new(format!(
        "{READS}
        records.ticket = {{ file = 'tickets.json', tenant = 'tenant' }}
        tools.read_ticket.args.ticket_id.record = 'ticket'
        [tools.refund]
        scopes = ['billing']
        args.ticket_id.record = 'ticket'
        args.amount = {{ type = 'number', max = 9007199254740992, ask_above = 100 }}
        {more}"
    ));
    project.write("tickets.json", r#"{"T-1": {"tenant": "acme"}, "T-2": {"tenant": "globex"}}"#);
    Serving::start(project, &[])
}

fn refund(ticket: &str, principal: Value) -> Value {
    json!({"tool": "refund", "args": {"ticket_id": ticket, "amount": 5}, "principal": principal})
}

#[test]
fn it_answers_as_the_check_command_does_and_records_that_nothing_ran() {
    let gate = helpdesk("");
    let identity = "--user ana --tenant acme --scope billing --scope leastwise:explain";
    let calls = [
        r#"{"tool":"read_file","args":{"path":"a"},"cwd":"sub"}"#,
        r#"{"tool":"refund","args":{"ticket_id":"T-1","amount":101}}"#,
        r#"{"tool":"refund","args":{"ticket_id":"T-1","amount":9007199254740993}}"#,
        r#"{"tool":"read_file","args":{"path":".env"}}"#,
    ];
    let token = gate.token(identity);
    let answers = calls.map(|call| gate.post(PATH, &token, call).ok());
    let command: Vec<&str> = ["check"].into_iter().chain(identity.split(' ')).collect();
    assert_eq!(gate.project.feed(&command, calls.join("\n")).json_lines(), answers);
    assert_eq!(answers.map(|answer| answer["decision"].clone()), ["allow", "ask", "deny", "deny"]);
    let logged: Vec<Value> = gate
        .log()
        .iter()
        .map(|line| json!([line["event"], line["decision"], line["asked_by"]["user"]]))
        .collect();
    assert_eq!(
        logged,
        ["allow", "ask", "deny", "deny"].map(|verdict| json!(["check", verdict, "ana"]))
    );
    assert_eq!(gate.project.run(&["audit", "verify"]).code, 0);
}

#[test]
fn an_ordinary_token_learns_only_what_an_agent_would() {
    let gate = helpdesk("");
    gate.project.link("inside", "hidden-name");
    gate.project.link("outside", "../home/hidden-name");
    let (plain, explained) = (gate.token("--tenant acme"), gate.token("--scope leastwise:explain"));
    for path in ["inside", "outside", ".env"] {
        let call = json!({"tool": "read_file", "args": {"path": path}});
        let told = gate.post(PATH, &plain, &call).body;
        assert!(!told.contains("hidden-name") && !told.contains("leastwise.toml"), "{told}");
        let shown = gate.post(PATH, &explained, &call).body;
        assert!(shown.contains("hidden-name") || shown.contains("leastwise.toml:3"), "{shown}");
    }
    for token in [plain, gate.token("--tenant acme --scope leastwise:explain")] {
        let read =
            |id| gate.post(PATH, &token, json!({"tool": "read_ticket", "args": {"ticket_id": id}}));
        read("T-2").expect(200, "no such ticket");
        assert_eq!(read("T-2").body, read("T-404").body);
    }
}

#[test]
fn an_ordinary_token_can_only_narrow_its_own_principal() {
    let gate = helpdesk("");
    let token = gate.token("--user ana --tenant acme --scope billing --scope other");
    let ask = |principal| gate.post(PATH, &token, refund("T-1", principal));
    let wider = [
        json!({"user": "ben"}),
        json!({"user": "ana", "tenant": "globex"}),
        json!({"agent": "bot"}),
        json!({"scopes": ["leastwise:check"]}),
    ];
    for principal in wider {
        let refused = ask(principal);
        assert_eq!(refused.status, 403);
        let challenge =
            r#"Bearer error="insufficient_scope", scope="leastwise:check", resource_metadata="#;
        assert!(refused.header("www-authenticate").starts_with(challenge));
    }
    assert_eq!(ask(json!({"user": "ana"})).ok()["decision"], "allow");
    assert_eq!(ask(json!({"scopes": ["other"]})).ok()["code"], "scope");
    assert_eq!(ask(json!({"valid_until": "2001-01-01T00:00:00Z"})).ok()["code"], "expired");
}

#[test]
fn the_dedicated_scope_names_anyone_within_its_own_tenant() {
    let gate = helpdesk("");
    let service = gate.token("--user service --scope leastwise:check --scope billing");
    let ben = json!({"user": "ben", "tenant": "globex", "scopes": ["billing"]});
    assert_eq!(gate.post(PATH, &service, refund("T-2", ben.clone())).ok()["decision"], "allow");
    let line = gate.log().pop().unwrap();
    assert_eq!((&line["principal"], &line["asked_by"]["user"]), (&ben, &json!("service")));
    // The service's own scopes are not lent.
    assert_eq!(
        gate.post(PATH, &service, refund("T-2", json!({"tenant": "globex"}))).ok()["code"],
        "scope"
    );

    let acme = gate.token("--tenant acme --scope leastwise:check");
    gate.post(PATH, &acme, refund("T-2", ben)).expect(403, "only about the tenant 'acme'");
    let colleague = json!({"user": "cy", "scopes": ["billing"]});
    assert_eq!(gate.post(PATH, &acme, refund("T-1", colleague)).ok()["decision"], "allow");
}

#[test]
fn a_pin_fixes_the_profile() {
    let gate = helpdesk("[profiles]\nfiles.tools = ['read_file']\ntickets.tools = ['read_ticket']");
    let call =
        |profile: Value| json!({"tool": "read_file", "args": {"path": "a"}, "profile": profile});
    for flags in ["--profile tickets", "--profile tickets --scope leastwise:check"] {
        let pinned = gate.token(flags);
        gate.post(PATH, &pinned, call(json!("files")))
            .expect(403, "pinned to the profile 'tickets'");
        gate.post(PATH, &pinned, call(Value::Null)).expect(200, "not in the profile 'tickets'");
    }
    assert_eq!(gate.post(PATH, &gate.token(""), call(json!("files"))).ok()["decision"], "allow");
}

#[test]
fn an_unreadable_call_is_a_deny() {
    let gate = Serving::new(READS);
    let token = gate.token("");
    let duplicate = r#"{"tool":"read_file","args":{"path":".env","path":"a"}}"#;
    for body in [
        "",
        "[]",
        "{}",
        "{",
        r#"{"tool":"read_file","server":"x"}"#,
        duplicate,
        &"[".repeat(100_000),
    ] {
        let answer = gate.post(PATH, &token, body);
        assert_eq!((answer.status, &answer.json()["decision"]), (400, &json!("deny")));
    }
}

#[test]
fn an_unwritable_log_denies() {
    let gate = Serving::new(READS);
    std::fs::create_dir(gate.project.top.join("state/audit.log")).unwrap();
    let answer = gate.check(&gate.token("")).ok();
    assert_eq!([&answer["decision"], &answer["code"]], ["deny", "unavailable"]);
}
