//! What the tests of the built binary cannot reach: approved calls, and addresses as data.

use std::fs;
use std::path::Path;

use leastwise_core::policy::Places;
use leastwise_core::sandbox::{self, Passage};
use leastwise_core::{Call, Policy, RealDisk, analyse};

fn load(root: &Path, rules: &str) -> Policy {
    let (policy, state) = (root.join("leastwise.toml"), root.join("state"));
    let places = Places { policy, root: root.into(), state, home: None, binary: None };
    let text = format!("builtin = ['run_shell']\nallow.run = ['*']\nallow.read = ['.']\n{rules}");
    Policy::load(&text, places, &RealDisk).map_err(|faults| faults.render(false)).unwrap()
}

fn shell(command: &str) -> Call {
    Call { tool: "run_shell".into(), args: [("command", command.into())].into(), ..Call::default() }
}

#[test]
fn what_asks_is_granted_only_where_the_call_names_it() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    fs::create_dir(root.join("private")).unwrap();
    for name in ["private/a", "private/b"] {
        fs::write(root.join(name), "").unwrap();
    }
    let policy = load(&root, "ask.read = ['private']");
    for (command, hidden) in [("pytest", "private"), ("cat private/a; pytest", "private/b")] {
        let call = shell(command);
        let footprint = analyse(&policy, &call, &RealDisk).footprint();
        let mut bounds =
            sandbox::bounds(&policy, &call, &footprint, &Default::default(), &RealDisk).unwrap();
        bounds.hidden.retain(|path| path.starts_with(root.join("private")));
        assert_eq!(bounds.hidden, [root.join(hidden)], "{command}");
    }
}

#[test]
fn a_tunnel_to_a_host_with_path_rules_needs_a_command_with_nothing_opaque() {
    let rules = "allow.fetch = ['https://api.example/v1']\nsandbox.fetch = ['@rust']";
    let policy = load(Path::new("/project"), rules);
    for (command, target, opens) in [
        ("curl https://api.example/v1/a", "api.example:443", true),
        ("curl https://api.example/v1/a; pytest", "api.example:443", false),
        ("curl https://api.example/v1/a", "api.example:22", false),
        ("pytest", "index.crates.io:443", true),
        ("pytest", "index.crates.io:80", false),
        ("pytest", "pypi.org:443", false),
    ] {
        let call = shell(command);
        let plan = analyse(&policy, &call, &RealDisk);
        let (_, url) =
            sandbox::judge_passage(&policy, &call, &plan, Passage::Tunnel(target), &RealDisk);
        assert_eq!(url.is_some(), opens, "{command}: {target}");
    }
}

#[test]
fn an_allowed_name_may_lead_to_a_private_address_only_if_a_rule_names_it() {
    let rules = "sandbox.fetch = ['mirror.example', '10.1.0.0/16']\ndeny.fetch = ['10.1.9.0/24']";
    let policy = load(Path::new("/project"), rules);
    let url = "https://mirror.example/".parse().unwrap();
    for (address, passes) in
        [("11.0.0.1", true), ("10.1.0.1", true), ("10.2.0.1", false), ("10.1.9.1", false)]
    {
        let judged = sandbox::judge_passage_address(
            &policy,
            &shell("pytest"),
            &url,
            address.parse().unwrap(),
            &RealDisk,
        );
        assert_eq!(judged.is_ok(), passes, "{address}");
    }
}

#[test]
fn git_settings_are_plain_only_if_every_line_is() {
    assert!(sandbox::is_plain_git_config(
        "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://x.example"
    ));
    for text in ["[core] pager = x", "[include]\npath = x", "[user \"] name = \"][core] pager = x"]
    {
        assert!(!sandbox::is_plain_git_config(text), "{text}");
    }
}

#[test]
fn the_plain_lines_of_git_settings_can_be_kept() {
    let text = "[core]\n\tbare = false\n\tpager = x\n\tfilemode = true\n[alias]\n\turl = !x\n\
        [remote \"origin\"] url = a\n\turl = ext::x\n[user \"] name = \"][core] pager = x\nname = b";
    assert_eq!(
        sandbox::plain_git_config(text),
        "[core]\n\tbare = false\n\tfilemode = true\n[remote \"origin\"]\n\turl = a\n"
    );
}
