use super::*;

#[test]
fn the_last_matches_are_found_across_files() {
    let state = State::with(10, ROTATING);
    let is_odd = |line: &[u8]| numbers(&[serde_json::from_slice(line).unwrap()])[0] % 2 == 1;
    for (count, first) in [(0, 11), (1, 9), (2, 7), (4, 3), (5, 1), (99, 1)] {
        let mut reader = Reader::open(&state.path).unwrap();
        reader.keep_last(count, is_odd).unwrap();
        assert_eq!(numbers(&drain(&mut reader)), Vec::from_iter(first..=10), "last {count}");
    }
}

#[test]
fn following_gives_each_line_once_through_any_number_of_rotations() {
    let state = State::new();
    let (log, mut reader) = (state.log(), Reader::open(&state.path).unwrap());
    let mut next = 1;
    for burst in [0, 1, 0, 2, 1, 3, 11, 0, 1, 7] {
        fill(&log, next..=next + burst - 1, ROTATING);
        reader.refresh().unwrap();
        assert_eq!(numbers(&drain(&mut reader)), Vec::from_iter(next..next + burst));
        next += burst;
    }
}

#[test]
fn following_survives_a_torn_deleted_or_emptied_log() {
    let upsets: [fn(&State); 3] = [
        |state| state.add_raw(b"{half"),
        |state| fs::remove_file(state.file()).unwrap(),
        |state| fs::write(state.file(), "").unwrap(),
    ];
    for upset in upsets {
        let state = State::with(2, PLAIN);
        let mut reader = Reader::open(&state.path).unwrap();
        assert_eq!(numbers(&drain(&mut reader)), [1, 2]);
        upset(&state);
        reader.refresh().unwrap();
        assert_eq!(numbers(&drain(&mut reader)), [0; 0]);
        fill(&state.log(), 3..=3, PLAIN);
        reader.refresh().unwrap();
        assert_eq!(numbers(&drain(&mut reader)), [3]);
    }
}

#[test]
fn a_reader_is_not_disturbed_by_later_rotation() {
    let state = State::with(5, ROTATING);
    let mut reader = Reader::open(&state.path).unwrap();
    fill(&state.log(), 6..=12, ROTATING);
    assert_eq!(numbers(&drain(&mut reader)), [1, 2, 3, 4, 5]);
}

#[test]
fn an_endless_line_is_cut_to_the_limit() {
    let state = State::with(1, PLAIN);
    fs::File::options().write(true).open(state.file()).unwrap().set_len(65 << 20).unwrap();
    state.add_raw(b"\n{\"n\":3}\n");
    let mut reader = Reader::open(&state.path).unwrap();
    reader.next_line().unwrap();
    assert_eq!(reader.next_line().unwrap().unwrap().bytes.len(), 64 << 20);
    assert_eq!(numbers(&drain(&mut reader)), [3]);
}
