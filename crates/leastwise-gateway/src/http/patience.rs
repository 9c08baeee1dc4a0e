//! A socket that gives up on a slow client. A prompt one never costs a timer.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

/// A client that is busy with one part of a stream may leave the rest unread for a while.
const WRITE_PATIENCE_FACTOR: u32 = 6;
/// How long a closing connection waits for more of what the client was sending.
const LINGER: Duration = Duration::from_millis(250);

const IDLE: u8 = 0;
const READING_HEAD: u8 = 1;
const HANDLING: u8 = 2;

/// Where a connection is in its current request.
#[derive(Clone)]
pub(super) struct Phase(Arc<AtomicU8>);

pub(super) struct Socket {
    stream: TcpStream,
    phase: Phase,
    patience: Duration,
    read: Deadline,
    write: Deadline,
    closing: bool,
}

/// Starts when it is first waited on.
#[derive(Default)]
struct Deadline(Option<Pin<Box<Sleep>>>);

impl Phase {
    pub fn handling(&self) {
        self.0.store(HANDLING, Relaxed);
    }

    pub fn answered(&self) {
        self.0.store(IDLE, Relaxed);
    }
}

impl Deadline {
    fn has_passed(&mut self, after: Duration, context: &mut Context) -> bool {
        self.0.get_or_insert_with(|| Box::pin(sleep(after))).as_mut().poll(context).is_ready()
    }

    fn clear(&mut self) {
        self.0 = None;
    }
}

impl Socket {
    /// A TLS handshake counts towards the first request's head.
    pub fn new(stream: TcpStream, patience: Duration) -> (Self, Phase) {
        let phase = Phase(Arc::new(AtomicU8::new(READING_HEAD)));
        let (read, write) = Default::default();
        (Self { stream, phase: phase.clone(), patience, read, write, closing: false }, phase)
    }

    fn watch_write(
        &mut self,
        written: Poll<io::Result<usize>>,
        context: &mut Context,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.write.clear();
        } else if self
            .write
            .has_passed(self.patience.saturating_mul(WRITE_PATIENCE_FACTOR), context)
        {
            return Poll::Ready(Err(ErrorKind::TimedOut.into()));
        }
        written
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let read = Pin::new(&mut this.stream).poll_read(context, buffer);
        match this.phase.0.load(Relaxed) {
            IDLE if read.is_ready() => {
                this.phase.0.store(READING_HEAD, Relaxed);
                this.read.clear();
            }
            READING_HEAD if read.is_pending() && this.read.has_passed(this.patience, context) => {
                return Poll::Ready(Err(ErrorKind::TimedOut.into()));
            }
            _ => {}
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.watch_write(written, context)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        self.watch_write(written, context)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Closing with input unread resets the connection, and a client that is still sending would
    /// never see why it was refused. So the input is discarded until it ends or pauses.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if !this.closing {
            ready!(Pin::new(&mut this.stream).poll_shutdown(context))?;
            (this.closing, this.read, this.write) =
                (true, Deadline::default(), Deadline::default());
        }
        let mut discarded = [0; 16 << 10];
        while !this.write.has_passed(this.patience, context) {
            let mut buffer = ReadBuf::new(&mut discarded);
            match Pin::new(&mut this.stream).poll_read(context, &mut buffer) {
                Poll::Ready(Ok(())) if !buffer.filled().is_empty() => this.read.clear(),
                Poll::Pending if !this.read.has_passed(LINGER, context) => return Poll::Pending,
                _ => break,
            }
        }
        Poll::Ready(Ok(()))
    }
}
