//! The time to analyse one shell command, disk look-ups aside. Nothing is run.
//!
//! Its optional argument is a file whose lines are objects with a `command`.

use std::time::Instant;

use anyhow::{Context as _, Result};
use leastwise_bench::{RememberedDisk, median_micros, percentile};
use leastwise_shell::{Context, Programs, analyse};

const TYPICAL: [&str; 8] = [
    "ls -la src",
    "grep -rn --include='*.py' 'def main' src | head -20",
    "nl -ba src/app.py | sed -n '10,40p'",
    "sed -i 's/old/new/g' src/app.py",
    "cd src && python -m pytest -x -q 2>&1 | tail -n 20",
    "git add src/app.py && git commit -m \"$(cat <<'E'\nFix the parser\nE\n)\"",
    "cat > notes.py <<'E'\nprint('hello')\nE",
    "for f in a.txt b.txt; do wc -l \"$f\"; done",
];

fn main() -> Result<()> {
    let commands: Vec<String> = match std::env::args().nth(1) {
        Some(file) => std::fs::read_to_string(file)?.lines().map(command).collect::<Result<_>>()?,
        None => TYPICAL.map(String::from).into(),
    };
    let scratch = tempfile::tempdir()?;
    let cwd = scratch.path().canonicalize()?;
    let (disk, programs) = (RememberedDisk::default(), Programs::default());
    let context = Context { cwd: &cwd, home: Some(&cwd), disk: &disk, programs: &programs };

    // A hook's process pays this once, to parse the descriptions that it uses.
    for first in ["cat a.txt", "grep x a.txt", "git status"] {
        let start = Instant::now();
        analyse(first, &context);
        println!("first `{first}`: {} µs", start.elapsed().as_micros());
    }
    let time = |command: &String| median_micros(5, 20, || analyse(command, &context));
    let mut times: Vec<f64> = commands.iter().map(time).collect();
    let [median, high, tail] = [50, 90, 99].map(|percent| percentile(&mut times, percent));
    println!("{} commands: median {median:.1} µs, p90 {high:.1} µs, p99 {tail:.1} µs", times.len());
    Ok(())
}

fn command(line: &str) -> Result<String> {
    let row: serde_json::Value = serde_json::from_str(line)?;
    Ok(row["command"].as_str().context("a line has no `command`")?.to_owned())
}
