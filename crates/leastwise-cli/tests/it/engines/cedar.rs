use serde_json::json;

use super::{assert_refused, expect, reason, with_rules};
use crate::project::Project;

const ALL: &str = "permit (principal, action, resource);\n";

fn cedar(rules: &str) -> Project {
    with_rules("cedar", rules)
}

#[test]
fn a_permit_only_lets_the_policy_stand() {
    let cases = [
        "allow open {}",
        r#"ask write_file {"path": "asked"}"#,
        r#"deny read_file {"path": "/etc/passwd"}"#,
        r#"deny refund {"ticket": "T-9", "amount": 1}"#,
    ];
    let answers = expect(&cedar(ALL), &cases);
    assert!(answers.iter().all(|answer| answer["code"] != "engine"));
    let unpermitted = expect(&cedar("// nothing"), &["deny open {}"]);
    assert!(reason(&unpermitted[0]).contains("no rule in rules.cedar permits it"));
}

#[test]
fn the_strictest_rule_wins_and_is_named() {
    let project = cedar(&format!(
        "\u{feff}{ALL}@ask(\"it moves money\")\npermit (principal, action == Action::\"refund\", resource);\n\
         @reason(\"no dollars\")\nforbid (principal, action == Action::\"refund\", resource)\n\
         when {{ context.args.currency == \"USD\" }};"
    ).replace('\n', "\r\n"));
    let cases = [
        r#"ask refund {"amount": 1}"#,
        r#"deny refund {"amount": 1, "currency": "USD"}"#,
        r#"deny refund {"amount": 1, "currency": ["EUR", "USD"]}"#,
        r#"ask refund {"amount": 1, "currency": ["EUR"]}"#,
    ];
    let answers = expect(&project, &cases);
    assert_eq!(
        (&answers[0]["rule"], &answers[1]["rule"]),
        (&json!("rules.cedar:2"), &json!("rules.cedar:4"))
    );
    assert!(reason(&answers[0]).ends_with(": it moves money"));
    assert!(reason(&answers[1]).ends_with(": no dollars"));
}

#[test]
fn a_rule_that_fails_denies() {
    for effect in ["forbid", "permit"] {
        let rule = "(principal, action == Action::\"open\", resource) when { context.args.n > 1 };";
        let project = cedar(&format!("{ALL}{effect} {rule}"));
        let cases = [r#"allow open {"n": 0}"#, "deny open {}", r#"deny open {"n": "two"}"#];
        assert!(reason(&expect(&project, &cases)[1]).contains("rules.cedar:2"));
        assert!(project.run(&["check", "open"]).out.contains("attribute `n`"));
    }
}

#[test]
fn rules_see_who_calls_and_what_they_own() {
    let project = cedar(
        r#"permit (principal == User::"ana", action == Action::"refund", resource) when {
            principal.tenant == "acme" && principal.scopes.contains("refunds") &&
            principal.agent == "" && context.profile == "" && context.tool == "refund" &&
            context.now > datetime("2020-01-01") && !context.undetermined &&
            context.args has ticket && context.args.ticket == "7" &&
            context.records.contains({record: "ticket", id: "7", tenant: "acme", user: ""})
        };"#,
    );
    let cases = [
        r#"allow refund {"ticket": 7, "amount": 1}"#,
        r#"deny refund {"ticket": "T-1", "amount": 1}"#,
        "deny open {}",
    ];
    expect(&project, &cases);
    assert_eq!(project.run(&["lint"]).err, "");
}

