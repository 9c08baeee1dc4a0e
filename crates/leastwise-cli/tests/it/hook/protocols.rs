use std::time::Duration;

use super::*;

#[test]
fn each_host_is_answered_in_its_own_words() {
    let project = project("");
    let why = "leastwise: reading '.env' is denied: it holds secrets";
    let claude = |fields| json!({"hookSpecificOutput": with(json!({"hookEventName": "PreToolUse"}), fields)});
    let refusal = claude(json!({"permissionDecision": "deny", "permissionDecisionReason": why}));
    let replies = [
        (Some(claude(json!({"permissionDecision": "allow"}))), refusal.clone()),
        (None, refusal),
        (Some(json!({"decision": "allow"})), json!({"decision": "deny", "reason": why})),
        (
            Some(json!({"permission": "allow"})),
            json!({"permission": "deny", "user_message": why, "agent_message": why}),
        ),
    ];
    for (host, (allow, deny)) in HOSTS.into_iter().zip(replies) {
        let reply =
            |command| send(&project, host, &shell(&project, host, command)).json_lines().pop();
        assert_eq!((reply("ls"), reply("cat .env")), (allow, Some(deny)), "{host}");
        let line = log(&project).pop().unwrap();
        assert_eq!(
            [&line["host"], &line["session"], &line["root"]],
            [&json!(host), &json!("s-1"), &json!(project.root)]
        );
    }
}

#[test]
fn an_ask_is_the_hosts_own_only_where_that_works() {
    let project = project("[approvals]\nwait = '0s'\n[tools.Write]\napprover = 'lead'");
    for (host, expected) in HOSTS.into_iter().zip(["ask", "deny", "ask", "deny"]) {
        let ran = send(&project, host, &shell(&project, host, "git push"));
        assert_eq!(verdict(&ran), expected, "{host}");
        assert_eq!(ran.out.contains("leastwise approve "), expected == "deny", "{}", ran.out);
    }
    let own = json!({"hook_event_name": "beforeShellExecution", "command": "git push", "cwd": "",
        "workspace_roots": [project.root]});
    assert_eq!(verdict(&send(&project, "cursor", &own)), "ask");
    let write = event(&project, "claude-code", "Write", json!({"file_path": "../x"}));
    let ran = send(&project, "claude-code", &write);
    assert!(verdict(&ran) == "deny" && ran.out.contains("the scope 'lead'"), "{}", ran.out);
}

#[test]
fn a_call_waits_for_its_approval_and_spends_it_once() {
    let project = project("");
    let push = shell(&project, "codex", "git push");
    let waiting = start(&mut project.command(&["hook", "codex"]), &push);
    let requested = (0..2000).find_map(|_| {
        std::thread::sleep(Duration::from_millis(20));
        project.run(&["approvals", "--json"]).json_lines().pop()
    });
    assert_eq!(project.run(&["approve", requested.unwrap()["id"].as_str().unwrap()]).code, 0);
    assert_eq!(verdict(&end(waiting)), "silent");
    let again = project.feed(&["hook", "codex", "--deadline", "3s"], push.to_string());
    assert!(again.code == 2 || verdict(&again) == "deny", "{}", again.out);
}

#[test]
fn claude_code_keeps_the_questions_that_are_its_own() {
    let (project, host) = (project(""), "claude-code");
    let events = [
        event(&project, host, "ExitPlanMode", json!({})),
        event(&project, host, "Agent", json!({"prompt": "x", "isolation": "remote"})),
        event(&project, host, "Bash", json!({"command": "ls", "dangerouslyDisableSandbox": true})),
        with(shell(&project, host, "touch x"), json!({"permission_mode": "plan"})),
        json!({"hook_event_name": "SessionStart"}),
    ];
    events.iter().for_each(|event| assert_eq!(verdict(&send(&project, host, event)), "silent"));
}

