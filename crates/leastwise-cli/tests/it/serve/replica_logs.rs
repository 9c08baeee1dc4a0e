//! The logs of gates that share a PostgreSQL store and no state folder.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use leastwise::audit::{Log, Settings};
use serde_json::{Value, json};

use super::mcp_user::User;
use super::person::{ANA, Session};
use super::{READS, Serving, eventually};
use crate::approvals::postgres::{Postgres, succeed};
use crate::mcp::client::MODERN;
use crate::project::{Project, Ran};

/// In the database that `Postgres::execute` works on.
fn policy(server: &Postgres) -> String {
    let url = server.database("unused").replace("/unused?", "/postgres?");
    format!("{READS}audit.rotate = '64 KiB'\nstore.url = '{url}'\n")
}

fn audit(project: &Project, args: &str) -> Ran {
    let args = ["audit", "--policy", "leastwise.toml"].into_iter().chain(args.split_whitespace());
    project.run(&args.collect::<Vec<_>>())
}

#[track_caller]
fn expect(ran: Ran, code: i32, words: &str) {
    let said = ran.out + &ran.err;
    assert!(ran.code == code && said.contains(words), "{}: {said}", ran.code);
}

fn paths(project: &Project, args: &str) -> Vec<String> {
    let lines = audit(project, &format!("--json {args}")).json_lines();
    lines.iter().filter_map(|line| Some(line["args"]["path"].as_str()?.into())).collect()
}

fn read(gate: &Serving, who: &str, path: &str) {
    User::new(gate, MODERN, who)
        .call(json!({"name": "read_file", "arguments": {"path": path}}))
        .ok();
}

/// Many denials, from another process on the state folder.
fn fill(project: &Project, numbers: std::ops::Range<usize>) {
    let log = Log::new(&project.top.join("state"));
    for n in numbers {
        let fields = json!({
            "tool": "read_file", "args": {"path": n.to_string()}, "decision": "deny",
            "principal": {"user": if n % 100 == 0 { "rare" } else { "busy" }},
        });
        log.append("decision", &fields, Settings { sync: false, rotate_bytes: 64 << 10 }).unwrap();
    }
}

fn own_anchors(project: &Project) -> Vec<Value> {
    let all = audit(project, "replicas --json").json_lines();
    all.into_iter().filter(|anchor| anchor["own"] == true).collect()
}

/// Waits until the store has the whole log, and gives the replica's id.
fn shipped(project: &Project) -> String {
    let head = audit(project, "verify --local --json").json_lines().remove(0)["hash"].clone();
    eventually("the head is anchored", || own_anchors(project).iter().any(|it| it["hash"] == head));
    own_anchors(project)[0]["replica"].as_str().unwrap().into()
}

/// Kills the gate, and starts another on its state folder after `meanwhile`.
fn kill_and_restart(mut gate: Serving, meanwhile: impl FnOnce(&Project)) -> Serving {
    let project = std::mem::replace(&mut gate.project, Project::new(""));
    drop(gate);
    meanwhile(&project);
    Serving::start(project, &[])
}

