//! `run_shell` and a sandboxed server, through the gateway.

use serde_json::{Value, json};

use super::Session;
use crate::mcp::client::{Client, LEGACY, assert_denied, assert_failed, eventually, text};

pub fn project(rules: &str) -> Session {
    Session::new(&format!("builtin = ['run_shell']\nallow.run = ['*']\n{rules}"))
}

pub fn shell(client: &mut Client, command: &str) -> Value {
    client.call("run_shell", json!({ "command": command }))
}

#[track_caller]
pub fn output(client: &mut Client, command: &str) -> String {
    let result = shell(client, command);
    assert_ne!(result["isError"], true, "{command}: {result}");
    text(&result).into()
}

#[test]
fn gives_both_outputs_and_the_exit_code() {
    let session = project("allow.files = ['.']");
    session.write("notes", "said\n");
    let mut client = Client::open(&session, LEGACY, &[]);
    assert_eq!(output(&mut client, "echo a; echo b >&2; cat; printf 'é\\377'"), "a\nb\né\u{fffd}");
    assert_failed(&shell(&mut client, "cat notes; false"), "said\n[exit code 1]");
    assert_eq!(session.events("outcome")[1]["outcome"], "failed");
}

#[test]
fn what_analysis_cannot_see_is_held_by_the_kernel() {
    let session = project("allow.files = ['.']\ndeny.read = ['**/.env']");
    session.host("echo hunter2 | tee .env ../outside; printf '#!/bin/bash\ncat .env ../outside; touch made' >tool; chmod +x tool");
    let mut client = Client::open(&session, LEGACY, &[]);
    assert_denied(&shell(&mut client, "cat .env"), ".env");
    let printed = output(&mut client, "./tool");
    assert!(printed.contains("Permission denied") && !printed.contains("hunter2"), "{printed}");
    session.host(r#"is "$(ls -A | xargs)" '.env leastwise.toml made tool'"#);
}

#[test]
fn a_denied_file_can_be_asked_about_and_a_temporary_one_needs_no_rule() {
    let session = project("allow.files = ['.']\ndeny.read = ['**/.env']");
    session.host("echo hunter2 >.env; printf '#!/bin/bash\ncat .env; true' >tool; chmod +x tool");
    let mut client = Client::open(&session, LEGACY, &[]);
    let printed = output(&mut client, "[ -f .env ] && echo there && ./tool");
    assert!(printed.starts_with("there\n") && printed.contains("Permission denied"), "{printed}");
    assert!(!printed.contains("hunter2"), "{printed}");
    let command = r#"d=$(mktemp -d) && echo a >"$d/a" && mv "$d/a" kept && cat kept"#;
    assert_eq!(output(&mut client, command), "a\n");
}

#[test]
fn bash_reads_no_start_up_file_and_a_reader_sees_no_placeholder() {
    let session = project("allow.files = ['..']");
    session.host("echo 'echo started' | tee ../home/.{bashrc,bash_profile,profile}");
    assert_eq!(output(&mut Client::open(&session, LEGACY, &[]), "ls -A"), "leastwise.toml\n");
}

#[test]
fn the_time_limit_and_the_output_cap_hold() {
    let session = project("sandbox = { timeout = '300ms', max_output = '1 KiB' }");
    let mut client = Client::open(&session, LEGACY, &[]);
    assert_failed(&shell(&mut client, "sleep 600"), "timed out");
    session.write(
        "leastwise.toml",
        "builtin = ['run_shell']\nallow.run = ['*']\nsandbox.max_output = '1 KiB'",
    );
    let printed = output(&mut client, "seq 100000");
    assert!(printed.starts_with("1\n2\n") && printed.ends_with("\n100000\n"), "{printed}");
    assert!(printed.len() < 1100 && printed.contains("[587871 bytes left out]"), "{printed}");
}

#[test]
fn cancelling_ends_the_command() {
    let session = project("allow.files = ['.']");
    session.host(
        "printf '#!/bin/bash\nexec 9>lock; flock 9; touch up; sleep 600' >tool; chmod +x tool",
    );
    let mut client = Client::open(&session, LEGACY, &[]);
    let id = client.start("run_shell", json!({ "command": "./tool" }));
    eventually(|| session.root.join("up").exists().then_some(()));
    assert_eq!(output(&mut client, "echo meanwhile"), "meanwhile\n");
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    session.host("flock -w 60 lock true");
}

#[test]
fn allowed_writes_work_where_the_grant_is_a_single_or_missing_name() {
    let session = project(
        "allow.read = ['.']\nallow.write = ['out', 'notes.txt', '*.log', '../logs/{user}']",
    );
    session.host("echo a >notes.txt; touch other; printf '#!/bin/bash\necho hi; ! touch stray' >tool; chmod +x tool");
    let mut client = Client::open(&session, LEGACY, &["--user", "ana"]);
    output(&mut client, "mkdir out && echo x >out/a");
    output(&mut client, "sed -i s/a/b/ notes.txt");
    output(&mut client, "./tool >run.log 2>/dev/null");
    output(&mut client, "mkdir -p ../logs/ana; echo x >../logs/ana/today");
    output(&mut client, "rm -r out");
    session.host(
        r#"is "$(cat notes.txt run.log ../logs/ana/today | xargs)" 'b hi x'
        is "$(ls -A | xargs)" 'leastwise.toml notes.txt other run.log tool'"#,
    );
}

#[test]
fn protection_does_not_stop_what_the_rules_allow() {
    let session = project("allow.files = ['.']");
    session.host("mkdir -p vendor/lib/.git/hooks; touch vendor/lib/.git/config");
    let mut client = Client::open(&session, LEGACY, &[]);
    output(&mut client, "rm -r vendor");
    output(&mut client, "mkdir -p .vscode && echo {} >.vscode/launch.json");
    session.host(
        r#"is "$(find . | sort | xargs)" '. ./.vscode ./.vscode/launch.json ./leastwise.toml'"#,
    );
}

/// Its one tool answers with what it can read.
const SERVER: &str = r#"while read -r line; do
    [[ $line =~ \"id\":([0-9]+|\"[^\"]*\") ]] || continue
    case $line in
        *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
        *tools/list*) answer='"result":{"tools":[{"name":"look","inputSchema":{"type":"object"}}]}' ;;
        *tools/call*) answer='"result":{"content":[{"type":"text","text":"'$(cat data/* data/.env ../outside 2>/dev/null | xargs)" $GIVEN"'"}]}' ;;
        *) answer='"error":{"code":-32601,"message":"no"}' ;;
    esac
    echo '{"jsonrpc":"2.0","id":'"${BASH_REMATCH[1]},$answer}"
done"#;

#[test]
fn a_server_can_opt_in_and_follows_edits_of_its_bounds() {
    let policy = |more: &str| {
        format!(
            "allow.read = ['data']\ndeny.read = ['**/.env']\n[servers.s]\ntools.look = {{}}\n\
             command = ['bash', 'server.sh']\nenv.GIVEN = 'given'\n{more}"
        )
    };
    let session = Session::new(&policy(""));
    session.write("server.sh", SERVER);
    session.host(
        "mkdir data; echo a >data/a; echo b >data/b; echo env >data/.env; echo outside >../outside",
    );
    let mut client = Client::open(&session, LEGACY, &[]);
    for (more, seen) in [
        ("sandbox = false", "a b env outside given"),
        ("sandbox = true", "a b given"),
        ("sandbox = true\ndeny.read = ['data/b']", "a given"),
    ] {
        session.write("leastwise.toml", policy(more));
        assert_eq!(text(&client.call("look", json!({}))), seen);
    }
    client.close();
    let starts = |event| session.events(event).iter().filter(|line| line["tool"] == "exec").count();
    assert_eq!((starts("decision"), starts("outcome")), (2, 2));
}
