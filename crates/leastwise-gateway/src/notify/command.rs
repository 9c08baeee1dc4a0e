//! Running the command that is told of a request.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(30);

/// Its output is discarded, as the gateway's own may be a protocol's stream.
pub async fn run(mut command: Command, input: &str) -> Result<(), String> {
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let mut child =
        command.spawn().map_err(|error| format!("the command cannot be started: {error}"))?;
    let work = async {
        if let Some(mut stdin) = child.stdin.take() {
            // It need not read.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait().await
    };
    match timeout(PATIENCE, work).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("the command failed ({status})")),
        Ok(Err(error)) => Err(format!("the command failed: {error}")),
        Err(_) => {
            if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            Err(format!("the command did not finish within {PATIENCE:?}, and was killed"))
        }
    }
}
