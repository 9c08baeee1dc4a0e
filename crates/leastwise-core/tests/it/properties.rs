//! Laws that hold for every policy, on a disk that exists only in memory.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use leastwise_core::policy::{Diagnostics, Places};
use leastwise_core::{
    Call, Caller, Disk, Entry, Facts, Kind, Policy, Progress, Verdict, analyse, decide,
};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

struct EmptyDisk {
    ignores_case: bool,
}

impl Disk for EmptyDisk {
    fn entry(&self, _: &Path) -> io::Result<Entry> {
        Ok(Entry::Missing)
    }

    fn list(&self, _: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        Ok(Vec::new())
    }

    fn read(&self, _: &Path, _: u64) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn ignores_case(&self, _: &Path) -> bool {
        self.ignores_case
    }
}

const DISK: EmptyDisk = EmptyDisk { ignores_case: false };
const TOOLS: &str = r#"
[tools]
read.args  = { value = "read" }
write.args = { value = "write" }
email.args = { value = "email" }
fetch.args = { value = "url" }
query.args = { value = { type = "sql", dialect = "postgres" } }
push.args  = { value = "branch" }
patch.args = { value = "patch" }
use        = { use = "x/{value}" }
"#;

fn load(text: &str) -> Result<Policy, Diagnostics> {
    let (policy, state) = ("/p.toml".into(), "/state".into());
    Policy::load(text, Places { policy, root: "/p".into(), state, home: None, binary: None }, &DISK)
}

fn verdict_on(disk: &EmptyDisk, rules: &str, tool: &str, value: &str) -> Verdict {
    let policy = load(&format!("{rules}\n{TOOLS}")).expect(rules);
    let line = json!({"tool": tool, "args": {"value": value}}).to_string();
    let plan = analyse(&policy, &Call::parse(line.as_bytes(), &Caller::default()).unwrap(), disk);
    match decide(&plan, &Facts { now: jiff::Timestamp::UNIX_EPOCH, owners: Vec::new(), flow: None })
    {
        Progress::Decided(decision) => decision.verdict,
        Progress::Needs(record) => panic!("{record:?}"),
    }
}

fn verdict(verb: &str, [allow, ask, deny]: [&[String]; 3], value: &str) -> Verdict {
    let rules = format!("allow.{verb} = {allow:?}\nask.{verb} = {ask:?}\ndeny.{verb} = {deny:?}");
    verdict_on(&DISK, &rules, verb, value)
}

/// A verb, three lists of patterns for it, and a value.
fn case() -> impl Strategy<Value = (&'static str, [Vec<String>; 3], String)> {
    let kinds = vec![
        ("read", r"(\*\*/)?(a|B|\*|a\*)(/(a|b|B|\*|\*\*)){0,2}", "(a|b|B|ab)(/(a|b|B)){0,3}"),
        ("email", r"(a|b|a\+x|\*)@(x|y|\*\.x)\.example", r"(a|b|A\+x)@(x|y|s\.x)\.example"),
        (
            "fetch",
            r"(https://)?(\*\.)?(x|y)\.example(/a)?",
            r"https?://(s\.)?(x|y)\.example/(a|A|b)",
        ),
        ("query", r"(s\.|t\.)?(a|B|\*)", r#"SELECT 1 FROM (s\.)?(a|b|"B")"#),
        ("push", r"(a|b|\*)(/\*|/a)?", "(a|b)(/a)?"),
    ];
    select(kinds).prop_flat_map(|(verb, pattern, value)| {
        let list = |most| proptest::collection::vec(pattern, 0..most);
        (Just(verb), [list(24), list(3), list(12)], value)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Long lists are indexed and single rules are not, so this checks the index too.
    #[test]
    fn a_policy_answers_as_its_rules_do_alone((verb, [allow, ask, deny], value) in case()) {
        let alone = std::slice::from_ref;
        let asks = |allow, rule| verdict(verb, [allow, alone(rule), &[]], &value) == Verdict::Ask;
        let everything = ["*".to_owned()];
        let restricts = |rule| asks(&everything, rule);
        let grants = |rule| verdict(verb, [alone(rule), &[], &[]], &value) == Verdict::Allow;
        let is_listed = allow.iter().any(grants) || ask.iter().any(|rule| asks(&[], rule));
        let expected = if deny.iter().any(restricts) || !is_listed {
            Verdict::Deny
        } else if ask.iter().any(restricts) {
            Verdict::Ask
        } else {
            Verdict::Allow
        };
        prop_assert_eq!(verdict(verb, [&allow, &ask, &deny], &value), expected);
    }

    #[test]
    fn denying_what_is_allowed_leaves_nothing((verb, [allow, ..], value) in case()) {
        prop_assert_eq!(verdict(verb, [&allow, &[], &allow], &value), Verdict::Deny);
    }

    #[test]
    fn a_narrowing_table_never_widens((verb, [allow, narrow, deny], value) in case()) {
        let top = format!("allow.{verb} = {allow:?}\ndeny.{verb} = {deny:?}");
        let narrowed = format!("{top}\n[tools.'*']\nallow.{verb} = {narrow:?}");
        let [before, after] = [top, narrowed].map(|rules| verdict_on(&DISK, &rules, verb, &value));
        prop_assert!(after >= before);
    }

    #[test]
    fn with_no_rules_no_text_is_allowed(
        tool in select(vec!["read", "write", "email", "fetch", "push", "patch", "use"]),
        value in r#"(https://|--- a/|~/)?([a-c@.,;:<>"\\/%\[\]* é\n]|\PC){0,24}"#,
    ) {
        prop_assert_eq!(verdict_on(&DISK, "", tool, &value), Verdict::Deny);
    }

    #[test]
    fn a_damaged_policy_loads_or_is_explained(
        start in 0..TOOLS.len(),
        cut in 0..9usize,
        insert in r#"[\[\]{}=."'\\é\r\n,a1]{0,4}"#,
    ) {
        let mut text = TOOLS.to_owned();
        text.replace_range(start..TOOLS.len().min(start + cut), &insert);
        if let Err(faults) = load(&text) {
            prop_assert!(faults.to_string().contains("--> /p.toml:"));
        }
    }
}

#[test]
fn case_counts_only_where_the_disk_minds_it() {
    let rules = "allow.read = ['.']\ndeny.read = ['**/.env', 'keys']";
    let on = |ignores_case, path| verdict_on(&EmptyDisk { ignores_case }, rules, "read", path);
    for path in [".ENV", "Keys/a", "key\u{17f}/a", "/P/a/.Env"] {
        assert_eq!(on(true, path), Verdict::Deny, "{path}");
    }
    assert_eq!([on(false, ".ENV"), on(true, "/P/a")], [Verdict::Allow; 2]);
    assert_eq!(on(false, "/P/a"), Verdict::Deny);
}

#[test]
fn every_pack_describes_its_tools() {
    for (pack, tool) in [("filesystem", "edit_file"), ("git", "git_add"), ("fetch", "fetch")] {
        let policy = load(&format!("servers.s = {{ command = ['s'], pack = '{pack}' }}")).unwrap();
        assert!(policy.offer(&Caller::default(), Some("s"), tool).is_some(), "{pack}");
    }
}

#[test]
fn a_path_that_cannot_be_followed_is_still_denied_by_its_name() {
    let rules = "otherwise = 'ask'\nallow.read = ['.']\ndeny.read = ['**/.env']";
    let padded = |name| verdict_on(&DISK, rules, "read", &format!("{}{name}", "./".repeat(3000)));
    assert_eq!([padded(".env"), padded("a")], [Verdict::Deny, Verdict::Ask]);
}
