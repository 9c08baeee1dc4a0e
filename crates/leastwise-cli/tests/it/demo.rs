use std::fs;

use crate::project::Project;

fn verdicts(output: &str) -> Vec<&str> {
    let first_words = output.lines().filter_map(|line| line.split(' ').next());
    first_words.filter(|word| ["ALLOW", "ASK", "DENY"].contains(word)).collect()
}

#[test]
fn the_starter_story_really_runs_three_calls_and_refuses_four() {
    let project = Project::new("this policy is not read");
    let output = project
        .command(&["demo", "starter", "--keep"])
        .env("TMPDIR", &project.top)
        .output()
        .unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        verdicts(&output),
        ["ALLOW", "ALLOW", "ALLOW", "DENY", "DENY", "DENY", "DENY"],
        "{output}"
    );
    assert!(
        output.contains("All checks are green") && output.contains("\n       deploy.txt\n"),
        "{output}"
    );

    let state = format!("{}/starter/state", output.rsplit_once("Kept in ").unwrap().1.trim());
    assert_eq!(fs::read_dir(format!("{state}/outbox")).unwrap().count(), 1);
    assert_eq!(project.run(&["audit", "verify", "--state", &state]).code, 0);
    assert!(!project.top.join("state").exists());
}

#[test]
fn the_helpdesk_story_keeps_tenants_apart_and_runs_what_is_approved() {
    let ran = Project::new("").run(&["demo", "helpdesk"]);
    assert_eq!(
        verdicts(&ran.out),
        ["ALLOW", "DENY", "DENY", "ASK", "ALLOW", "DENY", "ASK", "ALLOW", "DENY"],
        "{}",
        ran.out
    );
    for words in [r#""replies":["Your password"#, "deleted T-1", "Approved by adm"] {
        assert!(ran.out.contains(words), "{}", ran.out);
    }
    assert!(
        ran.out.contains("Cannot log in") && !ran.out.contains("Export keeps failing"),
        "{}",
        ran.out
    );
}
