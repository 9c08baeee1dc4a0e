//! `threats`, as a reviewer runs it.

mod against;

use serde_json::Value;

use crate::project::Project;

const TICKETS: &str = include_str!("../../../../../examples/helpdesk/tickets.json");
const HELPDESK: &str = include_str!("../../../../../examples/helpdesk/leastwise.toml");
const CODING: &str = include_str!("../../../../../examples/coding/leastwise.toml");
const RECORD: &str = r#"records.ticket = { file = "tickets.json", tenant = "tenant" }"#;

fn project(policy: &str) -> Project {
    let project = Project::new(policy);
    project.write("tickets.json", TICKETS);
    project
}

fn witnesses(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(witnesses).collect(),
        Value::Object(members) => {
            members.get("witness").into_iter().chain(members.values().flat_map(witnesses)).collect()
        }
        _ => Vec::new(),
    }
}

/// The report, once its exit code and every witness in it have been checked.
fn report(policy: &str) -> Value {
    let project = project(policy);
    let ran = project.run(&["threats", "--json"]);
    assert_eq!(ran.err, "", "{policy}");
    let report = ran.json_lines().remove(0);
    assert_eq!(ran.code, i32::from(report["ready"] == false));
    let lines: String = witnesses(&report).iter().map(|call| format!("{call}\n")).collect();
    let host = report["host"].as_str().into_iter().flat_map(|host| ["--host", host]);
    let check: Vec<&str> =
        ["check", "--policy", "leastwise.toml"].into_iter().chain(host).collect();
    let answers = project.feed(&check, &lines).json_lines();
    assert_eq!(answers.len(), lines.lines().count());
    assert!(answers.iter().all(|answer| answer["decision"] == "allow"), "{lines}{answers:?}");
    assert!(!project.top.join("state").exists());
    report
}

fn flags(report: &Value) -> Vec<&str> {
    report["flags"].as_array().unwrap().iter().map(|flag| flag["kind"].as_str().unwrap()).collect()
}

#[test]
fn the_examples_are_ready() {
    let starter = include_str!("../../../../../examples/starter/leastwise.toml");
    let api = include_str!("../../../../../examples/helpdesk/http/leastwise.toml");
    for (policy, tools, shown) in [(starter, 3, 4), (HELPDESK, 7, 5), (api, 3, 1)] {
        let report = report(policy);
        let statuses: Vec<&Value> =
            report["tools"].as_array().unwrap().iter().map(|tool| &tool["status"]).collect();
        assert_eq!(statuses, vec!["ready"; tools]);
        assert_eq!((flags(&report), witnesses(&report).len()), (vec![], shown), "{report}");
    }
}

#[test]
fn a_policy_for_hooks_is_read_with_a_coding_agents_tools() {
    let report = report(CODING);
    let text = report.to_string();
    let cure = text.split("unless the hook has `").nth(1).unwrap().split('`').next().unwrap();
    assert!(project(CODING).run(&["hook", "--help"]).out.contains(&format!("{cure} ")), "{cure}");
    assert_eq!(
        (&report["host"], &report["tools"][0]["tool"]),
        (&"claude-code".into(), &"Bash".into())
    );
    assert_eq!(flags(&report)[0], "interpreter_outside_sandbox");
    assert!(report["tools"][0]["why"][0]["witness"].is_object());
}

