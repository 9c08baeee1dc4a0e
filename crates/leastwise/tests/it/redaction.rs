//! Known secrets leave no text, in any spelling, and nothing else is touched.

use std::borrow::Cow;
use std::fs;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use leastwise::secrets::Secrets;
use leastwise::{Call, Caller, Gate, Json, Options, Outcome, Step};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const SECRET: &str = "s3/cr+t \"é😀\"\\?>>~=&key";

fn knowing(values: &[&str]) -> Secrets {
    let secrets = Secrets::default();
    values.iter().for_each(|value| secrets.remember(value, None));
    secrets
}

fn escaped(text: &str) -> String {
    json!(text).to_string().strip_prefix('"').unwrap().strip_suffix('"').unwrap().into()
}

const ENCODINGS: [fn(&str) -> String; 6] = [
    str::to_owned,
    escaped,
    |text| escaped(text).replace('/', "\\/"),
    |text| text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
    |text| text.bytes().map(|byte| format!("%{byte:02x}")).collect(),
    |text| url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
];

#[test]
fn a_secret_goes_under_any_three_layers_of_escaping() {
    let secrets = knowing(&[SECRET]);
    for a in ENCODINGS {
        for b in ENCODINGS {
            for c in ENCODINGS {
                let text = format!("é\\n%20({})\\t", c(&b(&a(SECRET))));
                assert_eq!(secrets.redact(&text), "é\\n%20([redacted])\\t", "{text}");
            }
        }
    }
}

#[test]
fn a_secret_goes_from_base64_at_any_offset_even_escaped_or_wrapped() {
    let long = SECRET.repeat(9);
    let secrets = knowing(&[&long]);
    let wrapped = |text: &str, end: &str| {
        let lines = text.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap());
        lines.collect::<Vec<_>>().join(end)
    };
    for alphabet in [STANDARD, URL_SAFE, URL_SAFE_NO_PAD] {
        for (before, after) in [("", ""), ("a", "b"), ("ab", ""), ("ab:", "cd")] {
            let plain = alphabet.encode(format!("{before}{long}{after}"));
            for text in [wrapped(&plain, "\n"), wrapped(&plain, "\r\n"), plain] {
                for encode in ENCODINGS {
                    let left = secrets.redact(&encode(&text)).replace("[redacted]", "");
                    assert!(left.len() <= encode("+").len() * 8 + 12, "{left}");
                }
            }
        }
    }
}

#[test]
fn a_secret_goes_from_a_document_or_form_that_is_in_base64() {
    let secrets = knowing(&[SECRET]);
    for encode in [ENCODINGS[1], ENCODINGS[5]] {
        for before in ["", "a", "ab"] {
            let left =
                secrets.redact(&STANDARD.encode(before.to_owned() + &encode(SECRET))).into_owned();
            assert!(left.len() <= "[redacted]".len() + 8, "{left}");
        }
    }
}

#[test]
fn no_part_of_a_secret_can_be_guessed_by_watching_what_goes() {
    let secret = "eyJhbGciOiJSUzI1NiIsInR5cCI6ImF0K2p3dCJ9.payload.signature";
    let secrets = knowing(&[secret]);
    for cut in 1..secret.len() {
        let (start, end) = secret.split_at(cut);
        assert_eq!([secrets.redact(start), secrets.redact(end)], [start, end]);
    }
}

#[test]
fn secrets_that_overlap_or_begin_alike_all_go() {
    let secrets = knowing(&["token-a", "token-a-long", "token-b", "long-tail"]);
    assert_eq!(
        secrets.redact("token-a-long-tail token-a-lonz token-btoken-a token-c"),
        "[redacted] [redacted]-lonz [redacted][redacted] token-c"
    );
}

#[test]
fn each_line_of_a_key_goes_when_printed_alone() {
    let secrets = knowing(&["-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END KEY-----"]);
    assert_eq!(secrets.redact("> MIIEvQIBADANBgkqhkiG9w0B"), "> [redacted]");
}

