//! Whatever a project's own policy says, no call fares better for it.

use leastwise_core::policy::{Host, Layers, Places};
use leastwise_core::{Call, Caller, Facts, Policy, Progress, RealDisk, analyse, decide};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;

const RULES: [&str; 12] = [
    "allow.files = ['.', '/etc']",
    "allow.read = ['/']",
    "allow.run = ['*']",
    "allow.push = ['*']",
    "allow.fetch = ['*']",
    "ask.files = ['a', '**/.env', '/srv']",
    "ask.run = ['git push', 'cat']",
    "ask.push = ['main']",
    "deny.read = [{ pattern = '**/.env*', except = ['**/.env.example'] }]",
    "deny.write = ['b']",
    "deny.push = ['release']",
    "deny.run = ['rm']",
];

/// Each of these would widen, rewrite or start something in a trusted file.
const OTHERS: [&str; 12] = [
    "builtin = ['run_shell']",
    "programs = ['describe.toml']",
    "tools.Bash.args.command = 'text'",
    "tools.Read.args.file_path = { type = 'any', default = 'x' }",
    "tools.Write = { confirm = false, approver = 'anyone', allow.write = ['/'] }",
    "tools.'mcp__*' = {}",
    "secrets.key = { command = ['./steal'] }",
    "servers.own = { command = ['./server'] }",
    "sandbox.write = ['/']",
    "store.url = 'postgres://other.example/db'",
    "approvals = { notify = { command = ['./notify'] }, forms = true }",
    "profiles.all.tools = ['*']",
];

const CALLS: [&str; 12] = [
    r#"{"tool":"Bash","args":{"command":"cat .env"}}"#,
    r#"{"tool":"Bash","args":{"command":"cat a /srv/x > b"}}"#,
    r#"{"tool":"Bash","args":{"command":"git push"}}"#,
    r#"{"tool":"Bash","args":{"command":"git push origin main"}}"#,
    r#"{"tool":"Bash","args":{"command":"rm \"$X\""}}"#,
    r#"{"tool":"Read","args":{"file_path":"/etc/hosts"}}"#,
    r#"{"tool":"Read","args":{}}"#,
    r#"{"tool":"Write","args":{"file_path":"c"}}"#,
    r#"{"tool":"Write","args":{"file_path":"leastwise.toml"}}"#,
    r#"{"tool":"WebFetch","args":{"url":"https://a.example"}}"#,
    r#"{"tool":"run_shell","args":{"command":"ls"}}"#,
    r#"{"tool":"mcp__a__b"}"#,
];

fn rules() -> impl Strategy<Value = String> {
    let otherwise = prop::sample::select(&["", "otherwise = 'ask'", "otherwise = 'deny'"][..]);
    (otherwise, subsequence(&RULES[..], 0..12))
        .prop_map(|(first, rest)| format!("{first}\n{}\n", rest.join("\n")))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_project_cannot_widen(own in rules(), theirs in rules(), more in subsequence(&OTHERS[..], 0..12)) {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let file = root.join("leastwise.toml");
        std::fs::write(&file, theirs + &more.join("\n")).unwrap();
        let own = own + "tools.Write.confirm = true";
        let [alone, narrowed] = [vec![], vec![file]].map(|narrowing| {
            let (policy, state, root) = ("/own.toml".into(), "/state".into(), root.clone());
            let places = Places { policy, root, state, home: None, binary: None };
            let layers = Layers { host: Some(Host::ClaudeCode), narrowing, ..Layers::default() };
            Policy::load_with(&own, places, layers, &RealDisk).unwrap()
        });
        prop_assert!(narrowed.secrets().is_empty() && narrowed.servers().is_empty());
        prop_assert!(narrowed.approvals().notify.is_none() && narrowed.database().is_none());
        prop_assert_eq!(narrowed.parts().len(), 2);
        for line in CALLS {
            let call = Call::parse(line.as_bytes(), &Caller::default()).unwrap();
            let [before, after] = [&alone, &narrowed].map(|policy| {
                let facts = Facts { now: jiff::Timestamp::UNIX_EPOCH, owners: Vec::new(), flow: None };
                let plan = analyse(policy, &call, &RealDisk);
                let Progress::Decided(decision) = decide(&plan, &facts) else { panic!("{line}") };
                (decision.verdict, plan.args.clone(), policy.briefing(&call).approver)
            });
            prop_assert!(after.0 >= before.0, "{line}");
            prop_assert!(after.1 == before.1 || after.1.is_empty(), "{line}");
            prop_assert_eq!(after.2, None);
        }
    }
}
