//! What the audit log costs.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::thread;
use std::time::Instant;

use leastwise::audit::{self, Log, Reader, Record, Settings};
use serde::Serialize;

const PLAIN: Settings = Settings { sync: false, rotate_bytes: 256 << 20 };
const SYNCED: Settings = Settings { sync: true, ..PLAIN };

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let state = scratch.path();
    let fields = serde_json::json!({
        "id": "0190c0de-0000-7000-8000-000000000000", "tool": "read_file",
        "args": { "path": "/srv/notes/today.md" }, "decision": "deny", "code": "rule",
        "reason": "reading '/srv/notes/today.md' is denied", "principal": { "user": "ana" },
        "effects": [{ "verb": "read", "target": "/srv/notes/today.md", "decision": "deny" }],
        "policy": "f".repeat(64),
    });
    let (log, other) = (Log::new(state), Log::new(state));
    let append = |log: &Log, settings| log.append("decision", &fields, settings);

    let mut written = median("append", 1_000_000, || append(&log, PLAIN))?;
    let mut writers = [&log, &other].into_iter().cycle();
    let mut in_turn = || append(writers.next().unwrap_or(&log), PLAIN);
    written += median("append after another writer", 10_000, &mut in_turn)?;
    written += median("open and append", 10_000, || append(&Log::new(state), PLAIN))?;
    written += median("append and sync", 1_000, || append(&log, SYNCED))?;
    written += together(&log, &fields)?;

    let mut line = Vec::new();
    median("find the last 100 lines", 100, || {
        let mut reader = Reader::open(state)?;
        reader.keep_last(100, |line| Record::parse(line).is_some())?;
        line = reader.next_line()?.map(|line| line.bytes.to_vec()).unwrap_or_default();
        Ok(())
    })?;
    let mut bare = File::options().append(true).create(true).open(state.join("bare"))?;
    median(&format!("bare write of {} bytes", line.len()), 100_000, || bare.write_all(&line))?;

    let start = Instant::now();
    let report = audit::verify(state, 1)?;
    println!("{:32}{:.2?}", format!("verify {written} lines"), start.elapsed());
    if !report.whole || report.lines != written as u64 {
        return Err(format!("the log is wrong: {report:?}").into());
    }
    Ok(())
}

fn median(name: &str, runs: usize, mut run: impl FnMut() -> io::Result<()>) -> io::Result<usize> {
    let mut times = Vec::with_capacity(runs);
    for _ in 0..runs {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    let at = |percent| times.get(runs * percent / 100).copied().unwrap_or_default();
    println!("{name:32}p50 {:.1?}, p99 {:.1?}", at(50), at(99));
    Ok(runs)
}

fn together(log: &Log, fields: &(impl Serialize + Sync)) -> io::Result<usize> {
    const THREADS: usize = 32;
    const EACH: usize = 200;
    let start = Instant::now();
    thread::scope(|scope| {
        let write = || (0..EACH).try_for_each(|_| log.append("decision", fields, SYNCED));
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(write)).collect();
        threads.into_iter().try_for_each(|it| it.join().map_err(|_| io::Error::other("panic"))?)
    })?;
    let each = start.elapsed() / (THREADS * EACH) as u32;
    println!("{:32}{each:.1?} a line", format!("append and sync, {THREADS} threads"));
    Ok(THREADS * EACH)
}
