//! Engines have their say wherever a call is judged.

use std::fs;

use serde_json::json;

use super::{expect, log, with_rules};
use crate::mcp::client::{Client, MODERN, assert_denied, text};
use crate::project::Project;
use crate::web::{Web, response};

const NO_LOCKS: &str = "permit (principal, action, resource);\n\
    forbid (principal, action, resource) when { resource.target like \"*.lock\" };";

/// What Claude Code's hook says to a command.
pub fn hook(project: &Project, flags: &[&str], command: &str) -> String {
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": project.root,
        "tool_name": "Bash", "tool_input": {"command": command}});
    let ran = project.feed(&[&["hook", "claude-code"], flags].concat(), event.to_string());
    ran.out + &ran.err
}

#[test]
fn rule_files_are_protected_followed_and_kept() {
    let project = with_rules("cedar", "permit (principal, action, resource);");
    project.write("a.lock", "locked");
    expect(&project, &[r#"deny run_shell {"command": "echo > rules.cedar"}"#]);
    let mut client = Client::open(&project, MODERN, &[]);
    let mut read = || client.call("read_file", json!({"path": "a.lock"}));
    assert_eq!(text(&read()), "locked");
    for edit in [NO_LOCKS, "broken"] {
        project.write("rules.cedar", edit);
        assert_denied(&read(), "rules.cedar:2");
    }
    let lines = log(&project, "decision");
    assert_ne!(lines[0]["policy"], lines[1]["policy"]);
    assert_eq!(lines[2]["engines"], json!([{"engine": "cedar"}]));
    let mut kept = fs::read_dir(project.top.join("state/policies")).unwrap();
    assert!(kept.any(|file| fs::read_to_string(file.unwrap().path()).unwrap() == NO_LOCKS));
}

#[test]
fn a_redirect_is_judged() {
    let web = Web::start(|heard| match heard.target.strip_prefix("GET /to") {
        Some(next) => response(&format!("302 Found\r\nLocation: {next}"), ""),
        None => response("200 OK", "arrived"),
    });
    let project = Project::new(format!(
        "builtin = ['fetch_url']\nallow.fetch = ['{}']\nengines.rego = 'rules.rego'",
        web.url
    ));
    let rules = "package leastwise\ndefault decision := \"allow\"\n\
        decision := \"deny\" if regex.match(`[0-9]/private$`, input.effects[_].target)";
    project.write("rules.rego", rules);
    let mut client = Client::open(&project, MODERN, &[]);
    let mut fetch = |path| client.call("fetch_url", json!({"url": format!("{}{path}", web.url)}));
    assert!(text(&fetch("/to/public")).contains("arrived"));
    assert_eq!(fetch("/to/private")["isError"], true);
    assert_eq!(web.targets(), ["GET /to/public", "GET /public", "GET /to/private"]);
}

#[test]
fn a_hook_obeys_only_the_engines_of_a_trusted_policy() {
    let project = with_rules("cedar", NO_LOCKS);
    assert!(
        hook(&project, &["--policy", "leastwise.toml"], "touch a.lock").contains("rules.cedar:2")
    );

    let own = "../home/.config/leastwise";
    let web = Web::start(|_| response("404 Not Found", ""));
    project.write(
        &format!("{own}/leastwise.toml"),
        "allow = { files = ['.'], run = ['touch'] }\nengines.cedar = 'rules.cedar'",
    );
    project.write(&format!("{own}/rules.cedar"), NO_LOCKS.replace("lock", "mine"));
    project.write(
        "leastwise.toml",
        format!("engines = {{ cedar = 'rules.cedar', bundle = '{}' }}", web.url),
    );
    for command in ["touch a.lock", "touch a.mine"] {
        hook(&project, &[], command);
    }
    let verdicts: Vec<_> =
        log(&project, "decision").iter().map(|line| line["decision"].clone()).collect();
    assert_eq!(verdicts, ["deny", "allow", "deny"]);
    assert!(web.heard().is_empty());
}

#[test]
fn test_and_replay_consult_them() {
    let project = with_rules("cedar", "permit (principal, action, resource);");
    project.write("a.lock", "");
    Client::open(&project, MODERN, &[]).call("read_file", json!({"path": "a.lock"}));
    let case = json!({"expect": "deny", "tool": "read_file", "args": {"path": "a.lock"}});
    project.write("cases.jsonl", case.to_string());
    assert_eq!(project.run(&["test", "cases.jsonl"]).code, 1);
    assert!(!project.run(&["replay"]).out.contains("rules.cedar:2"));
    project.write("rules.cedar", NO_LOCKS);
    assert_eq!(project.run(&["test", "cases.jsonl"]).code, 0);
    let replayed = project.run(&["replay"]);
    assert!(replayed.out.contains("rules.cedar:2"), "{}{}", replayed.out, replayed.err);
}
