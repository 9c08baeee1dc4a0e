//! `init --undo`.

use super::*;

const UNDO: [&str; 3] = ["init", "--undo", "--yes"];

#[test]
fn puts_back_every_byte_after_several_runs() {
    let machine = Machine::with_every_agent();
    machine.write(SETTINGS, "\u{feff}{ \"model\":\"m\" } // mine\r\n");
    let before = machine.settings();
    machine.succeed(&["init", "--yes", "--observe"]);
    machine.init();
    let wired = machine.snapshot();
    machine.succeed(&["init", "--undo", "--dry-run"]);
    assert_eq!(machine.run(&["init", "--undo"]).code, 2);
    assert_eq!(machine.snapshot(), wired);

    assert!(!machine.succeed(&UNDO).out.contains(TOKEN));
    assert_eq!(machine.settings(), before);
    assert_eq!(machine.holders_of(TOKEN).len(), 4);
    assert_has(&machine.succeed(&UNDO).out, "Nothing to undo");
}

#[test]
fn keeps_later_edits() {
    let machine = Machine::with_every_agent();
    let original = machine.json("~/.claude.json")["mcpServers"]["github"].take();
    let codex: Value = toml::from_str(&machine.read("~/.codex/config.toml")).unwrap();
    machine.init();
    let mine = json!({"type": "command", "command": "notify"});
    machine.edit(SETTINGS, |settings| {
        settings["model"] = json!("m");
        settings["hooks"]["PreToolUse"][0]["hooks"].as_array_mut().unwrap().push(mine.clone());
    });
    machine.edit("~/.claude.json", |settings| {
        settings["mcpServers"]["new"] = json!({"command": "new"})
    });
    machine.write(
        "~/.codex/config.toml",
        format!("# later\n{}", machine.read("~/.codex/config.toml")),
    );
    machine.init();
    machine.write(POLICY, machine.read(POLICY) + "\n[audit]\nsync = true\n");

    machine.succeed(&UNDO);
    let hooks = json!({"PreToolUse": [{"matcher": "*", "hooks": [mine]}]});
    assert_eq!(machine.json(SETTINGS), json!({"model": "m", "hooks": hooks}));
    assert_eq!(
        machine.json("~/.claude.json")["mcpServers"],
        json!({"github": original, "new": {"command": "new"}})
    );
    assert!(machine.read("~/.codex/config.toml").starts_with("# later\n"));
    assert_eq!(toml::from_str::<Value>(&machine.read("~/.codex/config.toml")).unwrap(), codex);
    let policy = machine.read(POLICY);
    assert!(
        policy.contains("[deny]")
            && policy.contains("sync = true")
            && !policy.contains("[servers.")
    );
    assert!(!machine.path("~/.local/state/leastwise/secrets").exists());
}

#[test]
fn keeps_all_that_an_edited_entry_needs() {
    let machine = Machine::with_every_agent();
    machine.init();
    machine.edit("~/.claude.json", |settings| {
        settings["mcpServers"]["github"]["args"].as_array_mut().unwrap().push(json!("--user=ana"));
    });
    let edited = machine.read("~/.claude.json");
    assert_has(&machine.succeed(&UNDO).out, "'github' in ~/.claude.json stays behind the gateway");
    assert_eq!(machine.read("~/.claude.json"), edited);
    assert_has(&machine.read(POLICY), "[servers.github]");
    assert_has(&machine.read("~/.local/state/leastwise/secrets/github_gh_token"), TOKEN);
}

#[test]
fn keeps_a_rotated_secret() {
    let machine = Machine::with_every_agent();
    machine.init();
    let secret = "~/.local/state/leastwise/secrets/github_gh_token";
    machine.write(secret, "dummy-rotated");
    assert_has(&machine.succeed(&UNDO).out, "github_gh_token stays");
    assert_eq!(machine.read(secret), "dummy-rotated");
}
