//! A running sandbox, seen from outside.
//!
//! A supervisor holds the other end of the control socket. Each byte sent to it is a signal for
//! the program, and the end of the stream, however it comes, ends every process. It answers with
//! the program's wait status once they are all gone.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::Missing;

/// A program that prints this much more than is kept is taken to be stuck in a loop.
const FLOOD_BYTES: u64 = 64 << 20;

/// Sent for [`Ending::Exposed`]. No wait status has this value.
pub(crate) const EXPOSED: i32 = -1;

/// Dropping it ends the whole process tree, and waits for that.
pub struct Child {
    control: Arc<UnixStream>,
    proxy: Option<TcpListener>,
    missing: Vec<Missing>,
    state: State,
    /// Disposes of the supervisor, and is told whether it said that every process is gone.
    reap: Option<Box<dyn FnOnce(bool) + Send + Sync>>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum State {
    Starting,
    Running,
    Ended,
}

/// Reaches a [`Child`] from another thread. It does nothing once the child is gone.
#[derive(Clone)]
pub struct Handle(Arc<UnixStream>);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// Stopped for printing without end.
    Flooded,
    /// Stopped because something outside removed a reserved name, or its placeholder.
    Exposed,
}

/// All that a program printed or, past the cap, its start and its end.
#[derive(Debug)]
pub struct Output {
    pub ending: Ending,
    pub head: Vec<u8>,
    /// How many bytes between `head` and `tail` were dropped.
    pub omitted: u64,
    pub tail: Vec<u8>,
}

impl Handle {
    /// Sends a signal to the program's process group.
    pub fn signal(&self, signal: u8) {
        let _ = (&*self.0).write(&[signal]);
    }

    /// Ends the whole process tree.
    pub fn kill(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

impl Child {
    pub(crate) fn new(
        control: UnixStream,
        reap: impl FnOnce(bool) + Send + Sync + 'static,
    ) -> Self {
        let (control, state) = (Arc::new(control), State::Starting);
        Self { control, proxy: None, missing: Vec::new(), state, reap: Some(Box::new(reap)) }
    }

    pub(crate) fn started(mut self, proxy: Option<TcpListener>) -> Self {
        (self.proxy, self.state) = (proxy, State::Running);
        self
    }

    pub(crate) fn lacking(mut self, missing: Vec<Missing>) -> Self {
        self.missing = missing;
        self
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn control(&self) -> &UnixStream {
        &self.control
    }

    /// The layers that this program runs without. Tell someone.
    pub fn missing(&self) -> &[Missing] {
        &self.missing
    }

    pub fn take_proxy(&mut self) -> Option<TcpListener> {
        self.proxy.take()
    }

    pub fn handle(&self) -> Handle {
        Handle(Arc::clone(&self.control))
    }

    /// Waits for the program. Whatever it left running is gone when this returns.
    pub fn wait(mut self, time_limit: Option<Duration>) -> io::Result<Ending> {
        let deadline = time_limit.and_then(|limit| Instant::now().checked_add(limit));
        match ready(&mut [PollFd::new(&self.control, PollFlags::IN)], deadline)? {
            true => self.status(),
            false => Ok(Ending::TimedOut),
        }
    }

    /// Like [`Self::wait`], keeping at most `cap` bytes of what arrives on `pipe`.
    pub fn collect(
        mut self,
        pipe: PipeReader,
        time_limit: Duration,
        cap: usize,
    ) -> io::Result<Output> {
        let deadline = Instant::now().checked_add(time_limit);
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let mut kept = Kept { cap, ..Kept::default() };
        let mut open = true;
        let ending = loop {
            let mut watched =
                [PollFd::new(&self.control, PollFlags::IN), PollFd::new(&pipe, PollFlags::IN)];
            let count = if open { 2 } else { 1 };
            if !ready(watched.split_at_mut(count).0, deadline)? {
                break Ending::TimedOut;
            }
            if !watched[0].revents().is_empty() {
                break self.status()?;
            }
            open = kept.read(&pipe)? != Some(0);
            if kept.omitted > FLOOD_BYTES {
                break Ending::Flooded;
            }
        };
        drop(self);
        while kept.omitted <= FLOOD_BYTES && kept.read(&pipe)?.is_some_and(|count| count > 0) {}
        Ok(Output { ending, head: kept.head, omitted: kept.omitted, tail: kept.tail.into() })
    }

    fn status(&mut self) -> io::Result<Ending> {
        let mut raw = [0; 4];
        if (&*self.control).read_exact(&mut raw).is_err() {
            // The supervisor was killed, and the kernel kills its namespace with it.
            return Ok(Ending::Signalled(libc::SIGKILL));
        }
        self.state = State::Ended;
        if i32::from_ne_bytes(raw) == EXPOSED {
            return Ok(Ending::Exposed);
        }
        let status = ExitStatus::from_raw(i32::from_ne_bytes(raw));
        let ending = status.code().map(Ending::Exited).or(status.signal().map(Ending::Signalled));
        ending.ok_or_else(|| io::Error::other("the program neither exited nor was killed"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.handle().kill();
        if self.state == State::Running {
            let _ = self.status();
        }
        if let Some(reap) = self.reap.take() {
            reap(self.state == State::Ended);
        }
    }
}

/// False if the deadline came first.
fn ready(watched: &mut [PollFd], deadline: Option<Instant>) -> io::Result<bool> {
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Ok(false);
        }
        match poll(watched, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Ok(0) | Err(Errno::INTR) => {}
            Ok(_) => return Ok(true),
            Err(error) => return Err(error.into()),
        }
    }
}

/// A build or test run puts its verdict last, so half of the cap goes to the end.
#[derive(Default)]
struct Kept {
    cap: usize,
    head: Vec<u8>,
    omitted: u64,
    tail: VecDeque<u8>,
}

impl Kept {
    /// How many bytes arrived; `None` if there are none just now.
    fn read(&mut self, pipe: &PipeReader) -> io::Result<Option<usize>> {
        let mut buffer = [0; 16 << 10];
        let count = match rustix::io::read(pipe, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
            other => other?,
        };
        let room = self.cap.div_ceil(2) - self.head.len();
        let (first, rest) = buffer.split_at(count).0.split_at(room.min(count));
        self.head.extend(first);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.cap / 2);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
        Ok(Some(count))
    }
}
