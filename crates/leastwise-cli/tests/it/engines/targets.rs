//! A rule on a command or a URL meets each spelling of it.

use serde_json::json;

use super::{expect, with_rules};
use crate::project::Project;

const ALL: &str = "permit (principal, action, resource);";

fn forbidding(cedar: &str, rego: &str) -> [Project; 2] {
    let rego = format!(
        "package leastwise\ndefault decision := \"allow\"\n\
         decision := \"deny\" if {{ some e in input.effects; {rego} }}"
    );
    let cedar = format!("{ALL}\nforbid (principal, action, resource) when {{ {cedar} }};");
    [with_rules("cedar", cedar), with_rules("rego", rego)]
}

fn judge(project: &Project, (tool, key): (&str, &str), denied: &[&str], allowed: &[&str]) {
    let case = |verdict, text: &str| format!("{verdict} {tool} {}", json!({key: text}));
    let denials = denied.iter().map(|text| case("deny", text));
    let cases: Vec<_> = denials.chain(allowed.iter().map(|text| case("allow", text))).collect();
    let answers = expect(project, &cases.iter().map(String::as_str).collect::<Vec<_>>());
    for answer in &answers[..denied.len()] {
        assert!(answer["code"] == "engine" && answer["detail"].is_null(), "{answer}");
    }
}

const SHELL: (&str, &str) = ("run_shell", "command");

#[test]
fn a_command_is_met_by_its_operands_and_options() {
    let names = ["cargo publish", "npm publish", "kubectl delete", "gh pr merge", "rm -r"];
    let ids = names.map(|name| format!("Run::{name:?}")).join(", ");
    let denied = [
        "cargo publish",
        "cargo build && /usr/bin/cargo -q 'pub'lish --dry-run",
        "timeout 5 npm publish",
        "npx npm publish",
        "kubectl -n prod delete pod x",
        "gh pr merge 1",
        "rm -fR a",
    ];
    let allowed =
        ["cargo build", "cargo search publish", "kubectl get delete", "gh pr view", "rm a"];
    for project in forbidding(&format!("resource in [{ids}]"), &format!("e.target in {names:?}")) {
        judge(&project, SHELL, &denied, &allowed);
        assert_eq!(project.run(&["lint"]).err, "");
    }
    let by_prefix =
        (r#"resource.target like "cargo publish*""#, r#"startswith(e.target, "cargo publish")"#);
    let by_parts = (
        r#"resource.program == "cargo" && resource.operands like "publish*""#,
        r#"e.program == "cargo"; e.operands[0] == "publish""#,
    );
    let by_word = (r#"resource.arguments.contains("-q")"#, r#""-q" in e.arguments"#);
    for project in [by_prefix, by_parts, by_word].into_iter().flat_map(|(a, b)| forbidding(a, b)) {
        judge(&project, SHELL, &["cargo test; cargo -q publish"], &["cargo test"]);
    }
}

#[test]
fn a_cedar_id_permits_narrowly_and_forbids_broadly() {
    let project = with_rules(
        "cedar",
        r#"permit (principal, action, resource is Read);
        permit (principal, action, resource) when { resource in [Run::"terraform plan", Run::"cat"] };
        forbid (principal, action, resource == Run::"cat a") when { principal.user == "bo" };"#,
    );
    let denied =
        ["terraform apply", "terraform plan; terraform apply", "terraform -x plan", "./cat"];
    judge(&project, SHELL, &denied, &["terraform plan -out x", "cat a"]);
    let [project, _] = forbidding(r#"resource == Run::"git""#, "false");
    judge(&project, SHELL, &["git log"], &["ls"]);
}

#[test]
fn a_url_is_met_in_each_reading() {
    let cedar = r#"resource.target like "https://evil.example/*" || resource.host == "bad.example" ||
        resource.target like "https://ok.example/admin*" || resource.target like "*?drop=*""#;
    let rego = r#"true in {startswith(e.target, "https://evil.example/"),
        object.get(e, "host", "") == "bad.example", contains(e.target, "?drop="),
        startswith(e.target, "https://ok.example/admin")}"#;
    let denied = [
        "https://evil.example./x",
        "HTTPS://EVIL.example:443",
        "http://bad.example.:80/",
        "https://ok.example/%61dmin",
        "https://ok.example/%2561dmin",
        "https://ok.example//admin",
        "https://ok.example/x/..%2Fadmin",
        "https://ok.example/x//../admin",
        "https://ok.example/?%64rop=1",
    ];
    for project in forbidding(cedar, rego) {
        judge(&project, ("fetch_url", "url"), &denied, &["https://ok.example/a/admin?x=%26"]);
    }
    let rules = r#"permit (principal, action, resource) when { resource.target like "https://ok.example/a/*" };"#;
    let allowed = ["https://ok.example./a/", "https://ok.example/a/b%20c#d"];
    judge(
        &with_rules("cedar", rules),
        ("fetch_url", "url"),
        &["https://ok.example/a/..%2Fb"],
        &allowed,
    );
}

#[test]
fn lint_flags_an_id_that_cannot_match() {
    let ids = [
        (r#"Read::"a.txt""#, r#"Read::"/a.txt""#),
        (r#"Write::"/srv/a/""#, r#"Write::"/""#),
        (r#"Email::"*@a.example""#, r#"Email::"b@a.example""#),
        (r#"Email::"B@a.example""#, r#"Push::"Main""#),
        (r#"Fetch::"a.example""#, r#"Fetch::"https://a.example/""#),
        (r#"Fetch::"https://A.example""#, r#"Fetch::"https://a.example:8443/b?c""#),
        (r#"Run::"@readers""#, r#"Run::"git push --force""#),
    ];
    for (idle, live) in ids {
        let lint = |id| {
            let rules = format!("{ALL}\nforbid (principal, action, resource == {id});");
            with_rules("cedar", rules).run(&["lint"]).err
        };
        let said = lint(idle);
        assert!(said.contains("rules.cedar:2") && said.contains("never match"), "{idle}: {said}");
        assert_eq!(lint(live), "");
    }
}
