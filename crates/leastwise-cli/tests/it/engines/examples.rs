//! Each example gives the same answers in TOML, Cedar and Rego.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::decisions;
use crate::project::Project;

pub fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The example under `policy`, with the calls to put to it.
pub fn example(name: &str, policy: &str) -> (Project, Vec<String>) {
    let file = |file: &str| read(&format!("../../examples/{name}/{file}"));
    let project = Project::new(file(policy));
    ["rules.cedar", "rules.rego"].iter().for_each(|name| project.write(name, file(name)));
    let mut calls: Vec<String> = file("calls.jsonl").lines().map(Into::into).collect();
    let notes = project.root.join("notes");
    let suites =
        if name == "starter" { &["starter", "shell", "commands"][..] } else { &["helpdesk"] };
    for suite in suites {
        let cases =
            read(&format!("tests/cases/{suite}.jsonl")).replace("@ROOT@", notes.to_str().unwrap());
        calls.extend(cases.lines().map(|line| {
            let mut call: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
            call.retain(|key, _| !["expect", "reason", "hides"].contains(&&**key));
            call.entry("cwd").or_insert(json!(notes));
            Value::from(call).to_string()
        }));
    }
    if name == "starter" {
        for name in ["notes/notes.txt", "notes/a.txt", "notes/src/app.py", "outside.txt"] {
            project.write(name, name);
        }
        project.link("notes/link-out", "../outside.txt");
    } else {
        project.write("tickets.json", file("tickets.json"));
        calls.extend(every_helpdesk_call());
    }
    (project, calls)
}

fn every_helpdesk_call() -> Vec<String> {
    let mut calls = Vec::new();
    for tool in ["read_ticket", "add_note", "email_customer", "delete_ticket"] {
        for profile in ["triage", "customer_reply", "triage_admin"] {
            for scope in ["tickets:read", "tickets:write", "messages:send", "tickets:admin"] {
                let principal = json!({"user": "ana", "tenant": "acme", "scopes": [scope]});
                let call = json!({"tool": tool, "args": {"ticket_id": "T-1"}, "profile": profile, "principal": principal});
                calls.push(call.to_string());
            }
        }
    }
    calls
}

#[test]
fn three_languages_agree() {
    for (name, kinds) in [("starter", 2), ("helpdesk", 3)] {
        let answers = |policy| {
            let (project, calls) = example(name, policy);
            assert_eq!(project.run(&["lint"]).err, "", "{name}/{policy}");
            (decisions(&project, &calls), calls)
        };
        let (expected, calls) = answers("leastwise.toml");
        let verdicts: BTreeSet<_> = expected.iter().map(|one| one["decision"].as_str()).collect();
        assert_eq!(verdicts.len(), kinds);
        for policy in ["cedar.toml", "rego.toml"] {
            let (given, _) = answers(policy);
            assert!(given.iter().any(|answer| answer["code"] == "engine"));
            for ((call, expected), given) in calls.iter().zip(&expected).zip(&given) {
                assert_eq!(
                    given["decision"], expected["decision"],
                    "{policy}: {call}\n{given}\n{expected}"
                );
            }
        }
    }
}
