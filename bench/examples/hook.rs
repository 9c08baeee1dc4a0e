//! The time and memory of a whole hook process under the coding preset, against starting `cat`.
//!
//!     cargo run --release --example hook -- PATH_TO_LEASTWISE [RUNS] [LOG_LINES]

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use leastwise::audit::{Log, Settings};
use leastwise_bench::percentile;
use serde_json::json;

const PRESET: &str = include_str!("../../examples/coding/leastwise.toml");

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let binary = fs::canonicalize(args.next().context("give the path of leastwise")?)?;
    let runs: usize = args.next().map_or(Ok(500), |text| text.parse())?;
    let lines: usize = args.next().map_or(Ok(1_000_000), |text| text.parse())?;
    let scratch = tempfile::tempdir()?;
    let (home, root) = (scratch.path().join("home"), scratch.path().join("project"));
    fs::create_dir_all(home.join(".config/leastwise"))?;
    fs::create_dir_all(root.join(".git"))?;
    fs::write(home.join(".config/leastwise/leastwise.toml"), PRESET)?;

    let input = scratch.path().join("event.json");
    let prepare = |program: &Path, args: &[&str]| -> anyhow::Result<Command> {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("HOME", &home).current_dir(&root);
        command.stdin(File::open(&input)?).stdout(Stdio::piped());
        Ok(command)
    };
    let time = |mut command: Command, expected: &str| -> anyhow::Result<f64> {
        let start = Instant::now();
        let output = command.output()?;
        let taken = start.elapsed().as_secs_f64() * 1e3;
        ensure!(String::from_utf8(output.stdout)?.contains(expected), "it did not say {expected}");
        Ok(taken)
    };
    let calls = [
        ("Read", json!({"file_path": root.join("src/main.rs")}), "allow"),
        ("Bash", json!({"command": "ls -la"}), "allow"),
        ("Bash", json!({"command": "git status -s && pytest -q tests | tail -5"}), "allow"),
        ("Bash", json!({"command": "cat .env"}), "deny"),
    ];
    for added in [0, lines] {
        let log = Log::new(&home.join(".local/state/leastwise"));
        let (filler, settings) = (json!({"text": "x"}), Settings { sync: false, rotate_bytes: 0 });
        (0..added).try_for_each(|_| log.append("filler", &filler, settings))?;
        println!("after {added} more lines in the log");
        for (tool, args, verdict) in &calls {
            let event = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": root,
                "tool_name": tool, "tool_input": args});
            fs::write(&input, event.to_string())?;
            let (mut cats, mut hooks) = (Vec::new(), Vec::new());
            for _ in 0..runs {
                cats.push(time(prepare(Path::new("/bin/cat"), &[])?, "PreToolUse")?);
                hooks.push(time(prepare(&binary, &["hook", "claude-code"])?, verdict)?);
            }
            let (cat, hook) = (percentile(&mut cats, 50), percentile(&mut hooks, 50));
            let shown = args.get("command").and_then(|text| text.as_str()).unwrap_or(tool);
            println!("  {hook:.2} ms, {:.1}x cat's {cat:.2} ms: {shown}", hook / cat);
        }
    }
    // Python reports what the kernel counted for its child. It can only overstate, by its own size.
    let peak = "import os,sys; p=os.posix_spawn(sys.argv[1],sys.argv[1:],os.environ); \
        print(os.wait4(p,0)[2].ru_maxrss)";
    let words = ["-S", "-c", peak, binary.to_str().context("not UTF-8")?, "hook", "claude-code"];
    let output =
        String::from_utf8(prepare(Path::new("/usr/bin/python3"), &words)?.output()?.stdout)?;
    let kib: f64 = output.lines().last().context("no figure")?.parse()?;
    println!("peak memory: at most {:.1} MiB", kib / 1024.0);
    Ok(())
}
