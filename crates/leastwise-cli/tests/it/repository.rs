//! Decisions that depend on the state of a real repository. No judged call is run.

use std::process::Command;

use serde_json::json;

use crate::project::Project;

const POLICY: &str = r#"
builtin = ["run_shell"]
allow = { files = ["."], run = ["git"] }
deny.files = ["**/.env*"]
servers.git = { command = ["mcp-server-git"], pack = "git" }
"#;

const FROM_INDEX: [&str; 3] = ["git checkout .", "git checkout -- :/", "git restore ."];
const FROM_HEAD: [&str; 5] = [
    "git reset --hard",
    "git reset --hard HEAD",
    "git checkout HEAD -- .",
    "git restore -SW .",
    "git stash -u",
];
const FROM_ELSEWHERE: [&str; 4] = [
    "git reset --hard HEAD~1",
    "git checkout other -- .",
    "git checkout 'HEAD^{/a*}' .",
    "git restore -s other .",
];

fn git(project: &Project, words: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=a", "-c", "user.email=a@a.example"]).args(words.split(' '));
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&project.root);
    assert!(git.status().unwrap().success(), "git {words}");
}

fn committed() -> Project {
    let project = Project::new(POLICY);
    project.write("app/[id].ts", "one");
    ["init -q", "add -A", "commit -qm one"].iter().for_each(|words| git(&project, words));
    project.write("app/[id].ts", "two");
    project
}

fn expect(project: &Project, code: i32, commands: &[&str]) {
    for command in commands {
        let ran = project.run(&["check", "run_shell", &json!({ "command": command }).to_string()]);
        assert_eq!(ran.code, code, "{command}: {}", ran.out);
    }
}

#[test]
#[ignore = "needs git"]
fn edits_can_be_discarded_unless_that_could_change_a_protected_file() {
    let project = committed();
    expect(&project, 0, &[&FROM_INDEX[..], &FROM_HEAD].concat());
    expect(&project, 1, &FROM_ELSEWHERE);

    project.write("leastwise.toml", format!("{POLICY}# edited"));
    expect(&project, 1, &[&FROM_INDEX[..], &FROM_HEAD].concat());

    git(&project, "add -A");
    expect(&project, 0, &FROM_INDEX);
    expect(&project, 1, &FROM_HEAD);

    git(&project, "commit -qm two");
    project.write(".mcp.json", "{}");
    expect(&project, 0, &["git reset --hard"]);
    expect(&project, 1, &["git stash -u"]);
}

#[test]
#[ignore = "needs git"]
fn a_name_given_to_git_add_is_also_a_pattern() {
    let project = committed();
    project.write(".env", "KEY=1");
    for (name, code) in [("app/[id].ts", 0), ("*.ts", 0), (".en[v]", 1), ("*", 1), (".e\\nv", 1)] {
        let arguments = json!({ "repo_path": project.root, "files": [name] }).to_string();
        let ran = project.run(&["check", "git_add", &arguments]);
        assert_eq!(ran.code, code, "{name}: {}", ran.out);
    }
}
