//! A server that runs in the sandbox.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::sync::Arc;

use leastwise::{Call, Caller, Gate, Outcome};
use leastwise_core::policy::Program;
use leastwise_core::sandbox::Variables;
use rustix::process::Signal;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Upstream;
use super::process::{GRACE, Pipes};
use crate::sandbox::{self, Ending, Handle};

pub struct Confined {
    handle: Handle,
    status: watch::Receiver<Option<ExitStatus>>,
}

impl Confined {
    /// Its bounds come from the top rules and its own. Only one user's instance has a principal.
    pub async fn spawn(
        gate: &Arc<Gate>,
        upstream: &Upstream,
        launch: &Program,
        env: &Variables,
    ) -> io::Result<(Self, Pipes)> {
        let (stdio, pipes) = pipes()?;
        let principal = upstream.owner.clone().unwrap_or_default().principal;
        let (caller, server) =
            (Caller { principal, ..Caller::default() }, Some(upstream.name.clone()));
        let call = Call { tool: "exec".into(), caller, server, ..Call::default() };
        let permit = gate
            .start(call, &launch.command)
            .map_err(|refusal| io::Error::other(refusal.reason))?;
        let argv = launch.command.iter().map(Into::into).collect();
        let running = match sandbox::start(gate, &permit, argv, env.clone(), stdio).await {
            Ok(running) => running,
            Err(error) => {
                let _ = gate.finish(permit, Outcome::Failed(error.to_string()), &mut []);
                return Err(io::Error::other(error));
            }
        };
        let (gate, handle) = (Arc::clone(gate), running.handle());
        let (ended, status) = watch::channel(None);
        tokio::spawn(async move {
            let status = ExitStatus::from_raw(
                match running.wait(&gate, &permit, None).await.map(|end| end.result) {
                    Ok(Ending::Exited(code)) => code << 8,
                    Ok(Ending::Signalled(signal)) => signal,
                    _ => Signal::KILL.as_raw(),
                },
            );
            let outcome = if status.success() {
                Outcome::Succeeded
            } else {
                Outcome::Failed(status.to_string())
            };
            let _ = gate.finish(permit, outcome, &mut []);
            ended.send_replace(Some(status));
        });
        Ok((Self { handle, status }, pipes))
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        let status = self.status.wait_for(Option::is_some).await.ok().and_then(|status| *status);
        status.ok_or_else(|| io::Error::other("its sandbox was lost"))
    }

    /// Ends the server, more firmly at each step. Close its input first.
    pub async fn stop(mut self) {
        let _ = timeout(GRACE, self.exited()).await;
        self.handle.signal(Signal::TERM.as_raw() as u8);
        let _ = timeout(GRACE, self.exited()).await;
        self.handle.kill();
        let _ = timeout(GRACE, self.exited()).await;
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        self.handle.kill();
    }
}

/// The server's three streams, and the gateway's ends of them.
fn pipes() -> io::Result<([OwnedFd; 3], Pipes)> {
    let pipe = || io::pipe().map(|(reader, writer)| (OwnedFd::from(reader), OwnedFd::from(writer)));
    let ((its_input, input), (output, its_output), (errors, its_errors)) =
        (pipe()?, pipe()?, pipe()?);
    let pipes = Pipes {
        input: ChildStdin::from_std(process::ChildStdin::from(input))?,
        output: ChildStdout::from_std(process::ChildStdout::from(output))?,
        errors: ChildStderr::from_std(process::ChildStderr::from(errors))?,
    };
    Ok(([its_input, its_output, its_errors], pipes))
}
