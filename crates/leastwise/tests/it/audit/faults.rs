//! Crashes and trouble with the state folder.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_write_cut_at_any_byte_is_sealed_and_nothing_is_overwritten() {
    let state = State::with(1, PLAIN);
    let first = state.text().len();
    state.log().append("note", &json!({ "n": 2, "text": "é}" }), PLAIN).unwrap();
    let full = fs::read(state.file()).unwrap();
    for cut in first + 1..full.len() - 1 {
        fs::write(state.file(), &full[..cut]).unwrap();
        assert_eq!(state.fault(), (Fault::Torn, state.file(), 2));
        fill(&state.log(), 3..=3, PLAIN);
        assert_eq!((state.whole().recovery_count, numbers(&state.records())), (1, vec![1, 3]));
        assert!(fs::read(state.file()).unwrap().starts_with(&full[..cut]));
    }
}

#[test]
fn a_recovery_cut_at_any_byte_is_sealed_too() {
    let state = State::with(1, PLAIN);
    state.add_raw(br#"{"v":1,"seq":2,"pr"#);
    let torn = state.text().len();
    fill(&state.log(), 2..=2, PLAIN);
    let full = fs::read(state.file()).unwrap();
    for cut in torn..full.len() {
        fs::write(state.file(), &full[..cut]).unwrap();
        fill(&state.log(), 3..=3, PLAIN);
        assert!(state.whole().recovery_count > 0, "cut at {cut}");
    }
}

#[test]
fn a_line_that_lacks_only_its_break_is_kept() {
    let state = State::with(2, PLAIN);
    fs::write(state.file(), state.text().trim_end()).unwrap();
    state.whole();
    fill(&state.log(), 3..=3, PLAIN);
    assert_eq!((state.whole().recovery_count, numbers(&state.records())), (0, vec![1, 2, 3]));
}

#[test]
fn a_running_writer_seals_the_zeros_of_a_power_cut_before_it_rotates() {
    let state = State::new();
    let log = state.log();
    fill(&log, 1..=1, ROTATING);
    state.add_raw(&[0; 100_000]);
    fill(&log, 2..=2, ROTATING);
    assert_eq!(state.whole().recoveries[0].torn_bytes, Some(100_008));
    assert_eq!(state.text().lines().count(), 1);
}

#[test]
fn a_crash_at_any_step_of_rotation_keeps_the_chain() {
    for new_file in [None, Some(""), Some(r#"{"v":1,"seq":4"#)] {
        let state = State::with(3, ROTATING);
        fs::rename(state.file(), state.segment(3)).unwrap();
        if let Some(begun) = new_file {
            fs::write(state.file(), begun).unwrap();
        }
        fill(&state.log(), 4..=4, ROTATING);
        state.whole();
        assert_eq!(numbers(&state.records()), [1, 2, 3, 4]);
    }
}

#[test]
fn a_running_writer_notices_a_lost_log_and_says_so() {
    let losses: [fn(&State); 5] = [
        |state| fs::remove_file(state.file()).unwrap(),
        |state| fs::remove_dir_all(&state.path).unwrap(),
        |state| fs::rename(&state.path, state.path.with_file_name("aside")).unwrap(),
        |state| fs::write(state.file(), "").unwrap(),
        |state| fs::rename(State::with(2, PLAIN).file(), state.file()).unwrap(),
    ];
    for lose in losses {
        let state = State::new();
        let log = state.log();
        fill(&log, 1..=2, PLAIN);
        lose(&state);
        fill(&log, 3..=4, PLAIN);
        let report = state.whole();
        assert_eq!((report.recovery_count, report.recoveries[0].lost_seq), (1, Some(2)));
        assert!(numbers(&state.records()).ends_with(&[3, 4]));
    }
}

#[test]
fn whatever_stands_in_the_logs_place_is_an_error_until_it_is_gone() {
    let obstacles: [fn(PathBuf); 3] = [
        |path| fs::create_dir(path).unwrap(),
        |path| symlink("/dev/null", path).unwrap(),
        |path| assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success()),
    ];
    for place in obstacles {
        let state = State::new();
        let (log, aside) = (state.log(), state.path.join("aside"));
        fill(&log, 1..=1, PLAIN);
        fs::rename(state.file(), &aside).unwrap();
        place(state.file());
        let error = log.append("note", &json!({ "n": 2 }), PLAIN).unwrap_err();
        assert!(error.to_string().contains("audit.log: "), "{error}");
        assert!(audit::verify(&state.path, 1).is_err());
        fs::rename(state.file(), state.path.join("obstacle")).unwrap();
        fs::rename(&aside, state.file()).unwrap();
        fill(&log, 3..=3, PLAIN);
        assert_eq!((state.whole().recovery_count, numbers(&state.records())), (0, vec![1, 3]));
    }
}

#[test]
fn a_stuck_lock_is_an_error_not_a_hang_even_after_the_lock_file_is_replaced() {
    let state = State::new();
    let log = state.log();
    fill(&log, 1..=1, PLAIN);
    fs::remove_file(state.path.join("audit.lock")).unwrap();
    let holder = fs::File::create(state.path.join("audit.lock")).unwrap();
    holder.lock().unwrap();
    let error = log.append("note", &json!({ "n": 2 }), PLAIN).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    holder.unlock().unwrap();
    fill(&log, 3..=3, PLAIN);
    assert_eq!((state.whole().lines, numbers(&state.records())), (2, vec![1, 3]));
}
