//! The gateway on standard input and output, from its start to its exit.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use leastwise::{Caller, Gate};
use leastwise_core::MAX_CALL_BYTES;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::conversation::Conversation;
use crate::mcp::diagnostics::Diagnostics;
use crate::mcp::lines::Lines;
use crate::mcp::protocol::Feature;
use crate::mcp::raw::Members;
use crate::mcp::relay::Relay;
use crate::mcp::request::STOPPING;

const QUEUED_MESSAGES: usize = 16;
/// How often an idle gateway looks for an edit of the policy, and for a client that has gone.
const POLL: Duration = Duration::from_millis(500);
/// How long cancelled calls get to record their outcomes.
const WIND_DOWN: Duration = Duration::from_secs(2);
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Serves one client. At the end of input it answers what it has received; on a signal, or when
/// nobody reads its output, it cancels that. Either way every server is gone when it returns.
pub async fn serve_stdio(mut gate: Gate, caller: Caller) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let (diagnostics, diagnostics_written) = Diagnostics::start(Arc::clone(gate.secrets()));
    let reporter = diagnostics.clone();
    gate.on_problem(move |problem| problem.lines().for_each(|line| reporter.say(line)));
    let relay = Arc::new(Relay::start(Arc::new(gate), diagnostics, None));
    let (outbox, queued) = mpsc::channel(QUEUED_MESSAGES);
    let mut writer = tokio::spawn(write(queued));
    let mut conversation = Conversation::new(Arc::clone(&relay), caller, outbox);
    let poller = tokio::spawn(poll_policy(Arc::clone(&relay)));

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
            () = output_closed() => {}
        }
    };
    let mut stop = std::pin::pin!(stop);
    let is_drained = tokio::select! {
        () = converse(&mut conversation, &relay) => true,
        () = &mut stop => false,
        _ = &mut writer => false,
    };
    conversation.cancel_all(STOPPING);
    let _ = timeout(WIND_DOWN, conversation.drain()).await;
    drop(conversation);
    poller.abort();
    relay.close().await;
    if is_drained {
        tokio::select! {
            _ = writer => {}
            () = stop => {}
        }
    } else if !writer.is_finished() {
        // Held calls were told that their requests stand.
        let _ = timeout(LAST_WORDS, writer).await;
    }
    drop(relay);
    let _ = timeout(LAST_WORDS, diagnostics_written).await;
    Ok(())
}

async fn converse(conversation: &mut Conversation, relay: &Relay) {
    let mut changes = relay.changes();
    let (sender, mut lines) = mpsc::channel(1);
    // In a task of its own, since a line half read must survive an announcement.
    tokio::spawn(async move {
        let mut input = Lines::new(tokio::io::stdin(), MAX_CALL_BYTES);
        while let Some(line) = input.next().await
            && sender.send(line).await.is_ok()
        {}
    });
    loop {
        tokio::select! {
            line = lines.recv() => match line {
                Some(line) => conversation.receive(line).await,
                None => return conversation.drain().await,
            },
            change = changes.recv() => {
                // An error means that some were missed.
                for feature in change.map_or(Feature::ALL.to_vec(), |feature| vec![feature]) {
                    conversation.announce(feature).await;
                }
            }
        }
    }
}

async fn write(mut queued: mpsc::Receiver<Members>) -> io::Result<()> {
    let mut output = tokio::io::stdout();
    while let Some(message) = queued.recv().await {
        output.write_all(format!("{message}\n").as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}

async fn poll_policy(relay: Arc<Relay>) {
    loop {
        sleep(POLL).await;
        relay.lineup().await;
    }
}

/// Ends when the reader of standard output has gone, and never if that is a file.
async fn output_closed() {
    let output = io::stdout();
    loop {
        sleep(POLL).await;
        let mut watched = [PollFd::new(&output, PollFlags::OUT)];
        let _ = poll(&mut watched, Some(&Timespec::default()));
        if watched.iter().any(|fd| fd.revents().intersects(PollFlags::ERR | PollFlags::HUP)) {
            return;
        }
    }
}
