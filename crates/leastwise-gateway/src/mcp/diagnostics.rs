//! Messages for the operator, on standard error.

use std::sync::Arc;

use leastwise::secrets::Secrets;
use leastwise_core::text::visible;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const QUEUED_LINES: usize = 512;
const LINE_CHARS: usize = 4096;

/// Never waits: some clients leave standard error unread, and then lines are dropped.
#[derive(Clone)]
pub struct Diagnostics {
    prefix: String,
    queue: mpsc::Sender<String>,
    pub secrets: Arc<Secrets>,
}

impl Diagnostics {
    /// The task ends once every copy is dropped and every line written.
    pub fn start(secrets: Arc<Secrets>) -> (Self, JoinHandle<()>) {
        let (queue, mut queued) = mpsc::channel(QUEUED_LINES);
        let writer = tokio::spawn(async move {
            let (mut stderr, mut lines) = (tokio::io::stderr(), Vec::<String>::new());
            while queued.recv_many(&mut lines, QUEUED_LINES).await > 0 {
                let _ = stderr.write_all(lines.concat().as_bytes()).await;
                let _ = stderr.flush().await;
                lines.clear();
            }
        });
        (Self { prefix: "leastwise: ".into(), queue, secrets }, writer)
    }

    /// For what a server itself says.
    pub fn voice_of(&self, server: &str) -> Self {
        Self { prefix: format!("[{}] ", visible(server)), ..self.clone() }
    }

    pub fn say(&self, text: &str) {
        if let Ok(slot) = self.queue.try_reserve() {
            let text = self.secrets.redact(text);
            let text: String = text.trim_end().chars().take(LINE_CHARS).collect();
            slot.send(format!("{}{}\n", self.prefix, visible(&text)));
        }
    }
}
