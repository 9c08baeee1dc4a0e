//! `leastwise completions` and `leastwise man`.

use std::process::Command;

use crate::project::Project;

#[test]
fn bash_completes_an_option_of_a_command() {
    let project = Project::new("");
    let script = project.run(&["completions", "bash"]).out;
    let typing = "COMP_WORDS=(leastwise init --dr); COMP_CWORD=2; _leastwise leastwise --dr init";
    let script = format!("{script}\n{typing}; echo \"${{COMPREPLY[@]}}\"");
    project.write("typing.sh", script);
    let completed = Command::new("bash").arg(project.root.join("typing.sh")).output().unwrap();
    assert_eq!(String::from_utf8(completed.stdout).unwrap(), "--dry-run\n");
    for shell in ["zsh", "fish"] {
        assert!(project.run(&["completions", shell]).out.contains("trust-project"));
    }
    assert_eq!(project.run(&["completions", "csh"]).code, 2);
}

#[test]
fn each_command_has_a_man_page() {
    let project = Project::new("");
    let page = project.run(&["man"]).out;
    assert!(page.contains(".TH leastwise 1") && page.contains(r"leastwise\-init(1)"), "{page}");
    assert_eq!(project.run(&["man", "--out", "man/man1"]).code, 0);
    let page = std::fs::read_to_string(project.root.join("man/man1/leastwise-init.1")).unwrap();
    assert!(page.contains(r"\-\-dry\-run"));
}
