//! Starting a sandbox on Linux.
//!
//! The caller may have threads, so between `clone` and `execve` nothing may allocate or lock.
//! Everything is therefore worked out first, and the new processes only act on it.

mod baseline;
mod identity;
mod init;
mod landlock;
mod launch;
mod mounts;
mod network;
mod placeholder;
mod program;
mod report;
mod seccomp;
mod trace;
mod view;

use std::ffi::{CString, OsStr};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, waitpid};

use self::init::Init;
use self::landlock::{Rights, Ruleset};
use self::program::{Confinement, Program};
use self::report::{Failure, Stage};
use self::seccomp::Network;
use self::view::View;
use crate::spec::Surroundings;
use crate::{Child, Error, Kernel, Layer, Missing, Spec};

/// Below the range that the kernel hands out, and no common server's default.
const PROXY_PORT: u16 = 31280;
const REAPER_STACK_BYTES: usize = 128 << 10;

pub fn kernel() -> Kernel {
    Kernel { namespaces: Ok(()), landlock: landlock::version(), seccomp: seccomp::available() }
}

pub fn spawn(kernel: &Kernel, spec: &Spec, stdio: &[OwnedFd; 3]) -> Result<Child, Error> {
    let view = Arc::new(View::plan(spec).map_err(|error| match error.kind() {
        io::ErrorKind::Unsupported => unsupported("prepare the mounts", &error),
        _ => Error::setup("lay out the files")(error),
    })?);
    let proxy_port = spec.proxy.then_some(PROXY_PORT);
    let around = Surroundings { home: &view.home, temporary: view.temporary, proxy_port };
    let confinement = Confinement::new(kernel, spec, Network::Private, stdio)?;
    let program = Program::new(spec, &around, stdio, confinement);
    let program = program.map_err(|error| spec.start_error(error))?;
    let (control, far_end) = UnixStream::pair().map_err(Error::setup("make a socket"))?;

    let explain = |failure| explain(failure, spec, &view);
    let pid = Init { view: &view, program: &program, control: far_end }.start().map_err(explain)?;
    let held = Arc::clone(&view);
    let child = Child::new(control, move |orderly| reap(pid, held, orderly));
    let unreachable = || Error::setup::<io::Error>("reach the sandbox");
    identity::map_ids(pid).map_err(|error| unsupported("map user ids", &error))?;
    // If it has failed already, its report says why.
    let _ = child.control().write_all(&[0]);
    let mut proxy = None;
    while let Some(listener) =
        report::receive(child.control()).map_err(unreachable())?.map_err(explain)?
    {
        proxy = Some(listener.into());
    }
    Ok(child.started(proxy))
}

/// Holds `command` to the spec's grants, as far as Landlock and seccomp alone can.
pub fn confine_bare(
    command: &mut Command,
    kernel: &Kernel,
    spec: &Spec,
    around: &Surroundings,
    stdio: &[OwnedFd; 3],
) -> Result<(), Error> {
    let network = match (around.proxy_port, kernel.usable_landlock()) {
        (Some(port), Some(version)) if version >= landlock::WITH_PORTS => Network::Port(port),
        _ => Network::None,
    };
    let confinement = Confinement::new(kernel, spec, network, stdio)?;
    if let Some(ruleset) = &confinement.ruleset {
        grant_bare(ruleset, spec, around).map_err(Error::setup("add a Landlock rule"))?;
    }
    // SAFETY: both only make system calls.
    unsafe {
        command
            .pre_exec(move || Ok(confinement.filter_calls().and_then(|()| confinement.seal())?))
    };
    Ok(())
}

fn grant_bare(ruleset: &Ruleset, spec: &Spec, around: &Surroundings) -> io::Result<()> {
    let mut readable = baseline::readable();
    readable.extend(["/proc".into(), "/etc/hosts".into()]);
    readable.extend(spec.readable.iter().cloned());
    let mut writable = vec![around.temporary.to_owned()];
    writable.extend(baseline::DEVICES.map(Into::into));
    writable.extend(spec.writable.iter().cloned());
    for (paths, rights) in [(readable, Rights::Read), (writable, Rights::Write)] {
        for path in paths.iter().filter(|path| path.exists()) {
            ruleset.allow_path(&c_string(path)?, rights)?;
        }
    }
    Ok(())
}

/// After an orderly end only the kernel's own tidying is left, which nobody need wait for. That
/// includes closing the removed placeholders, which frees their blocks on the disk.
fn reap(init: Pid, view: Arc<View>, orderly: bool) {
    let finish = move |view: Arc<View>| {
        while matches!(waitpid(Some(init), WaitOptions::empty()), Err(Errno::INTR)) {}
        // Placeholders must outlast every process that they hold back.
        drop(view);
    };
    let (hand_over, handed) = mpsc::sync_channel(1);
    if orderly {
        let thread = thread::Builder::new().stack_size(REAPER_STACK_BYTES);
        let _ = thread.spawn(move || handed.recv().map(finish));
    } else {
        drop(handed);
    }
    if let Err(mpsc::SendError(view)) = hand_over.send(view) {
        finish(view);
    }
}

fn explain(Failure { stage, errno }: Failure, spec: &Spec, view: &View) -> Error {
    let source = io::Error::from(errno);
    let action = match stage {
        // A machine that is merely busy must not pass for one that lacks the layer.
        Stage::Namespaces if matches!(errno, Errno::AGAIN | Errno::NOMEM) => "start a process",
        Stage::Namespaces => return unsupported("create a user namespace", &source),
        Stage::Root => return unsupported("mount in a user namespace", &source),
        Stage::Execute => return spec.start_error(source),
        Stage::Step(index) => return Error::Setup { action: view.describe(index), source },
        Stage::Network => "set up the sandbox's loopback network",
        Stage::Folder => "enter the working folder",
        Stage::Confine => "confine the program",
    };
    Error::Setup { action: action.into(), source }
}

fn unsupported(action: &str, error: &io::Error) -> Error {
    const SWITCHES: [(&str, &str); 3] = [
        ("kernel/apparmor_restrict_unprivileged_userns", "1"),
        ("kernel/unprivileged_userns_clone", "0"),
        ("user/max_user_namespaces", "0"),
    ];
    let mut cause = format!("cannot {action}: {error}");
    for (name, off) in SWITCHES {
        let value = std::fs::read_to_string(format!("/proc/sys/{name}"));
        if value.is_ok_and(|value| value.trim() == off) {
            cause += &format!("; the sysctl {} is {off}", name.replace('/', "."));
        }
    }
    Error::Unsupported(Missing { layer: Layer::Namespaces, cause })
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

/// The result of a C library call that reports failure as -1.
fn checked(result: impl Into<i64>) -> Result<i64, Errno> {
    match result.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}
