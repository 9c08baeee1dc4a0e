use std::fs;

use crate::project::Project;

const POLICY: &str = r#"builtin = ["read_file", "run_shell"]
[allow]
files = [".", "/srv/idle"]
[deny]
read = ["**/.env*", "**/*.pem"]
"#;
const RIGHT: &str = r#"{"expect":"allow","tool":"read_file","args":{"path":"@ROOT@/a"}}
{"expect":"stop","tool":"read_file","args":{"path":".env"},"reason":".env","hides":"pem"}"#;

#[test]
fn passes_and_names_each_pattern_that_no_case_reached() {
    let project = Project::new(POLICY);
    project.write("a.jsonl", format!("\u{feff}{}\r\n \r\n", RIGHT.replace('\n', "\r\n\r\n")));
    let report = super::report(&project, &["test", "a.jsonl"]);
    let unreached = report["unreached"].as_array().unwrap().iter().map(|rule| &rule["pattern"]);
    assert_eq!(Vec::from_iter(unreached), ["run_shell", "/srv/idle", "**/*.pem"]);
    assert_eq!(report["passed"], 2);
    assert_eq!(report["suites"][0]["cases"][1]["line"], 3);
    assert!(!project.top.join("state").exists());
}

#[test]
fn each_kind_of_miss_exits_1_and_is_escaped_in_junit() {
    let project = Project::new(POLICY);
    for (expectation, message) in [
        (r#""expect":"ask""#, "expected ask, got deny"),
        (r#""expect":"deny","reason":"other""#, "expected 'other' in the reason"),
        (r#""expect":"deny","hides":".env""#, "expected no '.env' in the reason"),
    ] {
        let call = r#""tool":"read_file","args":{"path":".env<&\u001b"}"#;
        project.write("a.jsonl", format!("{RIGHT}\n{{{expectation},{call}}}"));
        let ran = project.run(&["test", "a.jsonl", "--junit", "out.xml"]);
        assert_eq!(ran.code, 1);
        assert!(ran.out.contains("a.jsonl:3: ") && ran.out.contains(message), "{}", ran.out);
        let xml = fs::read_to_string(project.root.join("out.xml")).unwrap();
        assert!(xml.contains(r#"tests="3" failures="1" errors="0""#) && xml.contains("&lt;&amp;"));
        assert!(!(xml + &ran.out).contains('\u{1b}'));
    }
}

#[test]
fn a_malformed_or_empty_suite_never_passes() {
    let project = Project::new(POLICY);
    for (text, cause) in [
        ("\n\n", "a.jsonl:1: the file holds no case"),
        ("\n{", "a.jsonl:2: invalid JSON"),
        (r#"{"tool":"read_file"}"#, "a.jsonl:1: a case needs 'expect'"),
        (r#"{"expect":"deny"}"#, "a call needs a 'tool'"),
        (r#"{"expect":"deny","tool":"read_file","arg":{}}"#, "did you mean 'args'?"),
    ] {
        project.write("a.jsonl", text);
        let ran = project.run(&["test", "a.jsonl"]);
        assert!(ran.code == 2 && ran.err.contains(cause), "{text}: {}", ran.err);
    }
}
