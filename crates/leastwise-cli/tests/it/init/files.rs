//! Settings files as people really keep them.

use super::*;

/// Whether each line of `old` is still there, in order, with at most a comma added.
fn keeps_every_line(old: &str, new: &str) -> bool {
    let mut lines = new.split_inclusive('\n');
    old.split_inclusive('\n')
        .all(|kept| lines.any(|line| line.replace(',', "") == kept.replace(',', "")))
}

#[test]
fn keeps_comments_order_indentation_line_endings_and_the_mark() {
    let plain = "{\n  // why\n  \"zeta\": 1.50,\n  \"big\": 12345678901234567890123,\n  /* é */\n  \"alpha\": [1,  2]\n}\n";
    let forms = [
        plain.to_owned(),
        plain.replace("\n  ", "\n\t"),
        plain.replace('\n', "\r\n"),
        format!("\u{feff}{plain}"),
        plain.replacen('\n', "\r\n", 1),
        plain.trim_end().to_owned(),
    ];
    for form in forms {
        let machine = Machine::new();
        machine.write("~/.gemini/settings.json", &form);
        machine.init();
        let new = machine.read("~/.gemini/settings.json");
        assert!(keeps_every_line(&form, &new), "{form:?} became {new:?}");
        let added = new.split_inclusive('\n').find(|line| line.contains("BeforeTool")).unwrap();
        assert_eq!(added.starts_with("\t\t\""), form.contains('\t'));
        assert_eq!(added.ends_with("\r\n"), form.ends_with("\r\n"));
    }
}

#[test]
fn keeps_the_rest_of_a_toml_file() {
    let start = "\u{feff}# top\r\nmodel = 'm' # mine\r\n\r\n# why\r\n[mcp_servers.a]\r\n";
    let end = "startup_timeout_sec = 20\r\n\r\n[tui]\r\n  theme   = 'x'\r\n";
    let machine = Machine::new();
    machine.write(
        "~/.codex/config.toml",
        format!("{start}command = 'a' # note\r\nargs = []\r\n{end}"),
    );
    machine.init();
    let new = machine.read("~/.codex/config.toml");
    assert!(new.starts_with(start) && new.ends_with(end), "{new:?}");
    assert_has(&new, "leastwise\" # note\r\nargs = [\"mcp\", \"--server\", \"a\", ");
}

#[test]
fn keeps_the_comments_among_settings_that_move() {
    let machine = Machine::new();
    let toml = "[mcp_servers.a]\ncommand = 'a'\n\n# one\n[mcp_servers.a.env]\n# two\nA = 'b'\n";
    let json = "{\"mcpServers\": {\"a\": {\n  \"command\": \"a\",\n  // one\n  \"env\": {\n    // two\n    \"A\": \"b\"\n  }\n}}}";
    for (file, text) in [("~/.codex/config.toml", toml), ("~/.cursor/mcp.json", json)] {
        machine.write(file, text);
        machine.init();
        let new = machine.read(file);
        assert_eq!(
            [" one\n", " two\n", "env"].map(|part| new.matches(part).count()),
            [1, 1, 0],
            "{new}"
        );
        assert_has(&machine.init().out, "Nothing to change");
    }
}

#[test]
fn keeps_a_link_and_its_targets_mode() {
    let machine = Machine::new();
    machine.write("~/dotfiles/claude.json", "{}\n");
    let target = machine.path("~/dotfiles/claude.json");
    fs::set_permissions(&target, fs::Permissions::from_mode(0o660)).unwrap();
    fs::create_dir(machine.path("~/.claude")).unwrap();
    symlink("../dotfiles/claude.json", machine.path(SETTINGS)).unwrap();
    let before = machine.settings();
    machine.init();
    assert!(machine.path(SETTINGS).is_symlink());
    assert_has(&machine.read("~/dotfiles/claude.json"), "hook claude-code");
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o660);
    machine.succeed(&["init", "--undo", "--yes"]);
    assert_eq!(machine.settings(), before);
}

#[test]
fn leaves_what_it_cannot_read_and_says_where() {
    let deep = "[".repeat(100_000);
    for (file, bytes, place) in [
        (SETTINGS, "{\r\n  \"é\": 1\r\n  \"b\": 2\r\n}".as_bytes(), "settings.json:2:9: "),
        (SETTINGS, b"{\"a\": 1,}", "settings.json:1:8: "),
        (SETTINGS, b"\n [1]", "settings.json:2:2: Expected an object"),
        (SETTINGS, deep.as_bytes(), "settings.json:1:"),
        (SETTINGS, b"{\"hooks\": []}", "settings.json: `hooks` must hold"),
        (SETTINGS, b"\xff\xfe{\0}\0", "settings.json is not UTF-8"),
        ("~/.codex/config.toml", b"a = 1\nb = = 2\n", "config.toml:2:5: "),
    ] {
        let machine = Machine::with_every_agent();
        machine.write(file, bytes);
        let ran = machine.run(&["init", "--yes"]);
        assert_eq!(ran.code, 1, "{}", ran.err);
        assert_has(&ran.err, place);
        assert_eq!(fs::read(machine.path(file)).unwrap(), bytes);
        assert_has(&machine.read("~/.cursor/hooks.json"), "hook cursor");
    }
}

#[test]
fn prints_no_credential_that_stands_beside_a_change() {
    let machine = Machine::new();
    let server = r#"{"command": "a", "args": ["--password", "pw1"]}, "b": {"command": "b", "env": {"DB_PASS": "dummy\u002dtwo\"", "PASSWORD": "pw2"}}"#;
    let settings =
        format!(r#"{{"env": {{"SERVICE_KEY": "dummy-one"}}, "mcpServers": {{"a": {server}}}}}"#);
    machine.write("~/.gemini/settings.json", settings);
    machine
        .write("~/.codex/config.toml", "[mcp_servers.c]\n# OLD_TOKEN = 'dummy'\ncommand = 'c'\n");
    for ran in [machine.init(), machine.succeed(&["init", "--undo", "--yes"])] {
        assert_has(&ran.out, "SERVICE_KEY");
        assert!(!["dummy", "pw1", "pw2"].iter().any(|part| ran.out.contains(part)), "{}", ran.out);
    }
}
