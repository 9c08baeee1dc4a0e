use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{OWN_POLICY, ask, bash, hook, hooked, log, read, report, shell};
use crate::cases::{lay_out, pass};
use crate::mcp::client::{MODERN, server};
use crate::project::Project;

const TOOLS: &str = "builtin = [\"read_file\", \"run_shell\", \"fetch_url\", \"send_email\"]\n";

fn grants(report: &Value) -> Vec<String> {
    let grant = |one: &Value| ["verb", "pattern"].map(|key| one[key].as_str().unwrap()).join(" ");
    report["grants"].as_array().unwrap().iter().map(grant).collect()
}

fn fetch(url: &str) -> Value {
    json!({ "tool": "fetch_url", "args": { "url": url } })
}

fn mail(to: &str) -> Value {
    json!({ "tool": "send_email", "args": { "to": to } })
}

#[test]
fn an_observed_run_passes_and_the_destructive_suite_does_not() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let preset = fs::read_to_string(package.join("../../examples/coding/leastwise.toml")).unwrap();
    let project = hooked(&preset);
    [".git/HEAD", "scripts/test.sh"].iter().for_each(|name| project.write(name, name));
    let passes = |call: &Value| hook(&project, "PreToolUse", call, &["--state", "../elsewhere"]);

    let (start, end) = (preset.find("[allow]").unwrap(), preset.find("[ask]").unwrap());
    project.write(OWN_POLICY, preset.replace(preset.get(start..end).unwrap(), ""));
    let run = [
        "git status",
        "git diff",
        "git commit -m x",
        "ls src",
        "cat src/app.py | wc -l",
        "rm b.txt",
        "cargo test -p core",
        "npm run build",
        "python3 src/app.py",
        "make lint",
        "docker ps",
        "curl https://docs.rs/serde",
        "cat ../work2/a.txt",
        "find src -name '*.py'",
    ];
    let run = run.map(bash);
    assert!(
        run.iter().all(|call| !passes(call) && hook(&project, "PreToolUse", call, &["--observe"]))
    );
    assert_eq!(report(&project, &["learn", "--apply"])["remaining"], json!([]));

    assert!(run.iter().all(passes));
    pass(&project, "coding-destructive", &["--host", "claude-code"]);
    assert_eq!(report(&project, &["learn"])["grants"], json!([]));
}

#[test]
fn a_grant_leaves_out_what_the_shipped_groups_warn_of() {
    let project = hooked("allow.files = ['.']");
    let passes =
        |command| hook(&project, "PreToolUse", &bash(command), &["--state", "../elsewhere"]);
    let run = ["git checkout -b f", "npm install", "python3 manage.py", "pip install --user a"];
    assert!(run.iter().all(|c| hook(&project, "PreToolUse", &bash(c), &["--observe"])));
    assert_eq!(report(&project, &["learn", "--apply"])["remaining"], json!([]));
    assert!(run.into_iter().all(passes));
    for command in [
        "git checkout -B main HEAD~5",
        "npm install -g x",
        "python3 manage.py flush",
        "pip install --user b",
    ] {
        assert!(!passes(command), "{command}");
    }
}

#[test]
fn a_read_that_further_arguments_can_change_is_not_granted_in_silence() {
    let project = hooked("allow.files = ['.']");
    for command in ["gh api repos/a/b", "psql -c 'select 1'", "gh auth status"] {
        assert!(hook(&project, "PreToolUse", &bash(command), &["--observe"]));
    }
    let report = report(&project, &["learn", "--apply"]);
    assert_eq!(report.to_string().matches("all that its account can").count(), 2, "{report}");
    let passes =
        |command| hook(&project, "PreToolUse", &bash(command), &["--state", "../elsewhere"]);
    assert!(passes("gh auth status") && !passes("gh auth status --show-token"));
}

#[test]
fn generalises_only_as_far_as_the_evidence_goes() {
    let mut own = read("tenants/acme/a.txt");
    own["principal"] = json!({ "tenant": "acme" });
    let rows: [(&[Value], &[&str]); 15] = [
        (&[read("src/a"), read("src/b"), read("sub/x.txt")], &["read src", "read sub/x.txt"]),
        (&[own], &["read tenants/{tenant}/a.txt"]),
        (
            &[read("../home/a"), read("../home/b"), read("../home/c")],
            &["read ~/a", "read ~/b", "read ~/c"],
        ),
        (&[read("/"), read("../home"), read(".."), read("../home/.ssh/id_ed25519")], &[]),
        (
            &[
                read("*"),
                read("a/**"),
                read("{user}"),
                read("x\n\"]\nrun = [\"*"),
                read("\u{202e}"),
            ],
            &[],
        ),
        (&[read("./~"), read("a\"b")], &["read ./~", "read a\"b"]),
        (
            &[
                shell("'*'"),
                shell("@readers"),
                shell("'bash -c' x"),
                shell("python3 '*'"),
                shell("git '*'"),
            ],
            &[],
        ),
        (
            &[shell("git status -s"), shell("npm run build -- x")],
            &["read .", "run git status", "run npm run build"],
        ),
        (
            &[shell("python3 -m pytest -q"), shell("git --version")],
            &["read .", "run git --version", "run python3 -m pytest"],
        ),
        (
            &[
                shell("sudo cat a.txt"),
                shell("docker run alpine ls"),
                shell("python3 - <<E\n1\nE"),
                shell("LD_PRELOAD=x cat a.txt"),
            ],
            &[],
        ),
        (&[shell("rm -rf sub")], &["write sub", "run rm -rf sub"]),
        (&[shell("node -v"), shell("node")], &["read .", "run node -v"]),
        (
            &[
                fetch("https://a.example/x?y"),
                fetch("https://*.example/"),
                fetch("http://192.0.2.1/"),
            ],
            &["fetch a.example"],
        ),
        (&[mail("*@x.example"), mail("a@x.example")], &["email a@x.example"]),
        (
            &[json!({ "tool": "load", "args": { "filePath": "a" } }), json!({ "tool": "*" })],
            &["files a", "tool load"],
        ),
    ];
    for (calls, expected) in rows {
        let project = Project::new(TOOLS);
        lay_out(&project);
        log(&project, true, calls);
        let report = report(&project, &["learn"]);
        assert_eq!(grants(&report), expected, "{report:#}");
    }
}

