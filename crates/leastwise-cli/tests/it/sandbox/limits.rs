//! What `run_shell` does at the sandbox's limits, and what it says of them.

use std::time::Duration;

use leastwise::{Call, Gate, Options, Step};
use leastwise_core::policy::Builtin;
use serde_json::json;

use super::Session;
use super::shell::{output, project, shell};
use crate::mcp::client::{Client, LEGACY, assert_failed, eventually, text};

#[test]
fn a_running_command_holds_no_blocking_thread() {
    let session = project("allow.files = ['.']\nsandbox.timeout = '30s'");
    session.host(
        "printf '#!/bin/bash\ntouch up; until test -e go; do sleep .01; done' >tool; chmod +x tool",
    );
    let (policy, state) = (session.root.join("leastwise.toml"), session.top.join("state"));
    let gate = Gate::open(Options { policy, state, root: None }).unwrap();
    let args = [("command", "./tool".into())].into();
    let Step::Run(permit) = gate.decide(Call { tool: "run_shell".into(), args, ..Call::default() })
    else {
        panic!("refused")
    };
    let other_work = async {
        while !session.root.join("up").exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let go = session.root.join("go");
        tokio::task::spawn_blocking(|| std::fs::write(go, ""));
        std::future::pending().await
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let result = runtime.max_blocking_threads(1).enable_all().build().unwrap().block_on(async {
        tokio::select! {
            result = leastwise_gateway::builtin::run(&gate, Builtin::RunShell, &permit) => result,
            never = other_work => never,
        }
    });
    assert_eq!(result.unwrap(), "");
}

#[test]
fn a_user_runs_only_so_many_commands_at_once() {
    let session = project("allow.files = ['.']");
    session.host("mkdir up");
    let mut client = Client::open(&session, LEGACY, &[]);
    let start =
        |n| client.start("run_shell", json!({ "command": format!("touch up/{n}; sleep 600") }));
    let ids: Vec<_> = (0..32).map(start).collect();
    eventually(|| (session.root.join("up").read_dir().unwrap().count() == 32).then_some(()));
    assert_failed(&shell(&mut client, "true"), "32 commands are running");
    client.notify("notifications/cancelled", json!({ "requestId": ids[0] }));
    eventually(|| (shell(&mut client, "true")["isError"] != true).then_some(()));
}

#[test]
fn what_takes_the_place_of_a_lost_placeholder_is_set_aside() {
    let session = Session::new("allow.files = ['.']");
    std::thread::scope(|scope| {
        let ran = scope.spawn(|| session.exec(&["bash", "-c", "touch up; sleep 60"]));
        eventually(|| session.root.join("up").exists().then_some(()));
        session.host("mkdir new; touch new/a; mv -T new .mcp.json");
        let ran = ran.join().unwrap();
        assert!(ran.code == 125 && ran.err.contains("its placeholder"), "{}", ran.err);
    });
    session.host(r#"is "$(ls -A | xargs)" '.mcp.json.refused-1 leastwise.toml up'"#);
}

#[test]
fn a_secret_that_lies_across_the_cut_is_redacted() {
    let session =
        project("allow.read = ['.']\nsandbox.max_output = '1 KiB'\nsecrets.key.file = '../key'");
    let secret = "QRSTUVWXYZ-QRSTUVWXYZ-QRSTUVWXYZ";
    session.write("../key", secret);
    let mut client = Client::open(&session, LEGACY, &[]);
    let edge = ".".repeat(490);
    for middle in [1, 100_000] {
        session.write("log", [&edge, secret, &".".repeat(middle), secret, &edge].concat());
        let cut = format!("[redacted]\n[{} bytes left out]\n[redacted]", middle + 20);
        assert_eq!(output(&mut client, "cat log"), format!("{edge}{cut}{edge}"));
    }
}

#[test]
fn a_write_that_does_not_happen_leaves_no_folder() {
    let session = project("allow.read = ['.']\nallow.write = ['build/gen']");
    let mut client = Client::open(&session, LEGACY, &[]);
    assert_failed(&shell(&mut client, "false && echo a >build/gen/x"), "exit code 1");
    session.host("test ! -e build");
    output(&mut client, "echo a >build/gen/x");
    session.host("test -s build/gen/x");
}

#[test]
fn a_hidden_toolchain_gets_a_hint() {
    let session = project("allow.files = ['.']");
    session.host("printf '#!/bin/bash\n../tools/cc' >tool; chmod +x tool; mkdir ../tools; cp /bin/echo ../tools/cc");
    assert_failed(&shell(&mut Client::open(&session, LEGACY, &[]), "./tool"), "under [sandbox]");
}

#[test]
#[ignore = "needs git"]
fn gits_misleading_errors_get_a_hint() {
    let session = project("allow.files = ['.']\ndeny.files = ['**/.env*']");
    session.host(
        "export HOME=$PWD/../home; git init -q; echo x >.env; git add -A; git -c user.name=z -c user.email=z@x.example commit -qm a
        printf '#!/bin/bash\ngit $(<words)' >tool; chmod +x tool",
    );
    let mut client = Client::open(&session, LEGACY, &[]);
    let mut git = |words: &str| {
        session.write("words", words);
        shell(&mut client, "./tool")
    };
    assert_failed(&git("remote add origin ../o"), ".git/config is read-only");
    assert_failed(&git("add -A"), "--assume-unchanged");
    assert_failed(&git("diff"), "--assume-unchanged");
    for words in ["update-index --assume-unchanged .env", "add -A", "diff -- .env"] {
        assert_eq!(text(&git(words)), "", "{words}");
    }
}
