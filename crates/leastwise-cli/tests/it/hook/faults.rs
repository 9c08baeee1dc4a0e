use super::*;

#[test]
fn an_event_that_cannot_be_read_is_denied_with_the_cause() {
    let project = project("");
    let huge =
        format!(r#"{{"tool_name":"Write","tool_input":{{"content":"{}"}}}}"#, "x".repeat(17 << 20));
    let events = [
        ("", "not a JSON object"),
        ("[]", "not a JSON object"),
        ("{\"tool_name\":", "EOF"),
        ("{}", "names no tool"),
        (r#"{"tool_name":"Bash","tool_input":7}"#, "not an object"),
        (r#"{"tool_name":"Bash","tool_input":{"command":"ls","command":"id"}}"#, "command"),
        (r#"{"hook_event_name":"Before","tool_name":"Bash"}"#, "right host"),
        (&huge, "larger than 16 MiB"),
    ];
    for (host, (event, cause)) in HOSTS.into_iter().cycle().zip(events) {
        assert_fails_closed(&project.feed(&["hook", host], event), cause);
    }
    assert_eq!(log(&project).len(), events.len());
    let saved = format!("\u{feff}{}\r\n", shell(&project, "gemini", "ls"));
    assert_eq!(verdict(&project.feed(&["hook", "gemini"], saved)), "allow");
}

#[test]
fn bad_usage_a_bad_policy_and_an_unwritable_log_deny() {
    let project = project("");
    let ls = shell(&project, "codex", "ls");
    assert_fails_closed(&project.run(&["hook"]), "HOST");
    assert_fails_closed(&project.run(&["hook", "emacs"]), "claude-code");
    assert_fails_closed(&project.run(&["hook", "codex", "--nope"]), "--nope");
    project.write("../state", "a file");
    let ran = send(&project, "codex", &ls);
    assert!(verdict(&ran) == "deny" && ran.out.contains("audit log"), "{}", ran.out);
    project.write(OWN_POLICY, "[alow]");
    assert_fails_closed(&send(&project, "codex", &ls), "unknown key `alow`");
    std::fs::remove_file(project.root.join(OWN_POLICY)).unwrap();
    project.write("leastwise.toml", "allow.run = ['*']");
    assert_fails_closed(&send(&project, "codex", &ls), "leastwise init");
}

#[test]
fn an_overrun_or_a_signal_denies() {
    let project = project("");
    let mut stalled = spawn(&mut project.command(&["hook", "codex", "--deadline", "200ms"]));
    let _open = stalled.stdin.take();
    assert_fails_closed(&end(stalled), "ran out of time");

    let mut reading = spawn(&mut project.command(&["hook", "codex"]));
    let mut input = reading.stdin.take().unwrap();
    // More than a pipe holds, so the hook has started by the time that this returns.
    input.write_all(&vec![b' '; 1 << 20]).unwrap();
    let process = rustix::process::Pid::from_child(&reading);
    rustix::process::kill_process(process, rustix::process::Signal::TERM).unwrap();
    assert_fails_closed(&end(reading), "told to stop");
}
