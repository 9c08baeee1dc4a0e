//! `leastwise exec`.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use leastwise::{Call, Gate, Outcome, Permit};
use leastwise_gateway::sandbox::{self, Ending, Handle, StartError};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::hook::trust::Trust;
use crate::options::{Files, Identity};

// As `timeout` and the shells use them.
const TIMED_OUT: u8 = 124;
const REFUSED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: u8 = 128;

/// The program has no controlling terminal, so these reach it only through the gate.
const RELAYED: [SignalKind; 5] = [
    SignalKind::hangup(),
    SignalKind::interrupt(),
    SignalKind::quit(),
    SignalKind::terminate(),
    SignalKind::window_change(),
];

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// Root the policy at the project around this folder, whose own policy then narrows it
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(flatten)]
    identity: Identity,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = match &args.project {
        Some(start) => {
            let own = files.policy.clone().or_else(leastwise::places::own_policy);
            let own = own.context("there is no home folder; pass --policy FILE")?;
            let mut gate = Trust::in_project(files, own, start)?.open()?;
            gate.on_problem(|problem| crate::warn(&format!("leastwise: {problem}")));
            gate
        }
        None => files.open_gate()?,
    };
    let cwd = std::env::current_dir().context("cannot find the working folder")?;
    let call = Call {
        tool: "exec".into(),
        caller: args.identity.caller(),
        cwd: Some(cwd),
        ..Call::default()
    };
    let words: Vec<String> =
        args.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let permit = match gate.start(call, &words) {
        Ok(permit) => permit,
        Err(decision) => {
            crate::warn(&format!("leastwise: {}", decision.reason));
            return Ok(REFUSED.into());
        }
    };

    let ended = runtime.block_on(execute(&gate, &permit, args.command));
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    let (code, outcome) = match ended {
        Ok(0) => (0, Outcome::Succeeded),
        Ok(code) => (code, Outcome::Failed(format!("exit code {code}"))),
        Err((code, message)) => {
            crate::warn(&format!("leastwise: {message}"));
            (code, Outcome::Failed(message))
        }
    };
    // The gate has already reported a log that cannot be written.
    let _ = gate.finish(permit, outcome, &mut []);
    Ok(code.into())
}

async fn execute(gate: &Gate, permit: &Permit, argv: Vec<OsString>) -> Result<u8, (u8, String)> {
    let broken = |error: io::Error| (REFUSED, error.to_string());
    let signals: io::Result<Vec<_>> =
        RELAYED.iter().map(|kind| Ok((*kind, signal(*kind)?))).collect();
    let signals = signals.map_err(broken)?;
    let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map_err(broken);
    let stdio = [own(&io::stdin())?, own(&io::stdout())?, own(&io::stderr())?];

    let started = sandbox::start(gate, permit, argv, Default::default(), stdio).await;
    let running = started.map_err(|error| match &error {
        StartError::Refused(_) => (REFUSED, error.to_string()),
        StartError::Program { kind: io::ErrorKind::NotFound, .. } => (
            NOT_FOUND,
            format!("{error}; if it is installed, grant its folder with `read` under [sandbox]"),
        ),
        StartError::Program { .. } => (CANNOT_RUN, error.to_string()),
    })?;
    for (kind, arrivals) in signals {
        tokio::spawn(relay(kind, arrivals, running.handle()));
    }
    let time_limit = permit.policy().sandbox().timeout;
    let finished = running.wait(gate, permit, time_limit).await.map_err(broken)?;
    finished.refusals.iter().for_each(|reason| crate::warn(&format!("leastwise: {reason}")));
    match finished.result {
        Ending::Exited(code) => Ok(code as u8),
        Ending::Signalled(signal) => Ok(SIGNALLED | signal as u8),
        Ending::Exposed => Err((REFUSED, sandbox::EXPOSED.into())),
        Ending::TimedOut | Ending::Flooded => Err((
            TIMED_OUT,
            format!("timed out, and was stopped after {:?}", time_limit.unwrap_or_default()),
        )),
    }
}

async fn relay(kind: SignalKind, mut arrivals: Signal, program: Handle) {
    while arrivals.recv().await.is_some() {
        program.signal(kind.as_raw_value() as u8);
    }
}
