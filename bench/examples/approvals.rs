//! Held calls, on Linux: the memory that 1,000 add, and how soon one resumes when it is approved
//! from another process while the others are held.
//!
//! Its argument is the `leastwise` binary. It needs a limit of over 1,100 open files.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use leastwise_bench::percentile;
use serde_json::{Value, json};

const HELD: usize = 1000;
const APPROVALS: usize = 100;
const REVISION: &str = "2026-07-28";
const POLICY: &str = "builtin = ['write_file']\nask.write = ['.']\n\
    approvals = { wait = '1h', pending = 2000 }";

struct Project {
    binary: PathBuf,
    root: PathBuf,
}

struct Gateway(Child);

/// A call's messages. On standard input and output, all calls share one.
type Messages = Box<dyn BufRead>;

fn main() -> Result<()> {
    let binary =
        fs::canonicalize(std::env::args_os().nth(1).context("usage: approvals LEASTWISE")?)?;
    let scratch = tempfile::tempdir()?;

    let project = Project::new(&binary, &scratch.path().join("mcp"))?;
    let (mut gateway, output) = project.start(&["mcp"])?;
    let mut input = gateway.0.stdin.take().context("no input")?;
    let mut output = Some(output);
    measure("mcp", &project, &gateway, |call| {
        input.write_all(format!("{call}\n").as_bytes())?;
        Ok(output.take())
    })?;
    drop(gateway);

    let project = Project::new(&binary, &scratch.path().join("serve"))?;
    let token = project.run(&["token", "--user", "ana"])?;
    let (gateway, output) = project.start(&["serve", "--listen", "127.0.0.1:0"])?;
    let greeting = output.lines().next().context("no address")??;
    let (_, address) = greeting.split_once("://").context("no address")?;
    measure("serve", &project, &gateway, |call| {
        let mut stream = TcpStream::connect(address)?;
        let request = format!(
            "POST /mcp HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {}\r\n\
             MCP-Protocol-Version: {REVISION}\r\nMcp-Method: tools/call\r\nMcp-Name: write_file\r\n\
             Content-Length: {}\r\n\r\n{call}",
            token.trim(),
            call.len()
        );
        stream.write_all(request.as_bytes())?;
        Ok(Some(Box::new(BufReader::new(stream))))
    })
}

/// `send` gives the call's messages, unless they come where the last call's did.
fn measure(
    name: &str,
    project: &Project,
    gateway: &Gateway,
    mut send: impl FnMut(&str) -> Result<Option<Messages>>,
) -> Result<()> {
    let mut streams: Vec<Messages> = Vec::new();
    let mut hold = |streams: &mut Vec<Messages>, number| -> Result<String> {
        streams.extend(send(&call(number))?);
        let said = next(streams, |message| message["params"]["progressToken"] == number)?;
        let words = said["params"]["message"].as_str().and_then(|text| text.split_once("approve "));
        Ok(words.and_then(|(_, rest)| rest.split([' ', '`']).next()).context("no request")?.into())
    };
    let resume = |streams: &mut Vec<Messages>, number: usize, id: &str| -> Result<f64> {
        let start = Instant::now();
        project.run(&["approve", id])?;
        let answer = next(streams, |message| message["id"] == number)?;
        let took = start.elapsed().as_secs_f64() * 1e3;
        ensure!(project.root.join(number.to_string()).exists(), "it did not run: {answer}");
        Ok(took)
    };

    // The first call opens the store, which is no cost of holding more.
    let first = hold(&mut streams, 0)?;
    resume(&mut streams, 0, &first)?;
    let before = gateway.mebibytes()?;
    for number in 1..=HELD {
        hold(&mut streams, number)?;
    }
    let after = gateway.mebibytes()?;

    let mut times = Vec::new();
    for number in HELD + 1..=HELD + APPROVALS {
        let id = hold(&mut streams, number)?;
        // Spread over the gateway's cycle of polling.
        std::thread::sleep(Duration::from_millis(number as u64 % 25));
        times.push(resume(&mut streams, number, &id)?);
    }
    let waiting = project.run(&["approvals", "--json"])?.lines().count();
    ensure!(waiting == HELD, "{waiting} requests are waiting");
    let [median, slow, slowest] = [50, 95, 100].map(|percent| percentile(&mut times, percent));
    println!("{name:5}  {HELD} held calls add {:.1} MiB to {before:.1} MiB", after - before);
    println!(
        "{name:5}  from the start of `approve` to the tool's result: {median:.0} ms median, \
         {slow:.0} ms at the 95th percentile, {slowest:.0} ms at most"
    );
    Ok(())
}

fn call(number: usize) -> String {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": REVISION,
        "io.modelcontextprotocol/clientCapabilities": {},
        "progressToken": number,
    });
    let args = json!({"path": number.to_string(), "content": "x".repeat(200)});
    let params = json!({"name": "write_file", "arguments": args, "_meta": meta});
    json!({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}).to_string()
}

/// From the newest stream, whether it holds lines of JSON or events.
fn next(streams: &mut [Messages], wanted: impl Fn(&Value) -> bool) -> Result<Value> {
    for line in streams.last_mut().context("no stream")?.lines() {
        let message = serde_json::from_str(line?.trim_start_matches("data: "));
        if let Some(message) = message.ok().filter(&wanted) {
            return Ok(message);
        }
    }
    anyhow::bail!("the gateway hung up")
}

impl Project {
    fn new(binary: &Path, top: &Path) -> Result<Self> {
        let root = top.join("project");
        fs::create_dir_all(&root)?;
        fs::write(root.join("leastwise.toml"), POLICY)?;
        Ok(Self { binary: binary.into(), root })
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).args(["--policy", "leastwise.toml", "--state", "../state"]);
        command.current_dir(&self.root);
        command
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        let output = self.command(args).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{args:?} failed");
        Ok(String::from_utf8(output.stdout)?)
    }

    fn start(&self, args: &[&str]) -> Result<(Gateway, Messages)> {
        let mut child = self.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        Ok((Gateway(child), Box::new(output)))
    }
}

impl Gateway {
    /// Resident memory.
    fn mebibytes(&self) -> Result<f64> {
        std::thread::sleep(Duration::from_secs(1));
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no RSS")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
