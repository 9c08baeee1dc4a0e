mod faults;
mod reading;
mod searching;
mod tampering;
mod writers;
mod writing;

use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use leastwise::audit::{self, Fault, Log, Reader, Report, Settings};
use serde_json::{Value, json};
use tempfile::TempDir;

const PLAIN: Settings = Settings { sync: false, rotate_bytes: 0 };
/// Three of the lines that [`fill`] writes make a file.
const ROTATING: Settings = Settings { sync: false, rotate_bytes: 600 };

/// A state folder that does not exist yet.
struct State {
    path: PathBuf,
    _scratch: TempDir,
}

impl State {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self { path: scratch.path().join("My Café/state"), _scratch: scratch }
    }

    fn with(lines: u64, settings: Settings) -> Self {
        let state = Self::new();
        fill(&state.log(), 1..=lines, settings);
        state
    }

    fn log(&self) -> Log {
        Log::new(&self.path)
    }

    fn file(&self) -> PathBuf {
        self.path.join("audit.log")
    }

    fn segment(&self, last_seq: u64) -> PathBuf {
        self.path.join(format!("audit.{last_seq:012}.log"))
    }

    fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn add_raw(&self, bytes: &[u8]) {
        fs::File::options().append(true).open(self.file()).unwrap().write_all(bytes).unwrap();
    }

    fn records(&self) -> Vec<Value> {
        drain(&mut Reader::open(&self.path).unwrap())
    }

    #[track_caller]
    fn whole(&self) -> Report {
        let report = audit::verify(&self.path, 1).unwrap();
        assert!(report.problem.is_none(), "{:?}", report.problem);
        report
    }

    #[track_caller]
    fn fault(&self) -> (Fault, PathBuf, u64) {
        let problem = audit::verify(&self.path, 1).unwrap().problem.expect("a problem");
        (problem.fault, problem.file, problem.line)
    }
}

fn fill(log: &Log, numbers: RangeInclusive<u64>, settings: Settings) {
    for n in numbers {
        log.append("note", &json!({ "n": n }), settings).unwrap();
    }
}

fn drain(reader: &mut Reader) -> Vec<Value> {
    let mut records = Vec::new();
    while let Some(line) = reader.next_line().unwrap() {
        records.extend(serde_json::from_slice::<Value>(line.bytes));
    }
    records
}

fn numbers(records: &[Value]) -> Vec<u64> {
    records.iter().filter_map(|record| record["n"].as_u64()).collect()
}

/// The hash as `docs/audit.md` defines it.
fn rehash(line: &str) -> String {
    use sha2::{Digest, Sha256};
    let (hashed, _) = line.rsplit_once(",\"hash\":\"").unwrap();
    let hash = hex::encode(Sha256::digest(format!("leastwise audit line 1\n{hashed}")));
    format!("{hashed},\"hash\":\"{hash}\"}}")
}
