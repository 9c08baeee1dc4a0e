//! `run_shell`: the judged command, run by bash in the sandbox.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use leastwise::{Code, Decision, Gate, Permit};
use leastwise_core::sandbox::Variables;

use super::{Failure, text};
use crate::sandbox::{self, Ending, Finished, Output, StartError};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(300);
const DEFAULT_OUTPUT_BYTES: u64 = 256 << 10;
/// The kernel's limit on one argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;

/// `PATH` may lead into folders that the agent writes.
const SHELLS: [&str; 4] =
    ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];

pub async fn run(gate: &Gate, permit: &Permit) -> Result<String, Failure> {
    let command = text(permit, "command")?;
    if command.len() > MAX_COMMAND_BYTES {
        return Err("the command is longer than 128 KiB; write long text with write_file"
            .to_owned()
            .into());
    }
    let bash = SHELLS.into_iter().find(|path| Path::new(path).exists());
    let bash = bash.ok_or_else(|| "bash is not installed".to_owned())?;
    let argv = [bash, "--noprofile", "--norc", "-c", "--", command, "bash"].map(Into::into).into();
    let settings = permit.policy().sandbox();
    let time_limit = settings.timeout.unwrap_or(DEFAULT_TIME_LIMIT);
    let cap = settings.max_output.unwrap_or(DEFAULT_OUTPUT_BYTES).try_into().unwrap_or(usize::MAX);

    let (pipe, stdio) = streams().map_err(|error| error.to_string())?;
    let running = match sandbox::start(gate, permit, argv, Variables::new(), stdio).await {
        Ok(running) => running,
        Err(StartError::Refused(reason)) => {
            return Err(Failure::Denied(Decision::deny(Code::Unavailable, reason)));
        }
        Err(error) => return Err(error.to_string().into()),
    };
    let finished = running.collect(gate, permit, pipe, (time_limit, cap)).await;
    present(finished.map_err(|error| error.to_string())?, time_limit)
}

/// No input, and both outputs in one pipe so that they keep their order.
fn streams() -> io::Result<(io::PipeReader, [OwnedFd; 3])> {
    let (reader, writer) = io::pipe()?;
    Ok((reader, [File::open("/dev/null")?.into(), writer.try_clone()?.into(), writer.into()]))
}

fn present(finished: Finished<Output>, time_limit: Duration) -> Result<String, Failure> {
    let Output { ending, mut head, omitted, tail } = finished.result;
    if omitted > 0 {
        head.extend(format!("\n[{omitted} bytes left out]\n").bytes());
    }
    head.extend(tail);
    let mut text = String::from_utf8_lossy(&head).into_owned();
    let failure = match ending {
        Ending::Exited(0) => None,
        Ending::Exited(code) => Some(format!("exit code {code}")),
        Ending::Signalled(signal) => Some(format!("killed by signal {signal}")),
        Ending::TimedOut => Some(format!("timed out, and was stopped after {time_limit:?}")),
        Ending::Flooded => Some("stopped for printing without end".into()),
    };
    for note in finished.refusals.iter().chain(&finished.undone).chain(&failure) {
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let _ = writeln!(text, "{gap}[{note}]");
    }
    if failure.is_some() { Err(Failure::Unsuccessful(text)) } else { Ok(text) }
}
