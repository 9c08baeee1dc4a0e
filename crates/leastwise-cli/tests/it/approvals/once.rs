//! One approval buys one recorded run of one call, on either store. What ran is judged by the tool
//! server's own record.

use std::fs::{self, File};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::*;

const ANA: [&str; 4] = ["--user", "ana", "--tenant", "acme"];

/// Each check takes the policy's `[store]` table.
macro_rules! on_both_stores {
    ($($check:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $check() {
                super::$check("");
            })*
        }

        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $check() {
                let server = crate::approvals::postgres::Postgres::start();
                super::$check(&format!("[store]\nurl = '{}'\n", server.database("gate")));
            })*
        }
    };
}

on_both_stores!(
    racing_retries_from_separate_processes_run_once,
    calls_held_in_separate_processes_run_once,
    changed_arguments_or_another_user_run_nothing,
    what_changed_after_the_approval_stops_the_call,
    a_delegation_that_ends_while_the_call_is_held_stops_it,
    a_gateway_killed_at_any_step_runs_nothing_twice_or_unrecorded,
    an_answer_killed_at_any_step_runs_nothing_unrecorded,
);

fn stored(store: &str, wait: &str) -> Project {
    Project::new(policy(wait) + store)
}

/// A gateway whose server is up.
fn ready(project: &Project) -> Client<'_> {
    let mut client = Client::open(project, LEGACY, &ANA);
    client.tool_names();
    client
}

/// Gets `PENDING`, and gives the request's id.
fn ask(client: &mut Client, tool: &str, args: &Value) -> String {
    let result = client.call(tool, args.clone());
    assert_pending(&result, "as request ");
    result.to_string().split_once("as request ").unwrap().1.split_once('.').unwrap().0.into()
}

fn racing_retries_from_separate_processes_run_once(store: &str) {
    let project = stored(store, HASTY);
    let mut clients = [(); 4].map(|()| ready(&project));
    for round in 1..=5 {
        approve(&project, &ask(&mut clients[0], "echo", &hello()));
        let calls =
            [(); 2].map(|()| clients.each_mut().map(|client| client.start("echo", hello())));
        let mut succeeded = 0;
        for (number, call) in calls.iter().flat_map(|calls| calls.iter().enumerate()) {
            match clients[number].answer(call)["result"].take() {
                result if result["isError"].is_null() => succeeded += 1,
                result => assert_pending(&result, "request"),
            }
        }
        assert_eq!((succeeded, runs(&project)), (1, round));
    }
    clients.into_iter().for_each(Client::close);
}

fn calls_held_in_separate_processes_run_once(store: &str) {
    let project = stored(store, PATIENT);
    let mut clients = [(); 4].map(|()| ready(&project));
    for round in 1..=5 {
        let calls = clients.each_mut().map(hold);
        approve(&project, &requested(&project));
        let answers = clients.iter_mut().zip(&calls).map(|(client, call)| client.answer(call));
        let refused: Vec<_> =
            answers.filter(|answer| answer["result"]["isError"] == true).collect();
        refused.iter().for_each(|answer| assert_denied(&answer["result"], "an identical call"));
        assert_eq!((refused.len(), runs(&project), queue(&project).len()), (3, round, 0));
    }
}

fn changed_arguments_or_another_user_run_nothing(store: &str) {
    let project = stored(store, HASTY);
    let (mut ana, args) =
        (ready(&project), json!({ "text": "hello", "extra": 9007199254740992_u64 }));
    approve(&project, &ask(&mut ana, "echo", &args));
    for (key, value) in
        [("text", json!("hello ")), ("extra", json!(9007199254740993_u64)), ("org", json!(null))]
    {
        let mut changed = args.clone();
        changed[key] = value;
        ask(&mut ana, "echo", &changed);
    }
    ask(&mut ana, "hang", &args);
    for other in
        [&["--user", "bo", "--tenant", "acme"][..], &["--user", "ana", "--tenant", "globex"], &[]]
    {
        ask(&mut Client::open(&project, LEGACY, other), "echo", &args);
    }
    assert_eq!(runs(&project), 0);
    text(&ana.call("echo", args));
}

fn what_changed_after_the_approval_stops_the_call(store: &str) {
    let tool =
        "tools.echo = { confirm = true, args = { text = 'write', extra = { record = 'ticket' } } }";
    let rest = "[records.ticket]\nfile = 'tickets.json'\ntenant = 'tenant'";
    let policy = format!(
        "allow.write = ['notes']\napprovals.{HASTY}\n{}{rest}\n{store}",
        server("a", LEGACY, tool)
    );
    let project = Project::new(&policy);
    let point = |target| {
        let _ = fs::remove_file(project.root.join("notes/link"));
        project.link("notes/link", target);
    };
    let give =
        |tenant| project.write("tickets.json", json!({ "T-1": { "tenant": tenant } }).to_string());
    point("a.txt");
    give("acme");
    let (mut ana, args) = (ready(&project), json!({ "text": "notes/link", "extra": "T-1" }));
    let id = ask(&mut ana, "echo", &args);
    approve(&project, &id);

    point("b.txt");
    assert_ne!(ask(&mut ana, "echo", &args), id);
    point("../outside.txt");
    assert_denied(&ana.call("echo", args.clone()), "notes/link");
    point("a.txt");

    give("globex");
    assert_denied(&ana.call("echo", args.clone()), "no such ticket");
    give("acme");

    project.write("leastwise.toml", format!("deny.write = ['notes/a.txt']\n{policy}"));
    assert_denied(&ana.call("echo", args.clone()), "denied");
    project.write("leastwise.toml", &policy);

    let lapsed = [&ANA[..], &["--valid-until", "2001-01-01T00:00:00Z"]].concat();
    assert_denied(&Client::open(&project, LEGACY, &lapsed).call("echo", args.clone()), "expired");
    assert_eq!(runs(&project), 0);
    text(&ana.call("echo", args));
}

