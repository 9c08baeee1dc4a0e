//! `run_shell`: the judged command, run by bash in the sandbox.

mod hints;
mod slot;

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use leastwise::secrets::Secrets;
use leastwise::{Code, Decision, Gate, Permit};
use leastwise_core::sandbox::Variables;

use self::slot::Slot;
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

    // A secret that lies across a cut can be recognised only whole.
    let with_margins = gate.secrets().reach().saturating_mul(2).saturating_add(cap);

    let _slot = Slot::take(&permit.caller().principal)?;
    let (pipe, stdio) = streams().map_err(|error| error.to_string())?;
    let running = match sandbox::start(gate, permit, argv, Variables::new(), stdio).await {
        Ok(running) => running,
        Err(StartError::Refused(reason)) => {
            return Err(Failure::Denied(Decision::deny(Code::Unavailable, reason)));
        }
        Err(error) => return Err(error.to_string().into()),
    };
    let finished = running.collect(gate, permit, pipe, (time_limit, with_margins)).await;
    let finished = finished.map_err(|error| error.to_string())?;
    present(cut(&finished.result, cap, gate.secrets()), &finished, time_limit)
}

/// No input, and both outputs in one pipe so that they keep their order.
fn streams() -> io::Result<(io::PipeReader, [OwnedFd; 3])> {
    let (reader, writer) = io::pipe()?;
    Ok((reader, [File::open("/dev/null")?.into(), writer.try_clone()?.into(), writer.into()]))
}

/// At most `cap` bytes, half from each end.
fn cut(Output { head, omitted, tail, .. }: &Output, cap: usize, secrets: &Secrets) -> String {
    let all = [head.as_slice(), tail].concat();
    let left_out = omitted + all.len().saturating_sub(cap) as u64;
    if left_out == 0 {
        return String::from_utf8_lossy(&all).into_owned();
    }
    let mut kept = secrets.redact_part(&all, 0..cap.div_ceil(2));
    kept.extend(format!("\n[{left_out} bytes left out]\n").bytes());
    kept.extend(secrets.redact_part(&all, all.len().saturating_sub(cap / 2)..all.len()));
    String::from_utf8_lossy(&kept).into_owned()
}

fn present(
    mut text: String,
    finished: &Finished<Output>,
    time_limit: Duration,
) -> Result<String, Failure> {
    let ending = finished.result.ending;
    let failure = match ending {
        Ending::Exited(0) => None,
        Ending::Exited(code) => Some(format!("exit code {code}")),
        Ending::Signalled(signal) => Some(format!("killed by signal {signal}")),
        Ending::TimedOut => Some(format!("timed out, and was stopped after {time_limit:?}")),
        Ending::Flooded => Some("stopped for printing without end".into()),
        Ending::Exposed => Some(sandbox::EXPOSED.into()),
    };
    let hints = hints::explain(&text, ending);
    for note in finished.refusals.iter().chain(&finished.undone).chain(&hints).chain(&failure) {
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let _ = writeln!(text, "{gap}[{note}]");
    }
    if failure.is_some() { Err(Failure::Unsuccessful(text)) } else { Ok(text) }
}
