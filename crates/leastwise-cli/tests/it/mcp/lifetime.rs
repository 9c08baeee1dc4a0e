//! Servers that die, stall or babble, and the end of the gateway.

use std::io::Write;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;

use super::client::*;
use crate::project::Project;

#[track_caller]
pub fn assert_ends(process: u64) {
    let pid = Pid::from_raw(process.try_into().unwrap()).unwrap();
    // In a container, nothing may reap it.
    let is_zombie = || {
        std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|s| s.contains(") Z "))
    };
    eventually(|| (test_kill_process(pid).is_err() || is_zombie()).then_some(()));
}

fn signal(gateway: &Child, signal: Signal) {
    kill_process(Pid::from_child(gateway), signal).unwrap();
}

#[test]
fn a_dead_server_is_restarted_and_its_calls_are_not_retried() {
    for era in [LEGACY, MODERN] {
        let project = Project::new(open_server("a", era, ""));
        let mut client = Client::open(&project, LEGACY, &[]);
        for _ in 0..3 {
            let grandchild = text(&client.call("spawn", json!({}))).parse().unwrap();
            let bystander = client.start("hang", json!({}));
            assert_failed(&client.call("crash", json!({})), "'a' exited (exit status: 7)");
            assert_failed(&client.answer(&bystander)["result"], "was not retried");
            assert_ends(grandchild);
        }
        text(&client.call("echo", json!({})));
        assert_eq!(
            (starts(&project, "a").len(), received(&project, "a", "tools/call").len()),
            (4, 10)
        );
        client.close();
    }
}

#[test]
fn a_crash_loop_backs_off() {
    let project = Project::new(open_server("a", &format!("{LEGACY} doomed"), ""));
    let ran = std::thread::scope(|scope| {
        let mut gateway =
            project.command(&["mcp"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let input = gateway.stdin.take();
        let ran = scope.spawn(|| gateway.wait_with_output().unwrap());
        eventually(|| starts(&project, "a").get(4).copied());
        drop(input);
        ran.join().unwrap()
    });
    let said = String::from_utf8(ran.stderr).unwrap();
    let waits: Vec<_> = said.lines().filter_map(|line| line.split("restarting ").nth(1)).collect();
    assert_eq!(waits[..4], ["now", "in 250ms", "in 500ms", "in 1s"], "{said}");
}

#[test]
fn a_broken_server_disturbs_no_other() {
    let broken =
        |name: &str| open_server(name, &format!("{LEGACY} {name}"), &format!("prefix = '{name}_'"));
    let missing =
        "[servers.missing]\ncommand = ['./nowhere']\nprefix = 'missing_'\ntools.echo = {}\n";
    let servers = ["doomed", "mute", "babbling"].map(broken).concat() + missing;
    let project = Project::new(servers + &server("a", LEGACY, "tools.echo = {}"));
    let mut client = Client::open(&project, LEGACY, &[]);
    let stuck = client.start("mute_echo", json!({}));
    for tool in ["echo", "babbling_echo"].repeat(10) {
        text(&client.call(tool, json!({})));
    }
    assert_failed(&client.call("doomed_echo", json!({})), "'doomed' exited (exit status: 3)");
    assert_failed(&client.call("missing_echo", json!({})), "could not be started: ./nowhere");
    assert!(client.tool_names().contains(&"echo".into()));
    // Reporting this must not wait for room on standard error, which is full by now.
    project.write("leastwise.toml", "[broken");
    text(&client.call("echo", json!({})));
    client.notify("notifications/cancelled", json!({ "requestId": stuck }));
    client.close();
}

#[test]
fn an_unusable_answer_fails_only_its_call() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    assert_failed(&client.call("reply", json!({ "result": r#"{"x":NaN}"# })), "not valid JSON");
    assert_failed(&client.call("reply", json!({ "result": "null" })), "empty answer");
    assert_failed(&client.call("flood", json!({})), "over 64 MiB");
    text(&client.call("echo", json!({})));
    assert_eq!(starts(&project, "a").len(), 1);
}

#[test]
fn silence_times_out_and_progress_does_not() {
    let project = Project::new(open_server("a", LEGACY, "timeout = '2s'"));
    let mut client = Client::open(&project, LEGACY, &[]);
    assert_failed(&client.call("hang", json!({})), "did not answer within 2s");
    eventually(|| received(&project, "a", "notifications/cancelled").pop());
    let (args, meta) = (json!({ "steps": 30, "ms": 100 }), json!({ "progressToken": 1 }));
    let call = json!({ "name": "progress", "arguments": args, "_meta": meta });
    assert_eq!(text(&client.request("tools/call", call)["result"]), "done");
}

#[test]
fn no_process_outlives_the_gateway() {
    for ending in
        [None, Some(Signal::TERM), Some(Signal::INT), Some(Signal::HUP), Some(Signal::KILL)]
    {
        let project = Project::new(open_server("a", &format!("{LEGACY} stubborn"), ""));
        let mut client = Client::open(&project, LEGACY, &[]);
        let grandchild = text(&client.call("spawn", json!({}))).parse().unwrap();
        if let Some(ending) = ending {
            client.start("hang", json!({}));
            eventually(|| received(&project, "a", "tools/call").get(1).cloned());
            signal(&client.gateway, ending);
            eventually(|| client.gateway.try_wait().unwrap());
            let is_recorded = logged(&project, "outcome")[1]["outcome"] == "cancelled";
            assert_eq!(is_recorded, ending != Signal::KILL);
        } else {
            client.close();
        }
        assert_ends(starts(&project, "a")[0]);
        assert_ends(grandchild);
    }
}

#[test]
fn a_call_is_cancelled_when_its_client_has_gone() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut gateway = project
        .command(&["mcp"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let call =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "hang" } });
    writeln!(gateway.stdin.take().unwrap(), "{call}").unwrap();
    eventually(|| received(&project, "a", "tools/call").pop());
    drop(gateway.stdout.take());
    assert_ends(starts(&project, "a")[0]);
    assert!(gateway.wait().unwrap().success());
    assert_eq!(received(&project, "a", "notifications/cancelled").len(), 1);
}
