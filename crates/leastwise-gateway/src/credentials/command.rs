//! A secret that a program prints.

use std::process::Stdio;

use jiff::SignedDuration;
use leastwise::secrets::{MAX_SECRET_BYTES, clean};
use leastwise_core::policy::SecretCommand;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::cache::{Issued, from_now};

/// Dropped before it has ended, it takes its children with it.
struct Running(Child);

/// Its standard error is discarded: it could hold a secret that is not yet known.
pub(super) async fn run(command: &SecretCommand) -> Result<Issued, String> {
    let child = Command::new(&command.program)
        .args(&command.args)
        .current_dir(&command.cwd)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map_err(|error| format!("its command cannot be started ({})", error.kind()))?;
    let late = |_| format!("its command did not finish within {:?}", command.timeout);
    let output =
        tokio::time::timeout(command.timeout, Running(child).output()).await.map_err(late)?;
    let ttl = command.ttl.try_into().unwrap_or(SignedDuration::MAX);
    Ok(Issued { value: clean(&output?)?, renew: from_now(ttl), expires: None })
}

impl Running {
    async fn output(mut self) -> Result<Vec<u8>, String> {
        let broken = |error: std::io::Error| format!("its command failed ({})", error.kind());
        let mut output = Vec::new();
        if let Some(pipe) = self.0.stdout.take() {
            let mut bounded = pipe.take(MAX_SECRET_BYTES as u64 + 1);
            bounded.read_to_end(&mut output).await.map_err(broken)?;
        }
        if output.len() > MAX_SECRET_BYTES {
            return Err(format!("its command prints over {} KiB", MAX_SECRET_BYTES >> 10));
        }
        match self.0.wait().await.map_err(broken)? {
            status if status.success() => Ok(output),
            status => Err(format!("its command failed ({status})")),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
