use std::fs;

use leastwise::{Found, Json, Outcome, Step};
use serde_json::{Value, json};

use super::{OWN_POLICY, ask, bash, decide, gate, hook, hooked, log, read, report, shell};
use crate::cases::lay_out;
use crate::project::Project;

const FILES: &str = r#"builtin = ["read_file", "run_shell"]
[allow]
files = ["."]
run = ["@readers", "@writers"]
[deny]
read = ["**/.env*"]
"#;

/// Flipped, unchanged and not judged.
fn counts(report: &Value) -> [u64; 3] {
    ["flipped", "unchanged", "not_judged"].map(|key| report[key].as_u64().unwrap())
}

fn under(project: &Project, policy: &str) -> Value {
    project.write("../draft.toml", policy);
    report(project, &["replay", "--policy", "../draft.toml"])
}

#[test]
fn groups_flips_by_rule_across_rotations_and_records_nothing() {
    let project = Project::new(format!("{FILES}[audit]\nrotate = \"1 MiB\""));
    lay_out(&project);
    let bulky = shell(&format!("cat a.txt # {}", "x".repeat(60_000)));
    log(&project, false, &[read("src/app.py"), shell("cat src/app.py"), read(".env")]);
    log(&project, false, &vec![bulky; 20]);
    let state = || {
        fs::read_dir(project.top.join("state"))
            .unwrap()
            .map(|f| f.unwrap().metadata().unwrap().len())
    };
    let before: Vec<u64> = state().collect();
    assert!(before.iter().any(|size| *size > 1_000_000));

    let report = under(&project, &FILES.replace("**/.env*", "src"));
    assert_eq!(counts(&report), [3, 20, 0]);
    let summary = |flip: &Value| json!([flip["to"], flip["pattern"], flip["was"], flip["count"]]);
    let flips: Vec<Value> = report["flips"].as_array().unwrap().iter().map(summary).collect();
    assert_eq!(
        flips,
        [json!(["allow", ".", "leastwise.toml:6", 1]), json!(["deny", "src", null, 2])]
    );
    assert_eq!(project.run(&["replay", "--check", "--policy", "../draft.toml"]).code, 1);
    assert_eq!(project.run(&["replay", "--check"]).code, 0);
    assert_eq!(state().collect::<Vec<_>>(), before);
}

