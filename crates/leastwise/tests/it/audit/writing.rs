use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn lines_have_the_documented_form() {
    let state = State::with(2, Settings { sync: true, ..PLAIN });
    let records = state.records();
    assert_eq!(records[0]["prev"], "0".repeat(64));
    assert_eq!(records[1]["prev"], records[0]["hash"]);
    let Value::String(timestamp) = &records[1]["timestamp"] else { panic!() };
    assert!(timestamp.parse::<jiff::Timestamp>().is_ok() && timestamp.ends_with('Z'));
    let expected = rehash(&format!(
        r#"{{"v":1,"seq":2,"prev":{},"timestamp":"{timestamp}","event":"note","n":2,"hash":""}}"#,
        records[0]["hash"]
    ));
    assert_eq!(state.text().lines().last().unwrap(), expected);
    assert_eq!(records[1]["hash"], state.whole().hash);
}

#[test]
fn everything_is_private_and_made_on_first_use() {
    let state = State::new();
    let log = state.log();
    assert!(!state.path.exists());
    fill(&log, 1..=4, ROTATING);
    log.keep_policy("abc", "[allow]\n").unwrap();
    let mode = |name| fs::metadata(state.path.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "policies"].map(mode), [0o700; 2]);
    let files = ["audit.log", "audit.lock", "audit.000000000003.log", "policies/abc.toml"];
    assert_eq!(files.map(mode), [0o600; 4]);
    assert_eq!(fs::read_to_string(state.path.join("policies/abc.toml")).unwrap(), "[allow]\n");
}

#[test]
fn hostile_text_is_kept_exactly_and_stored_harmless() {
    let state = State::new();
    let text = "é😀\n\r\x1b[2J\x7f\u{85}\u{9b}\u{2028}\u{202e}\u{e0041}\",\"hash\":\"";
    state.log().append("note", &json!({ "text": text }), PLAIN).unwrap();
    assert_eq!(state.records()[0]["text"], text);
    let beyond_plain = |character: &char| !(' '..='~').contains(character);
    assert_eq!(state.text().chars().filter(beyond_plain).collect::<String>(), "é😀\n");
    state.whole();
}

#[test]
fn fields_may_be_empty_or_raw_but_must_be_an_object() {
    #[derive(serde::Serialize)]
    struct Raw<'a> {
        raw: &'a serde_json::value::RawValue,
    }
    let state = State::new();
    let raw = serde_json::from_str("[12345678901234567890123,\n1.10]").unwrap();
    state.log().append("note", &Raw { raw }, PLAIN).unwrap();
    state.log().append("note", &json!({}), PLAIN).unwrap();
    assert!(state.log().append("note", &[1], PLAIN).is_err());
    assert!(state.text().contains(r#""raw":[12345678901234567890123, 1.10]"#));
    assert_eq!(state.whole().lines, 2);
}

#[test]
fn a_record_over_the_limit_is_refused_and_harms_nothing() {
    let state = State::with(1, PLAIN);
    let huge = json!({ "text": "x".repeat(64 << 20) });
    let error = state.log().append("note", &huge, PLAIN).unwrap_err();
    assert_eq!(error.to_string(), "the record is larger than 64 MiB");
    assert_eq!(state.whole().lines, 1);
}

#[test]
fn a_new_writer_continues_after_a_line_of_any_length() {
    let state = State::new();
    for length in (7_950..8_000).chain([0, 100_000]) {
        state.log().append("note", &json!({ "text": "x".repeat(length) }), PLAIN).unwrap();
    }
    fill(&state.log(), 1..=1, PLAIN);
    assert_eq!(state.whole().lines, 53);
}

#[test]
fn a_new_writer_reads_only_the_end() {
    let (state, end) = (State::new(), State::with(2, PLAIN).text());
    fs::create_dir_all(&state.path).unwrap();
    // A hole that would take minutes to read, and would be refused as one endless line.
    fs::File::create(state.file()).unwrap().set_len(64 << 30).unwrap();
    state.add_raw(end.as_bytes());
    fill(&state.log(), 3..=3, PLAIN);
    let mut reader = Reader::open(&state.path).unwrap();
    reader.keep_last(1, |_| true).unwrap();
    assert_eq!(drain(&mut reader)[0]["seq"], 3);
}

#[test]
fn the_chain_crosses_rotations_whoever_made_them() {
    let state = State::new();
    let (one, other) = (state.log(), state.log());
    fill(&one, 1..=2, ROTATING);
    fill(&other, 3..=8, ROTATING);
    fill(&one, 9..=10, ROTATING);
    assert!([3, 6, 9].iter().all(|seq| state.segment(*seq).exists()));
    assert_eq!(numbers(&state.records()), Vec::from_iter(1..=10));
    assert_eq!(state.whole().recovery_count, 0);
}

#[test]
fn rotation_never_overwrites_a_file() {
    let state = State::with(3, ROTATING);
    fs::write(state.segment(3), "kept").unwrap();
    fill(&state.log(), 4..=5, ROTATING);
    assert_eq!(fs::read_to_string(state.segment(3)).unwrap(), "kept");
    assert!(state.segment(4).exists());
}

#[test]
fn an_allowed_call_with_no_outcome_is_unknown() {
    let state = State::new();
    let log = state.log();
    for (id, decision) in [("done", "allow"), ("lost", "allow"), ("no", "deny"), ("held", "ask")] {
        let fields = json!({ "id": id, "tool": "refund", "decision": decision });
        log.append("decision", &fields, ROTATING).unwrap();
    }
    log.append("hop", &json!({ "id": "lost", "decision": "allow" }), ROTATING).unwrap();
    log.append("outcome", &json!({ "id": "done", "outcome": "failed" }), ROTATING).unwrap();
    let report = state.whole();
    assert_eq!(report.unknown_count, 1);
    let call = &report.unknown[0];
    assert_eq!((call.seq, &*call.id, &*call.tool), (2, "lost", "refund"));
}

#[test]
fn every_unknown_call_is_counted_and_the_latest_are_listed() {
    let state = State::new();
    let log = state.log();
    for id in 0..50_010 {
        let fields = json!({ "id": id.to_string(), "decision": "allow" });
        log.append("decision", &fields, PLAIN).unwrap();
    }
    let report = state.whole();
    assert_eq!((report.unknown_count, report.unknown.len()), (50_010, 100));
    assert_eq!(report.unknown[99].seq, 50_010);
}
