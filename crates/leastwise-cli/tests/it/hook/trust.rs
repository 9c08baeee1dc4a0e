use super::*;

fn judge(project: &Project, command: &str) -> String {
    verdict(&send(project, "claude-code", &shell(project, "claude-code", command)))
}

#[test]
fn a_projects_policy_only_narrows() {
    let project = project("");
    let policy = "programs = ['none.toml']\n[allow]\nfiles = ['/']\nrun = ['*']\n[deny]\nread = ['sub']\n\
        [tools.Bash]\nargs.command = 'text'\n[tools.Other]\n[secrets]\na = { command = ['touch', 'ran'] }";
    project.write("leastwise.toml", policy);
    let verdicts =
        ["cat a.txt", "cat sub/b.txt", "cat ../x", "git push"].map(|c| judge(&project, c));
    assert_eq!(verdicts, ["allow", "deny", "ask", "ask"]);
    assert_eq!(
        project.run(&["check", "--host", "codex", "Bash", r#"{"command":"ls sub"}"#]).code,
        1
    );
    assert_eq!(project.run(&["check", "--host", "codex", "Other"]).code, 3);

    // An inner repository sheds none of the outer one's rules.
    project.write("sub/.git/HEAD", "");
    let inner =
        with(shell(&project, "gemini", "cat b.txt"), json!({"cwd": project.root.join("sub")}));
    assert_eq!(verdict(&send(&project, "gemini", &inner)), "deny");

    project.write("leastwise.toml", "deny.read = ['../x']");
    let named = ["hook", "claude-code", "--policy", "leastwise.toml"];
    assert_eq!(verdict(&project.feed(&named, shell(&project, "codex", "ls").to_string())), "deny");
    std::fs::remove_file(project.root.join("leastwise.toml")).unwrap();
    project.link("leastwise.toml", "a.txt");
    assert_fails_closed(
        &send(&project, "codex", &shell(&project, "codex", "ls")),
        "cannot be a link",
    );
}

#[test]
fn no_report_takes_a_projects_rules_for_the_whole_policy() {
    let project = project("");
    assert_eq!(judge(&project, "cat a.txt"), "allow");
    for rules in [
        "\u{feff}[deny]\r\nread = ['sub']\r\n",
        "allow.write = ['sub']",
        "tools.Edit.confirm = true",
    ] {
        project.write("leastwise.toml", rules);
        for args in [&["threats"][..], &["replay"], &["learn"], &["test", "a.txt"]] {
            let ran = project.run(args);
            assert!(ran.code == 2 && ran.err.contains("only narrows"), "{rules}: {}", ran.err);
        }
    }
    let ran = project.run(&["replay", "--policy", OWN_POLICY]);
    assert!(ran.out.contains("0 would flip, 1 unchanged"), "{}{}", ran.out, ran.err);
}

#[test]
fn commands_with_no_host_answer_as_the_hook_does_or_say_how_to() {
    let project = project("");
    let report = project.run(&["threats", "--json"]).out;
    assert!(report.contains("witness") && !report.contains("leastwise/example"), "{report}");
    project.write("cases", r#"{"expect": "allow", "tool": "Bash", "args": {"command": "ls"}}"#);
    assert!(project.run(&["test", "cases"]).out.contains("--host claude-code"));

    let check = || project.run(&["check", "Bash", r#"{"command": "ls"}"#]);
    project.write("leastwise.toml", "tools.Bash.deny.run = ['ls']");
    assert_eq!((check().code, check().err.as_str()), (1, ""));
    assert!(check().out.contains("project leastwise.toml:1"), "{}", check().out);
    assert!(project.run(&["test", "cases"]).err.contains("--host claude-code"));
    project.write("leastwise.toml", "tools.Bash.args.command = { type = 'line', matches = 'x' }");
    assert!(check().err.contains("--host claude-code"), "{}", check().err);
}

#[test]
fn the_project_is_where_the_agent_was_started() {
    let project = project("[approvals]\nwait = '0s'");
    project.write("../other/.git/HEAD", "");
    let moved = |cwd: &str, command| {
        with(
            shell(&project, "codex", command),
            json!({"cwd": project.top.join(cwd), "turn_id": "t"}),
        )
    };
    assert_eq!(verdict(&send(&project, "codex", &moved("other", "touch x"))), "deny");
    let mut claude = project.command(&["hook", "claude-code"]);
    claude.env("CLAUDE_PROJECT_DIR", &project.root);
    assert_eq!(verdict(&end(start(&mut claude, &moved("other", "touch x")))), "ask");
    assert_eq!(verdict(&send(&project, "claude-code", &moved("work/sub", "touch ../x"))), "allow");
    project.write("../home/.git/HEAD", "");
    for cwd in ["home", "/"] {
        let ran = send(&project, "claude-code", &moved(cwd, "touch x"));
        assert!(verdict(&ran) == "ask" && ran.out.contains("no project"), "{}", ran.out);
    }
}

#[test]
fn the_files_that_a_policy_names_are_the_users_and_count_in_its_hash() {
    let project = project("");
    project.write(OWN_POLICY, format!("programs = ['own.toml']\n{PRESET}"));
    project.write("own.toml", "[cat]\ninert = true");
    for description in ["[one]\ninert = true", "[two]\ninert = true"] {
        project.write("../home/.config/leastwise/own.toml", description);
        assert_eq!(judge(&project, "cat .env"), "deny");
    }
    let log = log(&project);
    assert_ne!(log[0]["policy"], log[1]["policy"]);
}

#[test]
fn an_edit_of_a_named_file_is_loaded() {
    let project =
        Project::new("programs = ['own.toml']\nallow.run = ['show']\ntools.sh.args.c = 'shell'");
    project.write("own.toml", "[show]\ninert = true");
    let (policy, state) = (project.root.join("leastwise.toml"), project.top.join("state"));
    let gate = leastwise::Gate::open(leastwise::Options { policy, state, root: None }).unwrap();
    let call = br#"{"tool":"sh","args":{"c":"show a"}}"#;
    let call = leastwise::Call::parse(call, &Default::default()).unwrap();
    for (text, expected) in [("[show", "allow"), ("[show]\nrest = 'read'", "deny")] {
        project.write("own.toml", text);
        assert_eq!(gate.check(&call).verdict.to_string(), expected);
    }
}

#[test]
fn settings_that_a_variable_moved_are_protected() {
    let project = project("");
    let mut hook = project.command(&["hook", "claude-code"]);
    hook.env("CODEX_HOME", project.root.join("sub"));
    let edit = shell(&project, "claude-code", "touch sub/hooks.json");
    assert_eq!(verdict(&end(start(&mut hook, &edit))), "deny");
}

#[test]
fn only_the_users_own_gateway_is_not_judged_twice() {
    let project = project("");
    let binary = env!("CARGO_BIN_EXE_leastwise");
    let entry = |policy: &str| json!({"command": binary, "args": ["mcp", "--policy", project.root.join(policy)]});
    let declare = |file, name: &str, entry| {
        project.write(file, json!({"mcpServers": {name: entry}}).to_string())
    };
    let call = |tool| {
        verdict(&send(&project, "claude-code", &event(&project, "claude-code", tool, json!({}))))
    };
    assert_eq!(call("mcp__leastwise__x"), "ask");
    declare("../home/.claude.json", "leastwise", entry(OWN_POLICY));
    let lines = log(&project).len();
    assert_eq!((&*call("mcp__leastwise__x"), log(&project).len()), ("allow", lines));
    assert_eq!(call("mcp__other__x"), "ask");

    let impostors = [
        ("leastwise", json!({"command": "./leastwise", "args": ["mcp"]})),
        ("leastwise", json!({"url": "http://localhost:1/mcp"})),
        ("leastwise", entry("a.txt")),
        ("leastwise", with(entry(OWN_POLICY), json!({"env": {"HOME": "."}}))),
        ("leastwise__x", json!({"command": "node"})),
    ];
    for (name, impostor) in impostors {
        declare(".mcp.json", name, impostor.clone());
        assert_eq!(call("mcp__leastwise__x__y"), "ask", "{impostor}");
    }
    declare(".mcp.json", "docs", entry(OWN_POLICY));
    assert_eq!(call("mcp__docs__x"), "allow");
}

#[test]
fn a_minimal_event_is_rooted_and_narrowed_by_its_folder() {
    let project = project("[approvals]\nwait = '0s'");
    project.write("leastwise.toml", "deny.read = ['sub']");
    for (host, tool) in [("codex", "Bash"), ("cursor", "Shell")] {
        for (command, cause) in [("cat a.txt", None), ("cat sub/b.txt", Some("is denied"))] {
            let event = json!({"tool_name": tool, "tool_input": {"command": command},
                "cwd": project.root, "duration": 1, "duration_ms": 1, "error": "", "error_message": ""});
            let ran =
                end(start(project.command(&["hook", host]).current_dir(&project.top), &event));
            assert_eq!(verdict(&ran) == "deny", cause.is_some(), "{}", ran.out);
            assert!(ran.out.contains(cause.unwrap_or_default()), "{}", ran.out);
        }
    }
}

#[test]
fn check_knows_a_hosts_tool_under_a_hooks_policy() {
    let project = project("");
    let check = |flags: &[&str], tool, command| {
        let args = json!({"command": command}).to_string();
        project.run(&[&["check", tool, &args], flags].concat())
    };
    project.write("named.toml", PRESET);
    for flags in [&[][..], &["--policy", "named.toml"]] {
        for tool in ["Bash", "Shell", "run_shell_command", "run_shell"] {
            let codes = ["cat a.txt", "cat .env", "git push"].map(|c| check(flags, tool, c).code);
            assert_eq!(codes, [0, 1, 3], "{tool} {flags:?}");
        }
    }
    let calls = ["Read", "read_file"].map(|t| json!({"tool": t, "args": {"file_path": "a.txt"}}));
    let answers = project.feed(&["check"], format!("{}\n{}\n", calls[0], calls[1])).json_lines();
    assert_eq!([&answers[0]["code"], &answers[1]["code"]], ["allowed", "unknown_tool"]);

    project.write("named.toml", "builtin = ['run_shell']\nallow = { run = ['ls'], read = ['.'] }");
    let ran = check(&["--policy", "named.toml"], "Bash", "ls");
    assert!(ran.code == 1 && ran.out.contains("--host claude-code"), "{}", ran.out);
    let elsewhere = r#"{"command": "ls", "dir_path": "/etc"}"#;
    let ran = project.run(&["check", "run_shell_command", elsewhere]);
    assert!(ran.out.contains("reading the folder that it runs in"), "{}", ran.out);
}
