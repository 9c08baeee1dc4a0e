//! The process that becomes the program. Its network and its filter are slow to make, so it makes
//! them while process 1, whose memory it shares, is still mounting. Nothing here allocates.

use std::convert::Infallible;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::io::{Errno, read, write};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::{Pid, Signal, kill_process};

use super::program::Program;
use super::report::{self, Failure, Stage};
use super::{checked, mounts, network};

const STACK_BYTES: usize = 64 << 10;

struct Shared<'a> {
    program: &'a Program,
    control: &'a UnixStream,
    /// Process 1's end of the link between the two, then the new process's.
    link: [RawFd; 2],
}

/// Starts the program once `prepare` has built its root, and the host's is gone.
/// The new process reports its own failures.
pub fn launch<T>(
    program: &Program,
    control: &UnixStream,
    prepare: impl FnOnce() -> Result<T, Failure>,
) -> Result<(Pid, T), Failure> {
    let failed = Stage::Confine.failed();
    let (link, far_end) =
        socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)
            .map_err(&failed)?;
    let shared = Shared { program, control, link: [link.as_raw_fd(), far_end.as_raw_fd()] };
    let mut stack = [MaybeUninit::<u128>::uninit(); STACK_BYTES / size_of::<u128>()];
    let (top, argument) = (stack.as_mut_ptr_range().end.cast(), (&raw const shared).cast_mut());
    // SAFETY: the new process has a stack of its own, blocks every signal, and only reads `shared`.
    // Both outlive its use of our memory, which we wait out below. It writes the `errno` that we
    // share only when it is failing, or once we are waiting.
    let pid = unsafe { libc::clone(enter, top, libc::CLONE_VM | libc::SIGCHLD, argument.cast()) };
    let pid = checked(pid)
        .and_then(|pid| Pid::from_raw(pid as i32).ok_or(Errno::SRCH))
        .map_err(&failed)?;
    drop(far_end);

    let prepared = prepare();
    let _ = write(&link, &[prepared.is_ok().into()]);
    let prepared = prepared.and_then(|prepared| {
        let detached = mounts::detach_host().inspect_err(|_| _ = kill_process(pid, Signal::KILL));
        detached.map(|()| prepared).map_err(Stage::Root.failed())
    });
    // The far end closes at `execve` or at exit.
    while read(&link, &mut [0]) == Err(Errno::INTR) {}
    Ok((pid, prepared?))
}

extern "C" fn enter(shared: *mut c_void) -> c_int {
    // SAFETY: this is the `shared` of `launch`, which keeps it alive and never changes it.
    let shared = unsafe { &*shared.cast::<Shared>() };
    if let Err(Some(failure)) = become_program(shared) {
        report::send(shared.control, Err(failure));
    }
    127
}

/// Fails with `None` when the failure is process 1's.
fn become_program(shared: &Shared) -> Result<Infallible, Option<Failure>> {
    // SAFETY: this process has its own copies of both descriptors, and nothing else in it uses them.
    let link = unsafe {
        rustix::io::close(shared.link[0]);
        BorrowedFd::borrow_raw(shared.link[1])
    };
    if let Some(proxy) = network::enter(shared.program.proxy_port)? {
        report::send(shared.control, Ok(Some(proxy.as_fd())));
    }
    shared.program.prepare().map_err(Stage::Confine.failed())?;
    let mut ready = [0];
    if read(link, &mut ready) != Ok(1) || ready == [0] {
        return Err(None);
    }
    mounts::await_detachment().map_err(Stage::Confine.failed())?;
    Ok(shared.program.execute()?)
}