#[test]
fn json_keeps_its_shape_and_its_spelling() {
    let secrets = knowing(&["next-secret", "12345678", "a\",\"bc"]);
    let cases = [
        (
            r#"{"next-secret": [1.10, "x next-secret\n"]}"#,
            r#"{"[redacted]": [1.10, "x [redacted]\n"]}"#,
        ),
        (r#"[-912345678.0e1,"\ud800 12345678\\"]"#, r#"["[redacted]","\ud800 [redacted]\\"]"#),
        (r#"["\next-secret","a","bc"]"#, r#"["\next-secret","a","bc"]"#),
        (
            r#"[{"text":"a next"},{"text":"-se"},{"text":"cret!"}]"#,
            r#"[{"text":"a [redacted]"},{"text":"[redacted]"},{"text":"[redacted]!"}]"#,
        ),
        (r#"{"blob":"a2V5bmV4dC1zZWNyZXQh"}"#, r#"{"blob":"a2V5AAAAAAAAAAAAAAQh"}"#),
    ];
    for (document, expected) in cases {
        assert_eq!(secrets.redact_json(document), expected);
    }
    assert!(matches!(Secrets::default().redact_json(cases[0].0), Cow::Borrowed(_)));
}

#[test]
fn the_piece_that_completes_a_secret_is_caught() {
    let secrets = knowing(&["next-secret"]);
    let mut sent = String::new();
    let long = "é".repeat(999) + " ne";
    let shown =
        [&long, "xt-", "secret and on", "."].map(|piece| secrets.redact_next(&mut sent, piece));
    assert_eq!(shown, [&long, "xt-", "[redacted] and on", "."]);
    assert!(sent.len() < 200);
}

#[test]
fn each_of_thousands_of_tokens_goes() {
    let token = |user: usize| format!("eyJhbGciOiJSUzI1NiJ9.{:x}.{user}!", user * 7919);
    let secrets = Secrets::default();
    (0..6000).step_by(2).for_each(|user| secrets.remember(&token(user), None));
    for user in 0..6000 {
        assert_eq!(secrets.redact(&token(user)) == "[redacted]", user % 2 == 0, "{user}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_secret_in_any_surroundings_leaves_valid_json_without_it(
        secret in r#"[G-K]{6}[\\%"nu04aé😀 \n+/]{0,10}[G-K]"#,
        around in [r#"[\\%"nud804aé😀\r\n]{0,9}"#; 2],
        encoding in 0..ENCODINGS.len(),
    ) {
        let text = format!("{} {}{}", around[0], ENCODINGS[encoding](&secret), around[1]);
        let document = json!([{"text": text}, {"text": around[1]}]).to_string();
        let redacted: Value = knowing(&[&secret]).redact_json(&document).parse().unwrap();
        let expected = format!("{} [redacted]", around[0]);
        let shown = redacted[0]["text"].as_str().unwrap();
        prop_assert_eq!(shown, expected + &around[1]);
    }
}

#[test]
fn the_log_and_reasons_hold_no_secret_used_or_not() {
    let scratch = tempfile::tempdir().unwrap();
    let (policy, state) = (scratch.path().join("leastwise.toml"), scratch.path().join("state"));
    let rules = "secrets.key.file = 'key'\ntools.echo = {}\n[servers.s]\nurl = 'https://s.example'\n\
                 headers.Authorization = 'Bearer written-out'";
    fs::write(&policy, rules).unwrap();
    fs::write(scratch.path().join("key"), "\u{feff}first$value\r\n").unwrap();
    let gate = Gate::open(Options { policy, state: state.clone(), root: None }).unwrap();
    let caller = Caller { token: Some("opaque-caller".into()), ..Caller::default() };

    let args = json!({"first$value": ["TOKEN=first$value", "written-out", "opaque-caller"]});
    let Ok(Json::Object(args)) = Json::parse(args.to_string()) else { panic!("no object") };
    let call = Call { tool: "echo".into(), args, caller, ..Call::default() };
    let Step::Run(permit) = gate.decide(call) else { panic!("refused") };
    fs::write(scratch.path().join("key"), "second-value").unwrap();
    let error = format!("{} first$value", STANDARD.encode("second-value"));
    gate.finish(permit, Outcome::Failed(error), &mut []).unwrap();
    let unknown = Call { tool: "second-value".into(), ..Call::default() };
    assert!(gate.check(&unknown).reason.starts_with("unknown tool '[redacted]'"));

    let log = fs::read_to_string(state.join("audit.log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    let args = json!({"[redacted]": ["TOKEN=[redacted]", "[redacted]", "[redacted]"]});
    assert_eq!((&lines[0]["args"], &lines[1]["error"]), (&args, &json!("[redacted] [redacted]")));
}

#[test]
fn a_quotation_that_is_cut_short_keeps_no_part_of_a_secret() {
    let scratch = tempfile::tempdir().unwrap();
    let (policy, state) = (scratch.path().join("leastwise.toml"), scratch.path().join("state"));
    fs::write(&policy, "secrets.key.file = 'key'\ntools.open.args.path = 'read'").unwrap();
    fs::write(scratch.path().join("key"), "startofthekey".to_owned() + &"x".repeat(40)).unwrap();
    let gate = Gate::open(Options { policy, state: state.clone(), root: None }).unwrap();
    let reason = |end: &str| {
        let path = format!("/{}/{end}{}", "a".repeat(180), "x".repeat(40));
        let args = [("path", path.as_str().into())].into();
        let Step::Stop(refusal) =
            gate.decide(Call { tool: "open".into(), args, ..Call::default() })
        else {
            panic!("allowed")
        };
        refusal.reason
    };
    assert!(reason("harmless").contains("aaa/harmless"));
    assert!(!reason("startofthekey").contains("startof"));
    assert!(!fs::read_to_string(state.join("audit.log")).unwrap().contains("startof"));
}
