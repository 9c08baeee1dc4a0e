//! The same hop over standard input and output, through `leastwise mcp`.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};

use crate::proxies::Process;
use crate::wire::{self, Caller};

/// With this argument the benchmark is the echo server.
pub const ECHO: &str = "--echo";

pub struct Client {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    calls: usize,
    pub process: Process,
}

pub fn echo() -> Result<()> {
    for request in io::stdin().lines() {
        io::stdout().write_all((wire::answer(&request?)? + "\n").as_bytes())?;
    }
    Ok(())
}

impl Client {
    pub fn start(mut server: Command) -> Result<Self> {
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let input = child.stdin.take().context("no input")?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        Ok(Self { input, output, calls: 0, process: Process(child) })
    }
}

impl Caller for Client {
    fn call(&mut self) -> Result<()> {
        self.calls += 1;
        self.input.write_all((wire::request(self.calls, wire::ALLOWED) + "\n").as_bytes())?;
        let mut answer = String::new();
        self.output.read_line(&mut answer)?;
        wire::check(self.calls, &answer)
    }
}
