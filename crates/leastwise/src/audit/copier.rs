//! Copies a state folder's log to a shared store, and anchors its head there.
//!
//! It reads the files as any reader does, so no call waits for it. The anchor is its only record
//! of how far it came, so it catches up after any outage, restart or restored backup.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::line::{Frame, Head};
use super::{Anchor, Copied, Copies, Reader, Replica, Spot};
use crate::Gate;
use crate::store::Shipment;

const BATCH_LINES: usize = 1000;
const BATCH_BYTES: usize = 512 << 10;
/// A longer line might never arrive within a statement's time, and would hold up all after it.
const MAX_COPY_BYTES: usize = 16 << 20;
const MAX_QUOTED_RULES: usize = 1000;
const PRUNE_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Copier {
    position: Option<Position>,
    pruned: Option<Instant>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Round {
    CaughtUp,
    More,
}

struct Position {
    copies: Copies,
    replica: Replica,
    reader: Reader,
    /// The anchor, which is the last line that was taken from `reader`.
    head: Option<Head>,
    /// The line after it, if that was read and begins another chain.
    held: Option<(Frame, Copied)>,
    /// Whether `reader` has been refreshed, and so could have lost its place in a rewritten file.
    is_stale: bool,
    /// By the policy's hash and the rule's place in it.
    quoted: HashMap<(String, String), String>,
}

#[derive(Deserialize)]
struct Fields {
    timestamp: Timestamp,
    policy: Option<String>,
    rule: Option<String>,
}

impl Copier {
    /// Ships one batch, and deletes some old copies. Without a shared store it does nothing.
    pub fn round(&mut self, gate: &Gate) -> io::Result<Round> {
        let policy = gate.policy();
        // After an error the position is found afresh, from the anchor.
        let known = self.position.take();
        let Some(copies) = gate.log_copies(&policy) else { return Ok(Round::CaughtUp) };
        let mut position = match known.filter(|it| Arc::ptr_eq(&it.copies.store, &copies.store)) {
            Some(position) => position,
            None => Position::find(gate, copies.clone())?,
        };
        let keep = policy.audit().keep_copies;
        let Some(round) = position.ship(gate, keep)? else { return Ok(Round::More) };
        self.position = Some(position);
        if self.pruned.is_none_or(|last| last.elapsed() >= PRUNE_EVERY) {
            self.pruned = Some(Instant::now());
            if copies.store.prune_lines(&copies.gate, keep).map_err(io::Error::other)? {
                self.pruned = None;
                return Ok(Round::More);
            }
        }
        Ok(round)
    }
}

impl Position {
    /// Just after the latest line that is anchored, or at the start of the log.
    fn find(gate: &Gate, copies: Copies) -> io::Result<Self> {
        let replica = Replica::open(gate.state_dir())?;
        let marks = copies.marks(replica)?;
        let anchored = |line: &[u8]| {
            let head = Frame::claimed(line)?.head;
            let is_it = |seq, hash: &str| seq == head.seq && hash == head.hash.to_string();
            marks.iter().any(|mark| is_it(mark.seq, &mark.hash)).then_some(head)
        };
        let (mut reader, mut head) = (Reader::open(gate.state_dir())?, None);
        if !marks.is_empty() {
            reader.keep_last(1, |line| anchored(line).is_some())?;
            head = reader.next_line()?.and_then(|line| anchored(line.bytes));
            if head.is_none() {
                gate.report(
                    "the audit log lacks the line that the store anchors; run `leastwise audit verify`",
                );
                reader = Reader::open(gate.state_dir())?;
            }
        }
        let quoted = HashMap::new();
        Ok(Self { copies, replica, reader, head, held: None, is_stale: false, quoted })
    }

    /// `None` if the position no longer holds.
    fn ship(&mut self, gate: &Gate, keep: Duration) -> io::Result<Option<Round>> {
        let mut next = self.next(gate)?;
        let is_refreshed = next.is_none();
        if is_refreshed {
            self.is_stale = true;
            self.reader.refresh()?;
            next = self.next(gate)?;
        }
        let Some((mut last, first)) = next else { return Ok(Some(Round::CaughtUp)) };
        let replaces = self.head.filter(|head| last.follows(*head));
        if replaces.is_none() && self.head.is_some() {
            if self.is_stale {
                return Ok(None);
            }
            let seq = last.head.seq;
            gate.report(&format!(
                "the audit log breaks at seq {seq}; run `leastwise audit verify`"
            ));
        }
        let (mut spot, mut bytes, mut lines) = (first.spot, first.line.len(), vec![first]);
        let round = loop {
            if lines.len() >= BATCH_LINES || bytes >= BATCH_BYTES {
                break Round::More;
            }
            match self.next(gate)? {
                Some((frame, copied)) if frame.follows(last.head) => {
                    (last, spot, bytes) = (frame, copied.spot, bytes + copied.line.len());
                    lines.push(copied);
                }
                // What is written meanwhile waits, so that batches stay large.
                None if is_refreshed => break Round::CaughtUp,
                other => {
                    self.held = other;
                    break Round::More;
                }
            }
        };
        let shipment = Shipment {
            replaces: replaces.map(|head| head.hash.to_string()),
            anchor: Anchor { spot, hash: last.head.hash.to_string() },
            lines,
        };
        self.head = Some(last.head);
        let shipped = self.copies.store.ship(&self.copies.gate, &shipment, keep);
        Ok(shipped.map_err(io::Error::other)?.then_some(round))
    }

    /// The next line that matches its own hash. Any other leaves a break in the chain.
    fn next(&mut self, gate: &Gate) -> io::Result<Option<(Frame, Copied)>> {
        if self.held.is_some() {
            return Ok(self.held.take());
        }
        while let Some(line) = self.reader.next_line()? {
            let (Some(frame), Ok(text), Ok(Fields { timestamp, policy, rule })) = (
                Frame::checked(line.bytes),
                str::from_utf8(line.bytes),
                serde_json::from_slice(line.bytes),
            ) else {
                continue;
            };
            let line = abridged(text.trim_end());
            let rule = policy.zip(rule).map(|key| self.quote(gate, key)).unwrap_or_default();
            let spot = Spot { time: timestamp, replica: self.replica, seq: frame.head.seq };
            return Ok(Some((frame, Copied { spot, rule, line })));
        }
        Ok(None)
    }

    /// Other replicas may never have had this policy, and its whole text could hold a password.
    fn quote(&mut self, gate: &Gate, key: (String, String)) -> String {
        if self.quoted.len() >= MAX_QUOTED_RULES {
            self.quoted.clear();
        }
        let read = |(hash, rule): &(String, String)| gate.rule_line(hash, rule).unwrap_or_default();
        self.quoted.entry(key).or_insert_with_key(read).clone()
    }
}

/// Leaves out the largest values of a line that is too long to ship.
fn abridged(line: &str) -> String {
    let mut copy = line.to_owned();
    if line.len() <= MAX_COPY_BYTES {
        return copy;
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(line).unwrap_or_default();
    let mut values: Vec<&str> = members.values().map(|value| value.get()).collect();
    values.sort_by_key(|value| value.len());
    while copy.len() > MAX_COPY_BYTES
        && let Some(value) = values.pop()
    {
        let note = format!(r#""{} bytes, which only the replica's own log has""#, value.len());
        let stand_in = match value.chars().next() {
            Some('{') => format!(r#"{{"left out":{note}}}"#),
            Some('[') => format!("[{note}]"),
            _ => note,
        };
        copy = copy.replacen(value, &stand_in, 1);
    }
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_past_the_limit_loses_its_largest_value() {
        let line = |filler| format!(r#"{{"args":{{"a":"{}"}},"tool":"t"}}"#, "x".repeat(filler));
        let longest = line(MAX_COPY_BYTES - line(0).len());
        assert!(abridged(&longest) == longest);
        assert_eq!(
            abridged(&line(MAX_COPY_BYTES + 1 - line(0).len())),
            r#"{"args":{"left out":"16777197 bytes, which only the replica's own log has"},"tool":"t"}"#
        );
    }
}
