//! What the policy lets a client see and call, and following its edits.

use std::fs;

use serde_json::{Value, json};

use super::client::*;
use crate::project::Project;

const DESCRIBED: &str = r#"
tools.echo.args = { text = "text", org = { bind = "tenant" } }
tools.reply.scopes = ["admin"]
tools.crash.confirm = true
tools.env = {}
tools.ghost = {}
[profiles.work]
tools = ["echo", "reply", "crash", "ghost"]
[approvals]
wait = "0s"
"#;

#[test]
fn lists_and_runs_only_what_the_caller_may_use() {
    let project = Project::new(server("a", &format!("{LEGACY} demanding"), DESCRIBED));
    let mut client = Client::open(&project, LEGACY, &["--tenant", "acme", "--profile", "work"]);
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(pluck(&tools, "name"), ["echo", "crash"]);
    let properties = json!({ "text": {}, "needed": {} });
    let schema = json!({ "type": "object", "properties": properties, "required": ["needed"] });
    assert_eq!(tools[0]["inputSchema"], schema);

    assert_denied(&client.call("echo", json!({ "org": "globex" })), "org");
    assert_denied(&client.call("echo", json!({ "extra": 1 })), "extra");
    assert_denied(&client.call("reply", json!({})), "scope 'admin'");
    assert_denied(&client.call("env", json!({})), "profile 'work'");
    assert_failed(&client.call("crash", json!({})), "PENDING: every call of 'crash' needs");
    assert_denied(&client.call("hang", json!({})), "unknown tool 'hang'");
    assert_denied(&client.call("ghost", json!({ "a": 1 })), "no server offers it");
    assert!(received(&project, "a", "tools/call").is_empty());
    assert_denied(&client.call("echo", json!({ "text": "x" })), r#""needed" is a required"#);

    let decisions = logged(&project, "decision");
    let verdicts = ["deny", "deny", "deny", "deny", "ask", "deny", "deny", "deny"];
    assert_eq!(pluck(&decisions, "decision"), verdicts);
    assert_eq!(decisions[6]["args"], json!({ "a": 1 }));
    client.close();
}

#[test]
fn the_server_gets_the_path_that_was_judged() {
    let tools = "tools.echo.args.path = 'read'\n[allow]\nread = ['notes']";
    let project = Project::new(server("a", MODERN, tools));
    project.write("notes/a.txt", "");
    project.link("notes/link", "a.txt");
    let mut client = Client::open(&project, LEGACY, &[]);
    client.call("echo", json!({ "path": "notes/link" }));
    let sent = received(&project, "a", "tools/call")[0]["params"]["arguments"].take();
    assert_eq!(sent, json!({ "path": project.root.join("notes/a.txt") }));
}

#[test]
fn a_prefix_separates_servers_and_a_clash_is_an_error() {
    let servers = [("a", ""), ("b", ""), ("c", "prefix = 'c_'")];
    let project =
        Project::new(servers.map(|(name, rest)| open_server(name, LEGACY, rest)).concat());
    let mut client = Client::open(&project, MODERN, &[]);
    assert_denied(
        &client.call("echo", json!({})),
        "clashes between the server 'a' and the server 'b'",
    );
    assert!(text(&client.call("c_echo", json!({}))).contains(r#""name":"echo""#));
    let names = client.tool_names();
    assert!(names.contains(&"c_echo".into()) && names.iter().all(|name| name.starts_with("c_")));
    let calls = ["a", "b", "c"].map(|name| received(&project, name, "tools/call").len());
    assert_eq!(calls, [0, 0, 1]);
}

#[test]
fn a_tool_that_someone_else_runs_is_not_served() {
    let project = Project::new("[tools.Bash]");
    let mut client = Client::open(&project, LEGACY, &[]);
    assert!(client.tool_names().is_empty());
    assert_denied(&client.call("Bash", json!({})), "no server offers it");
    assert_eq!(pluck(&logged(&project, "decision"), "decision"), ["deny"]);
}

#[test]
fn a_server_gets_a_minimal_environment() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let result = Client::open(&project, LEGACY, &[]).call("env", json!({}));
    let variables: Vec<(String, String)> = serde_json::from_str(text(&result)).unwrap();
    // macOS adds its own to every process.
    let mut names: Vec<_> =
        variables.iter().map(|(name, _)| name).filter(|n| !n.starts_with("__")).collect();
    names.sort();
    assert_eq!(names, ["FIXTURE", "FIXTURE_LOG", "HOME", "LC_TIME", "PATH"]);
}

#[test]
fn an_edit_restarts_only_the_servers_that_it_changes() {
    let prefixed = |name: &str, era| open_server(name, era, &format!("prefix = '{name}_'"));
    let project = Project::new(
        [prefixed("same", LEGACY), prefixed("edited", LEGACY), prefixed("gone", LEGACY)].concat(),
    );
    let mut client = Client::open(&project, LEGACY, &[]);
    for tool in ["same_echo", "edited_echo"] {
        text(&client.call(tool, json!({})));
    }
    let doomed = client.start("gone_hang", json!({}));
    eventually(|| received(&project, "gone", "tools/call").pop());

    let narrowed = server("same", LEGACY, "prefix = 'same_'\ntools.env = {}");
    project.write(
        "leastwise.toml",
        [narrowed, prefixed("edited", MODERN), prefixed("new", LEGACY)].concat(),
    );
    client.notification("notifications/tools/list_changed");
    assert_failed(&client.answer(&doomed)["result"], "the policy changed");
    assert!(text(&client.call("edited_echo", json!({}))).contains(MODERN));
    text(&client.call("new_echo", json!({})));
    assert_denied(&client.call("same_echo", json!({})), "unknown tool");
    assert_denied(&client.call("gone_echo", json!({})), "unknown tool");
    assert_eq!(["same", "edited", "new"].map(|name| starts(&project, name).len()), [1, 2, 1]);
    super::lifetime::assert_ends(starts(&project, "gone")[0]);

    project.write("leastwise.toml", "[broken");
    text(&client.call("same_env", json!({})));
    client.close();
}

#[test]
fn nothing_runs_if_the_log_cannot_be_written() {
    let project = Project::new(open_server("a", LEGACY, ""));
    fs::create_dir_all(project.top.join("state/audit.log")).unwrap();
    let mut client = Client::open(&project, LEGACY, &[]);
    assert_denied(&client.call("echo", json!({})), "audit log");
    assert!(received(&project, "a", "tools/call").is_empty());
}

#[test]
fn a_bad_policy_starts_nothing() {
    let project = Project::new(open_server("a", LEGACY, "colour = 1"));
    let ran = project.run(&["mcp"]);
    assert_eq!((ran.code, ran.out.as_str()), (2, ""));
    assert!(starts(&project, "a").is_empty());
}

#[test]
fn piped_calls_are_all_answered_and_decided_in_order() {
    let files = "builtin = ['read_file', 'write_file']\n[allow]\nfiles = ['.']\n";
    let project = Project::new(files.to_owned() + &server("a", LEGACY, "tools.progress = {}"));
    let call = |id: Value, name: &str, args: Value| {
        let params = json!({ "name": name, "arguments": args });
        format!(
            "{}\r\n",
            json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
        )
    };
    let mut input = "\u{feff}".to_owned();
    for round in 0..20 {
        input +=
            &call("w".into(), "write_file", json!({ "path": "n", "content": round.to_string() }));
        input += &call(round.into(), "read_file", json!({ "path": "n" }));
    }
    input += &call("slow".into(), "progress", json!({ "steps": 1, "ms": 1500 }));
    let ran = project.feed(&["mcp"], input.trim_end());
    let answers = ran.json_lines();
    assert_eq!((ran.code, answers.len()), (0, 41), "{}", ran.err);
    for read in answers.iter().filter(|answer| answer["id"].is_number()) {
        assert_eq!(text(&read["result"]), read["id"].to_string());
    }
    assert_eq!(text(&answers[40]["result"]), "done");
}