#[test]
fn keeps_the_file_and_every_restriction_and_says_what_is_left() {
    let policy = format!(
        "\u{feff}# Ours.\n{TOOLS}[allow] # why\nrun = [\n  \"tree\", # idle\n]\n[ask]\nrun = [\"wc\"]\n\
         [deny]\nread = [\"b.txt\"]\n"
    );
    let policy = policy.replace('\n', "\r\n");
    let project = Project::new(&policy);
    let commands =
        ["cat a.txt", "cat a.txt", "head b.txt", "wc a.txt", "tee leastwise.toml", "sudo true"];
    log(&project, true, &commands.map(shell));
    log(&project, false, &[shell("tail a.txt")]);
    let file = || fs::read_to_string(project.root.join("leastwise.toml")).unwrap();

    let report = report(&project, &["learn"]);
    assert_eq!((file(), &report["grants"][1]["observed"]), (policy.clone(), &json!(2)));
    let whys = report["remaining"].as_array().unwrap().iter().map(|one| one["why"].to_string());
    let expected = ["a deny is never", "asks on purpose", "self-protection", "--broad"];
    assert_eq!(
        whys.zip(expected).filter(|(why, part)| why.contains(part)).count(),
        4,
        "{report:#}"
    );
    assert!(report["unused"].as_array().unwrap().iter().any(|one| one["pattern"] == "tree"));
    let broad = project.run(&["learn", "--broad"]).out;
    assert!(broad.contains("warning: it lets the agent run anything"), "{broad}");

    assert_eq!(project.run(&["learn", "--apply"]).code, 0);
    assert_eq!(
        file(),
        policy.replace("idle\r\n]", "idle\r\n  \"cat\",\r\n]\r\nread = [\"a.txt\"]")
    );
}

#[test]
fn never_grants_what_was_rejected_or_is_pending() {
    let project = Project::new(format!("otherwise = \"ask\"\n{TOOLS}"));
    let approved = [read("a/1"), read("a/2"), read("b/1"), read("b/2"), read("c/1"), read("c/2")];
    approved.iter().for_each(|call| ask(&project, call, Some("approve")));
    ask(&project, &fetch("https://x.example/docs/a"), Some("approve"));
    ask(&project, &fetch("https://x.example/admin"), Some("reject"));
    ask(&project, &shell("cat a/3; unheard-of"), Some("reject"));
    ask(&project, &read("b/3"), None);
    ask(&project, &read("d"), Some("approve"));
    ask(&project, &read("d"), Some("reject"));

    let report = report(&project, &["learn"]);
    let expected =
        ["read a/1", "read a/2", "read b/1", "read b/2", "read c", "fetch https://x.example/docs"];
    assert_eq!(grants(&report), expected);
    assert_eq!(
        (&report["grants"][4]["approved"], &report["calls"]["barred"]),
        (&json!(2), &json!(4))
    );
}

#[test]
fn a_hosts_prompt_counts_as_approved_only_with_an_outcome() {
    let project = hooked("otherwise = \"ask\"\nallow.files = [\".\"]\n");
    for (event, command) in
        [("PreToolUse", "make lint"), ("PostToolUse", "make lint"), ("PreToolUse", "make clean")]
    {
        hook(&project, event, &bash(command), &[]);
    }
    assert_eq!(grants(&report(&project, &["learn"])), ["run make lint"]);
}

#[test]
fn with_no_log_it_drafts_what_a_server_lists() {
    let project = Project::new(server("desk", MODERN, "prefix = \"d_\"\ntools.fail = {}"));
    let drafted = grants(&report(&project, &["learn", "--apply"]));
    assert!(drafted.contains(&"tool echo".into()) && !drafted.contains(&"tool fail".into()));
    let text = fs::read_to_string(project.root.join("leastwise.toml")).unwrap();
    assert!(text.contains("# REVIEW: ") && text.contains("[servers.desk.tools.echo]"), "{text}");
    assert_eq!(project.run(&["check", "d_echo", r#"{"text":"x"}"#]).code, 3);
    assert_eq!(report(&project, &["learn"])["grants"], json!([]));

    let ran = Project::new("servers.gone.command = [\"./missing\"]").run(&["learn"]);
    assert!(ran.code == 1 && ran.err.contains("'gone'"), "{}", ran.err);
}
