use super::*;

const LINES: usize = 6;

#[track_caller]
fn blamed(change: impl Fn(&mut Vec<String>)) -> (Fault, usize) {
    let state = State::with(LINES as u64, PLAIN);
    let mut lines = state.text().lines().map(String::from).collect();
    change(&mut lines);
    fs::write(state.file(), lines.join("\n") + "\n").unwrap();
    let (fault, file, line) = state.fault();
    assert_eq!(file, state.file());
    (fault, line as usize)
}

fn edit(line: &str) -> String {
    line.replace("note", "nope")
}

#[test]
fn a_change_to_any_byte_is_blamed_on_its_line() {
    let state = State::with(3, PLAIN);
    let original = fs::read(state.file()).unwrap();
    for index in 0..original.len() {
        let mut bytes = original.clone();
        bytes[index] ^= 1;
        fs::write(state.file(), bytes).unwrap();
        let line = original[..index].split(|byte| *byte == b'\n').count() as u64;
        let fault = match index {
            _ if original[..index].ends_with(b"\"v\":") => Fault::UnknownVersion,
            _ if index == original.len() - 1 => Fault::Torn,
            _ => Fault::Edited,
        };
        assert_eq!(state.fault(), (fault, state.file(), line), "byte {index}");
    }
}

#[test]
fn an_edit_with_a_fresh_hash_is_blamed_on_its_line() {
    for at in 0..LINES - 1 {
        assert_eq!(blamed(|lines| lines[at] = rehash(&edit(&lines[at]))), (Fault::Edited, at + 1));
    }
    for seq in ["1", "9", "18446744073709551615"] {
        let renumber = |line: &str| rehash(&line.replace("\"seq\":3", &format!("\"seq\":{seq}")));
        assert_eq!(blamed(|lines| lines[2] = renumber(&lines[2])), (Fault::Edited, 3));
    }
}

#[test]
fn a_removal_is_found_where_the_line_was() {
    for at in 0..LINES - 1 {
        assert_eq!(blamed(|lines| drop(lines.remove(at))), (Fault::Removed, at + 1));
    }
}

#[test]
fn any_swap_is_a_reordering() {
    for (early, late) in (0..LINES).flat_map(|late| (0..late).map(move |early| (early, late))) {
        assert_eq!(blamed(|lines| lines.swap(early, late)), (Fault::Reordered, early + 1));
    }
}

#[test]
fn an_insertion_is_blamed_on_the_new_line() {
    let foreign = State::with(LINES as u64, PLAIN).text();
    let foreign: Vec<&str> = foreign.lines().collect();
    for at in 0..LINES {
        let inserted = (Fault::Inserted, at + 1);
        for junk in ["", "junk", r#"{"event":"decision"}"#, "junk <torn>", foreign[3]] {
            assert_eq!(blamed(|lines| lines.insert(at, junk.into())), inserted, "{junk}");
        }
        assert_eq!(blamed(|lines| lines.insert(at, edit(&lines[at]))), inserted);
        assert_eq!(blamed(|lines| lines.insert(at, rehash(&edit(&lines[at])))), inserted);
        assert_eq!(blamed(|lines| lines.insert(at + 1, lines[at].clone())).1, at + 2);
    }
    assert_eq!(blamed(|lines| lines.push(lines[1].clone())), (Fault::Inserted, LINES + 1));
}

#[test]
fn a_line_cannot_be_passed_off_as_torn() {
    assert_eq!(blamed(|lines| lines[2].push_str(" <torn>")), (Fault::Edited, 3));
}

#[test]
fn later_appends_do_not_cover_up_damage_at_the_end() {
    type Damage = fn(String) -> String;
    let damages: [(Damage, u64); 3] = [
        (|text| text.replace("\"n\":2", "\"n\":7"), 2),
        (|text| text.replace("\"n\":2", "\"n\":7").trim_end().into(), 2),
        (|text| text + "junk\n", 3),
    ];
    for (damage, line) in damages {
        let state = State::with(2, PLAIN);
        fs::write(state.file(), damage(state.text())).unwrap();
        assert_eq!(state.fault().2, line);
        fill(&state.log(), 3..=3, PLAIN);
        assert_eq!(state.fault().2, line);
    }
}

#[test]
fn sealed_bytes_cannot_be_changed_or_dropped() {
    let state = State::with(1, PLAIN);
    state.add_raw(b"{half");
    fill(&state.log(), 2..=2, PLAIN);
    let text = state.text();
    for (new, fault) in [("{calf <torn>\n", Fault::Edited), ("", Fault::Removed)] {
        fs::write(state.file(), text.replace("{half <torn>\n", new)).unwrap();
        assert_eq!(state.fault(), (fault, state.file(), 2));
    }
}

#[test]
fn what_an_editor_did_is_named() {
    let state = State::with(2, PLAIN);
    let text = state.text();
    for (saved, cause) in
        [(text.replace('\n', "\r\n"), "CRLF"), (format!("\u{feff}{text}"), "mark")]
    {
        fs::write(state.file(), saved).unwrap();
        let problem = audit::verify(&state.path, 1).unwrap().problem.unwrap();
        assert!(problem.line == 1 && problem.detail.contains(cause), "{problem:?}");
    }
}

#[test]
fn a_missing_file_is_named_as_such() {
    let without = |file: fn(&State) -> PathBuf| {
        let state = State::with(10, ROTATING);
        fs::remove_file(file(&state)).unwrap();
        state
    };
    let state = without(|state| state.segment(6));
    assert_eq!(state.fault(), (Fault::MissingSegment, state.segment(9), 1));
    let state = without(State::file);
    assert_eq!(state.fault(), (Fault::MissingSegment, state.file(), 1));
    let state = without(|state| state.segment(3));
    assert_eq!(state.fault(), (Fault::MissingSegment, state.segment(6), 1));
    assert!(audit::verify(&state.path, 3).unwrap().problem.is_some());
    assert!(audit::verify(&state.path, 4).unwrap().problem.is_none());
}

#[test]
fn damage_in_a_rotated_file_is_found_there() {
    let state = State::with(10, ROTATING);
    let text = fs::read_to_string(state.segment(6)).unwrap();
    fs::write(state.segment(6), text.replace("\"n\":6", "\"n\":0")).unwrap();
    assert_eq!(state.fault(), (Fault::Edited, state.segment(6), 3));
    fs::write(state.segment(6), text.split_inclusive('\n').take(2).collect::<String>()).unwrap();
    assert_eq!(state.fault(), (Fault::Removed, state.segment(6), 3));
}

#[test]
fn no_log_proves_nothing() {
    let state = State::new();
    assert_eq!(state.fault(), (Fault::MissingSegment, state.file(), 1));
}
