//! Runs a permit's program in the sandbox that its policy implies, with the proxy beside it.

mod launch;
mod proxy;
mod unguarded;

use std::io::{self, PipeReader};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use leastwise::{Gate, Permit};
use leastwise_core::sandbox::Variables;
use leastwise_core::text::visible;
use leastwise_sandbox::{Child, Error};
pub use leastwise_sandbox::{Ending, Handle, Output};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use proxy::Proxy;
use unguarded::Unguarded;

/// Why a program met [`Ending::Exposed`].
pub const EXPOSED: &str = "stopped, because something outside the sandbox removed a protected file \
    or its placeholder; it can be run again";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The sandbox could not be built, so nothing ran.
    #[error("{0}")]
    Refused(String),
    #[error("{message}")]
    Program { message: String, kind: io::ErrorKind },
}

/// Dropping it, or the future that waits on it, ends the whole process tree.
pub struct Running {
    child: Child,
    listener: Option<TcpListener>,
    unguarded: Unguarded,
}

pub struct Finished<T> {
    pub result: T,
    /// Why the proxy refused, since most programs show only a status code.
    pub refusals: Vec<String>,
    /// What was undone afterwards. The operator has been told.
    pub undone: Vec<String>,
}

/// Dropping it ends the program. The runtime then lasts until the thread has tidied up.
struct Attendant {
    program: Handle,
    thread: Option<JoinHandle<()>>,
}

/// Joins even if the runtime is closing, and drops its task instead of running it.
struct JoinOnDrop(Option<JoinHandle<()>>);

/// `variables` are set on top of those that the policy passes.
pub async fn start(
    gate: &Gate,
    permit: &Permit,
    argv: Vec<std::ffi::OsString>,
    variables: Variables,
    stdio: [OwnedFd; 3],
) -> Result<Running, StartError> {
    let (bounds, accepted) = (permit.bounds(), permit.policy().sandbox().accept_missing.clone());
    let started = spawn_blocking(move || {
        let mut bounds = bounds(&own_variables()).map_err(StartError::Refused)?;
        bounds.env.extend(variables);
        let (mut child, unguarded) = launch::launch(bounds, argv, &accepted, stdio)?;
        Ok::<_, StartError>(Running { listener: child.take_proxy(), child, unguarded })
    });
    let running = started.await.map_err(|error| StartError::Refused(error.to_string()))??;
    for gap in running.child.missing() {
        gate.warn(permit, &format!("running with a weaker sandbox, as the policy accepts: {gap}"));
    }
    Ok(running)
}

impl Running {
    pub fn handle(&self) -> Handle {
        self.child.handle()
    }

    pub async fn wait(
        self,
        gate: &Gate,
        permit: &Permit,
        time_limit: Option<Duration>,
    ) -> io::Result<Finished<Ending>> {
        self.attend(gate, permit, move |child| child.wait(time_limit), |ending| *ending).await
    }

    pub async fn collect(
        self,
        gate: &Gate,
        permit: &Permit,
        pipe: PipeReader,
        (time_limit, cap): (Duration, usize),
    ) -> io::Result<Finished<Output>> {
        let collect = move |child: Child| child.collect(pipe, time_limit, cap);
        self.attend(gate, permit, collect, |output| output.ending).await
    }

    async fn attend<T: Send + 'static>(
        self,
        gate: &Gate,
        permit: &Permit,
        wait: impl FnOnce(Child) -> io::Result<T> + Send + 'static,
        ending: fn(&T) -> Ending,
    ) -> io::Result<Finished<T>> {
        let Self { child, listener, unguarded } = self;
        let (program, (report, ended)) = (child.handle(), oneshot::channel());
        // The runtime's blocking threads are few, and decisions need them.
        let thread = thread::Builder::new().name("sandbox-wait".into()).spawn(move || {
            let result = wait(child);
            let was_exposed = result.as_ref().is_ok_and(|result| ending(result) == Ending::Exposed);
            let _ = report.send((result, unguarded.set_aside(was_exposed)));
        })?;
        let mut attendant = Attendant { program, thread: Some(thread) };
        let proxy = Proxy::new(gate, permit);
        let (result, set_aside) = tokio::select! {
            ended = ended => ended.map_err(io::Error::other)?,
            error = proxy.serve(listener) => return Err(error),
        };
        attendant.thread.take();
        set_aside.iter().for_each(|warning| gate.warn(permit, warning));
        Ok(Finished { result: result?, refusals: proxy.refusals(), undone: set_aside })
    }
}

impl Drop for Attendant {
    fn drop(&mut self) {
        self.program.kill();
        let join = JoinOnDrop(self.thread.take());
        if let (Some(_), Ok(runtime)) = (&join.0, tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(join));
        }
    }
}

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        let message = visible(&error.to_string()).into_owned();
        match error {
            Error::Start { source, .. } => Self::Program { message, kind: source.kind() },
            Error::Setup { .. } => {
                Self::Refused(format!("nothing was run, for want of a sandbox: {message}"))
            }
            Error::Unsupported(gap) => Self::Refused(format!(
                "nothing was run, because {message}. `leastwise doctor` says more; to run without \
                 it, the user can add \"{}\" to `accept_missing` under [sandbox]",
                gap.layer.name()
            )),
        }
    }
}

fn own_variables() -> Variables {
    let text = |text: std::ffi::OsString| text.into_string().ok();
    std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect()
}