fn a_delegation_that_ends_while_the_call_is_held_stops_it(store: &str) {
    let project = stored(store, PATIENT);
    // A busy machine may not get as far as holding the call before the end.
    for seconds in [2, 8, 32] {
        let end = jiff::Timestamp::now() + Duration::from_secs(seconds);
        let mut client = Client::open(&project, LEGACY, &["--valid-until", &end.to_string()]);
        let call = client.start("echo", hello());
        eventually(|| (jiff::Timestamp::now() > end).then_some(()));
        let Some(request) = queue(&project).pop() else { continue };
        approve(&project, request["id"].as_str().unwrap());
        assert_denied(&client.answer(&call)["result"], "expired");
        return assert_eq!(runs(&project), 0);
    }
    panic!("the call was never held");
}

/// Retries `args` in a new gateway until it asks again, and gives how often the server has run
/// it. That must be once at most, and only after its approval and its decision were logged.
#[track_caller]
fn runs_after_retries(project: &Project, args: &Value, id: &str) -> usize {
    let mut client = ready(project);
    client.call("echo", args.clone());
    ask(&mut client, "echo", args);
    client.close();
    let calls = received(project, "a", "tools/call");
    let ran = calls.iter().filter(|call| call["params"]["arguments"] == *args).count();
    let count = |event, key, value| {
        let lines = logged(project, event);
        lines
            .as_array()
            .unwrap()
            .iter()
            .filter(|line| line["request"] == id && line[key] == value)
            .count()
    };
    let (approved, allowed) =
        (count("approval", "status", "approved"), count("decision", "decision", "allow"));
    assert!(ran <= allowed && allowed <= approved.min(1), "{args}: {ran} {allowed} {approved}");
    ran
}

/// While this is open, whoever comes to write a line stops there.
fn block_log(project: &Project) -> File {
    let lock = File::open(project.top.join("state/audit.lock")).unwrap();
    lock.lock().unwrap();
    lock
}

/// Moments spread over how long the work takes, and a little past its end.
fn moments(took: Duration) -> impl Iterator<Item = Duration> {
    (0..12).map(move |tenths| took * tenths / 10)
}

fn a_gateway_killed_at_any_step_runs_nothing_twice_or_unrecorded(store: &str) {
    let project = stored(store, PATIENT);
    let mut held = ready(&project);
    hold(&mut held);
    drop(held);
    project.write("leastwise.toml", policy(HASTY) + store);
    let id = requested(&project);
    approve(&project, &id);
    assert_eq!(runs_after_retries(&project, &hello(), &id), 1);

    let approved = |tool, args: &Value| {
        let mut client = ready(&project);
        let id = ask(&mut client, tool, args);
        approve(&project, &id);
        (client, id)
    };
    let unlogged = json!({ "text": "spent, and not yet logged" });
    let ((mut client, id), lock) = (approved("echo", &unlogged), block_log(&project));
    client.start("echo", unlogged.clone());
    let status =
        || project.run(&["approvals", &id, "--json"]).json_lines().remove(0)["status"].take();
    eventually(|| (status() == "spent").then_some(()));
    drop((client, lock));
    assert_eq!(runs_after_retries(&project, &unlogged, &id), 0);

    let (mut client, _) = approved("hang", &hello());
    client.start("hang", hello());
    eventually(|| (runs(&project) == 2).then_some(()));
    drop(client);
    ask(&mut ready(&project), "hang", &hello());
    assert_eq!(runs(&project), 2);

    let (mut client, _) = approved("echo", &hello());
    let start = Instant::now();
    text(&client.call("echo", hello()));
    for (number, moment) in moments(start.elapsed()).enumerate() {
        let args = json!({ "extra": number });
        let (mut client, id) = approved("echo", &args);
        client.start("echo", args.clone());
        sleep(moment);
        drop(client);
        runs_after_retries(&project, &args, &id);
    }
}

fn an_answer_killed_at_any_step_runs_nothing_unrecorded(store: &str) {
    let project = stored(store, HASTY);
    let mut client = ready(&project);
    let (id, start) = (ask(&mut client, "echo", &hello()), Instant::now());
    approve(&project, &id);
    let took = start.elapsed();
    let blocked = (took * 3, true);
    for (number, (moment, is_blocked)) in
        moments(took).map(|at| (at, false)).chain([blocked]).enumerate()
    {
        let args = json!({ "extra": number });
        let id = ask(&mut client, "echo", &args);
        let lock = is_blocked.then(|| block_log(&project));
        let mut command = project.command(&["approve", &id]);
        let mut answering = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        sleep(moment);
        answering.kill().unwrap();
        answering.wait().unwrap();
        drop(lock);
        let ran = runs_after_retries(&project, &args, &id);
        assert!(!is_blocked || ran == 0);
    }
}
