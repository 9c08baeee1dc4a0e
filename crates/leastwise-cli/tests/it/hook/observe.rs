use super::*;

#[test]
fn observing_stops_only_identity_ownership_and_self_protection() {
    let more = "[tools.mcp__a__get]\nargs.id = { record = 'ticket' }\n[tools.mcp__a__pay]\nscopes = ['pay']\n\
        [records.ticket]\nfile = 'tickets.json'\ntenant = 'tenant'";
    let (project, host) = (project(more), "claude-code");
    project.write("../home/.config/leastwise/tickets.json", r#"{"T-9": {"tenant": "globex"}}"#);
    let cases = [
        (shell(&project, host, "ls"), "silent", "allowed"),
        (shell(&project, host, "git push"), "silent", "rule"),
        (shell(&project, host, "cat .env"), "silent", "rule"),
        (shell(&project, host, "cat .env; rm .git/config"), "deny", "protected"),
        (shell(&project, host, "vim ~/.claude/settings.json"), "deny", "protected"),
        (shell(&project, host, "cat .env; leastwise approve 1"), "deny", "protected"),
        (event(&project, host, "mcp__a__get", json!({"id": "T-9"})), "deny", "not_found"),
        (event(&project, host, "mcp__a__pay", json!({})), "deny", "scope"),
    ];
    for (event, expected, code) in cases {
        let ran = project.feed(&["hook", host, "--observe", "--tenant", "acme"], event.to_string());
        let line = log(&project).pop().unwrap();
        assert_eq!(
            (&*verdict(&ran), &line["code"], &line["observe"]),
            (expected, &json!(code), &json!(true)),
            "{event}"
        );
        assert_eq!(line["waived"] == true, code == "rule");
    }
    assert_eq!(project.run(&["audit"]).out.matches("NOT STOPPED").count(), 2);
}

#[test]
fn an_observing_gateway_runs_what_it_would_refuse() {
    let project = Project::new("builtin = ['read_file']");
    project.write("a.txt", "the contents");
    let mut child = spawn(&mut project.command(&["mcp", "--observe"]));
    let mut input = child.stdin.take().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    let mut ask = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        lines.next().unwrap().unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    let mut read =
        |path| ask("tools/call", json!({"name": "read_file", "arguments": {"path": path}}));
    assert!(read("a.txt").contains("the contents"));
    assert!(read("../state/audit.log").contains("DENIED"));
    drop(input);
    assert!(end(child).err.contains("OBSERVING ONLY"));
    assert_eq!(
        log(&project).iter().find(|line| line["waived"] == true).unwrap()["decision"],
        "deny"
    );
}