#[test]
fn each_effect_is_judged() {
    let project = cedar(&format!(
        r#"{ALL}forbid (principal, action, resource is Write) when {{ resource.relative like "*.lock" }};
        forbid (principal, action, resource is Read) when {{ resource.relative == "keys/id" }};
        @ask permit (principal, action, resource) when {{ resource in [Run::"git log", Email::"boss@corp.example"] }};"#
    ));
    ["a", "deps/x.lock", "keys/id"].iter().for_each(|name| project.write(name, ""));
    project.link("innocent", "keys/id");
    let many: String = (0..1500).map(|index| format!(" f{index}")).collect();
    let cases = [
        r#"deny run_shell {"command": "cat innocent"}"#,
        r#"deny run_shell {"command": "cat a > b && cp a 'c'.lock"}"#,
        r#"allow run_shell {"command": "cat deps/x.lock > b"}"#,
        r#"deny run_shell {"command": "rm -r deps"}"#,
        r#"deny run_shell {"command": "grep -r x ."}"#,
        r#"allow run_shell {"command": "grep -r x deps"}"#,
        &format!(r#"deny run_shell {{"command": "touch{many} last.lock"}}"#),
        r#"ask run_shell {"command": "git log"}"#,
        r#"ask send_email {"to": "a@corp.example, Boss <BOSS@corp.example>"}"#,
    ];
    let answers = expect(&project, &cases);
    assert!(!reason(&answers[0]).contains("keys"), "{}", answers[0]);
    let effects = answers[1]["effects"].as_array().unwrap();
    let denied: Vec<_> = effects.iter().filter(|effect| effect["decision"] == "deny").collect();
    let target = project.root.join("c.lock");
    let expected =
        json!({"verb": "write", "target": target, "decision": "deny", "rule": "rules.cedar:2"});
    assert_eq!(denied, [&expected]);
}

#[test]
fn no_number_crosses_a_limit() {
    let project = cedar(
        r#"permit (principal, action == Action::"refund", resource)
        when { context.args.amount >= 0 && context.args.amount <= 100 };"#,
    );
    let allowed = ["100", "99.5", "1e2", "100.0", "0.001"].map(|n| ("allow", n));
    let denied =
        ["100.01", "100.0000000000000000001", "-0.5", "18446744073709551616", "1e999999999"];
    let case = |(verdict, n)| format!(r#"{verdict} refund {{"amount": {n}}}"#);
    let cases: Vec<_> = allowed.into_iter().chain(denied.map(|n| ("deny", n))).map(case).collect();
    expect(&project, &cases.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn arguments_are_only_data() {
    let project = cedar(&format!(
        "{ALL}forbid (principal, action == Action::\"open\", resource) when {{ context.args has who && context.args.who == principal }};"
    ));
    let deep = format!(r#"allow open {{"who": {}1.5{}}}"#, "[".repeat(95), "]".repeat(95));
    let cases = [
        r#"allow open {"who": {"__entity": {"type": "User", "id": "ana"}}}"#,
        r#"allow open {"who": {"__extn": {"fn": "ip", "arg": "no"}}, "__expr": "1"}"#,
        r#"allow open {"who": null, "x": [null, 0.5, 1e400, {"": 99999999999999999999}]}"#,
        &deep,
    ];
    expect(&project, &cases);
}

#[test]
fn a_fault_is_named_by_file_and_line() {
    let when =
        |condition: &str| format!("forbid (principal, action, resource) when {{ {condition} }};");
    let faults = [
        ("permit (principal, action resource);".into(), "unexpected token"),
        (when("1 + \"a\" == 2"), "expected Long"),
        (when("principal.tennant == \"a\""), "tenant"),
        ("forbid (principal, action == Action::\"refnud\", resource);".into(), "refnud"),
        ("forbid (principal, action, resource is Wirte);".into(), "Wirte"),
        ("forbid (principal, action == Action::\"refund\", resource) when { context.args.amuont > 1 };".into(), "amount"),
        ("@ask(\"x\") forbid (principal, action, resource);".into(), "`@ask` goes on a `permit`"),
        ("permit (principal == ?principal, action, resource);".into(), "template"),
        (when(&format!("{}true{}", "[".repeat(5_000), "]".repeat(5_000))), "depth"),
        (when(&"(".repeat(20_000)), "unexpected token"),
        (when(&format!("{}true", "true && ".repeat(5_000))), "depth"),
        (when(&format!("{}true", "if true then true else ".repeat(2_000))), "depth"),
    ];
    for (rule, said) in faults {
        assert_refused(&cedar(&format!("{ALL}\n{rule}")), &["rules.cedar:3:", said]);
    }
    assert_refused(&with_rules("cedar", b"\xff\xfe"), &["leastwise.toml:", "not UTF-8"]);
    expect(
        &cedar(&format!(
            "{ALL}{}",
            when(&format!("{}false", "context.tool == \"x\" || ".repeat(200)))
        )),
        &["allow open {}"],
    );
}

#[test]
fn the_schema_comes_from_the_tools() {
    let project = cedar(
        "forbid (principal, action == Action::\"refund\", resource) when { context.args.ticket == \"1\" };",
    );
    let linted = project.run(&["lint"]);
    assert!(linted.code == 0 && linted.err.contains("optional attribute"), "{}", linted.err);
    project.write("rules.cedar", "broken");
    let schema = project.run(&["lint", "--cedar-schema"]).out;
    assert!(
        schema.contains(r#"args: { "amount": Long, "currency": String, "ticket"?: String }"#),
        "{schema}"
    );
}

#[test]
fn a_rule_may_name_a_tool_of_a_glob_or_of_a_coding_agent() {
    let project = Project::new("tools.'get_*' = {}\nengines.cedar = 'rules.cedar'");
    let rules = r#"permit (principal, action in [Action::"get_a", Action::"Bash"], resource);"#;
    project.write("rules.cedar", rules);
    expect(&project, &["allow get_a {}", "deny get_b {}"]);
}