/// The addresses of the records on every page of a search.
fn records(gate: &Serving, session: &Session, query: &str) -> Vec<String> {
    let (mut found, mut next) = (Vec::new(), Some(format!("/activity?{query}")));
    while let Some(path) = next {
        let page = session.get(&gate.address, &path);
        assert_eq!(page.status, 200, "{}", page.body);
        let quoted = |rest: &str| rest.split('"').next().unwrap().replace("&#38;", "&");
        let places = page.body.split("href=\"/activity/").skip(1);
        found.extend(places.map(|rest| format!("/activity/{}", quoted(rest))));
        next = page.body.split_once("rel=\"next\" href=\"").map(|(_, rest)| quoted(rest));
    }
    found
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_replica_searches_all_logs_for_what_the_viewer_may_see_even_after_a_kill() {
    let server = Postgres::start();
    let policy = policy(&server);
    let (one, two) = (Serving::new(&policy), Serving::new(&policy));
    let doomed = Serving::new(&policy.replace("['.env']", "['.env'] # only here"));
    let stranger = Serving::new(&format!("{policy}store.name = 'other'"));
    doomed.project.write("d", "text");
    read(&one, ANA, "a");
    read(&doomed, "--user bo --tenant acme", ".env");
    read(&two, "--user ana --tenant globex", "c");
    read(&doomed, ANA, "d");
    read(&one, ANA, "e");
    read(&stranger, ANA, "f");
    let ids = [&one, &two, &doomed, &stranger].map(|gate| shipped(&gate.project));
    drop(doomed);

    for gate in [&one, &two] {
        assert_eq!(paths(&gate.project, ""), ["a", ".env", "c", "d", "e"]);
        assert_eq!(paths(&gate.project, "--user ana --tenant acme"), ["a", "d", "e"]);
        assert_eq!(paths(&gate.project, "--user ana -n 3"), ["c", "d", "e"]);
        assert_eq!(paths(&gate.project, "--tenant acme -n 9"), ["a", ".env", "d", "e"]);
        assert_eq!(paths(&gate.project, &format!("--replica {}", ids[2])), [".env", "d"]);
        expect(audit(&gate.project, "verify"), 0, "anchors: 1 matched");
    }
    assert_eq!(paths(&one.project, "--local"), ["a", "e"]);
    expect(audit(&one.project, "--user bo"), 0, &format!("deny       [{}] read_file", ids[2]));
    expect(audit(&one.project, &format!("--replica {}", ids[3])), 2, "knows no replica");
    let auditor = Project::new(&policy);
    assert_eq!(paths(&auditor, "--decision allow -n 2"), ["d", "e"]);

    let owner = two.log_in("");
    let all = records(&two, &owner, "");
    assert_eq!(all, records(&one, &one.log_in(""), ""));
    let viewers: [(&str, &[usize]); 4] = [
        (ANA, &[0, 1, 4]),
        ("--user cy --tenant acme --scope leastwise:audit", &[0, 1, 3, 4]),
        ("--user ana --tenant globex --scope leastwise:audit", &[2]),
        ("--user ana", &[]),
    ];
    for (flags, seen) in viewers {
        let (session, seen) = (two.log_in(flags), seen.iter().map(|at| all[*at].clone()));
        let opened = all.iter().filter(|path| session.get(&two.address, path).status == 200);
        assert!(opened.cloned().eq(seen.clone()), "{flags}");
        assert!(records(&two, &session, "").into_iter().eq(seen), "{flags}");
    }
    assert_eq!(records(&two, &owner, "q=.ENV&show=deny"), [all[3].clone()]);
    owner.get(&two.address, &all[3]).expect(200, "# only here");
    owner.get(&two.address, &all[1]).expect(200, "succeeded");
    owner.get(&two.address, &all[1]).expect(200, &ids[2]);
    assert_eq!(records(&two, &owner, "own=yes").len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_line_arrives_once_through_an_outage_a_kill_and_a_lost_database() {
    let server = Postgres::start();
    let policy = policy(&server);
    let (gate, other) = (Serving::new(&policy), Serving::new(&policy));
    fill(&gate.project, 0..100);
    let id = shipped(&gate.project);
    let mut follow = other.project.command(&["audit", "--json", "-f", "-n", "1", "--user", "rare"]);
    follow.args(["--policy", "leastwise.toml"]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut follower = follow.spawn().unwrap();
    let followed = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut followed = followed.map(|line| line.unwrap().parse::<Value>().unwrap());
    assert_eq!(followed.next().unwrap()["args"]["path"], "0");
    let owner = gate.log_in("");

    server.stop();
    read(&gate, ANA, "during");
    fill(&gate.project, 100..2500);
    eventually("the outage is reported", || gate.stderr().contains("cannot copy the audit log"));
    owner.get(&gate.address, "/activity").expect(200, "records are missing");
    assert_eq!(records(&gate, &owner, "user=ana").len(), 1);
    expect(audit(&gate.project, "verify"), 2, "--local does without it");
    expect(audit(&gate.project, ""), 2, "--local does without it");
    server.resume("");
    shipped(&gate.project);

    fill(&gate.project, 2500..2600);
    let mut gate = kill_and_restart(gate, |project| fill(project, 2600..4500));
    shipped(&gate.project);
    let is_complete = |gate: &Serving| {
        let copies = audit(&other.project, &format!("--json --replica {id}")).out;
        copies == audit(&gate.project, "--json --local").out
            && own_anchors(&gate.project).len() == 1
    };
    assert!(is_complete(&gate));
    (1..45)
        .for_each(|n| assert_eq!(followed.next().unwrap()["args"]["path"], (n * 100).to_string()));
    drop(followed);
    assert!(follower.wait().unwrap().success());
    let visitor = other.log_in("");
    assert_eq!(records(&other, &visitor, "user=rare").len(), 45);
    let paged = records(&other, &visitor, "user=busy&q=44");
    let wanted = (0..4500).filter(|n| n % 100 != 0 && n.to_string().contains("44"));
    assert!(paged.len() == wanted.count() && paged.len() > 100);
    assert_eq!(paths(&other.project, "-n 2000").len(), 2000);

    succeed(server.execute(&["TRUNCATE leastwise_lines, leastwise_anchors"]));
    fill(&gate.project, 4500..4501);
    shipped(&gate.project);
    read(&gate, ANA, "last");
    gate.terminate();
    assert_eq!(gate.exit_code(), Some(0));
    assert!(is_complete(&gate));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_anchor_outlasts_a_log_that_is_cut_short_and_its_own_lines() {
    let server = Postgres::start();
    let policy = policy(&server);
    let gate = Serving::new(&policy);
    fill(&gate.project, 0..4);
    let id = shipped(&gate.project);
    let gate = kill_and_restart(gate, |project| {
        let log = project.top.join("state/audit.log");
        let text = fs::read_to_string(&log).unwrap();
        fs::write(log, text.split_inclusive('\n').take(2).collect::<String>()).unwrap();
        expect(audit(project, "verify --local"), 0, "whole: 2 lines");
        expect(audit(project, "verify"), 1, "ends at seq 2, and the store's anchor records seq 4");
        fill(project, 10..13);
    });
    shipped(&gate.project);
    assert!(gate.stderr().contains("lacks the line that the store anchors"));
    expect(audit(&gate.project, "verify"), 1, "rewritten: the store's anchor records another hash");
    let copied = || paths(&gate.project, &format!("--replica {id}"));
    assert_eq!(copied(), ["0", "1", "2", "3", "10", "11", "12"]);

    // And under a running gate.
    fs::remove_file(gate.project.top.join("state/audit.log")).unwrap();
    fill(&gate.project, 20..21);
    shipped(&gate.project);
    assert_eq!((copied().len(), own_anchors(&gate.project).len()), (8, 3));
    expect(audit(&gate.project, "verify"), 1, "truncated");

    let brief = format!("{policy}audit.keep_copies = '1ms'");
    let gate = kill_and_restart(gate, |project| project.write("leastwise.toml", brief));
    let copied = || paths(&gate.project, &format!("--replica {id}"));
    eventually("old copies are deleted", || copied().is_empty());
    expect(audit(&gate.project, "verify"), 1, "truncated");
    gate.project.write("leastwise.toml", "broken");
    assert_eq!(audit(&gate.project, "verify").code, 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replicas_folder_is_not_taken_for_the_whole_gate() {
    let server = Postgres::start();
    let gate = Serving::new(&policy(&server));
    fill(&gate.project, 0..4);
    shipped(&gate.project);
    let elsewhere = |args: &[&str]| {
        let ran = gate.project.command(args).current_dir(&gate.project.top).output().unwrap();
        (ran.status.code(), String::from_utf8_lossy(&ran.stderr).contains("--policy"))
    };
    fs::write(gate.project.top.join("leastwise.toml"), "[flow]").unwrap();
    let told = ["token", "--user", "ana", "--prompt", "hi"];
    for args in [&["revoke", "--all"][..], &told[..3], &told, &["approvals"], &["audit", "verify"]]
    {
        assert_eq!(elsewhere(args), (Some(2), true), "{args:?}");
    }
    assert_eq!(elsewhere(&["audit", "verify", "--local"]), (Some(0), false));

    // Another log, which claims that the anchored lines were archived.
    let state = gate.project.top.join("state");
    kill_and_restart(gate, |project| {
        fill(project, 10..14);
        let text = fs::read_to_string(state.join("audit.log")).unwrap();
        fs::write(state.join("audit.log"), text.split_inclusive('\n').skip(6).collect::<String>())
            .unwrap();
        expect(audit(project, "verify --from 7"), 1, "every anchor is of an archived line");
    });
}

#[test]
fn without_a_shared_store_nothing_is_copied() {
    let mut gate = Serving::new(READS);
    read(&gate, ANA, "a");
    gate.terminate();
    assert_eq!(gate.exit_code(), Some(0));
    for file in ["replica.id", "store.db"] {
        assert!(!gate.project.top.join("state").join(file).exists(), "{file}");
    }
    assert_eq!(paths(&gate.project, ""), ["a"]);
    expect(audit(&gate.project, "replicas"), 2, "needs a policy with `[store] url`");
}
