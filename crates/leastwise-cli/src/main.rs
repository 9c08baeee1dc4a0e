//! The `leastwise` command.

mod approvals;
mod audit;
mod bundle;
mod check;
mod console;
mod demo;
mod doctor;
mod exec;
mod hook;
mod init;
mod lint;
mod manual;
mod mcp;
mod options;
mod pins;
mod review;
mod revoke;
mod serve;
mod threats;
mod token;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use leastwise::OpenError;

use options::Files;

const BAD_USAGE: u8 = 2;

/// The least-privilege gate between an AI agent and its tools.
#[derive(Parser)]
#[command(name = "leastwise", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    files: Files,
}

#[derive(Subcommand)]
enum Command {
    /// Run the examples for real in a scratch folder
    Demo(demo::Args),
    /// Write a first policy, and wire up the agents and MCP servers on this machine
    Init(init::Args),
    /// Explain the decision on a call, without running or recording it
    Check(check::Args),
    /// Serve the gate over HTTP, to many users
    Serve(serve::Args),
    /// Print a bearer token for `serve`
    Token(token::Args),
    /// Answer requests and search the log in a browser; prints a one-time link
    Console(console::Args),
    /// Serve MCP on standard input and output, in front of the policy's servers
    Mcp(mcp::Args),
    /// Guard a coding agent's own tools, from its hooks
    Hook(hook::Args),
    /// List the calls that wait for a person, read one, or answer them as they come
    Approvals(approvals::Args),
    /// Let a waiting call run once
    Approve(approvals::Approve),
    /// Refuse a waiting call
    Reject(approvals::Reject),
    /// End a token, or all of a user's
    Revoke(revoke::Args),
    /// Search and follow the audit log, or prove it whole
    Audit(audit::Args),
    /// Show the tools whose definitions have changed, and accept them
    Pins(pins::Args),
    /// Find faults in the policy
    Lint(lint::Args),
    /// Check that the policy gives files of cases the answers that they expect
    Test(review::test::Args),
    /// Show which of the log's decisions a changed policy would flip
    Replay(review::replay::Args),
    /// Propose the grants that observed and approved calls needed
    Learn(review::learn::Args),
    /// Poll for the policy's OPA bundle now, and say which revision is in force
    Bundle(bundle::Args),
    /// Say what a tricked model could do at worst, or what a change newly grants
    Threats(threats::Args),
    /// Run a program in the sandbox that the policy implies
    Exec(exec::Args),
    /// Say what this machine can and cannot enforce, and check the agents' wiring
    Doctor(doctor::Args),
    /// Print the script that completes this command in a shell
    Completions(manual::Completions),
    /// Print the man page
    Man(manual::Pages),
}

fn main() -> ExitCode {
    hook::run_alone().unwrap_or_else(run_command)
}

// Its frame is large, and a hook would pay for each page of it.
#[inline(never)]
fn run_command() -> ExitCode {
    let Cli { command, files } = Cli::parse();
    let result = match command {
        Command::Demo(args) => demo::run(args),
        Command::Init(args) => init::run(args, &files),
        Command::Check(args) => check::run(args, &files),
        Command::Serve(args) => serve::run(args, &files),
        Command::Token(args) => token::run(args, &files),
        Command::Console(args) => console::run(args, &files),
        Command::Mcp(args) => mcp::run(args, &files),
        Command::Hook(args) => Ok(hook::run(&args, &files)),
        Command::Approvals(args) => approvals::run(args, &files),
        Command::Approve(args) => approvals::approve(args, &files),
        Command::Reject(args) => approvals::reject(args, &files),
        Command::Revoke(args) => revoke::run(args, &files),
        Command::Audit(args) => audit::run(args, &files),
        Command::Pins(args) => pins::run(args, &files),
        Command::Lint(args) => lint::run(args, &files),
        Command::Test(args) => review::test::run(args, &files),
        Command::Replay(args) => review::replay::run(args, &files),
        Command::Learn(args) => review::learn::run(args, &files),
        Command::Bundle(args) => bundle::run(args, &files),
        Command::Threats(args) => threats::run(args, &files),
        Command::Exec(args) => exec::run(args, &files),
        Command::Doctor(args) => doctor::run(args, &files),
        Command::Completions(args) => manual::completions(args),
        Command::Man(args) => manual::man(args),
    };
    result.unwrap_or_else(|error| {
        let message = match error.downcast_ref() {
            Some(OpenError::Invalid(faults)) => faults.render(wants_colour(&io::stderr())),
            _ => format!("error: {error:#}"),
        };
        // The reader has what it wanted, as with `| head`; the status still says so.
        if error.downcast_ref::<io::Error>().is_none_or(|e| e.kind() != io::ErrorKind::BrokenPipe) {
            warn(&message);
        }
        ExitCode::from(BAD_USAGE)
    })
}

/// Unlike `eprintln!`, does not panic when nobody listens.
fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
