//! How fast `leastwise replay` streams a rotated log, and in how much memory.
//!
//!     cargo run --release --example replay -- PATH_TO_LEASTWISE [CALLS]

use std::fs;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use leastwise::{Call, Caller, Gate, Options, Outcome, Step};
use serde_json::{Value, json};

const POLICY: &str = r#"builtin = ["read_file", "run_shell", "fetch_url", "send_email"]
audit.rotate = "32 MiB"
[allow]
files = ["."]
run = ["@readers", "cargo test"]
fetch = ["docs.example"]
email = ["*@corp.example"]
[deny]
files = ["**/.env*"]
"#;

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let binary = args.next().context("name the leastwise binary")?;
    let calls: u64 = args.next().map_or(Ok(500_000), |count| count.parse())?;
    let scratch = tempfile::tempdir()?;
    let (root, state) = (scratch.path().join("work"), scratch.path().join("state"));
    let policy = root.join("leastwise.toml");
    fs::create_dir_all(root.join("src"))?;
    fs::write(&policy, POLICY)?;

    let gate = Gate::open(Options { policy: policy.clone(), state: state.clone(), root: None })?;
    let mut records = calls;
    for number in 0..calls {
        let call = Call::parse(call(number).to_string().as_bytes(), &Caller::default());
        if let Step::Run(permit) = gate.decide(call.map_err(anyhow::Error::msg)?) {
            ensure!(gate.finish(permit, Outcome::Succeeded, &mut []).is_ok());
            records += 1;
        }
    }
    fs::write(&policy, POLICY.replace("docs.example", "other.example"))?;

    let start = Instant::now();
    let mut replay = Command::new(binary);
    replay.args(["replay", "--json", "--policy"]).arg(&policy).arg("--state").arg(&state);
    let mut child = replay.stdout(Stdio::piped()).spawn()?;
    let mut peak_kib = 0;
    while child.try_wait()?.is_none() {
        peak_kib = peak(child.id()).unwrap_or(peak_kib);
        thread::sleep(Duration::from_millis(10));
    }
    let seconds = start.elapsed().as_secs_f64();
    let report: Value = serde_json::from_slice(&child.wait_with_output()?.stdout)?;
    let flips = calls.div_ceil(5);
    ensure!(report["flipped"] == flips && report["unchanged"] == calls - flips, "{report:#}");
    println!(
        "{records} records in {seconds:.2} s: {:.0} records and {:.0} decisions a second, peak {} MiB",
        records as f64 / seconds,
        calls as f64 / seconds,
        peak_kib / 1024
    );
    Ok(())
}

/// No two are alike, and they name 5,000 files.
fn call(number: u64) -> Value {
    let file = format!("src/{}.rs", number / 5 % 5000);
    let (tool, args) = match number % 5 {
        0 => ("fetch_url", json!({ "url": format!("https://docs.example/{number}") })),
        1 => ("read_file", json!({ "path": file })),
        2 => ("run_shell", json!({ "command": format!("grep -n x{number} {file} | head -5") })),
        3 => ("send_email", json!({ "to": format!("u{number}@corp.example"), "body": "Done." })),
        _ => ("read_file", json!({ "path": ".env" })),
    };
    json!({ "tool": tool, "args": args, "principal": { "user": format!("u{number}") } })
}

fn peak(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
