//! `leastwise audit`, run as a user would, beside a broken policy that it has no need of.

mod checkpoints;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use leastwise::audit::{Log, Settings};
use serde_json::{Value, json};

use crate::project::Project;

const ROTATING: Settings = Settings { sync: false, rotate_bytes: 1000 };

struct Home(Project);

impl Home {
    fn new() -> Self {
        Self(Project::new("not a policy"))
    }

    fn with_calls() -> Self {
        let home = Self::new();
        home.decide("1", "ana", "read_file", "allow");
        home.record(
            "outcome",
            json!({"id": "1", "tool": "read_file", "outcome": "succeeded", "ms": 3}),
        );
        home.decide("2", "bo", "read_file", "deny");
        home.decide("3", "ana", "send_email", "deny");
        home.decide("4", "bo", "send_email", "allow");
        home
    }

    fn state(&self) -> PathBuf {
        self.0.top.join("state")
    }

    fn record(&self, event: &str, fields: Value) {
        Log::new(&self.state()).append(event, &fields, ROTATING).unwrap();
    }

    fn decide(&self, id: &str, user: &str, tool: &str, decision: &str) {
        let fields = json!({
            "id": id, "tool": tool, "args": {"n": id}, "decision": decision, "reason": "a rule",
            "principal": {"user": user, "tenant": format!("{user}-co")},
        });
        self.record("decision", fields);
    }

