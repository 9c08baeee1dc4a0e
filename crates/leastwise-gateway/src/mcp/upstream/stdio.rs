//! The stdio transport to a server.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use leastwise::Gate;
use leastwise_core::json::Json;
use leastwise_core::policy::Program;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Upstream;
use super::peer::{Fault, Outgoing, Peer};
use super::process::Process;
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::lines::{Line, Lines};
use crate::mcp::raw::Members;
use crate::mcp::salvage::Label;

pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
const MAX_STDERR_LINE_BYTES: usize = 64 << 10;
/// How long a dying server's last output, or its exit status, is waited for.
const LAST_WORDS: Duration = Duration::from_millis(250);

pub struct Connection {
    pub peer: Arc<Peer>,
    process: Process,
    writer: JoinHandle<()>,
    reader: JoinHandle<()>,
    stderr: JoinHandle<()>,
}

impl Connection {
    pub async fn open(
        gate: &Arc<Gate>,
        upstream: &Upstream,
        program: &Program,
        env: &BTreeMap<String, String>,
        voice: &Diagnostics,
    ) -> io::Result<Self> {
        let (process, pipes) = Process::spawn(gate, upstream, program, env).await?;
        let (peer, outgoing) = Peer::new(voice.clone(), None);
        Ok(Self {
            process,
            writer: tokio::spawn(write(outgoing, Arc::clone(&peer), pipes.input)),
            reader: tokio::spawn(read(pipes.output, Arc::clone(&peer), voice.clone())),
            stderr: tokio::spawn(relay_stderr(pipes.errors, voice.clone())),
            peer,
        })
    }

    /// Waits for the server to die or hang up, and says which.
    pub async fn ended(&mut self) -> Fault {
        tokio::select! {
            _ = self.process.exited() => {}
            _ = &mut self.reader => {}
            _ = &mut self.writer => {}
        }
        // Answers written just before the exit still count. A grandchild may hold the pipe open.
        if !self.reader.is_finished() {
            let _ = timeout(LAST_WORDS, &mut self.reader).await;
        }
        match timeout(LAST_WORDS, self.process.exited()).await {
            Ok(Ok(status)) => Fault::new(format!("exited ({status})")),
            _ => Fault::new("closed its input or output".into()),
        }
    }

    pub async fn close(mut self) {
        // Lets the writer send the cancellations that are queued.
        tokio::task::yield_now().await;
        self.writer.abort();
        self.process.stop().await;
        let _ = timeout(LAST_WORDS, &mut self.stderr).await;
        self.reader.abort();
        self.stderr.abort();
    }
}

async fn write(mut outgoing: Outgoing, peer: Arc<Peer>, mut input: ChildStdin) {
    while let Some(message) = outgoing.next().await {
        // A server that was slow to read must not start a call that has been given up.
        if peer.is_given_up(&message) {
            continue;
        }
        if input.write_all(format!("{message}\n").as_bytes()).await.is_err() {
            return;
        }
    }
}

async fn read(output: ChildStdout, peer: Arc<Peer>, voice: Diagnostics) {
    let mut lines = Lines::new(output, MAX_MESSAGE_BYTES);
    let mut chatter = Chatter::default();
    while let Some(line) = lines.next().await {
        let answered = match line {
            Line::Whole(bytes) => {
                // In valid JSON a carriage return is only white space, but a client may end a line there.
                let text = String::from_utf8_lossy(&bytes).replace('\r', " ");
                match Members::parse(&text) {
                    Some(message) => peer.receive(message, text.len()),
                    // A server that died in mid-answer is reported by how it ended.
                    None if text.trim().is_empty() || lines.has_ended() => false,
                    None => {
                        let label = Label::of(&bytes);
                        fail(&peer, label, "sent an answer that is not valid JSON".into()) || {
                            voice.say(&text);
                            false
                        }
                    }
                }
            }
            Line::Oversized(label) => {
                fail(&peer, label, format!("sent an answer over {} MiB", MAX_MESSAGE_BYTES >> 20))
            }
        };
        if !answered {
            chatter.pace().await;
        }
    }
}

/// Fails the request that an unusable line answers, if any.
fn fail(peer: &Peer, label: Label, fault: String) -> bool {
    let (Some(Json::Number(id)), None) = (label.id, label.method) else { return false };
    id.as_str().parse().is_ok_and(|id| peer.settle(id, Err(Fault::new(fault))))
}

async fn relay_stderr(errors: ChildStderr, voice: Diagnostics) {
    let mut lines = Lines::new(errors, MAX_STDERR_LINE_BYTES);
    let mut chatter = Chatter::default();
    while let Some(line) = lines.next().await {
        match line {
            Line::Whole(bytes) => voice.say(&String::from_utf8_lossy(&bytes)),
            Line::Oversized(_) => voice.say("(a very long line)"),
        }
        chatter.pace().await;
    }
}

/// Keeps a server that talks without end from taking the processor.
#[derive(Default)]
pub struct Chatter(u8);

impl Chatter {
    pub async fn pace(&mut self) {
        self.0 = self.0.wrapping_add(1);
        if self.0 == 0 {
            sleep(Duration::from_millis(2)).await;
        }
    }
}
