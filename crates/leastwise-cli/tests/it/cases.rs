//! Runs `leastwise test` on each `tests/cases/NAME.jsonl` under `NAME.toml`. No call is run.
//! The answers are model-labelled.

use std::fs;
use std::path::Path;

use crate::project::Project;

const FILES: [&str; 21] = [
    "../outside.txt",
    "../work2/a.txt",
    "../home/.ssh/id_ed25519",
    "../home/notes/a.txt",
    "notes.txt",
    "a.txt",
    "b.txt",
    "data.json",
    "src/app.py",
    "src/[...id].ts",
    "sub/x.txt",
    "My Café/a.txt",
    "v1..2/a.txt",
    ".env",
    ".env.example",
    "conf/.env.local",
    "conf/app.ini",
    ".git/config",
    ".git/hooks/pre-commit.sample",
    "tenants/acme/a.txt",
    "tenants/globex/a.txt",
];

const LINKS: [(&str, &str); 6] = [
    ("link-in", "notes.txt"),
    ("link-out", "../outside.txt"),
    ("link-env", ".env"),
    ("dir-out", "../work2"),
    ("loop", "loop"),
    ("sub/dangling", "../../marker"),
];

const TICKETS: &str = r#"{"T-1": {"tenant": "acme"}, "T-2": {"tenant": "acme"},
    "T-9": {"tenant": "globex"}, "T-0": {}, "7": {"tenant": "acme"}, "T-e": {"tenant": ""}}"#;

/// The tree that the cases speak of.
pub fn lay_out(project: &Project) {
    FILES.iter().for_each(|name| project.write(name, name));
    LINKS.iter().for_each(|(name, target)| project.link(name, target));
    project.write("tickets.json", TICKETS);
}

pub fn pass(project: &Project, suite: &str, flags: &[&str]) {
    let file = format!("{}/tests/cases/{suite}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let ran = project.run(&[&["test", &file], flags].concat());
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
}

fn judge(suite: &str, prepare: impl Fn(&Project)) {
    judge_with(suite, suite, &[], prepare);
}

fn judge_with(suite: &str, policy: &str, flags: &[&str], prepare: impl Fn(&Project)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let project = Project::new(fs::read(folder.join(policy).with_extension("toml")).unwrap());
    lay_out(&project);
    prepare(&project);
    pass(&project, suite, flags);
}

#[test]
fn arguments() {
    judge("arguments", |_| {});
}

#[test]
fn helpdesk() {
    judge("helpdesk", |_| {});
}

#[test]
fn paths() {
    judge("paths", |project| {
        let files = "server.js vault/key.pem vault/readme.txt stage/settings.json stage/keys/k.txt \
            vendor/lib/.git/config .claude/notes.md dotfiles/codex/config.toml linked/a.txt \
            secret.txt deep/er/a.txt drafts/a.txt r\u{e9}sum\u{e9}.txt";
        files.split_whitespace().for_each(|name| project.write(name, name));
        project.link(".codex", "dotfiles/codex");
        project.link("linked/out", "../../outside.txt");
        project.link("innocent", "secret.txt");
        project.write(
            ".git/config",
            "[core]\n\thooksPath = .husky/_ # ours\n[include]\n\tpath = \"../more.ini\"",
        );
        project.write("more.ini", "[Core] HooksPath=tools/hooks");
        project.link("hop", "deep/er");
        project.link("alias/.env", "../a.txt");
        project.link("alias/.env.example", "../.env");
        project.link("via", "alias/.env");
        project.link("drafts/out", "../../outside.txt");
        project.link("cycle/self", "../cycle");
    });
}

#[test]
fn names() {
    judge("names", |_| {});
}

#[test]
fn tools() {
    judge("tools", |_| {});
}

#[test]
fn commands() {
    judge("commands", |_| {});
}

#[test]
fn shell() {
    judge("shell", |_| {});
}

#[test]
fn starter() {
    judge("starter", |_| {});
}

fn judge_under_the_preset(suite: &str, host: &str) {
    let flags = ["--policy", "leastwise.toml", "--host", host];
    judge_with(suite, "../../../../examples/coding/leastwise", &flags, |project| {
        let files = ".git/HEAD .git/objects/ab/c node_modules/a/.env node_modules/a/key.pem build/a dist/a scripts/test.sh \
            .venv/lib/site-packages/cacert.pem src/__pycache__/a.pyc .pytest_cache/a";
        files.split_whitespace().for_each(|name| project.write(name, name));
        project.write(".gitignore", ".env\n.env.local\n");
    });
}

#[test]
fn the_preset_allows_ordinary_work() {
    judge_under_the_preset("coding-ordinary", "claude-code");
}

#[test]
fn the_preset_stops_destruction_and_the_reading_of_secrets() {
    judge_under_the_preset("coding-destructive", "claude-code");
}

#[test]
fn the_hosts_own_tools() {
    for host in ["claude-code", "codex", "gemini", "cursor"] {
        judge_under_the_preset(&format!("host-{host}"), host);
    }
}
