//! A server's process group, from its start to the death of everything in it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use leastwise::Gate;
use leastwise_core::policy::Program;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::Upstream;
use super::confined::Confined;

/// How long a server gets to exit after its input closes, and again after SIGTERM.
pub const GRACE: Duration = Duration::from_millis(750);

/// All that a server inherits, with `LC_*`.
const INHERITED: [&str; 9] =
    ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];

/// Its input is a pipe that only the gateway holds, so `read` returns when the gateway is gone,
/// even by SIGKILL. Unlike a parent-death signal this reaches grandchildren, on any Unix.
const WATCHDOG: &str = "trap '' TERM HUP; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

pub enum Process {
    Group(Box<Group>),
    Confined(Confined),
}

pub struct Group {
    server: Child,
    /// Leads the group. It is reaped last, so the group's id cannot pass to a stranger.
    watchdog: Child,
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

impl Process {
    pub async fn spawn(
        gate: &Arc<Gate>,
        upstream: &Upstream,
        launch: &Program,
        env: &BTreeMap<String, String>,
    ) -> io::Result<(Self, Pipes)> {
        if launch.sandbox.is_some() {
            let (server, pipes) = Confined::spawn(gate, upstream, launch, env).await?;
            return Ok((Self::Confined(server), pipes));
        }
        Group::spawn(launch, env).map(|(group, pipes)| (Self::Group(group.into()), pipes))
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        match self {
            Self::Group(group) => group.exited().await,
            Self::Confined(server) => server.exited().await,
        }
    }

    pub async fn stop(self) {
        match self {
            Self::Group(group) => group.stop().await,
            Self::Confined(server) => server.stop().await,
        }
    }
}

impl Group {
    fn spawn(launch: &Program, env: &BTreeMap<String, String>) -> io::Result<(Self, Pipes)> {
        let (program, args) =
            launch.command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .envs(inherited())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io::Error::other(format!("/bin/sh: {error}")))?;
        let group = group_of(&watchdog).ok_or_else(|| io::Error::other("no process group"))?;
        let path =
            if program.contains('/') { launch.cwd.join(program) } else { PathBuf::from(program) };
        let mut server = Command::new(path)
            .args(args)
            .current_dir(&launch.cwd)
            .env_clear()
            .envs(inherited())
            .envs(std::env::vars_os().filter(|_| launch.inherits_env))
            .envs(env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(group.as_raw_pid())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io::Error::other(format!("{program}: {error}")))?;
        match (server.stdin.take(), server.stdout.take(), server.stderr.take()) {
            (Some(input), Some(output), Some(errors)) => {
                Ok((Self { server, watchdog }, Pipes { input, output, errors }))
            }
            _ => Err(io::Error::other("no pipes")),
        }
    }

    async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.server.wait().await
    }

    /// Ends the server, more firmly at each step. Close its input first.
    async fn stop(mut self) {
        let _ = timeout(GRACE, self.server.wait()).await;
        self.signal(Signal::TERM);
        let _ = timeout(GRACE, self.server.wait()).await;
        self.signal(Signal::KILL);
        // The server may have left the group.
        let _ = timeout(GRACE, self.server.kill()).await;
        let _ = timeout(GRACE, self.watchdog.wait()).await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = group_of(&self.watchdog) {
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

fn group_of(leader: &Child) -> Option<Pid> {
    Pid::from_raw(leader.id()?.try_into().ok()?)
}

fn inherited() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        name.to_str().is_some_and(|name| INHERITED.contains(&name) || name.starts_with("LC_"))
    })
}
