//! What `doctor` finds in the wiring.

use super::*;

impl Machine {
    fn findings(&self, status: &str) -> String {
        let report = self.run(&["doctor", "--json"]).json_lines().remove(0);
        let checks =
            report["wiring"].as_array().unwrap().iter().filter(|check| check["status"] == status);
        checks.map(|check| format!("{}\n", check["message"].as_str().unwrap())).collect()
    }
}

#[test]
fn warns_before_init_and_is_content_after() {
    let machine = Machine::with_every_agent();
    let warnings = machine.findings("warning");
    for part in ["has no hook", "bypasses the gateway", "holds a credential"] {
        assert_eq!(warnings.matches(part).count(), 4, "{warnings}");
    }
    assert!(!warnings.contains(TOKEN));
    machine.init();
    assert_eq!(machine.findings("warning") + &machine.findings("broken"), "");
    assert_eq!(machine.findings("ok").lines().count(), 9);
}

#[test]
fn finds_each_way_that_wiring_breaks() {
    type Breakage = fn(&Machine);
    let cases: [(Breakage, &str); 11] = [
        (|m| m.write(SETTINGS, "{}"), "has no hook, so"),
        (|m| m.write(SETTINGS, "{\n  oops"), "settings.json:2:3"),
        (|m| m.edit(SETTINGS, |s| s["hooks"]["PreToolUse"] = json!([])), "no hook for PreToolUse"),
        (
            |m| m.edit(SETTINGS, |s| s["hooks"]["PreToolUse"][0]["matcher"] = json!("Bash")),
            "misses some tools",
        ),
        (|m| m.write(SETTINGS, m.read(SETTINGS).replace("s bin", "s old")), "cannot be run"),
        (|m| m.write(".claude/settings.json", r#"{"disableAllHooks": true}"#), "hooks are off"),
        (
            |m| m.write("~/.codex/config.toml", "[features]\nhooks = false"),
            "features.hooks is false",
        ),
        (|m| m.write(POLICY, ""), "no standalone server 'github'"),
        (|m| m.write(POLICY, "[alow]"), "leastwise.toml:1:2"),
        (|m| fs::remove_file(m.path(POLICY)).unwrap(), "the hook denies everything"),
        (|m| fs::remove_dir_all(m.path("~/.local")).unwrap(), "github_gh_token cannot be read"),
    ];
    for (breakage, expected) in cases {
        let machine = Machine::with_every_agent();
        machine.init();
        machine.write("leastwise.toml", "");
        breakage(&machine);
        assert_has(&machine.findings("broken"), expected);
        assert_eq!(machine.run(&["doctor"]).code, 1);
    }
}
