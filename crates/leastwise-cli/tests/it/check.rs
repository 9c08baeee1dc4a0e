use crate::project::Project;

const POLICY: &str = r#"builtin = ["read_file", "send_email"]

[allow]
read = ["."]

[ask]
email = ["*@corp.example"]

[records.ticket]
file   = "tickets.json"
tenant = "tenant"

[tools]
ticket.args.id = { record = "ticket" }
"#;

#[test]
fn shows_each_effect_with_its_verdict_and_line() {
    let project = Project::new(POLICY);
    let ran = project.run(&["check", "send_email", r#"{"to":"a@corp.example, b@other.example"}"#]);
    let expected = "deny: sending mail to 'b@other.example' is not allowed; the policy has no `email` rule that allows it
  ask    email   a@corp.example   leastwise.toml:7
  deny   email   b@other.example  no rule
";
    assert_eq!((ran.code, ran.out.as_str()), (1, expected));
}

#[test]
fn exits_by_verdict_and_records_nothing() {
    let project = Project::new(POLICY);
    assert_eq!(project.run(&["check", "read_file", r#"{"path":"a"}"#]).code, 0);
    assert_eq!(project.run(&["check", "send_email", r#"{"to":"a@corp.example"}"#]).code, 3);
    assert_eq!(project.run(&["check", "read_file", "{"]).code, 1);
    assert!(!project.top.join("state").exists());
}

#[test]
fn a_foreign_record_and_a_missing_one_get_the_same_bytes() {
    let project = Project::new(POLICY);
    project.write(
        "tickets.json",
        "\u{feff}{\r\n\"T-1\": {\"tenant\": \"acme\"}, \"T-9\": {\"tenant\": \"globex\"}}",
    );
    for format in [&["--json"][..], &[]] {
        let check = |id: &str| {
            let args = format!(r#"{{"id":"{id}"}}"#);
            let ran =
                project.run(&[&["check", "--tenant", "acme", "ticket", &args], format].concat());
            (ran.code, ran.out, ran.err)
        };
        assert_eq!(check("T-1").0, 0);
        assert_eq!(check("T-9").0, 1);
        assert_eq!(check("T-9"), check("T-404"));
    }
}

#[test]
fn a_bad_line_is_denied_with_its_cause_and_the_next_is_served() {
    let good = r#"{"tool":"read_file","args":{"path":"a"}}"#;
    let bad: [(Vec<u8>, &str); 9] = [
        ("{".into(), "invalid JSON"),
        ("".into(), "invalid JSON"),
        (b"{\"tool\":\"\xff\"}".into(), "invalid JSON"),
        (format!("[{good}]").into(), "must be an object"),
        (r#"{"tool":"read_file","args":{"path":"/x","path":"a"}}"#.into(), "duplicate key 'path'"),
        (r#"{"tool":"read_file","arguments":{}}"#.into(), "no field 'arguments'"),
        (r#"{"tool":"read_file","principal":{"valid_until":"2030-01-01"}}"#.into(), "RFC 3339"),
        ("[".repeat(50_000).into(), "levels deep"),
        ("x".repeat(17 << 20).into(), "larger than 16 MiB"),
    ];
    let input: Vec<u8> = bad
        .iter()
        .flat_map(|(line, _)| [line, &b"\n"[..], good.as_bytes(), b"\r\n"].concat())
        .collect();
    let ran = Project::new(POLICY).feed(&["check"], input);
    let answers = ran.json_lines();
    assert_eq!((ran.code, answers.len()), (0, 2 * bad.len()));
    for ((_, cause), pair) in bad.iter().zip(answers.chunks(2)) {
        assert_eq!([&pair[0]["decision"], &pair[1]["decision"]], ["deny", "allow"]);
        assert!(pair[0]["reason"].as_str().unwrap().contains(cause), "{}", pair[0]);
    }
}

#[test]
fn terminal_escapes_in_a_call_are_spelled_out() {
    let ran = Project::new(POLICY).run(&["check", "read_file", r#"{"path":"/\u001b[2J\u202e"}"#]);
    assert!(
        ran.out.contains(r"\u{1b}[2J\u{202e}") && !ran.out.contains(['\u{1b}', '\u{202e}']),
        "{}",
        ran.out
    );
}

#[test]
fn the_users_own_policy_serves_a_folder_with_none() {
    let project = Project::new("");
    std::fs::remove_file(project.root.join("leastwise.toml")).unwrap();
    let check = || project.run(&["check", "--root", ".", "read_file", r#"{"path":"a"}"#]);
    let missing = check();
    assert!(missing.code == 2 && missing.err.contains("--policy"), "{}", missing.err);
    project.write("../home/.config/leastwise/leastwise.toml", POLICY);
    assert_eq!(check().code, 0);
}

#[test]
fn a_policy_can_describe_a_program_of_its_own() {
    let project = Project::new(
        "builtin = ['run_shell']\nprograms = ['render.toml']\n\
         [allow]\nread = ['.']\nwrite = ['out', 'render.toml']\nrun = ['render']",
    );
    let check = |command: &str| {
        project.run(&["check", "run_shell", &format!("{{\"command\":\"{command}\"}}")])
    };
    let missing = check("render");
    assert!(
        missing.code == 2 && missing.err.contains("`render.toml` cannot be used"),
        "{}",
        missing.err
    );

    project.write("render.toml", "[render]\nrest = 'read'\ntakes.write = '-o'");
    assert_eq!(check("render -o out/a.pdf a.md").code, 0);
    assert_eq!(check("render -o a.pdf a.md").code, 1);
    assert_eq!(check("render -o render.toml a.md").code, 1);
}
