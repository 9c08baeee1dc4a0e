//! What one hop through the gate costs, beside one through nginx. The gate checks a token, a scope,
//! the tool's schema and a path rule, and logs each call; nginx only passes bytes.
//!
//!     cargo run --release --example hop -- PATH_TO_LEASTWISE [PYTHON_WITH_FASTMCP]

mod proxies;
mod stdio;
mod wire;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use leastwise_bench::percentile;

use proxies::{Process, Project};
use wire::{Caller, Client};

/// The routes take turns, so that a noisy moment falls on all of them.
const ROUNDS: usize = 40;
const CALLS_A_ROUND: usize = 500;
/// For routes that take milliseconds.
const FEW_CALLS_A_ROUND: usize = 50;
const CONNECTIONS: usize = 32;
const LOAD_TIME: Duration = Duration::from_secs(4);

struct Route {
    name: &'static str,
    address: SocketAddr,
    token: String,
    process: Option<Process>,
    /// Whose log must hold every call.
    project: Option<Project>,
    calls_a_round: usize,
}

fn main() -> Result<()> {
    let mut args = std::env::args_os().skip(1).map(PathBuf::from);
    let binary = args.next().context("name the leastwise binary")?;
    if binary.as_os_str() == stdio::ECHO {
        return stdio::echo();
    }
    let (top, echo) = (tempfile::tempdir()?, wire::start_echo()?);
    let url = format!("url = 'http://{echo}/mcp'");
    let gate = |name, settings, calls_a_round| -> Result<Route> {
        let project = Project::new(&binary, &top.path().join(name), settings, &url)?;
        let (process, address, token) = project.serve()?;
        check_guards(address, &token)?;
        let (process, project) = (Some(process), Some(project));
        Ok(Route { name, address, token, process, project, calls_a_round })
    };
    let plain = gate("leastwise", "", CALLS_A_ROUND)?;
    // Every route carries the same bytes.
    let token = plain.token.clone();
    let peer = |name, (process, address), calls_a_round| Route {
        name,
        address,
        token: token.clone(),
        process,
        project: None,
        calls_a_round,
    };
    let (nginx, address) = proxies::nginx(top.path(), echo)?;
    let mut routes = vec![
        peer("direct", (None, echo), CALLS_A_ROUND),
        peer("nginx", (Some(nginx), address), CALLS_A_ROUND),
        plain,
        gate("with sync", "audit.sync = true", FEW_CALLS_A_ROUND)?,
    ];
    if let Some(python) = args.next() {
        let (process, address) = proxies::fastmcp(&python, echo)?;
        routes.push(peer("FastMCP", (Some(process), address), FEW_CALLS_A_ROUND));
    }
    let server = format!("command = [{:?}, '{}']", std::env::current_exe()?, stdio::ECHO);
    over_http(&routes)?;
    over_stdio(&Project::new(&binary, &top.path().join("stdio"), "", &server)?)
}

fn over_http(routes: &[Route]) -> Result<()> {
    let mut times = vec![Vec::new(); routes.len()];
    for round in 0..=ROUNDS {
        for (route, times) in routes.iter().zip(&mut times) {
            let mut client = Client::connect(route.address, &route.token)?;
            time_round(&mut client, route.calls_a_round, round, times)?;
        }
    }
    let spreads: Vec<[f64; 2]> = times.iter_mut().map(|times| spread(times)).collect();
    let ([direct50, direct99], [nginx50, _]) = (spreads[0], spreads[1]);
    println!("direct: median {direct50:.0} us, p99 {direct99:.0} us");
    println!("           added p50  x nginx  added p99  calls/s  peak MiB");
    for (route, [p50, p99]) in routes.iter().zip(spreads) {
        let started = Instant::now();
        let calls = load(route)?;
        let rate = calls as f64 / started.elapsed().as_secs_f64();
        let peak = route.process.as_ref().map_or(Ok(0.0), Process::peak_mib)?;
        let (name, added50, added99) = (route.name, p50 - direct50, p99 - direct99);
        let ratio = added50 / (nginx50 - direct50);
        println!("{name:<10} {added50:>9.0} {ratio:>8.1} {added99:>10.0} {rate:>8.0} {peak:>9.1}");
        let made = calls + (ROUNDS + 1) * route.calls_a_round;
        route.project.iter().try_for_each(|project| project.expect_logged(made))?;
    }
    Ok(())
}

fn over_stdio(project: &Project) -> Result<()> {
    let mut echo = Command::new(std::env::current_exe()?);
    echo.arg(stdio::ECHO);
    let gate = project.command(&["mcp", "--user", "ana", "--scope", proxies::SCOPE]);
    let mut clients = [stdio::Client::start(echo)?, stdio::Client::start(gate)?];
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..=ROUNDS {
        for (client, times) in clients.iter_mut().zip(&mut times) {
            time_round(client, CALLS_A_ROUND, round, times)?;
        }
    }
    let [direct, gated] = times.map(|mut times| spread(&mut times));
    let (added50, added99) = (gated[0] - direct[0], gated[1] - direct[1]);
    let peak = clients[1].process.peak_mib()?;
    println!("{:<10} {added50:>9.0} {:>8} {added99:>10.0} {:>8} {peak:>9.1}", "stdio", "", "");
    project.expect_logged((ROUNDS + 1) * CALLS_A_ROUND)
}

/// What is measured must be a gate that refuses.
fn check_guards(gate: SocketAddr, token: &str) -> Result<()> {
    let (status, _) = Client::connect(gate, "forged")?.send(wire::ALLOWED)?;
    ensure!(status.contains(" 401 "), "a forged token got {status}");
    let (_, body) = Client::connect(gate, token)?.send("docs/.env")?;
    ensure!(body.contains("DENIED: "), "a denied path got {body}");
    Ok(())
}

/// One call at a time, in microseconds. The first round only warms up.
fn time_round(
    client: &mut impl Caller,
    calls: usize,
    round: usize,
    times: &mut Vec<f64>,
) -> Result<()> {
    for _ in 0..calls {
        let started = Instant::now();
        client.call()?;
        times.extend((round > 0).then(|| started.elapsed().as_secs_f64() * 1e6));
    }
    Ok(())
}

fn spread(times: &mut [f64]) -> [f64; 2] {
    [50, 99].map(|percent| percentile(times, percent))
}

/// How many calls all connections make together.
fn load(route: &Route) -> Result<usize> {
    let deadline = Instant::now() + LOAD_TIME;
    let run = || -> Result<usize> {
        let mut client = Client::connect(route.address, &route.token)?;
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
