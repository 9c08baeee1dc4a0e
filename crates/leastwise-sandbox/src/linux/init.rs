//! Process 1 of the sandbox. It builds the view, starts the program, and ends everything when the
//! program exits or the caller goes away. It is a copy of the caller, so it must not allocate.

use std::mem::zeroed;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::ptr;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, read};
use rustix::net::{self, SendFlags};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

use super::checked;
use super::landlock::Rights;
use super::launch::launch;
use super::mounts::{self, Root};
use super::placeholder::Placeholder;
use super::program::Program;
use super::report::{self, Failure, Stage};
use super::view::View;
use crate::child::EXPOSED;

const NAMESPACES: i32 =
    libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;

pub struct Init<'a> {
    pub view: &'a View,
    pub program: &'a Program,
    pub control: UnixStream,
}

struct Running {
    program: Pid,
    root: Root,
    exits: OwnedFd,
    mount_table: OwnedFd,
}

impl Init<'_> {
    /// The new process waits for one byte, which says that its ids are mapped.
    pub fn start(self) -> Result<Pid, Failure> {
        let mut kept: Vec<RawFd> = self.program.descriptors().collect();
        kept.extend(self.view.placeholders.iter().flat_map(Placeholder::descriptors));
        kept.push(self.control.as_raw_fd());
        kept.sort_unstable();

        // SAFETY: this is `fork` into new namespaces. The copy blocks every signal, so none of the
        // caller's handlers runs in it; it only makes system calls, and never returns.
        let pid = unsafe {
            let (mut every, mut before) = (zeroed(), zeroed());
            libc::sigfillset(&mut every);
            libc::pthread_sigmask(libc::SIG_SETMASK, &every, &mut before);
            let flags = libc::c_long::from(NAMESPACES | libc::SIGCHLD);
            let pid =
                checked(libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize));
            if pid == Ok(0) {
                self.run(&kept);
                libc::_exit(0);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            pid
        };
        let pid = pid.and_then(|pid| Pid::from_raw(pid as i32).ok_or(Errno::SRCH));
        pid.map_err(Stage::Namespaces.failed())
    }

    fn run(&self, kept: &[RawFd]) {
        let running =
            self.set_up(kept).inspect_err(|failure| report::send(&self.control, Err(*failure)));
        let status = running.ok().and_then(|running| self.supervise(&running));
        // SAFETY: as process 1 of a new namespace, -1 reaches only the processes inside it.
        unsafe { libc::kill(-1, libc::SIGKILL) };
        while process::wait(WaitOptions::empty()).is_ok() {}
        if !self.view.placeholders.is_empty() {
            mounts::withdraw(self.view);
            self.view.placeholders.iter().for_each(Placeholder::release);
        }
        let status = status.unwrap_or(libc::SIGKILL).to_ne_bytes();
        let _ = net::send(&self.control, &status, SendFlags::NOSIGNAL);
    }

    fn set_up(&self, kept: &[RawFd]) -> Result<Running, Failure> {
        let confining = Stage::Confine.failed();
        close_all_but(kept).map_err(Stage::Root.failed())?;
        let exits = watch_exits().map_err(&confining)?;
        let (program, (root, mount_table)) =
            launch(self.program, &self.control, || self.furnish())?;
        report::send(&self.control, Ok(None));
        for descriptor in self.program.descriptors() {
            // SAFETY: its owner is never used or dropped again, since this process ends in `_exit`.
            unsafe { rustix::io::close(descriptor) };
        }
        Ok(Running { program, root, exits, mount_table })
    }

    /// Builds the view, and opens the mount table to watch it.
    fn furnish(&self) -> Result<(Root, OwnedFd), Failure> {
        let confining = Stage::Confine.failed();
        // Whatever kills the caller by group or by name should leave this process to clean up.
        process::setsid().map_err(&confining)?;
        rustix::thread::set_name(c"sandbox-init").map_err(&confining)?;
        if read(&self.control, &mut [0]) != Ok(1) {
            return Err(confining(Errno::PIPE));
        }
        // This process holds a copy of the caller's memory.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(&confining)?;
        let root = Root::build(self.view)?;
        self.add_rules().map_err(&confining)?;
        let mount_table = mounts::open_table();
        // What went before the table was open raises no event.
        root.covers(&self.view.reserved).map_err(&confining)?;
        Ok((root, mount_table.map_err(&confining)?))
    }

    fn add_rules(&self) -> Result<(), Errno> {
        let Some(ruleset) = &self.program.confinement.ruleset else { return Ok(()) };
        ruleset.allow_path(c"/", Rights::Read)?;
        self.view.writable.iter().try_for_each(|path| ruleset.allow_path(path, Rights::Write))
    }

    /// The program's wait status, unless it has to be killed.
    fn supervise(&self, running: &Running) -> Option<i32> {
        loop {
            let mut watched = [
                PollFd::new(&running.exits, PollFlags::IN),
                PollFd::new(&self.control, PollFlags::IN),
                PollFd::new(&running.mount_table, PollFlags::PRI),
            ];
            rustix::io::retry_on_intr(|| poll(&mut watched, None)).ok()?;
            let [exited, called, remounted] = watched.map(|one| !one.revents().is_empty());
            // An editor outside that saves by renaming takes the mount off the file.
            if remounted && running.root.restrict(self.view).is_err() {
                return Some(EXPOSED);
            }
            if exited {
                read(&running.exits, &mut [0; size_of::<libc::signalfd_siginfo>()]).ok()?;
                while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
                    if pid == running.program {
                        return Some(status.as_raw());
                    }
                }
            }
            if called {
                let mut signal = [0];
                read(&self.control, &mut signal).ok().filter(|count| *count == 1)?;
                let signal = Signal::from_named_raw(signal[0].into())?;
                let _ = process::kill_process_group(running.program, signal);
            }
        }
    }
}

fn close_all_but(kept: &[RawFd]) -> Result<(), Errno> {
    // Standard streams stay open, so that no later descriptor takes their numbers.
    let mut first = 3;
    for end in kept.iter().map(|descriptor| *descriptor as u32).chain([u32::MAX]) {
        if first < end {
            // SAFETY: the owners of these descriptors never run again in this process.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) })?;
        }
        first = first.max(end.saturating_add(1));
    }
    let null = open(c"/dev/null", OFlags::RDWR, Mode::empty())?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)
}

fn watch_exits() -> Result<OwnedFd, Errno> {
    // SAFETY: the set is initialised before use, and `signalfd` returns a new descriptor.
    unsafe {
        // If the caller ignores this signal, the kernel would discard the program's status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let mut signals = zeroed();
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        Ok(OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &signals, libc::SFD_CLOEXEC))? as RawFd))
    }
}
