//! How long the console's activity page takes on a log of a million decisions, in the page cache.
//!
//! Its arguments are the `leastwise` binary and, optionally, another number of lines. Each view is
//! the first request of a fresh console, and then the median of five more.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use leastwise::{Call, Caller, Gate, Options};
use leastwise_bench::percentile;
use serde_json::{Value, json};

const POLICY: &str = "tools.read.args.path = 'read'\nallow.read = ['.']\ndeny.read = ['.env']";

/// A name, the flags of `console`, and the page's query.
const VIEWS: [(&str, &str, &str); 7] = [
    ("the owner", "", ""),
    ("the owner, denials", "", "show=deny"),
    ("the owner, a rare word", "", "q=note-777.md"),
    ("the owner, a word in every line", "", "q=read"),
    ("a tenant of a tenth", "--user a --tenant t3 --scope leastwise:audit", ""),
    ("a person of a thousandth", "--user u13 --tenant t3", ""),
    ("a person with the 3 oldest lines", "--user rare --tenant t0", ""),
];

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let binary = fs::canonicalize(args.next().context("usage: activity LEASTWISE [LINES]")?)?;
    let lines = args.next().map_or(Ok(1_000_000), |lines| lines.parse())?;
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().join("project");
    fill(&root, lines)?;
    for (name, flags, query) in VIEWS {
        let mut console = Command::new(&binary);
        console.args(["console", "--port", "0", "--state", "../state"]).current_dir(&root);
        console.args(flags.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut console = console.spawn()?;
        let link = BufReader::new(console.stdout.take().context("no output")?).lines().next();
        let measured = link.context("no link").and_then(|link| measure(&link?, query));
        console.kill()?;
        console.wait()?;
        println!("{name:34}{}", measured?);
    }
    Ok(())
}

fn fill(root: &Path, lines: usize) -> Result<()> {
    fs::create_dir(root)?;
    let policy = root.join("leastwise.toml");
    fs::write(&policy, POLICY)?;
    let gate = Gate::open(Options { policy, state: root.with_file_name("state"), root: None })?;
    for n in 0..lines {
        let principal = match n {
            ..3 => json!({"user": "rare", "tenant": "t0"}),
            _ => json!({"user": format!("u{}", n % 1000), "tenant": format!("t{}", n % 10)}),
        };
        let path = if n % 50 == 0 { ".env".into() } else { format!("note-{n}.md") };
        let call = json!({"tool": "read", "args": {"path": path}, "principal": principal});
        let call = Call::parse(call.to_string().as_bytes(), &Caller::default());
        drop(gate.decide(call.map_err(anyhow::Error::msg)?));
    }
    Ok(())
}

fn measure(link: &str, query: &str) -> Result<String> {
    let (address, link) =
        link.trim_start_matches("http://").split_once("/login#").context(link.to_owned())?;
    let body = json!({"link": link}).to_string();
    let (head, body) = request(address, "POST /login/link", "Leastwise-Session: none", &body)?;
    let cookie = head.lines().find_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next());
    let answer: Value = serde_json::from_str(&body)?;
    let (cookie, session) = cookie.zip(answer["session"].as_str()).context("no session")?;
    let headers = format!("Cookie: {cookie}\r\nLeastwise-Session: {session}");
    let (mut times, mut partial) = (Vec::new(), 0);
    for _ in 0..6 {
        let start = Instant::now();
        let (_, page) = request(address, &format!("GET /activity?{query}"), &headers, "")?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        let is_partial = page.contains("data-partial");
        ensure!(is_partial || page.contains("data-stop"), "nothing was found");
        partial += usize::from(is_partial);
    }
    let (first, median) = (times[0], percentile(&mut times[1..], 50));
    Ok(format!("first {first:.0} ms, then {median:.0} ms; {} of 6 searched it all", 6 - partial))
}

fn request(address: &str, line: &str, headers: &str, body: &str) -> Result<(String, String)> {
    let (mut stream, mut answer, length) =
        (TcpStream::connect(address)?, String::new(), body.len());
    let head = format!("{line} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{headers}");
    stream.write_all(format!("{head}\r\nContent-Length: {length}\r\n\r\n{body}").as_bytes())?;
    stream.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    let (head, body) = answer.split_once("\r\n\r\n").context("no body")?;
    Ok((head.into(), body.into()))
}