#[test]
fn a_changed_disk_is_no_flip_and_hides_none() {
    let project = Project::new(FILES);
    lay_out(&project);
    let commands = [
        "cat link-in",
        "cat link-env",
        "cat a.txt",
        "cat sub/*.txt",
        "grep -r x conf",
        "grep -r x src",
    ];
    log(&project, false, &commands.map(shell));
    ["link-in", "link-env", "a.txt"]
        .iter()
        .for_each(|name| fs::remove_file(project.root.join(name)).unwrap());
    ["sub", "conf"].iter().for_each(|name| fs::remove_dir_all(project.root.join(name)).unwrap());
    ["link-in", "a.txt"].iter().for_each(|name| project.link(name, ".env"));
    project.write("src/.env", "");

    assert_eq!(counts(&under(&project, &format!("{FILES}# a comment"))), [0, 6, 0]);
    let stricter = FILES.replace(r#""**/.env*""#, r#""**/.env*", "notes.txt", "sub""#);
    assert_eq!(counts(&under(&project, &stricter)), [2, 4, 0]);
}

#[test]
fn uses_recorded_owners_time_approvals_and_budgets() {
    let policy = r#"
        tools.show.args.id = { record = "ticket" }
        tools.close = { args.id = { record = "ticket" }, confirm = true }
        tools.order.args.id = { record = "order" }
        tools.ping.limit = "2/hour"
        records.ticket = { file = "tickets.json", tenant = "tenant" }
        records.order = { lookup = "order", tenant = "tenant" }"#;
    let project = Project::new(policy);
    lay_out(&project);
    let call = |tool, id| json!({ "tool": tool, "args": { "id": id }, "principal": { "user": "u", "tenant": "acme" } });
    let mut lapsed = call("show", "T-1");
    lapsed["principal"]["valid_until"] = "2020-01-01T00:00:00Z".into();
    log(&project, false, &[call("show", "T-1"), call("show", "T-9"), lapsed]);
    log(&project, false, &vec![call("ping", ""); 3]);
    ask(&project, &call("close", "T-1"), Some("approve"));
    ask(&project, &call("close", "T-2"), Some("reject"));
    let gate = gate(&project, false);
    let Step::Lookup(permit, paused) = decide(&gate, &call("order", "7")) else { panic!() };
    gate.finish(permit, Outcome::Succeeded, &mut []).unwrap();
    drop(gate.resume(paused, Found::Record(Json::parse(r#"{"tenant":"acme"}"#).unwrap())));
    project.write("tickets.json", r#"{"T-9": {"tenant": "acme"}}"#);

    assert_eq!(counts(&report(&project, &["replay"])), [0, 11, 0]);
    assert_eq!(counts(&under(&project, &policy.replace("2/hour", "1/hour"))), [1, 10, 0]);
    assert_eq!(counts(&under(&project, &policy.replace("true", "false"))), [4, 7, 0]);
    let by_user = policy.replace(r#""order", tenant = "tenant""#, r#""order", user = "owner""#);
    assert_eq!(under(&project, &by_user)["doubts"][0]["cause"], "owner");

    // The calls were made while this held, however long ago that was.
    let file = project.top.join("state/audit.log");
    let text = fs::read_to_string(&file).unwrap();
    let mut line: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    line["timestamp"] = "2019-01-01T00:00:00Z".into();
    line["principal"]["valid_until"] = "2020-01-01T00:00:00Z".into();
    project.write("old.log", line.to_string());
    assert_eq!(counts(&report(&project, &["replay", "old.log"])), [0, 1, 0]);
}

#[test]
fn says_what_it_could_not_judge_and_names_a_malformed_line() {
    let project = Project::new(FILES);
    log(&project, false, &[shell("echo API_TOKEN=dummy"), shell(&"x".repeat(70_000)), read("a")]);
    let report = report(&project, &["replay"]);
    assert_eq!((counts(&report), &report["doubts"][0]["cause"]), ([0, 1, 2], &json!("masked")));

    let text = fs::read_to_string(project.top.join("state/audit.log")).unwrap();
    project.write("copy.log", format!("\u{feff}{}\r\n{{oops\r\n", text.replace('\n', "\r\n")));
    let ran = project.run(&["replay", "copy.log"]);
    assert!(ran.code == 2 && ran.err.contains("copy.log:5: malformed"), "{}", ran.err);
    assert!(ran.out.contains("1 unchanged"));
}

#[test]
fn judges_a_hooks_calls_in_their_project_as_it_was_narrowed() {
    let project = hooked(FILES);
    project.write("leastwise.toml", "deny.read = [\"b.txt\"]");
    let passed =
        ["cat a.txt", "cat b.txt"].map(|text| hook(&project, "PreToolUse", &bash(text), &[]));
    assert_eq!(passed, [true, false]);
    log(&project, false, &[read("of-another-policy")]);
    fs::remove_file(project.root.join("leastwise.toml")).unwrap();
    assert_eq!(counts(&report(&project, &["replay"])), [0, 2, 0]);
    project.write(OWN_POLICY, FILES.replace("**/.env*", "a.txt"));
    assert_eq!(counts(&report(&project, &["replay"])), [1, 1, 0]);
}

#[test]
fn a_draft_has_its_own_files_in_every_root() {
    let project = Project::new(FILES);
    log(&project, false, &[read("a"), shell("ls")]);
    let draft = format!("{FILES}[engines]\nrego = ['r.rego']");
    let rules = "package leastwise\ndecision := \"allow\"";
    project.write("../r.rego", format!("{rules} if input.tool != \"read_file\""));
    assert_eq!(counts(&under(&project, &draft)), [1, 1, 0]);
    project.write("r.rego", rules);
    assert_eq!(counts(&under(&project, &draft)), [1, 1, 0]);
}

#[test]
fn a_check_that_judged_nothing_does_not_pass() {
    let project = Project::new(FILES);
    log(&project, false, &[shell("echo API_TOKEN=dummy")]);
    let ran = project.run(&["replay", "--check"]);
    assert!(ran.code == 2 && ran.err.contains("nothing was checked"), "{}", ran.err);

    // From the call's root, and not from the draft's, this name is a folder.
    log(&project, false, &[read("a")]);
    project.write("r.rego/x", "");
    project.write("../r.rego", "package leastwise\ndecision := \"allow\"");
    project.write("../draft.toml", format!("{FILES}[engines]\nrego = ['r.rego']"));
    let ran = project.run(&["replay", "--policy", "../draft.toml"]);
    assert!(ran.code == 2 && ran.out.contains("`r.rego` is a folder"), "{}{}", ran.out, ran.err);
}
