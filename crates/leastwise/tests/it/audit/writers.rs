//! Real threads and processes. A child is this test binary, running one test with `CHILD` set.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;

const CHILD: &str = "LEASTWISE_TEST_WRITER";

/// Runs the current test again in a new process, after a line of shell.
fn spawn(state: &State, set_up: &str) -> Child {
    Command::new("bash")
        .args(["-c", &format!("{set_up}\nexec \"$@\""), "bash"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env(CHILD, &state.path)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn as_child() -> Option<PathBuf> {
    env::var_os(CHILD).map(PathBuf::from)
}

fn finish(child: Child) {
    assert!(child.wait_with_output().unwrap().status.success());
}

#[test]
fn many_processes_and_threads_share_one_chain() {
    if let Some(state) = as_child() {
        let shared = Log::new(&state);
        return thread::scope(|scope| {
            for role in 0..4 {
                let (shared, state) = (&shared, &state);
                scope.spawn(move || {
                    let writer = format!("{}/{role}", std::process::id());
                    let settings = Settings { sync: role == 0, rotate_bytes: 50_000 };
                    for n in 1..=100 {
                        let short_lived = Log::new(state);
                        let log = if role == 3 { &short_lived } else { shared };
                        log.append("note", &json!({ "writer": writer, "n": n }), settings).unwrap();
                    }
                });
            }
        });
    }
    let state = State::with(1, PLAIN);
    let mut follower = Reader::open(&state.path).unwrap();
    drain(&mut follower);
    let mut children: Vec<Child> = (0..8).map(|_| spawn(&state, "")).collect();
    let mut followed = Vec::new();
    let mut running = true;
    while running {
        running = children.iter_mut().any(|child| child.try_wait().unwrap().is_none());
        state.whole();
        follower.refresh().unwrap();
        followed.extend(drain(&mut follower));
    }
    children.into_iter().for_each(finish);
    let mut by_writer = BTreeMap::<String, Vec<Value>>::new();
    for record in followed {
        by_writer.entry(record["writer"].to_string()).or_default().push(record);
    }
    assert_eq!(by_writer.len(), 32);
    assert!(by_writer.values().all(|records| numbers(records) == Vec::from_iter(1..=100)));
    let report = state.whole();
    assert_eq!((report.lines, report.recovery_count), (3201, 0));
}

#[test]
fn a_kill_loses_no_acknowledged_line() {
    if let Some(state) = as_child() {
        let (log, text) = (Log::new(&state), "x".repeat(20_000));
        for n in 0..100_000 {
            let fields = json!({ "writer": std::process::id(), "n": n, "text": text });
            log.append("note", &fields, Settings { sync: false, rotate_bytes: 60_000 }).unwrap();
            println!("\nwrote {n}");
        }
        return;
    }
    let state = State::new();
    let mut acknowledged = Vec::new();
    for round in 0..20 {
        let mut child = spawn(&state, "");
        for line in BufReader::new(child.stdout.take().unwrap()).lines() {
            let line = line.unwrap();
            let Some(Ok(n)) = line.strip_prefix("wrote ").map(str::parse::<u64>) else { continue };
            acknowledged.push((child.id(), n));
            if n == round % 5 {
                child.kill().unwrap();
            }
        }
        child.wait().unwrap();
    }
    fill(&state.log(), 0..=0, PLAIN);
    state.whole();
    let records = state.records();
    assert!(acknowledged.len() >= 20);
    for (writer, n) in acknowledged {
        assert!(records.iter().any(|record| record["writer"] == writer && record["n"] == n));
    }
}

fn limit_file_size(bytes: Option<u64>) {
    let maximum = getrlimit(Resource::Fsize).maximum;
    setrlimit(Resource::Fsize, Rlimit { current: bytes.or(maximum), maximum }).unwrap();
}

#[test]
fn a_writer_killed_in_the_middle_of_a_line_leaves_no_lock_and_is_sealed() {
    if let Some(state) = as_child() {
        limit_file_size(Some(1000));
        return fill(&Log::new(&state), 1..=9, PLAIN);
    }
    let state = State::new();
    // The kernel writes up to the limit, and kills the process as it goes on with the line.
    let status = spawn(&state, "ulimit -c 0").wait_with_output().unwrap().status;
    assert_eq!(status.code(), None);
    assert_eq!(state.fault(), (Fault::Torn, state.file(), 5));
    fill(&state.log(), 6..=6, PLAIN);
    assert_eq!((state.whole().recovery_count, numbers(&state.records())), (1, vec![1, 2, 3, 4, 6]));
}

#[test]
fn a_full_disk_is_an_error_until_there_is_room() {
    if let Some(state) = as_child() {
        let log = Log::new(&state);
        fill(&log, 1..=1, PLAIN);
        for room in [0, 50, 0, 3, 20, 100] {
            limit_file_size(Some(fs::metadata(state.join("audit.log")).unwrap().len() + room));
            assert!(log.append("note", &json!({ "n": 2 }), PLAIN).is_err());
        }
        limit_file_size(None);
        return fill(&log, 3..=3, PLAIN);
    }
    let state = State::new();
    // With this signal ignored, a write past the size limit fails as it does on a full disk.
    finish(spawn(&state, "trap '' XFSZ"));
    assert_eq!((state.whole().recovery_count, numbers(&state.records())), (1, vec![1, 3]));
}

/// Root may write anywhere, so there the test's thread becomes another user.
#[cfg(target_os = "linux")]
#[test]
fn a_read_only_folder_is_an_error_until_it_is_writable() {
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    if rustix::process::geteuid().is_root() {
        rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
    }
    let state = State::new();
    let chmod = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode));
    let log = state.log();
    fill(&log, 1..=3, ROTATING);
    chmod(&state.path, 0o500).and(chmod(&state.file(), 0o400)).unwrap();
    assert!(state.log().append("note", &json!({ "n": 4 }), PLAIN).is_err());
    assert!(log.append("note", &json!({ "n": 4 }), ROTATING).is_err());
    assert_eq!(state.whole().lines, 3);
    chmod(&state.path, 0o700).and(chmod(&state.file(), 0o600)).unwrap();
    fill(&log, 5..=5, ROTATING);
    assert_eq!((state.whole().recovery_count, numbers(&state.records())), (0, vec![1, 2, 3, 5]));
}
