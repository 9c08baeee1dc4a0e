//! Laws of the worst-case report, over generated policies and with the real gate as the judge.

use std::fs;
use std::path::Path;

use leastwise::{Call, Caller, Gate, Options, Verdict};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const PATHS: &[&str] = &[
    r#"".""#,
    r#""a""#,
    r#""a/b""#,
    r#""a/*""#,
    r#""**/b""#,
    r#""**/*.pem""#,
    r#""t/{tenant}""#,
    r#""/""#,
    r#"{ pattern = "a", except = ["a/b"] }"#,
    r#"{ pattern = "**/*.pem", except = ["a"] }"#,
];
const TABLES: &[&str] = &[r#""*""#, r#""orders""#, r#""hr.*""#, r#""hr.orders""#, r#""o*""#];

/// Each verb with its patterns.
const VERBS: [(&str, &[&str]); 9] = [
    ("read", PATHS),
    ("write", PATHS),
    ("run", &[r#""*""#, r#""cat""#, r#""git""#, r#""git push""#, r#""@readers""#, r#""timeout""#]),
    ("push", &[r#""*""#, r#""main""#, r#""f/*""#, r#"{ pattern = "*", except = ["main"] }"#]),
    (
        "email",
        &[
            r#""*""#,
            r#""*@a.example""#,
            r#""b@a.example""#,
            r#""*@*.a.example""#,
            r#"{ pattern = "*@a.example", except = ["b@a.example"] }"#,
        ],
    ),
    (
        "fetch",
        &[
            r#""*""#,
            r#""a.example""#,
            r#""*.a.example""#,
            r#""http://a.example""#,
            r#""https://a.example/v1""#,
            r#""a.example:*""#,
            r#""localhost""#,
        ],
    ),
    ("query", TABLES),
    ("modify", TABLES),
    ("use", &[r#""x/*""#, r#""x/a""#, r#""x""#, r#""x/a*""#]),
];

/// Each is one choice among lines; the first is the usual one.
const SETTINGS: &[&[&str]] = &[
    &["", r#"otherwise = "ask""#],
    &[
        r#"tools.read.args.v = "read""#,
        r#"tools.read.args.v = "edit""#,
        r#"tools.read.args.v = "text""#,
        "tools.read.scopes = []",
    ],
    &[r#"tools.write.args.v = "write""#, r#"tools.write.args = { v = "write", w = "text" }"#, ""],
    &[r#"tools.run.args.v = "shell""#],
    &[r#"tools.push.args.v = "branch""#],
    &[
        r#"tools.email.args.v = "email""#,
        r#"tools.email.args.v = { type = "email", default = "b@a.example" }"#,
    ],
    &[r#"tools.fetch.args.v = "url""#],
    &[r#"tools.sql.args.v = { type = "sql", dialect = "postgres" }"#],
    &[r#"tools.use.use = "x/{v}""#, r#"tools.use.use = "y/{v}""#, "tools.use.scopes = []"],
    &["", "tools.pay.confirm = true"],
    &["", "tools.pay.undo = false"],
    &["", r#"tools.pay.scopes = ["s"]"#, r#"tools.pay.scopes = ["s", "t"]"#],
    &[
        "",
        r#"tools.pay.args.id = { record = "row" }"#,
        r#"tools.pay.args.id = "text""#,
        r#"tools.pay.args.id = { record = "row", optional = true }"#,
        r#"tools.pay.args.id = { bind = "tenant" }"#,
    ],
    &[
        r#"tools.pay.args.v = "number""#,
        "tools.pay.args.v = { max = 10 }",
        "tools.pay.args.v = { max = 100, ask_above = 10 }",
        "tools.pay.args.v = { min = 0, optional = true }",
        "tools.pay.args.v = { one_of = [5, 50] }",
        r#"tools.pay.args.v = { limit = "20/day" }"#,
        "",
    ],
    &[
        "",
        r#"tools."p*".confirm = true"#,
        r#"tools."p*".args.w = "text""#,
        r#"tools."*y".scopes = ["t"]"#,
    ],
    &[
        r#"profiles.one.tools = ["*"]"#,
        r#"profiles.one.tools = ["run", "sql"]"#,
        r#"profiles.one.tools = ["p*", "r*"]"#,
    ],
    &["", r#"profiles.two.tools = ["*"]"#],
];
const LEVELS: [&str; 3] = ["", "profiles.one.", "tools.run."];
const LISTS: [&str; 3] = ["allow", "ask", "deny"];

/// Level, list, verb and pattern.
type Rule = (usize, usize, usize, Index);

#[derive(Clone, Debug)]
struct Sketch {
    settings: Vec<Option<Index>>,
    rules: Vec<Rule>,
}

impl Sketch {
    fn text(&self) -> String {
        let chosen = SETTINGS.iter().zip(&self.settings);
        let mut lines: Vec<String> = chosen
            .map(|(lines, index)| index.map_or(lines[0], |index| *index.get(lines)).into())
            .collect();
        lines.push(r#"records.row = { file = "rows.json", tenant = "tenant" }"#.into());
        let mut lists = std::collections::BTreeMap::<_, Vec<&str>>::new();
        for (level, list, verb, pattern) in &self.rules {
            let (verb, patterns) = VERBS[*verb];
            let key = format!("{}{}.{verb}", LEVELS[*level], LISTS[*list]);
            lists.entry(key).or_default().push(*pattern.get(patterns));
        }
        lines.extend(
            lists.iter().map(|(key, patterns)| format!("{key} = [{}]", patterns.join(", "))),
        );
        lines.join("\n")
    }
}

fn rule(verbs: std::ops::Range<usize>) -> impl Strategy<Value = Rule> {
    let level = prop_oneof![3 => Just(0), 1 => 1..LEVELS.len()];
    (level, prop_oneof![1 => Just(0), 1 => 1..LISTS.len()], verbs, any::<Index>())
}

fn sketch(verbs: std::ops::Range<usize>, most: usize) -> impl Strategy<Value = Sketch> {
    let setting = prop::option::weighted(0.4, any::<Index>());
    (prop::collection::vec(setting, SETTINGS.len()), prop::collection::vec(rule(verbs), 1..most))
        .prop_map(|(settings, rules)| Sketch { settings, rules })
}

/// A policy whose rules crowd on one verb, and the same with one edit.
fn edited() -> impl Strategy<Value = (Sketch, Sketch)> {
    (0..VERBS.len()).prop_flat_map(|verb| {
        let parts =
            (sketch(verb..verb + 1, 6), rule(verb..verb + 1), 0..5, any::<Index>(), any::<Index>());
        parts.prop_map(|(old, rule, kind, place, choice)| {
            let (mut new, at) = (old.clone(), place.index(old.rules.len()));
            match kind {
                0 => new.rules.push(rule),
                1 => new.rules[at].3 = choice,
                2 => (new.rules[at].0, new.rules[at].1) = (rule.0, rule.1),
                _ => new.settings[place.index(SETTINGS.len())] = Some(choice),
            }
            (old, new)
        })
    })
}

fn samples() -> Vec<Call> {
    let paths = "a a/x a/b a/b/x a/k.pem b k.pem c/b t/acme/x t/globex/x /etc/x";
    let values = [
        ("read", paths.to_owned()),
        ("write", paths.into()),
        ("run", "cat~a/x ./cat git~status git~push~origin~main git~push ./git~push timeout~1~cat~b make ls~>a/b".into()),
        ("push", "main f/x other HEAD".into()),
        ("email", "b@a.example b+t@a.example c@a.example c@s.a.example c@z.example".into()),
        ("fetch", "https://a.example/ http://a.example/ https://a.example/v1/x https://a.example:8443/ https://s.a.example/ https://z.example/ http://localhost/".into()),
        ("sql", ["orders", "hr.orders", "hr.pay", "other", "pay"].map(|t| format!("select~*~from~{t} delete~from~{t}")).join(" ")),
        ("use", "a ab b".into()),
    ];
    let mut calls = Vec::new();
    for (tool, words) in &values {
        calls.extend(words.split(' ').map(|word| (*tool, json!({"v": word.replace('~', " ")}), 2)));
        calls.extend([json!({}), json!({"v": 1}), json!({"w": "x"})].map(|args| (*tool, args, 2)));
    }
    for id in [Value::Null, "R-1".into(), "R-9".into()] {
        for amount in [Value::Null, (-1).into(), 5.into(), 50.into(), 500.into(), "x".into()] {
            calls.push(("pay", json!({"id": id, "v": amount}), 2));
        }
        calls.extend([0, 1].map(|scopes| ("pay", json!({"id": id, "v": 5}), scopes)));
        calls.push(("pay", json!({"id": id, "v": 5, "w": "x"}), 2));
    }
    calls.extend([("other", json!({}), 2), ("pry", json!({}), 0), ("pry", json!({"v": 1}), 2)]);
    let line = |(tool, args, scopes): &(&str, Value, usize), profile| {
        let scopes = &["s", "t"][..*scopes];
        let principal = json!({"user": "ana", "tenant": "acme", "scopes": scopes});
        call(&json!({"tool": tool, "args": args, "profile": profile, "principal": principal}))
    };
    calls.iter().map(|one| line(one, "one")).chain([line(&calls[0], "two")]).collect()
}

fn call(line: &Value) -> Call {
    Call::parse(line.to_string().as_bytes(), &Caller::default()).unwrap()
}

fn open(top: &Path, name: &str, sketch: &Sketch) -> Gate {
    let root = top.join("root");
    fs::create_dir_all(&root).unwrap();
    fs::write(
        root.join("rows.json"),
        r#"{"R-1": {"tenant": "acme"}, "R-9": {"tenant": "globex"}}"#,
    )
    .unwrap();
    fs::write(root.join(name), sketch.text()).unwrap();
    Gate::open(Options { policy: root.join(name), state: top.join("state"), root: None }).unwrap()
}

fn witnesses(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(witnesses).collect(),
        Value::Object(members) => {
            members.get("witness").into_iter().chain(members.values().flat_map(witnesses)).collect()
        }
        _ => Vec::new(),
    }
}

fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn every_witness_is_allowed_and_no_reach_is_left_out(sketch in sketch(0..VERBS.len(), 24)) {
        let top = tempfile::tempdir().unwrap();
        let gate = open(top.path(), "new.toml", &sketch);
        let report = serde_json::to_value(gate.threats(None)).unwrap();
        for witness in witnesses(&report) {
            prop_assert_eq!(gate.check(&call(witness)).verdict, Verdict::Allow, "{}\n{}", witness, sketch.text());
        }
        for sample in samples().iter().filter(|sample| sample.caller.profile.as_deref() == Some("one")) {
            let decision = gate.check(sample);
            let is_own = |tool: &&Value| tool["tool"] == *sample.tool && tool["profile"] == "one";
            let Some(tool) = report["tools"].as_array().unwrap().iter().find(is_own) else { continue };
            for effect in decision.effects.iter().filter(|_| decision.verdict == Verdict::Allow) {
                let words = match effect.verb.name() {
                    "email" => "send mail",
                    "modify" => "change",
                    verb => verb,
                };
                let reach = tool["reach"].to_string();
                prop_assert!(reach.contains(&format!("It can {words} ")), "{:?}\n{}\n{}", effect, reach, sketch.text());
            }
        }
        prop_assert!(!top.path().join("state").exists());
    }

    #[test]
    fn a_kinder_answer_is_never_missed((one, other) in edited()) {
        let top = tempfile::tempdir().unwrap();
        let gates = [("one.toml", &one), ("other.toml", &other)].map(|(name, sketch)| (name, open(top.path(), name, sketch)));
        for [(name, old), (_, new)] in [[&gates[0], &gates[1]], [&gates[1], &gates[0]]] {
            let changes = new.threats_against(&top.path().join("root").join(name)).unwrap();
            let shown = format!("from {name}\n{}\n\n{}", one.text(), other.text());
            for change in &changes.changes {
                let Some((witness, flip)) = change.line.witness.as_ref().zip(change.flip.as_ref()) else { continue };
                if !flip.check.contains("--host") {
                    let call = call(&serde_json::to_value(witness).unwrap());
                    prop_assert_eq!((old.check(&call).verdict, new.check(&call).verdict), (flip.was, flip.now));
                }
                prop_assert!(flip.now < flip.was);
            }
            for sample in samples().iter().filter(|_| !changes.wider) {
                let (was, now) = (old.check(sample).verdict, new.check(sample).verdict);
                let is_told = now == Verdict::Ask && !changes.changes.is_empty();
                prop_assert!(now >= was || is_told, "{} {:?}: {} to {} {}", sample.tool, sample.args, was, now, shown);
            }
        }
    }

    #[test]
    fn order_and_a_further_deny_widen_nothing(old in sketch(0..VERBS.len(), 24), denied in rule(0..VERBS.len())) {
        let mut new = old.clone();
        new.rules.reverse();
        new.rules.push((denied.0, 2, denied.2, denied.3));
        let top = tempfile::tempdir().unwrap();
        open(top.path(), "old.toml", &old);
        let changes = open(top.path(), "new.toml", &new).threats_against(&top.path().join("root/old.toml")).unwrap();
        prop_assert!(changes.changes.is_empty(), "{}\n{}", serde_json::to_string(&changes).unwrap(), new.text());
    }
}
