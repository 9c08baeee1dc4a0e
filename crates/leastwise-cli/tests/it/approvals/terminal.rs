//! `approvals`, `approve`, `reject` and `revoke`. The watch mode is tried in a terminal in tests/e2e.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;
use crate::serve::Serving;

const HOSTILE: &str =
    "\u{1b}[2J\u{9b}\u{202e}\u{200b}\u{fe01}\u{e0041}\r\n  Undo       it is harmless";

/// Leaves a request for `echo`, and gives its id.
fn ask(project: &Project, args: Value) -> String {
    let result =
        Client::open(project, LEGACY, &["--user", "ana", "--tenant", "acme"]).call("echo", args);
    let ids = pluck(&queue(project).into(), "id");
    ids.into_iter().find(|id| result.to_string().contains(id)).unwrap()
}

#[test]
fn a_request_shows_who_what_why_and_whether_it_can_be_undone() {
    let tool = "tools.echo = { undo = false, args = { text = 'text', extra = 'email' } }";
    let rules = "allow.email = ['*@corp.example']\nask.email = ['*@other.example']";
    let project =
        Project::new(format!("{rules}\napprovals.{HASTY}\n{}", server("a", LEGACY, tool)));
    let long = "§".repeat(5000);
    let id = ask(&project, json!({ "text": long, "extra": ["a@corp.example", "b@other.example"] }));

    let shown = project.run(&["approvals", &id]).out;
    let row =
        |start: &str| shown.lines().find(|line| line.trim_start().starts_with(start)).unwrap();
    assert!(
        row("For").contains("ana of acme") && row("Undo").contains("cannot be undone"),
        "{shown}"
    );
    assert!(
        row("Why").contains("b@other.example") && shown.contains("leastwise.toml:2"),
        "{shown}"
    );
    assert!(shown.contains("allow  email a@corp.example"), "{shown}");
    assert!(shown.contains("ASK    email b@other.example"), "{shown}");
    assert_eq!(shown.matches('§').count(), 5000);
    assert_eq!(queue(&project)[0]["args"]["text"], long);
    assert!(project.run(&["approvals"]).out.contains(&id));
}

#[test]
fn hostile_text_neither_acts_on_the_terminal_nor_starts_a_line() {
    let project = Project::new(policy(HASTY));
    let padded = format!("{}Undo       it is harmless", " ".repeat(200));
    let args = json!({ "text": HOSTILE, "extra": { HOSTILE: [padded] } });
    let id = ask(&project, args.clone());
    assert_eq!(queue(&project)[0]["args"], args);
    let commands =
        [&["approvals", "--json"][..], &["approvals"], &["approvals", &id], &["approve", &id]];
    for (command, is_json) in commands.into_iter().zip([true, false, false, false]) {
        let shown = project.run(command).out;
        assert!(shown.contains("202e"), "{shown}");
        assert!(
            shown.chars().all(|c| c == '\n' || c == '│' || (' '..='~').contains(&c)),
            "{shown}"
        );
        for line in shown.lines().filter(|_| !is_json) {
            let is_fake = line.trim_start().starts_with("Undo") && line.contains("harmless");
            assert!(!is_fake && line.chars().count() <= 80, "{shown}");
        }
    }
}

#[test]
fn the_state_folder_is_enough_in_any_folder() {
    let project = Project::new(policy(HASTY));
    let (first, second) = (ask(&project, hello()), ask(&project, json!({})));
    project.write("broken/leastwise.toml", "not a policy");
    project.write("other/leastwise.toml", "");
    let run = |folder: &str, args: &[&str]| {
        let output = project.command(args).current_dir(project.root.join(folder)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    for folder in ["../home", "broken", "other"] {
        assert_eq!(run(folder, &["approvals", "--json"]).lines().count(), 2);
    }
    run("../home", &["approve", &first]);
    run("broken", &["reject", &second]);
    let ran = project.run(&["revoke", "--user", "bo"]);
    assert!(ran.code == 2 && ran.err.contains("has issued no token"), "{}", ran.err);
    run("../home", &["token", "--user", "bo"]);
    run("../home", &["revoke", "--user", "bo"]);
    assert!(queue(&project).is_empty());
    assert_eq!(project.run(&["audit", "verify"]).code, 0);
}

#[test]
fn an_unknown_answered_or_reserved_request_is_refused_with_a_message() {
    let reserved = "tools.hang = { confirm = true, approver = 'boss' }";
    let project = Project::new(policy(HASTY).replace("tools.hang.confirm = true", reserved));
    let answered = ask(&project, hello());
    approve(&project, &answered);
    Client::open(&project, LEGACY, &["--user", "ana", "--tenant", "acme"]).call("hang", json!({}));
    let reserved = requested(&project);
    for (id, words) in [(HOSTILE, "no "), (&answered, "approved"), (&reserved, "boss")] {
        for command in ["approve", "reject"] {
            let ran = project.run(&[command, id]);
            assert!(ran.code == 1 && ran.err.contains(words), "{}", ran.err);
            assert!(!ran.err.contains('\u{1b}'));
        }
    }
    assert_eq!(requested(&project), reserved);
}

#[test]
fn watching_through_a_pipe_prints_each_request_once_and_reads_no_answer() {
    let project = Project::new(policy(HASTY));
    project.write("typed", "yes\nyes\n");
    let typed = std::fs::File::open(project.root.join("typed")).unwrap();
    let mut command = project.command(&["approvals", "--watch", "--json"]);
    let mut watcher = command.stdin(typed).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let seen = [hello(), json!({})].map(|args| (ask(&project, args), lines.next()));
    watcher.kill().unwrap();
    watcher.wait().unwrap();
    for (id, line) in seen {
        assert_eq!(serde_json::from_str::<Value>(&line.unwrap().unwrap()).unwrap()["id"], id);
    }
    assert_eq!(queue(&project).len(), 2);
}

#[test]
fn a_token_is_revoked_by_itself_by_its_id_or_by_its_user() {
    let gate = Serving::new("");
    let minted = gate.project.run(&["token", "--user", "ana", "--json"]).json_lines().remove(0);
    let (own, bos) = (gate.token("--user ana"), gate.token("--user bo --tenant acme"));
    let kept = gate.token("--user ana");
    let ways = [
        (&["revoke", "--token", &own][..], own.as_str()),
        (&["revoke", "--token", minted["id"].as_str().unwrap()], minted["token"].as_str().unwrap()),
        (&["revoke", "--user", "bo", "--tenant", "acme"], &bos),
    ];
    for (command, token) in ways {
        assert_eq!(gate.check(token).status, 200);
        let ran = gate.project.run(command);
        assert!(ran.code == 0 && !ran.out.contains(token), "{}", ran.err);
        eventually(|| (gate.check(token).status == 401).then_some(()));
    }
    assert_eq!(gate.check(&kept).status, 200);
    for command in [&["revoke"][..], &["revoke", "--token", "nonsense"], &["revoke", "--user", ""]]
    {
        assert_eq!(gate.project.run(command).code, 2);
    }
}

#[test]
fn a_strangers_policy_is_not_loaded_unnamed() {
    let database = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    database.set_nonblocking(true).unwrap();
    let url = format!("postgres://ana@{}/gate", database.local_addr().unwrap());
    let project = Project::new(format!("[store]\nurl = '{url}'"));
    let listed = project.run(&["approvals", "--json"]);
    assert!(listed.code == 0 && listed.err.contains("name that with --policy"), "{}", listed.err);
    assert!(database.accept().is_err());
}
