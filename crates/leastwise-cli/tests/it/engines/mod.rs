//! Cedar, Rego and OPA bundles.

mod bundles;
mod cedar;
mod dialect;
mod doors;
mod examples;
mod opa;
mod polling;
mod rego;
mod targets;

use serde_json::{Value, json};

use crate::project::Project;

const WIDE: &str = r#"
builtin = ["read_file", "write_file", "run_shell", "fetch_url", "send_email"]

[allow]
files = ["."]
run   = ["*"]
email = ["*"]
fetch = ["*"]

[ask]
write = ["asked"]

[records.ticket]
file   = "tickets.json"
tenant = "tenant"

[tools]
open = {}
refund.args = { ticket = { record = "ticket", optional = true }, amount = { type = "number", min = -1e30 }, currency = { type = "text", default = "EUR" } }
"#;

/// A wide policy with one file of rules. `language` is its key, and its file's ending.
fn with_rules(language: &str, rules: impl AsRef<[u8]>) -> Project {
    let project = Project::new(format!("{WIDE}\n[engines]\n{language} = ['rules.{language}']\n"));
    project.write(&format!("rules.{language}"), rules);
    project.write("tickets.json", r#"{"T-1": {"tenant": "acme"}, "7": {"tenant": "acme"}}"#);
    project
}

/// The decision on each call line.
fn decisions(project: &Project, calls: &[String]) -> Vec<Value> {
    let ran = project.feed(&["check"], calls.join("\n"));
    assert_eq!((ran.code, ran.json_lines().len()), (0, calls.len()), "{}", ran.err);
    ran.json_lines()
}

/// Each case is a verdict, a tool and its arguments, with a space between them.
fn expect(project: &Project, cases: &[&str]) -> Vec<Value> {
    let principal = json!({"user": "ana", "tenant": "acme", "scopes": ["refunds"]});
    let cases: Vec<Vec<&str>> = cases.iter().map(|case| case.splitn(3, ' ').collect()).collect();
    let line = |case: &Vec<&str>| {
        format!(r#"{{"tool": "{}", "args": {}, "principal": {principal}}}"#, case[1], case[2])
    };
    let answers = decisions(project, &cases.iter().map(line).collect::<Vec<_>>());
    for (case, answer) in cases.iter().zip(&answers) {
        let shown = |text: String| text.chars().take(600).collect::<String>();
        let (call, given) = (shown(case.join(" ")), shown(answer.to_string()));
        assert_eq!(answer["decision"], case[0], "{call}\n{given}");
    }
    answers
}

/// Both `lint` and `check` refuse the policy, and say all of this.
fn assert_refused(project: &Project, said: &[&str]) {
    for command in [&["lint"][..], &["check", "open"]] {
        let ran = project.run(command);
        assert_eq!(ran.code, 2, "{said:?}: {}{}", ran.out, ran.err);
        assert!(said.iter().all(|text| ran.err.contains(text)), "{said:?} is not in:\n{}", ran.err);
    }
}

fn reason(answer: &Value) -> &str {
    answer["reason"].as_str().unwrap()
}

fn log(project: &Project, event: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(project.top.join("state/audit.log")).unwrap_or_default();
    let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["event"] == event).collect()
}
