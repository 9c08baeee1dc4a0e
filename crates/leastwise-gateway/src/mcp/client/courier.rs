//! Exchanges between two replicas, carried as letters in their store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leastwise::Gate;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::parked::Binding;
use super::{lock, unguessable};
use crate::mcp::protocol::Reply;
use crate::mcp::raw::Members;

const VERSION: u32 = 1;
const POLL: Duration = Duration::from_millis(25);
const POLL_WHILE_IDLE: Duration = Duration::from_secs(1);
const RESEND: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(3);
/// A replica that says nothing for this long is taken for dead. It outlasts a quick restart of the
/// database.
const SILENCE: Duration = Duration::from_secs(15);
const QUEUED_WORDS: usize = 16;

pub struct Courier {
    gate: Arc<Gate>,
    /// Random, and new with each process.
    address: String,
    lines: Mutex<HashMap<String, mpsc::UnboundedSender<Word>>>,
    roused: Notify,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    /// Opens a line to the replica that holds the call.
    Retry(Retry),
    Taken,
    Refused(String),
    Message(Members),
    Held,
    Reply(Reply),
    Cancelled,
    Alive,
    Bye,
}

#[derive(Deserialize, Serialize)]
pub struct Retry {
    pub state: String,
    pub binding: Binding,
    /// A JSON object.
    pub answers: String,
    pub wants_progress: bool,
}

#[derive(Deserialize, Serialize)]
struct Letter {
    v: u32,
    from: String,
    line: String,
    word: Word,
}

/// One end of an exchange. Dropping it tells the other.
pub struct Line {
    courier: Arc<Courier>,
    id: String,
    outbox: mpsc::Sender<Word>,
    inbox: mpsc::UnboundedReceiver<Word>,
    heard: Instant,
}

impl Courier {
    pub fn new(gate: Arc<Gate>) -> Arc<Self> {
        // Without randomness no name is made either.
        let address = unguessable().unwrap_or_default();
        Arc::new(Self { gate, address, lines: Mutex::default(), roused: Notify::new() })
    }

    /// An unguessable name that tells other replicas whose it is.
    pub fn name(&self) -> Result<String, String> {
        Ok(format!("{}.{}", self.address, unguessable()?))
    }

    /// The address of the other replica that made this name, if that is what it looks like.
    pub fn maker<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (address, rest) = name.split_once('.')?;
        let is_random = |part: &str| {
            part.len() == self.address.len() && part.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let is_foreign = address != self.address && is_random(address) && is_random(rest);
        (is_foreign && self.has_replicas()).then_some(address)
    }

    /// A letter may come soon.
    pub fn rouse(&self) {
        self.roused.notify_one();
    }

    /// `room` is kept until the last letter has been sent.
    pub fn open(self: &Arc<Self>, peer: &str, id: String, room: impl Send + 'static) -> Line {
        let ((outbox, words), (deliverer, inbox)) =
            (mpsc::channel(QUEUED_WORDS), mpsc::unbounded_channel());
        lock(&self.lines).insert(id.clone(), deliverer);
        self.rouse();
        let writing = Arc::clone(self).write(peer.into(), id.clone(), words);
        tokio::spawn(async move {
            let _room = room;
            writing.await;
        });
        Line { courier: Arc::clone(self), id, outbox, inbox, heard: Instant::now() }
    }

    /// Waits a while, then passes what has come to the open lines. Gives the retries that open
    /// new ones, each after its sender and its line's id.
    pub async fn collect(&self, expects_retry: bool) -> Vec<(String, String, Retry)> {
        let is_busy = expects_retry || !lock(&self.lines).is_empty();
        if is_busy && self.has_replicas() {
            sleep(POLL).await;
        } else if timeout(POLL_WHILE_IDLE, self.roused.notified()).await.is_ok()
            || !self.has_replicas()
        {
            return Vec::new();
        }
        let (gate, address) = (Arc::clone(&self.gate), self.address.clone());
        let Ok(Ok(letters)) = spawn_blocking(move || gate.collect_letters(&address)).await else {
            sleep(RESEND).await;
            return Vec::new();
        };
        let letters = letters.iter().filter_map(|text| serde_json::from_str::<Letter>(text).ok());
        let (lines, mut retries) = (lock(&self.lines), Vec::new());
        for Letter { from, line, word, .. } in letters.filter(|letter| letter.v == VERSION) {
            match (lines.get(&line), word) {
                (Some(deliverer), word) => drop(deliverer.send(word)),
                (None, Word::Retry(retry)) => retries.push((from, line, retry)),
                // Its client has been told that nobody answered.
                (None, Word::Bye) => retries.retain(|(_, opened, _)| *opened != line),
                (None, _) => {}
            }
        }
        retries
    }

    fn has_replicas(&self) -> bool {
        self.gate.policy().database().is_some()
    }

    async fn write(self: Arc<Self>, peer: String, line: String, mut words: mpsc::Receiver<Word>) {
        for number in 0u64.. {
            let word = timeout(HEARTBEAT, words.recv()).await.unwrap_or(Some(Word::Alive));
            let is_last = word.is_none();
            let (from, word) = (self.address.clone(), word.unwrap_or(Word::Bye));
            let letter = Letter { v: VERSION, from, line: line.clone(), word };
            if !self.post(&peer, format!("{line} {number:016x}"), &letter).await || is_last {
                return;
            }
        }
    }

    /// Tries for as long as the peer would wait.
    async fn post(&self, peer: &str, id: String, letter: &Letter) -> bool {
        let Ok(body) = serde_json::to_string(letter) else { return false };
        let (parts, deadline) = (Arc::new((peer.to_owned(), id, body)), Instant::now() + SILENCE);
        loop {
            let (gate, parts) = (Arc::clone(&self.gate), Arc::clone(&parts));
            match spawn_blocking(move || gate.post_letter(&parts.0, &parts.1, &parts.2)).await {
                Ok(Ok(())) => return true,
                Ok(Err(_)) if Instant::now() < deadline => sleep(RESEND).await,
                Ok(Err(error)) => {
                    self.gate.report(&format!("cannot write to another replica: {error}"));
                    return false;
                }
                Err(_) => return false,
            }
        }
    }
}

impl Line {
    /// What cannot be sent is lost, and the peer hears silence.
    pub async fn say(&self, word: Word) {
        let _ = self.outbox.send(word).await;
    }

    /// `None` once the peer has left or fallen silent. Dropping the future loses nothing.
    pub async fn hear(&mut self) -> Option<Word> {
        loop {
            let word = timeout_at(self.heard + SILENCE, self.inbox.recv()).await.ok()??;
            self.heard = Instant::now();
            match word {
                Word::Alive => {}
                Word::Bye => return None,
                word => return Some(word),
            }
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        lock(&self.courier.lines).remove(&self.id);
    }
}
