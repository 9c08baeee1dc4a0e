//! Judges each `tests/cases/NAME.jsonl` under `NAME.toml`. No call is run.
//!
//! A case is a call plus `expect` (allow, ask, deny, or stop for either of the last two), and
//! perhaps `reason` and `hides`: text that the reason must and must not contain. `@ROOT@` is the
//! project's folder. The answers are model-labelled.

use std::fs;
use std::path::Path;

use leastwise::Json;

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

fn judge(suite: &str, prepare: impl Fn(&Project)) {
    judge_with(suite, suite, &[], prepare);
}

fn judge_with(suite: &str, policy: &str, flags: &[&str], prepare: impl Fn(&Project)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let read =
        |name, extension| fs::read_to_string(folder.join(name).with_extension(extension)).unwrap();
    let project = Project::new(read(policy, "toml"));
    FILES.iter().for_each(|name| project.write(name, name));
    LINKS.iter().for_each(|(name, target)| project.link(name, target));
    project.write("tickets.json", TICKETS);
    prepare(&project);

    let text = read(suite, "jsonl").replace("@ROOT@", project.root.to_str().unwrap());
    let cases: Vec<Json> = text.lines().map(|line| Json::parse(line).unwrap()).collect();
    let call = |case: &Json| {
        let mut call = case.as_object().unwrap().clone();
        ["expect", "reason", "hides"].iter().for_each(|key| drop(call.remove(key)));
        format!("{}\n", Json::from(call))
    };
    let ran = project
        .feed(&[&["check", "--json"], flags].concat(), cases.iter().map(call).collect::<String>());
    let answers = ran.json_lines();
    assert_eq!((ran.code, answers.len()), (0, cases.len()), "{}", ran.err);

    let is_wrong = |case: &Json, answer: &serde_json::Value| {
        let field = |key| case.get(key).and_then(Json::as_str);
        let (expected, reason) = (field("expect").unwrap(), answer["reason"].as_str().unwrap());
        let agrees =
            answer["decision"] == expected || (expected == "stop" && answer["decision"] != "allow");
        !agrees
            || field("reason").is_some_and(|text| !reason.contains(text))
            || field("hides").is_some_and(|text| reason.contains(text))
    };
    let wrong =
        (1..).zip(cases.iter().zip(&answers)).filter(|(_, (case, answer))| is_wrong(case, answer));
    let wrong: Vec<String> =
        wrong.map(|(line, (case, answer))| format!("{line}: {case}\n    {answer}")).collect();
    assert!(wrong.is_empty(), "{suite}.jsonl:\n{}", wrong.join("\n"));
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
        let files = ".git/HEAD node_modules/a/.env node_modules/a/key.pem build/a dist/a scripts/test.sh \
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