    fn command(&self, args: &str) -> Command {
        let mut command = self.0.command(&["audit"]);
        command.args(args.split_whitespace());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The exit code, stdout and stderr.
    fn audit(&self, args: &str) -> (i32, String, String) {
        let output = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn ids(&self, args: &str) -> String {
        let (code, out, err) = self.audit(&format!("--json {args}"));
        assert_eq!((code, &*err), (0, ""));
        out.lines().map(id).collect()
    }
}

fn id(line: &str) -> String {
    line.parse::<Value>().unwrap()["id"].as_str().unwrap().to_owned()
}

#[test]
fn filters_combine() {
    let home = Home::with_calls();
    for (args, ids) in [
        ("", "11234"),
        ("--user ana", "13"),
        ("--user an", ""),
        ("--tenant bo-co", "24"),
        ("--tool read_file", "112"),
        ("--decision deny", "23"),
        ("--decision deny --user bo", "2"),
        ("--id 1", "11"),
        ("--limit 2", "34"),
        ("--user ana -n 1", "3"),
        ("--since 2h", "11234"),
        ("--since 7d --until 90m", ""),
        ("--since 2001-01-01 --until 2999-01-01T00:00:00+02:00", "11234"),
        ("--since 2999-01-01T09:00", ""),
    ] {
        assert_eq!(home.ids(args), ids, "{args}");
    }
    let third: Value = home.audit("--json --id 3").1.parse().unwrap();
    let time = third["timestamp"].as_str().unwrap();
    assert_eq!(home.ids(&format!("--since {time}")), "34");
    assert_eq!(home.ids(&format!("--until {time}")), "112");
}

#[test]
fn bad_usage_exits_2() {
    for args in ["--since soon", "--since 2", "--decision denied", "--user ana verify"] {
        let (code, out, err) = Home::with_calls().audit(args);
        assert!(code == 2 && out.is_empty() && !err.is_empty(), "{args}");
    }
}

#[test]
fn json_is_the_stored_bytes() {
    let home = Home::new();
    home.decide("1", "Zoë\u{202e}", "read_file", "allow");
    assert_eq!(home.audit("--json").1, fs::read_to_string(home.state().join("audit.log")).unwrap());
}

#[test]
fn the_readable_form_shows_hostile_text_as_text() {
    let home = Home::with_calls();
    let hostile = json!({
        "tool": "x for root\n", "decision": "deny", "args": {"a": "\x1b[2J\u{9b}"},
        "reason": "one\ntwo\u{202e}", "detail": "é".repeat(401), "principal": {"user": "\x07"},
    });
    home.record("decision", hostile);
    home.record("novelty", json!({"by\r": "ana"}));
    let (_, out, _) = home.audit("");
    let after_time: Vec<&str> = out.lines().map(|line| line.split_at(22).1).collect();
    let expected = [
        r#"allow      read_file for ana of ana-co {"n":"1"}"#,
        r#"succeeded  read_file in 3 ms"#,
        r#"deny       read_file for bo of bo-co {"n":"2"}"#,
        r#"           a rule"#,
        r#"deny       send_email for ana of ana-co {"n":"3"}"#,
        r#"           a rule"#,
        r#"allow      send_email for bo of bo-co {"n":"4"}"#,
        r#"deny       'x for root\n' for '\u{7}' {"a":"\u001b[2J\u009b"}"#,
        r#"           one\ntwo\u{202e}"#,
        &format!("           {}… (2 more bytes)", "é".repeat(400)),
        r#"novelty    'by\r': ana"#,
    ];
    assert_eq!(after_time, expected);
}

#[test]
fn follow_crosses_rotations_and_ends_when_nobody_listens() {
    let home = Home::with_calls();
    let mut child = home.command("--json --follow --user ana --limit 1").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(id(&lines.next().unwrap().unwrap()), "3");
    for n in 5..40 {
        home.decide(&n.to_string(), ["ana", "bo"][n % 2], "read_file", "deny");
    }
    for n in (6..40).step_by(2) {
        assert_eq!(id(&lines.next().unwrap().unwrap()), n.to_string());
    }
    drop(lines);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_closed_pipe_is_no_error_and_hides_no_verdict() {
    let home = Home::with_calls();
    let into_closed_pipe = |args| {
        let (_, writer) = std::io::pipe().unwrap();
        let output = home.command(args).stdout(writer).output().unwrap();
        (output.status.code(), output.stderr)
    };
    assert_eq!(into_closed_pipe(""), (Some(0), vec![]));
    fs::remove_file(home.state().join("audit.log")).unwrap();
    assert_eq!(into_closed_pipe("verify"), (Some(1), vec![]));
}

#[test]
fn verify_reports_unknown_calls_and_then_the_first_bad_line() {
    let home = Home::with_calls();
    let (code, out, _) = home.audit("verify");
    assert!(code == 0 && out.starts_with("whole: 5 lines"), "{out}");
    assert!(out.contains("no recorded outcome: 1") && out.ends_with("seq 5  send_email  4\n"));

    let log = home.state().join("audit.log");
    fs::write(&log, fs::read_to_string(&log).unwrap().replace("allow", "deny")).unwrap();
    let (code, out, _) = home.audit("verify");
    let expected = format!("{}, line 1: edited: it does not match its hash\n", log.display());
    assert_eq!((code, out), (1, format!("not whole: {expected}")));
    let (code, out, _) = home.audit("verify --json");
    let report: Value = out.parse().unwrap();
    assert_eq!((code, &report["whole"]), (1, &json!(false)));
    assert_eq!(
        [&report["problem"]["fault"], &report["problem"]["line"]],
        [&json!("edited"), &json!(1)]
    );
}

#[test]
fn a_search_says_what_it_could_not_read() {
    let home = Home::new();
    let (code, out, err) = home.audit("");
    assert!(code == 0 && out.is_empty() && err.contains("no audit.log"));
    assert_eq!(home.audit("verify").0, 1);
    assert!(!home.state().exists());

    fs::create_dir(home.state()).unwrap();
    fs::write(home.state().join("audit.log"), "junk\n{\"half").unwrap();
    home.decide("1", "ana", "read_file", "allow");
    let (code, out, err) = home.audit("--json --user ana");
    assert!(code == 0 && id(&out) == "1" && err.contains("left out: 1;"), "{err}");
}
