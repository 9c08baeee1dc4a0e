use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Session, as_each_user};

const OPEN: &str = "allow.files = ['.']\n";

#[test]
fn passes_streams_and_status_through_and_is_recorded() {
    let session = Session::new(OPEN);
    let ran = session.feed(&["exec", "--", "bash", "-c", "cat; echo oops >&2; exit 7"], "fed");
    assert_eq!((ran.code, &*ran.out, &*ran.err), (7, "fed", "oops\n"));
    let (decision, outcome) = (&session.events("decision")[0], &session.events("outcome")[0]);
    assert_eq!(
        (&decision["tool"], &decision["args"]["command"][0]),
        (&json!("exec"), &json!("bash"))
    );
    assert_eq!((&outcome["id"], &outcome["error"]), (&decision["id"], &json!("exit code 7")));

    assert_eq!(session.exec(&["bash", "-c", "kill -TERM $$"]).code, 143);
    assert_eq!(session.exec(&["./leastwise.toml"]).code, 126);
    let absent = session.exec(&["absent"]);
    assert!(absent.code == 127 && absent.err.contains("[sandbox]"), "{}", absent.err);
}

#[test]
fn nothing_runs_unrecorded_or_without_its_profile() {
    let session = Session::new(&format!("{OPEN}profiles.work.tools = ['*']"));
    let ran = session.exec(&["touch", "ran"]);
    assert!(ran.code == 125 && ran.err.contains("no profile"), "{}", ran.err);

    let session = Session::new(OPEN);
    session.host("touch ../state");
    let ran = session.exec(&["touch", "ran"]);
    assert!(ran.code == 125 && ran.err.contains("audit log"), "{}", ran.err);
    session.host("test ! -e ran");
}

#[test]
fn only_listed_variables_pass() {
    as_each_user("sandbox.env = ['WANTED_*', 'BASH_*']", |mut session| {
        let given =
            ["API_TOKEN", "WANTED_ONE", "LC_TIME", "BASH_ENV"].map(|name| (name, "C".into()));
        session.env.extend(given);
        session.bash(r#"is "$WANTED_ONE$LC_TIME" CC; is "$API_TOKEN$BASH_ENV$LEASTWISE_STATE" ''"#);
    });
}

#[test]
fn a_time_limit_applies_where_the_policy_sets_one() {
    let ran = Session::new("sandbox.timeout = '100ms'").exec(&["sleep", "600"]);
    assert!(ran.code == 124 && ran.err.contains("100ms"), "{}", ran.err);
}

#[test]
fn signals_are_relayed_and_a_kill_leaves_nothing() {
    for (signal, code) in [(Signal::INT, Some(9)), (Signal::KILL, None)] {
        let session = Session::new(OPEN);
        let script =
            "exec 9>lock; flock 9; trap 'exit 9' INT; echo up; while :; do sleep 0.01; done";
        let mut command = session.command(&["exec", "--", "bash", "-c", script]);
        let mut gate = command.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(gate.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&gate), signal).unwrap();
        assert_eq!(gate.wait().unwrap().code(), code);
        session.host(
            r#"flock -w 60 lock true
            for _ in {1..600}; do [ "$(ls -A | xargs)" = 'leastwise.toml lock' ] && exit; sleep 0.1; done; exit 1"#,
        );
    }
}

#[test]
fn doctor_reports_each_layer() {
    let session = Session::new("");
    let ran = session.run(&["doctor"]);
    assert!(
        ran.code == 0 && ran.out.ends_with("Programs run in the full sandbox.\n"),
        "{}",
        ran.out
    );
    session.host("rm leastwise.toml");
    let report = &session.run(&["doctor", "--json"]).json_lines()[0];
    assert_eq!((&report["runs"], &report["layers"][1]["name"]), (&json!(true), &json!("landlock")));
}

#[test]
fn nothing_lies_above_the_root_when_the_program_starts() {
    let ran = Session::new(OPEN).exec(&["test", "/", "-ef", "/.."]);
    assert_eq!(ran.code, 0, "{}", ran.err);
}

/// The sandbox itself stands for a machine with no user namespaces.
#[test]
fn a_machine_without_namespaces_refuses_unless_the_policy_accepts_that() {
    let session = Session::new(OPEN);
    session.write("less.toml", format!("{OPEN}sandbox.accept_missing = ['namespaces']"));
    let nested = |args: &[&str]| {
        session.exec(&[&[env!("CARGO_BIN_EXE_leastwise"), "--state", "inner"], args].concat())
    };
    let ran = nested(&["doctor"]);
    assert!(ran.code == 1 && ran.out.contains("missing namespaces"), "{}{}", ran.out, ran.err);
    let ran = nested(&["exec", "--", "touch", "ran"]);
    assert!(ran.code == 125 && ran.err.contains("cannot enforce namespaces"), "{}", ran.err);
    session.host("test ! -e ran");

    assert_eq!(nested(&["--policy", "less.toml", "doctor"]).code, 0);
    let ran = nested(&["--policy", "less.toml", "exec", "--", "touch", "ran"]);
    assert!(ran.code == 0 && ran.err.contains("weaker sandbox"), "{}", ran.err);
    session.host(r#"test -e ran; grep -q '"event":"sandbox"' inner/audit.log"#);
}

#[test]
fn faults_in_the_table_are_named() {
    for (table, hint) in [
        ("read = ['@rusty']", "@rust"),
        ("accept_missing = ['landlok']", "landlock"),
        ("env = ['CI=1']", "write a name"),
        ("timout = '1s'", "timeout"),
    ] {
        let ran = Session::new(&format!("[sandbox]\n{table}")).exec(&["true"]);
        assert!(ran.code == 2 && ran.err.contains(hint), "{table}: {}", ran.err);
    }
}
