//! Running without namespaces, where a spec accepts that. On Linux, Landlock and seccomp still apply.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, Stdio};
use std::thread;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::spec::Surroundings;
use crate::{Child, Error, Kernel, Spec};

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn spawn(kernel: &Kernel, spec: &Spec, stdio: &[OwnedFd; 3]) -> Result<Child, Error> {
    let private = private_folder(spec).map_err(Error::setup("make a private folder"))?;
    let proxy = spec.proxy.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let proxy = proxy.transpose().map_err(Error::setup("open the proxy's port"))?;
    let proxy_port = proxy.as_ref().and_then(|proxy| Some(proxy.local_addr().ok()?.port()));
    let around = Surroundings { home: private.path(), temporary: private.path(), proxy_port };

    let mut command = command(spec, &around, stdio).map_err(|error| spec.start_error(error))?;
    #[cfg(target_os = "linux")]
    crate::linux::confine_bare(&mut command, kernel, spec, &around, stdio)?;
    let (control, far_end) = UnixStream::pair().map_err(Error::setup("make a socket"))?;
    let program = command.spawn().map_err(|error| spec.start_error(error))?;
    let group = Pid::from_child(&program);
    let thread = thread::Builder::new().spawn(move || supervise(program, &far_end));
    let thread = thread
        .inspect_err(|_| _ = kill_process_group(group, Signal::KILL))
        .map_err(Error::setup("start a thread"))?;
    let reap = move |_| drop((thread.join(), private));
    Ok(Child::new(control, reap).started(proxy))
}

fn private_folder(spec: &Spec) -> io::Result<TempDir> {
    let owner_only = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("leastwise-").permissions(owner_only).tempdir()?;
    for (name, content) in &spec.home_files {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder.path()))?;
        fs::write(file, content)?;
    }
    Ok(folder)
}

fn command(spec: &Spec, around: &Surroundings, stdio: &[OwnedFd; 3]) -> io::Result<Command> {
    let (program, arguments) = spec.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let [input, output, error] = stdio;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(spec.environment(around)).current_dir(&spec.cwd);
    command.stdin(input.try_clone()?).stdout(output.try_clone()?).stderr(error.try_clone()?);
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok(command)
}

fn supervise(mut program: process::Child, mut control: &UnixStream) {
    let group = Pid::from_child(&program);
    let watchdog = watchdog(program.id());
    let status = thread::scope(|scope| {
        let relay = thread::Builder::new().spawn_scoped(scope, move || {
            let mut signal = [0];
            while control.read_exact(&mut signal).is_ok() {
                if let Some(signal) = Signal::from_named_raw(signal[0].into()) {
                    let _ = kill_process_group(group, signal);
                }
            }
            let _ = kill_process_group(group, Signal::KILL);
        });
        if relay.is_err() || watchdog.is_err() {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let status = program.wait();
        let _ = control.shutdown(Shutdown::Read);
        status
    });
    if let Ok(mut watchdog) = watchdog {
        let _ = watchdog.kill().and_then(|()| watchdog.wait());
    }
    if let Ok(status) = status {
        let _ = control.write_all(&status.into_raw().to_ne_bytes());
    }
}

/// Ends the process group if this process dies, which closes the pipe that it waits on.
fn watchdog(group: u32) -> io::Result<process::Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"read _; kill -s KILL -- "-$0""#, &group.to_string()]);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.env_clear().process_group(0).spawn()
}
