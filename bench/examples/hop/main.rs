//! What one hop through `leastwise serve` costs, beside one through nginx. The gate checks a token,
//! a scope, the tool's schema and a path rule, and logs each call; nginx only passes bytes.
//!
//! Its argument is the `leastwise` binary.

mod proxies;
mod wire;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use wire::Client;

/// The routes take turns, so that a noisy moment falls on all of them.
const ROUNDS: usize = 40;
const CALLS_A_ROUND: usize = 500;
const CONNECTIONS: usize = 32;
const LOAD_TIME: Duration = Duration::from_secs(4);

fn main() -> Result<()> {
    let binary = PathBuf::from(std::env::args_os().nth(1).context("name the leastwise binary")?);
    let top = tempfile::tempdir()?;
    let echo = wire::start_echo()?;
    let (nginx, nginx_address) = proxies::nginx(top.path(), echo)?;
    let (gate, gate_address, token) = proxies::gate(&binary, top.path(), echo)?;
    check_guards(gate_address, &token)?;

    let addresses = [echo, nginx_address, gate_address];
    let [direct, by_nginx, by_gate] = latencies(addresses, &token)?;
    let mut gate_calls = 0;
    println!(
        "{:<10} {:>7} {:>7} {:>10} {:>10} {:>8} {:>9}",
        "", "p50 us", "p99 us", "added p50", "added p99", "calls/s", "peak MiB"
    );
    for (name, address, [p50, p99], process) in [
        ("direct", echo, direct, None),
        ("nginx", nginx_address, by_nginx, Some(&nginx)),
        ("leastwise", gate_address, by_gate, Some(&gate)),
    ] {
        let started = Instant::now();
        gate_calls = load(address, &token)?;
        let rate = gate_calls as f64 / started.elapsed().as_secs_f64();
        let peak = process.map(|process| process.peak_mib()).transpose()?;
        let peak = peak.map_or(String::new(), |peak| format!("{peak:.1}"));
        let (added50, added99) = (p50 - direct[0], p99 - direct[1]);
        println!(
            "{name:<10} {p50:>7.0} {p99:>7.0} {added50:>10.0} {added99:>10.0} {rate:>8.0} {peak:>9}"
        );
    }
    let ratio = (by_gate[0] - direct[0]) / (by_nginx[0] - direct[0]);
    println!("leastwise adds {ratio:.2} times nginx's median latency");

    gate_calls += (ROUNDS + 1) * CALLS_A_ROUND;
    let mut logged = 0;
    for entry in top.path().join("state").read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "log") {
            let lines = BufReader::new(File::open(path)?).lines().map_while(Result::ok);
            logged += lines.filter(|line| line.contains(r#""outcome":"succeeded""#)).count();
        }
    }
    ensure!(logged == gate_calls, "{gate_calls} calls were made, and {logged} logged");
    Ok(())
}

/// What is measured must be a gate that refuses.
fn check_guards(gate: SocketAddr, token: &str) -> Result<()> {
    let (status, _) = Client::connect(gate, "forged")?.send("docs/notes.txt")?;
    ensure!(status.contains(" 401 "), "a forged token got {status}");
    let (_, body) = Client::connect(gate, token)?.send("docs/.env")?;
    ensure!(body.contains("DENIED: "), "a denied path got {body}");
    Ok(())
}

/// The median and 99th percentile of each route, in microseconds, one call at a time.
fn latencies(addresses: [SocketAddr; 3], token: &str) -> Result<[[f64; 2]; 3]> {
    let mut times = addresses.map(|_| Vec::new());
    for round in 0..=ROUNDS {
        for (address, times) in addresses.iter().zip(&mut times) {
            let mut client = Client::connect(*address, token)?;
            for _ in 0..CALLS_A_ROUND {
                let started = Instant::now();
                client.call()?;
                // The first round warms up.
                times.extend((round > 0).then(|| started.elapsed()));
            }
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e6)
    }))
}

/// How many calls all connections make together.
fn load(address: SocketAddr, token: &str) -> Result<usize> {
    let deadline = Instant::now() + LOAD_TIME;
    let run = || -> Result<usize> {
        let mut client = Client::connect(address, token)?;
        while Instant::now() < deadline {
            client.call()?;
        }
        Ok(client.calls)
    };
    thread::scope(|scope| {
        let clients: Vec<_> = (0..CONNECTIONS).map(|_| scope.spawn(run)).collect();
        clients.into_iter().map(|client| client.join().map_err(|_| anyhow!("panic"))?).sum()
    })
}
