//! Races and kills. A child is this test binary, running the same test with `CHILD` set.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use super::*;

const CHILD: &str = "LEASTWISE_TEST_JOB";

/// Once its input closes, a child does its job, and notes each permit in the file `ran`.
pub fn be_the_child_if_asked() {
    let Ok(job) = env::var(CHILD) else { return };
    let (root, job, tool, args): (PathBuf, String, String, String) =
        serde_json::from_str(&job).unwrap();
    let options =
        Options { policy: root.join("leastwise.toml"), state: root.join("state"), root: None };
    let gate = Gate::open(options).unwrap();
    let mut ran = fs::File::options().create(true).append(true).open(root.join("ran")).unwrap();
    println!("\nready");
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
    if job == "approve" {
        gate.approvals().answer(&Answerer::Owner, &args, Answer::Approve).unwrap();
        std::process::exit(0);
    }
    loop {
        match gate.decide(call(&tool, &args)) {
            Step::Run(permit) => ran.write_all(format!("{}\n", permit.id()).as_bytes()).unwrap(),
            Step::Hold(held) if job == "loop" => {
                // Another child may have been quicker.
                let _ = gate.approvals().answer(&Answerer::Owner, &held.id, Answer::Approve);
            }
            Step::Stop(refusal) => assert_eq!(refusal.code, Code::Budget, "{refusal:?}"),
            _ => {}
        }
        if job == "once" {
            std::process::exit(0);
        }
    }
}

/// Starts them all, and then lets them go together.
fn start(desk: &Desk, count: usize, job: [&str; 3]) -> Vec<Child> {
    let spawn = |_| {
        Command::new(env::current_exe().unwrap())
            .args([
                "--exact",
                "--nocapture",
                "--include-ignored",
                thread::current().name().unwrap(),
            ])
            .env(CHILD, json!([desk.root, job[0], job[1], job[2]]).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut children: Vec<Child> = (0..count).map(spawn).collect();
    for child in &mut children {
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"));
    }
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    children
}

fn race(desk: &Desk, tool: &str, args: &str) {
    for mut child in start(desk, 6, ["once", tool, args]) {
        assert!(child.wait().unwrap().success());
    }
}

fn kill(children: Vec<Child>) {
    for mut child in children {
        assert!(child.try_wait().unwrap().is_none(), "it ended by itself");
        child.kill().unwrap();
        child.wait().unwrap();
    }
}

fn ran(desk: &Desk) -> Vec<String> {
    fs::read_to_string(desk.root.join("ran")).unwrap().lines().map(Into::into).collect()
}

/// The first race is also for a database that does not exist yet.
pub fn racing_retries_run_once(desk: &Desk) {
    let gate = desk.open(TOOLS);
    for round in 0..3 {
        race(desk, "send", "{}");
        assert_eq!(ran(desk).len(), round);
        let [request] = &gate.approvals().pending(&Answerer::Owner).unwrap()[..] else { panic!() };
        gate.approvals().answer(&Answerer::Owner, &request.id, Answer::Approve).unwrap();
    }
}

pub fn six_racing_for_a_hundred_run_three(desk: &Desk) {
    desk.open(TOOLS);
    race(desk, "pay", r#"{"amount":30}"#);
    assert_eq!(ran(desk).len(), 3);
}

pub fn a_kill_at_any_step_gives_no_second_or_unrecorded_run(desk: &Desk) {
    let (gate, send) = (desk.open(TOOLS), || call("send", "{}"));
    run(&gate, call("ping", "{}"));
    // With the log locked, a child stops between its change to the store and its record of it.
    let kill_at_the_log = |job, has_got_there: &dyn Fn() -> bool| {
        let lock = fs::File::open(desk.state().join("audit.lock")).unwrap();
        lock.lock().unwrap();
        let child = start(desk, 1, job);
        for _ in 0..20 {
            thread::sleep(Duration::from_millis(200));
            if has_got_there() {
                break;
            }
        }
        kill(child);
        lock.unlock().unwrap();
    };
    kill_at_the_log(["once", "send", "{}"], &|| true);
    let held = hold(&gate, send());
    assert!(held.is_new);
    kill_at_the_log(["approve", "", &held.id], &|| true);
    assert_eq!(approved(&gate, send()), held.id);
    kill_at_the_log(["once", "send", "{}"], &|| status(&gate, &held.id) == Status::Spent);
    assert!(hold(&gate, send()).is_new && ran(desk).is_empty());

    let mut round = 0;
    while round < 12 || ran(desk).len() < 10 {
        let children = start(desk, 2, ["loop", "send", "{}"]);
        round += 1;
        thread::sleep(Duration::from_millis(7 * round));
        kill(children);
        assert!(round < 100, "nothing runs");
    }
    run(&gate, call("look", "{}"));
    let (decisions, mut spent) = (desk.log("decision"), HashSet::new());
    for id in ran(desk) {
        let line = decisions.iter().find(|line| line["id"] == *id).expect("an unrecorded run");
        let request = line["request"].as_str().unwrap();
        assert!(spent.insert(request), "{request} ran twice");
        assert!(desk.statuses(request).ends_with(&["approved".into(), "spent".into()]));
    }
    assert!(leastwise::audit::verify(&desk.state(), 1).unwrap().problem.is_none());
}
