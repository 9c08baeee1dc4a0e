//! No engine, and no rule added to one, ever widens a decision.

use std::fs;

use leastwise::{Call, Caller, Decision, Gate, Options, Verdict};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::json;

const PATHS: [&str; 5] = [".", "a", "a/b", "c", "**/*.lock"];
const COMMANDS: [&str; 9] = [
    "cat a/b",
    "cat c > a/x.lock",
    "cp -r a d",
    "grep -r x .",
    "rm -r a",
    "cat $X",
    "cat ../outside",
    "echo > rules.cedar",
    "ls",
];

/// Conditions that mean the same in Cedar and in Rego. The last fails on every call.
const CONDITIONS: [(&str, &str); 6] = [
    ("true", "true"),
    (r#"resource is Write"#, r#"e.verb == "write""#),
    (r#"resource.target like "*/a/b""#, r#"endswith(e.target, "/a/b")"#),
    (r#"resource == Run::"cat""#, r#"e.target == "cat""#),
    (r#"context.args.command like "c*""#, r#"startswith(input.args.command, "c")"#),
    ("9223372036854775807 + 1 > 0", "count(e.target) / 0 > 0"),
];

type Rule = (Verdict, (&'static str, &'static str));

fn rule() -> impl Strategy<Value = Rule> {
    let verdicts = [Verdict::Allow, Verdict::Allow, Verdict::Ask, Verdict::Deny];
    (
        select(verdicts.to_vec()),
        prop_oneof![9 => select(&CONDITIONS[..5]), 1 => Just(CONDITIONS[5])],
    )
}

fn cedar(rules: &[Rule]) -> String {
    let rule = |(verdict, (condition, _)): &Rule| {
        let effect = ["permit", "@ask permit", "forbid"][*verdict as usize];
        format!("{effect} (principal, action, resource) when {{ {condition} }};\n")
    };
    rules.iter().map(rule).collect()
}

fn rego(rules: &[Rule]) -> String {
    let rule = |(verdict, (_, condition)): &Rule| {
        let rank = *verdict as usize;
        format!("said contains [e, {rank}] if {{ some e in input.effects; {condition} }}\n")
    };
    let head = r#"package leastwise
        said contains [null, 0] if true
        unpermitted contains 2 if { some e in input.effects; not [e, 0] in said; not [e, 1] in said }
        decision := ["allow", "ask", "deny"][max({rank | some [_, rank] in said} | unpermitted)]
    "#;
    head.to_owned() + &rules.iter().map(rule).collect::<String>()
}

/// The decision on each command. `engines` is what `[engines]` holds.
fn decisions(
    otherwise: &str,
    lists: &[Vec<&str>; 3],
    engines: &str,
    rules: &[Rule],
) -> Vec<Decision> {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("work");
    let [allow, ask, deny] = lists;
    let policy = format!(
        "builtin = ['run_shell']\notherwise = '{otherwise}'\n\
         allow = {{ files = {allow:?}, run = ['*'] }}\nask.files = {ask:?}\ndeny.files = {deny:?}\n\
         [engines]\ntimeout = '1m'\n{engines}"
    );
    fs::create_dir_all(root.join("a")).unwrap();
    let (cedar, rego) = (cedar(rules), rego(rules));
    let files = [("leastwise.toml", &*policy), ("rules.cedar", &cedar), ("rules.rego", &rego)];
    for (name, text) in files.into_iter().chain([("a/b", ""), ("c", "")]) {
        fs::write(root.join(name), text).unwrap();
    }
    let (policy, state) = (root.join("leastwise.toml"), scratch.path().join("state"));
    let gate = Gate::open(Options { policy, state, root: None }).unwrap();
    let check = |command| {
        let line = json!({"tool": "run_shell", "args": {"command": command}}).to_string();
        gate.check(&Call::parse(line.as_bytes(), &Caller::default()).unwrap())
    };
    COMMANDS.map(check).into()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn engines_and_added_denials_only_narrow(
        otherwise in select(&["deny", "ask"][..]),
        lists in [subsequence(&PATHS[..], 2..5), subsequence(&PATHS[1..], 0..2), subsequence(&PATHS[1..], 0..2)],
        rules in proptest::collection::vec(rule(), 0..5),
        (_, condition) in rule(),
        path in select(&PATHS[1..]),
    ) {
        let alone = decisions(otherwise, &lists, "", &[]);
        let mut answers = Vec::new();
        for engines in ["cedar = 'rules.cedar'", "rego = 'rules.rego'"] {
            let narrowed = decisions(otherwise, &lists, engines, &rules);
            let forbidding = [&rules[..], &[(Verdict::Deny, condition)]].concat();
            let mut denying = lists.clone();
            denying[2].push(path);
            let stricter = [
                decisions(otherwise, &lists, engines, &forbidding),
                decisions(otherwise, &denying, engines, &rules),
            ];
            for (index, (alone, narrowed)) in alone.iter().zip(&narrowed).enumerate() {
                prop_assert!(narrowed.verdict >= alone.verdict, "{alone:?} became {narrowed:?}");
                prop_assert!(stricter.iter().all(|more| more[index].verdict >= narrowed.verdict));
            }
            answers.push(narrowed);
        }
        // Only Cedar protects its own file, so that command is left out.
        for ((command, cedar), rego) in COMMANDS.iter().zip(&answers[0]).zip(&answers[1]) {
            let differ = cedar.verdict != rego.verdict && !command.contains("rules.cedar");
            prop_assert!(!differ, "{command}: {cedar:?} but {rego:?}");
        }
    }
}