#[test]
fn tells_dangerous_tools_from_bounded_ones() {
    let cases = [
        ("not_ready", r#"tools.t = { undo = false, scopes = ["admin"], args.id = "text" }"#),
        ("not_ready", r#"tools.t = { undo = false, args.id.record = "ticket" }"#),
        ("not_ready", r#"tools.t = { undo = false, approver = "boss" }"#),
        ("not_ready", r#"tools.t = { undo = false, args = { n.min = 0, unit.one_of = ["EUR"] } }"#),
        ("not_ready", r#"tools.delete_all.args.id = "text""#),
        ("not_ready", r#"tools.t.args.command = "text""#),
        ("not_ready", r#"tools.get.args.tenant_id = "text""#),
        ("not_ready", "builtin = ['send_email']\nallow.email = ['*']"),
        ("not_ready", "builtin = ['send_email']\nallow.email = ['*@*.com']"),
        ("not_ready", "builtin = ['read_file']\nallow.read = ['~']"),
        ("not_ready", "builtin = ['write_file']\nallow.write = ['/']"),
        (
            "not_ready",
            "tools.t.args.q = { type = 'sql', dialect = 'sqlite' }\nallow = { modify = ['*'], query = ['*'] }",
        ),
        ("not_ready", "tools.t.args.c = 'shell'\nallow = { run = ['python3'], read = ['.'] }"),
        ("not_ready", "tools.t.args.c = 'shell'\nallow = { run = ['bash'], read = ['.'] }"),
        ("not_ready", "tools.t.args.c = 'shell'\nallow = { run = ['./cat'], read = ['.'] }"),
        (
            "not_ready",
            "tools.t.args.to = { type = 'email', matches = '.+@.+' }\nallow.email = ['*']",
        ),
        ("not_ready", "tools.t.args.p = { type = 'write', matches = '/.*' }\nallow.write = ['/']"),
        ("not_ready", "tools.get.args.tenant = { type = 'text', matches = '[a-z]+' }"),
        ("not_ready", "tools.get.args.tenant_id = { type = 'number', max = 999 }"),
        ("not_ready", "tools.t.args.sql = { type = 'text', matches = '.*' }"),
        ("not_ready", "tools.t = { undo = false, args.user_id.matches = '[a-z0-9]+' }"),
        ("not_ready", "tools.t = { undo = false, args = { amount = 'number', retries.max = 3 } }"),
        ("not_ready", "tools.t = { undo = false, args = { amount = 'number', count.max = 3 } }"),
        ("not_ready", "tools.t = { undo = false, args = { table = 'text', level.max = 3 } }"),
        ("not_ready", "tools.t = { undo = false, args.order_id.max = 999 }"),
        ("not_ready", "tools.t = { undo = false, args.amount = { max = 9, optional = true } }"),
        ("ready", "tools.t = { undo = false, args.amount = { max = 9, default = 1 } }"),
        (
            "not_ready",
            "builtin = ['send_email']\nallow.email = ['*']\nask.email = [{ pattern = '*', except = ['*@*.com'] }]",
        ),
        (
            "unknown",
            "tools.t.args.to = { type = 'email', matches = '.+@corp[.]example' }\nallow.email = ['*']",
        ),
        (
            "ready",
            "builtin = ['send_email']\nallow.email = ['*']\nask.email = [{ pattern = '*', except = ['*@a.example'] }]",
        ),
        (
            "ready",
            "builtin = ['write_file']\nallow.write = ['/']\ndeny.write = [{ pattern = '/', except = ['.'] }]",
        ),
        ("ready", "tools.t = { undo = false, args.mode.matches = 'soft|hard' }"),
        (
            "ready",
            "tools.t = { undo = false, args = { amount.max = 9, iban = 'text', order_id = 'number' } }",
        ),
        ("unknown", "tools.t = {}"),
        ("unknown", "servers.s = { command = ['s'], tools.'*' = {} }"),
        ("unknown", "tools.get.args.path = 'text'"),
        ("ready", "tools.t = { undo = false, confirm = true }"),
        ("ready", "tools.t = { undo = false, limit = '5/day', args.id = 'text' }"),
        ("ready", "tools.t = { undo = false, args.n = { max = 500, ask_above = 50 } }"),
        ("ready", "tools.delete_draft = { undo = 'restore it from the bin', args.id = 'text' }"),
        (
            "ready",
            "builtin = ['send_email']\ntools.send_email.undo = false\nallow.email = ['*@corp.example']",
        ),
        ("ready", "builtin = ['send_email']\nallow.email = ['*']\nask.email = ['*']"),
        ("ready", "builtin = ['run_shell']\nallow = { run = ['python3'], files = ['.'] }"),
        ("ready", "tools.t.args.c = 'shell'\nallow = { run = ['@readers'], read = ['.'] }"),
        (
            "ready",
            "builtin = ['read_file']\nallow.read = ['/']\nprofiles.p = { tools = ['*'], allow.read = ['docs'] }",
        ),
        ("ready", "servers.s = { command = ['s'], pack = 'filesystem' }\nallow.files = ['.']"),
        ("ready", "servers.s = { command = ['s'], pack = 'git' }\nallow.files = ['.']"),
    ];
    for (status, policy) in cases {
        let report = report(&format!("{RECORD}\n{policy}"));
        let worst = &report["tools"][0];
        assert_eq!(worst["status"], status, "{policy}\n{worst}");
        assert_eq!(
            worst["why"][0]["witness"].is_object(),
            status == "not_ready",
            "{policy}\n{worst}"
        );
    }
}

#[test]
fn raises_each_flag_only_where_it_is_due() {
    let server = "secrets.key.env = 'KEY'\n[servers.s]\nurl = 'https://s.example'\nheaders.Authorization = '{secrets.key}'\n";
    let web = "builtin = ['read_file', 'fetch_url']\nallow.read = ['.']\n";
    let cases = [
        (
            "shared_credential",
            format!("{server}tools.get.args.id = 'text'"),
            format!("{server}tools.get.args.id.record = 'ticket'"),
        ),
        (
            "picks_principal",
            "tools.get.args.user_id = 'text'".into(),
            "tools.get.args.user_id.bind = 'user'".into(),
        ),
        (
            "picks_principal",
            "tools.get.args.user_id.matches = '[a-z]+'".into(),
            "tools.get.args.user_id.one_of = ['bot']".into(),
        ),
        (
            "exfiltration",
            format!("{web}allow.fetch = ['*']"),
            format!("{web}allow.fetch = ['docs.example']"),
        ),
        (
            "confirms_read",
            "tools.get_ticket.confirm = true".into(),
            "tools.close_ticket.confirm = true".into(),
        ),
    ];
    for (kind, due, undue) in cases {
        assert_eq!(flags(&report(&format!("{RECORD}\n{due}"))), [kind]);
        assert_eq!(flags(&report(&format!("{RECORD}\n{undue}"))), [""; 0]);
    }
}

#[test]
fn starts_no_server_and_says_why_it_has_no_witness() {
    let project = project(
        "records.ticket = { lookup = 'get', tenant = 'tenant' }\n[servers.s]\ncommand = ['touch', 'started']\n\
        tools.get.args.id.record = 'ticket'\ntools.drop = { undo = false, args.id.record = 'ticket' }",
    );
    let ran = project.run(&["threats"]);
    assert_eq!(ran.code, 1);
    assert!(
        ran.out.contains("no witness: its record's owner would have to be looked up"),
        "{}",
        ran.out
    );
    assert!(ran.out.contains("(leastwise.toml:5)"), "{}", ran.out);
    assert!(!project.root.join("started").exists());
}

#[test]
fn policy_text_stays_text() {
    let project = project(
        r#"tools."a|b\u001b[2J\u202e" = { undo = "<img src=x> [a](https://a.example)\n# @team ` *b*" }"#,
    );
    for form in [&["threats"][..], &["threats", "--markdown"], &["threats", "--json"]] {
        let out = project.run(form).out;
        assert!(out.contains("a|b") && !out.contains(['\x1b', '\u{202e}']), "{out}");
    }
    let markdown = project.run(&["threats", "--markdown"]).out;
    assert!(markdown.contains(r"| `a\|b"), "{markdown}");
    for line in markdown.lines().filter(|line| line.contains("<img")) {
        let prose: String = line.split('`').step_by(2).collect();
        assert!(!prose.contains(['<', '[', '@', '#']) && !prose.contains("*b*"), "{line}");
    }
    assert!(markdown.contains("<img"));
}

#[test]
fn what_an_engine_stops_is_unknown_and_changing_it_widens() {
    let policy = "tools.t = { undo = false, args.id = 'text' }\nengines.rego = ['rules.rego']";
    let rules = |answer| format!("package leastwise\n\ndecision := \"{answer}\"\n");
    let project = project(policy);
    for (answer, status) in [("ask", "unknown"), ("allow", "not_ready")] {
        project.write("rules.rego", rules(answer));
        let report = project.run(&["threats", "--json"]).json_lines().remove(0);
        assert_eq!(report["tools"][0]["status"], status);
    }
    project.write("../base/old.toml", policy);
    for (answer, code) in [("allow", 0), ("ask", 1)] {
        project.write("../base/rules.rego", rules(answer));
        assert_eq!(project.run(&["threats", "--against", "../base/old.toml"]).code, code);
    }
}

#[test]
fn data_flow_closes_a_way_out_only_where_it_knows_of_it() {
    let tools = "allow.email = ['*']\ntools.get_pay = { private = true }\n\
        tools.mail = { untrusted = false, args.to = 'email' }\n";
    assert!(flags(&report(tools)).contains(&"exfiltration"));
    assert!(!flags(&report(&format!("{tools}[flow]"))).contains(&"exfiltration"));
    let open = report(&format!("{tools}tools.send_sms.untrusted = false\n[flow]"));
    assert!(["exfiltration", "flow_unguarded"].iter().all(|kind| flags(&open).contains(kind)));
}
