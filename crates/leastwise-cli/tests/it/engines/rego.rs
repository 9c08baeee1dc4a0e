use serde_json::{Value, json};

use super::{WIDE, assert_refused, expect, reason, with_rules};
use crate::project::Project;

fn rego(rules: &str) -> Project {
    with_rules("rego", format!("package leastwise\n{rules}\n"))
}

#[test]
fn only_three_words_decide() {
    let project = rego("decision := input.args.say\nreason := input.args.why");
    let cases = [
        r#"ask open {"say": "ask", "why": "it is late"}"#,
        r#"deny open {"say": "deny", "why": ["one", "two"]}"#,
        r#"allow open {"say": "allow"}"#,
        r#"deny open {"say": "Allow"}"#,
        r#"deny open {"say": true}"#,
        r#"deny open {"say": ["allow"]}"#,
        "deny open {}",
    ];
    let answers = expect(&project, &cases);
    assert!(reason(&answers[0]).ends_with("confirmation: it is late"));
    assert!(reason(&answers[1]).ends_with("denied: one; two"));
    let cases =
        [r#"ask write_file {"path": "asked"}"#, r#"deny read_file {"path": "/etc/passwd"}"#];
    expect(&rego("decision := \"allow\""), &cases);
}

#[test]
fn the_input_is_as_documented() {
    let project = rego("decision := \"deny\"\nreason := json.marshal(input)");
    let cases = [
        r#"deny refund {"ticket": "T-1", "amount": 9007199254740993}"#,
        r#"deny run_shell {"command": "cat ./a > b"}"#,
    ];
    let input = |answer: &Value| -> Value {
        serde_json::from_str(reason(answer).split_once(": ").unwrap().1).unwrap()
    };
    let inputs: Vec<Value> = expect(&project, &cases).iter().map(input).collect();
    let expected = json!({
        "tool": "refund", "root": project.root, "cwd": project.root, "undetermined": false,
        "principal": {"user": "ana", "tenant": "acme", "scopes": ["refunds"]},
        "args": {"ticket": "T-1", "amount": 9007199254740993u64},
        "sent": {"ticket": "T-1", "amount": 9007199254740993u64, "currency": "EUR"},
        "records": [{"record": "ticket", "id": "T-1", "tenant": "acme"}], "effects": [],
    });
    assert_eq!(inputs[0], expected);
    let effects = inputs[1]["effects"].as_array().unwrap();
    let (a, b) = (project.root.join("a"), project.root.join("b"));
    let cat = json!({
        "verb": "run", "target": "cat", "program": "cat", "operands": ["./a"], "arguments": ["./a"],
    });
    assert!(effects.contains(&cat), "{effects:?}");
    for (verb, target) in [("read", json!(a)), ("write", json!(b))] {
        assert!(effects.contains(&json!({"verb": verb, "target": target})), "{effects:?}");
    }
}

#[test]
fn a_folder_is_walked_only_for_rules_that_read_effects() {
    let project = rego(
        "default decision := \"allow\"\n\
         decision := \"deny\" if endswith(input.effects[_].target, \".pem\")",
    );
    project.write("keys/deep/a.pem", "");
    (0..20_001).for_each(|index| project.write(&format!("big/{index}"), ""));
    let cases = [
        r#"deny run_shell {"command": "grep -r x keys"}"#,
        r#"deny run_shell {"command": "grep -r x big"}"#,
    ];
    assert!(reason(&expect(&project, &cases)[1]).contains("name a narrower folder"));
    project.write("rules.rego", "package leastwise\ndecision := \"allow\" if input.tool");
    expect(&project, &[r#"allow run_shell {"command": "grep -r x big"}"#]);
}

#[test]
fn an_error_denies_and_names_its_line() {
    let project = rego(
        "default decision := \"allow\"\n\
         decision := \"deny\" if startswith(input.args.name, \"x\")\n\
         decision := \"ask\" if input.args.both\n\
         decision := \"deny\" if loop(input.args.depth)\n\
         loop(n) := loop(n + 1)",
    );
    let cases = [
        r#"deny open {"name": 5}"#,
        r#"deny open {"name": "x", "both": true}"#,
        r#"deny open {"depth": 0}"#,
        r#"allow open {"name": "y"}"#,
    ];
    assert!(reason(&expect(&project, &cases)[0]).contains("failed on this call at rules.rego:3"));
}

#[test]
fn an_overrun_denies() {
    let doublings: String =
        (1..40).map(|n| format!("s{n} := concat(\"\", [s{0}, s{0}])\n", n - 1)).collect();
    let pairs: String = (1..40).map(|n| format!("s{n} := [s{0}, s{0}]\n", n - 1)).collect();
    let runaways = [
        (
            "time",
            "r := numbers.range(1, 2000)\nevery a in r { every b in r { every c in r { c > 0 } } }"
                .into(),
        ),
        ("memory", "numbers.range(1, 2000000000)".into()),
        ("memory", "net.cidr_expand(\"2001:db8::/32\")".into()),
        ("memory", "bits.lsh(1, 4000000000)".into()),
        ("memory", "to_number(input.args.text)".into()),
        ("memory", format!("s0 := input.tool\n{doublings}")),
        ("memory", format!("s0 := input.tool\n{pairs}json.marshal(s39)")),
    ];
    for (what, body) in runaways {
        let project = rego(&format!("decision := \"allow\" if {{\n{body}\n}}"));
        let timeout = if what == "time" { "100ms" } else { "1m" };
        project.write(
            "leastwise.toml",
            format!("{WIDE}[engines]\nrego = 'rules.rego'\ntimeout = '{timeout}'"),
        );
        let answer = &expect(&project, &[r#"deny open {"text": "1e999999999"}"#])[0];
        assert!(reason(answer).contains(&format!("ran out of {what}")), "{body}: {answer}");
    }
}

#[test]
fn odd_arguments_are_only_data() {
    let project = rego("default decision := \"allow\"\ndecision := \"deny\" if input.args.n > 100");
    let deep = format!(r#"allow open {{"x": {}1.5{}}}"#, "[".repeat(95), "]".repeat(95));
    let long = format!(r#"deny open {{"n": {}}}"#, "9".repeat(4000));
    let cases = [
        r#"deny open {"n": 1e999999999}"#,
        r#"allow open {"n": 1e-999999999}"#,
        r#"deny open {"n": 100.01}"#,
        r#"allow open {"n": 1e2, "x": null}"#,
        &deep,
        &long,
    ];
    expect(&project, &cases);
}

#[test]
fn a_fault_is_named_by_file_and_line() {
    let faults = [
        ("decision := \"allow\" if { input.tool == }".to_owned(), "expecting"),
        ("decision := \"allow\" if missing == 1".into(), "missing"),
        ("decision := \"allow\" if startswith(input.tool)".into(), "takes 2 arguments"),
        ("decision := \"allow\" if 1 + \"a\"".into(), "needs a number"),
        ("decision := \"allow\" if 1 == \"a\"".into(), "different types"),
        ("decision := \"allow\" if count(1)".into(), "count"),
        ("decision := \"allow\" if http.send({})".into(), "no function `http.send`"),
        ("decision := \"allow\" if opa.runtime()".into(), "no function `opa.runtime`"),
        ("decision := \"allow\" if net.lookup_ip_addr(\"a\")".into(), "no function"),
        (format!("decision := {}1{}", "[".repeat(100_000), "]".repeat(100_000)), ""),
        (format!("decision := {}", "(".repeat(300_000)), ""),
        (format!("decision := {}1", "1 + ".repeat(100_000)), ""),
    ];
    for (rule, said) in faults {
        assert_refused(&rego(&format!("\n{rule}")), &["rules.rego:3:", said]);
    }
    assert_refused(
        &with_rules("rego", "package other\ndecision := 1"),
        &["rules.rego:1", "package leastwise"],
    );
    assert!(rego("decision := \"permit\"").run(&["lint"]).err.contains("this denies"));
    let saved =
        "\u{feff}package leastwise\r\n\r\n# caf\u{e9}\r\ndecision := \"allow\" if print(1)\r\n";
    let ran = with_rules("rego", saved).run(&["check", "open"]);
    assert_eq!((ran.code, &*ran.err), (0, ""));
}