#[test]
fn an_mcp_tool_has_one_name_in_every_host() {
    let project = project("[tools.mcp__files__get]\nargs = { path = 'read' }");
    let input = json!({"path": ".env"});
    let cursor = json!({"hook_event_name": "beforeMCPExecution", "mcp_server_name": "files"});
    let gemini = json!({"mcp_context": {"server_name": "files", "tool_name": "get"}});
    let events = [
        event(&project, "claude-code", "mcp__files__get", input.clone()),
        event(&project, "codex", "mcp__files__get", input.clone()),
        with(event(&project, "gemini", "mcp_files_get", input.clone()), gemini),
        with(event(&project, "cursor", "get", input.to_string().into()), cursor),
    ];
    for (host, event) in HOSTS.into_iter().zip(events) {
        assert!(send(&project, host, &event).out.contains("it holds secrets"), "{host}");
    }
    let namesake = with(
        event(&project, "cursor", "Task", "{}".into()),
        json!({"hook_event_name": "beforeMCPExecution"}),
    );
    assert_eq!(verdict(&send(&project, "cursor", &namesake)), "ask");
}

#[test]
fn the_outcome_is_recorded_and_secrets_leave_the_result() {
    let project = project("[secrets]\napi = { file = 'api.txt' }");
    project.write("../home/.config/leastwise/api.txt", "dummy-secret-1");
    let results = [
        (
            "PostToolUse",
            json!({"tool_response": {"stdout": "a dummy-secret-1"}}),
            "/hookSpecificOutput/updatedToolOutput/stdout",
        ),
        ("PostToolUse", json!({"tool_response": "a dummy-secret-1"}), "/reason"),
        ("AfterTool", json!({"tool_response": {"llmContent": "a dummy-secret-1"}}), "/reason"),
        (
            "postToolUse",
            json!({"tool_output": r#"{"text":"a dummy-secret-1"}"#, "tool_name": "MCP:get"}),
            "/updated_mcp_tool_output/text",
        ),
    ];
    for (host, (name, result, place)) in HOSTS.into_iter().zip(results) {
        let before = shell(&project, host, "ls");
        send(&project, host, &before);
        let after = with(with(before, result), json!({"hook_event_name": name}));
        let reply = send(&project, host, &after).json_lines().pop().unwrap();
        assert!(
            reply.pointer(place).unwrap().as_str().unwrap().ends_with("a [redacted]"),
            "{reply}"
        );
        let log = log(&project);
        let [.., decision, outcome] = log.as_slice() else { panic!() };
        assert_eq!(outcome["outcome"], "succeeded");
        assert_eq!(outcome["id"] == decision["id"], host != "cursor");
    }
}

#[test]
fn parallel_hooks_keep_one_chain() {
    let project = project("");
    let mut children: Vec<_> =
        (0..64).map(|_| spawn(&mut project.command(&["hook", "codex"]))).collect();
    for (number, child) in children.iter_mut().enumerate() {
        let event = shell(&project, "codex", &format!("echo {number}")).to_string();
        child.stdin.take().unwrap().write_all(event.as_bytes()).unwrap();
    }
    children.into_iter().for_each(|child| assert_eq!(verdict(&end(child)), "silent"));
    assert_eq!((log(&project).len(), project.run(&["audit", "verify"]).code), (64, 0));
}

#[test]
fn only_an_allowed_command_is_rewritten_for_the_sandbox() {
    let project = project("");
    let command = "echo \"it's\" $'\\n' | wc -l";
    let places = [
        "/hookSpecificOutput/updatedInput",
        "/hookSpecificOutput/updatedInput",
        "/hookSpecificOutput/tool_input",
        "/updated_input",
    ];
    for (host, place) in HOSTS.into_iter().zip(places) {
        let hook = |command| {
            project.feed(&["hook", host, "--exec"], shell(&project, host, command).to_string())
        };
        let reply = hook(command).json_lines().pop().unwrap();
        let words =
            shlex::split(reply.pointer(place).unwrap()["command"].as_str().unwrap()).unwrap();
        assert_eq!([&words[1], words.last().unwrap()], ["exec", command]);
        assert!(!hook("cat .env").out.contains(" exec "));
    }
    let planning = with(shell(&project, "claude-code", "ls"), json!({"permission_mode": "plan"}));
    let ran = project.feed(&["hook", "claude-code", "--exec"], planning.to_string());
    assert!(ran.out.contains("updatedInput") && !ran.out.contains("allow"), "{}", ran.out);
}
