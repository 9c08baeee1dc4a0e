//! The memory of an idle `leastwise mcp`, on Linux, in front of the official filesystem server.
//!
//! Its arguments are the `leastwise` binary and the `mcp-server-filesystem` program.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

const CALLS: usize = 2000;

fn main() -> Result<()> {
    let programs =
        std::env::args_os().skip(1).map(fs::canonicalize).collect::<Result<Vec<_>, _>>()?;
    let [binary, server] = programs.as_slice() else { bail!("usage: idle LEASTWISE SERVER") };
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().join("project");
    fs::create_dir(&root)?;
    fs::write(root.join("a.txt"), "hello")?;
    let command = json!([server, "."]);
    let policy = format!(
        "allow.files = ['.']\nservers.files = {{ command = {command}, pack = 'filesystem' }}"
    );
    fs::write(root.join("leastwise.toml"), policy)?;

    let mut gate = Command::new(binary);
    gate.args(["mcp", "--state", "../state"]).current_dir(&root);
    let mut gate =
        gate.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut input = gate.stdin.take().context("no input")?;
    let mut output = BufReader::new(gate.stdout.take().context("no output")?).lines();
    let mut ask = |method: &str, params: Value| -> Result<Value> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        input.write_all(format!("{request}\n").as_bytes())?;
        loop {
            let mut message: Value = serde_json::from_str(&output.next().context("no answer")??)?;
            if message["id"] == 1 {
                return Ok(message["result"].take());
            }
        }
    };

    let client = json!({"name": "idle", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
    )?;
    ensure!(ask("tools/list", json!({}))?["tools"][0].is_object(), "no tool is listed");
    report("after listing the tools", gate.id())?;
    for _ in 0..CALLS {
        let answer =
            ask("tools/call", json!({"name": "read_text_file", "arguments": {"path": "a.txt"}}))?;
        ensure!(answer["content"][0]["text"] == "hello", "wrong answer: {answer}");
    }
    report(&format!("after {CALLS} calls"), gate.id())?;
    drop(input);
    ensure!(gate.wait()?.success(), "the gate failed");
    Ok(())
}

fn report(moment: &str, pid: u32) -> Result<()> {
    std::thread::sleep(Duration::from_secs(1));
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let mebibytes = |field: &str| -> Result<f64> {
        let line =
            status.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    };
    let (resident, own) = (mebibytes("VmRSS:")?, mebibytes("RssAnon:")?);
    println!("{moment:24} {resident:.1} MiB resident, {own:.1} MiB of it not shared with files");
    Ok(())
}
