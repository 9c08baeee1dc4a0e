//! The policy and the hooks.

use super::*;

#[test]
fn guards_every_agent_and_shows_it() {
    let machine = Machine::with_every_agent();
    machine.write("Cargo.toml", "");
    let ran = machine.init();
    assert_eq!(ran.out.matches("  blocked: ").count(), 4, "{}", ran.out);
    assert_has(&ran.out, "run /hooks");
    assert_has(&machine.read(POLICY), "write = [\"@rust\"]");
    assert_eq!(machine.json("~/.cursor/hooks.json")["version"], 1);
    assert_eq!(machine.hook("Bash", json!({"command": "cat Cargo.toml"})), "allow");
    assert_eq!(machine.hook("Bash", json!({"command": "git push"})), "ask");
    assert_eq!(machine.hook("Read", json!({"file_path": machine.path(".env")})), "deny");
    assert_eq!(machine.hook("Unheard", json!({})), "ask");

    let wired = machine.settings();
    assert_has(&machine.succeed(&["init"]).out, "Nothing to change");
    assert_eq!(machine.settings(), wired);
}

#[test]
fn writes_nothing_unless_told_to() {
    let machine = Machine::with_every_agent();
    let before = machine.snapshot();
    let ran = machine.succeed(&["init", "--dry-run", "--yes"]);
    assert_has(&ran.out, "hook claude-code");
    let ran = machine.run(&["init"]);
    assert_eq!(ran.code, 2);
    assert_has(&ran.err, "nothing was changed, since there is no terminal");
    assert_eq!(machine.snapshot(), before);
}

#[test]
fn keeps_an_existing_policy_and_ignores_the_projects() {
    let machine = Machine::new();
    machine.write(POLICY, "# mine\n[allow]\nrun = [\"ls\"]\n");
    machine.write("leastwise.toml", "[deny]\nrun = [\"make\"]\n");
    assert_has(&machine.succeed(&["init", "--yes", "--agent", "claude-code"]).out, "blocked: ");
    assert_eq!(machine.read(POLICY), "# mine\n[allow]\nrun = [\"ls\"]\n");
    assert!(!machine.read(SETTINGS).contains("--policy"));
}

#[test]
fn wires_nothing_to_a_broken_policy() {
    let machine = Machine::with_every_agent();
    machine.write(POLICY, "[alow]\n");
    let (before, ran) = (machine.snapshot(), machine.run(&["init", "--yes"]));
    assert_eq!((ran.code, machine.snapshot()), (2, before));
    assert_has(&ran.err, "leastwise.toml:1:2");
}

#[test]
fn follows_the_variables_that_move_settings() {
    let mut machine = Machine::new();
    let variables =
        ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];
    machine.env = variables.map(|name| (name, machine.home.join(name))).into();
    machine.write("~/CLAUDE_CONFIG_DIR/.claude.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#);
    machine.write("~/CODEX_HOME/config.toml", "");
    machine.write("~/GEMINI_CLI_HOME/.gemini/settings.json", "");
    assert_eq!(machine.init().out.matches("  blocked: ").count(), 3);
    assert_has(&machine.read("~/CODEX_HOME/hooks.json"), "XDG_STATE_HOME/leastwise");
    assert_has(
        &machine.read("~/CLAUDE_CONFIG_DIR/.claude.json"),
        "XDG_CONFIG_HOME/leastwise/leastwise.toml",
    );
    for usual in ["~/.claude", "~/.codex", "~/.gemini", "~/.cursor", "~/.config", "~/.local"] {
        assert!(!machine.path(usual).exists(), "{usual}");
    }
}

#[test]
fn observes_until_it_is_run_again() {
    let machine = Machine::with_every_agent();
    let secret = json!({"file_path": machine.path(".env")});
    assert_eq!(
        machine.succeed(&["init", "--yes", "--observe"]).out.matches("  blocked: ").count(),
        4
    );
    assert_eq!(machine.hook("Read", secret.clone()), Value::Null);
    assert_has(&machine.read("~/.codex/config.toml"), "--observe");
    machine.init();
    assert_eq!(machine.hook("Read", secret), "deny");
    assert_eq!(machine.json(SETTINGS)["hooks"]["PreToolUse"].as_array().unwrap().len(), 1);
    assert!(!machine.read("~/.codex/config.toml").contains("--observe"));
}

#[test]
fn observing_only_pauses_the_sandbox() {
    let machine = Machine::with_every_agent();
    machine.succeed(&["init", "--yes", "--exec"]);
    let sandboxed = machine.json(SETTINGS);
    machine.succeed(&["init", "--yes", "--observe"]);
    assert_eq!(machine.hook("Bash", json!({"command": "ls"})), Value::Null);
    machine.init();
    assert_eq!(machine.json(SETTINGS), sandboxed);
}

#[test]
fn no_hook_is_moved_to_another_policy_or_log_unasked() {
    for (option, usual) in [
        ("--policy", "~/.config/leastwise/leastwise.toml"),
        ("--state", "~/.local/state/leastwise"),
    ] {
        let machine = Machine::with_every_agent();
        let [other, usual] = ["~/team", usual].map(|path| machine.path(path).display().to_string());
        machine.succeed(&["init", "--yes", option, &other]);
        let (wired, refused) = (machine.read(SETTINGS), machine.run(&["init", "--yes"]));
        assert_eq!((refused.code, machine.read(SETTINGS)), (2, wired));
        assert_has(&refused.err, &format!("`{option} {usual}` to change it"));
        machine.succeed(&["init", "--yes", option, &usual]);
        assert!(!machine.read(SETTINGS).contains(option));
    }
}

#[test]
fn follows_a_moved_binary_and_keeps_added_options() {
    let machine = Machine::new();
    let old = json!({"type": "command", "command": "/gone/leastwise hook claude-code --user ana"});
    let other = json!({"type": "command", "command": "notify"});
    let group = json!({"matcher": "*", "hooks": [old, other]});
    machine.write(SETTINGS, json!({"hooks": {"PreToolUse": [group]}}).to_string());
    machine.init();
    let groups = machine.json(SETTINGS)["hooks"]["PreToolUse"].take();
    assert_eq!(groups[0]["hooks"], json!([other]));
    let words = shlex::split(groups[1]["hooks"][0]["command"].as_str().unwrap()).unwrap();
    assert_eq!(Path::new(&words[0]), machine.bin.join("leastwise"));
    assert_eq!(words[1..], ["hook", "claude-code", "--user", "ana"]);
}

#[test]
fn says_what_keeps_the_hooks_from_running() {
    let machine = Machine::new();
    assert_has(&machine.init().out, "No agent was found");
    machine.write(".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    assert_has(&machine.init().out, "runs no hooks while disableAllHooks is true");
}
