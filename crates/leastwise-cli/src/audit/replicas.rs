//! `leastwise audit` with a PostgreSQL store: this folder's log, and the copies of the others.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use leastwise::audit::{Anchor, Copied, Copies, Reader, Record, Replica, Scan, Spot};
use serde_json::json;

use super::show::word;
use super::{Printer, stdout_is_closed};
use crate::options::Files;
use crate::warn;

pub const NO_STORE: &str = "that needs a policy with `[store] url`; name it with --policy";
const FOLLOW_PAUSE: Duration = Duration::from_millis(500);

/// `None` unless the policy names a shared store.
pub fn copies(files: &Files, state: &Path) -> anyhow::Result<Option<Copies>> {
    let is_replica = Replica::of(state)?.is_some();
    let copies = match files.open_log() {
        Ok(gate) => gate.log_copies(&gate.policy_unrecorded()),
        Err(error) if is_replica => return Err(error),
        // The log is most wanted when something is broken.
        Err(_) => {
            warn("leastwise: the policy cannot be loaded, so only the state folder is used");
            None
        }
    };
    if copies.is_none() && is_replica {
        warn("leastwise: this is one replica's log; for its anchor and the others, pass --policy");
    }
    Ok(copies)
}

pub fn unreached(error: io::Error) -> io::Error {
    io::Error::other(format!("the store cannot be read: {error}; --local does without it"))
}

pub fn list(
    copies: Option<Copies>,
    state: &Path,
    json: bool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let own = Replica::of(state)?;
    for Anchor { spot, hash } in copies.context(NO_STORE)?.anchors()? {
        let (Spot { time, replica, seq }, is_own) = (spot, Some(spot.replica) == own);
        if json {
            let replica = replica.to_string();
            let anchor = json!({
                "replica": replica, "seq": seq, "hash": hash, "timestamp": time, "own": is_own,
            });
            writeln!(out, "{anchor}")?;
        } else {
            let note = if is_own { "  (this state folder)" } else { "" };
            writeln!(out, "{replica}  {time:.0}  seq {seq}  {}{note}", word(&hash))?;
        }
    }
    Ok(())
}

pub struct Merge {
    copies: Copies,
    own: Option<Replica>,
    /// This folder's log, which is newer and more complete than its copy.
    reader: Option<Reader>,
    only: Option<Replica>,
    /// How far each replica whose copies are wanted had come, or has been followed.
    heads: BTreeMap<Replica, u64>,
}

type Found = (Record, Vec<u8>, Option<Replica>);

impl Merge {
    pub fn new(copies: Copies, state: &Path, only: Option<Replica>) -> io::Result<Self> {
        let reader = only.is_none().then(|| Reader::open(state)).transpose()?;
        let mut merge = Self { copies, own: Replica::of(state)?, reader, only, heads: [].into() };
        merge.heads = merge.anchored().map_err(unreached)?;
        match only.filter(|_| merge.heads.is_empty()) {
            Some(only) => Err(io::Error::other(format!("the store knows no replica {only}"))),
            None => Ok(merge),
        }
    }

    fn anchored(&self) -> io::Result<BTreeMap<Replica, u64>> {
        let mut heads = BTreeMap::new();
        for Anchor { spot: Spot { replica, seq, .. }, .. } in self.copies.anchors()? {
            if self.only.map_or(Some(replica) != self.own, |only| replica == only) {
                heads.entry(replica).and_modify(|head| *head = seq.max(*head)).or_insert(seq);
            }
        }
        Ok(heads)
    }

    pub fn print(
        mut self,
        limit: Option<u64>,
        follow: bool,
        printer: &mut Printer<impl Write>,
    ) -> io::Result<()> {
        let mut scan = printer.filter.scan();
        if let Some(count) = limit {
            scan.past = self.before_last(count, printer).map_err(unreached)?;
            if let Some(reader) = &mut self.reader {
                reader.keep_last(count, |line| printer.wants(line))?;
            }
        }
        self.history(scan, limit, printer)?;
        let mut was_reached = true;
        while follow && !stdout_is_closed() {
            thread::sleep(FOLLOW_PAUSE);
            was_reached = match self.news(printer)? {
                Err(error) if was_reached => {
                    warn(&format!("leastwise: other replicas' lines are delayed: {error}"));
                    false
                }
                news => news.is_ok(),
            };
            if let Some(reader) = &mut self.reader {
                reader.refresh()?;
                printer.rest(reader, self.own)?;
            }
            printer.flush()?;
        }
        Ok(())
    }

    /// Lines that arrive during the search are left for following, so that none is printed twice.
    fn found(&self, copied: Copied, printer: &Printer<impl Write>) -> Option<Found> {
        let Spot { replica, seq, .. } = copied.spot;
        self.heads.get(&replica).filter(|head| seq <= **head)?;
        let record = Record::parse(copied.line.as_bytes())?;
        printer.filter.matches(&record).then(|| (record, copied.line.into(), Some(replica)))
    }

    /// The copy that comes before the last `count` that match, if there is one.
    fn before_last(&self, count: u64, printer: &Printer<impl Write>) -> io::Result<Option<Spot>> {
        let (mut scan, mut left) = (Scan { backward: true, ..printer.filter.scan() }, count);
        while !self.heads.is_empty()
            && let Some(lines) = self.copies.next(&mut scan)?
        {
            for copied in lines {
                if left == 0 {
                    return Ok(Some(copied.spot));
                }
                left -= u64::from(self.found(copied, printer).is_some());
            }
            if left == 0 {
                // Just before the last copy that was passed, which may itself be wanted.
                return Ok(scan.past.map(|spot| Spot { seq: spot.seq.saturating_sub(1), ..spot }));
            }
        }
        Ok(None)
    }

    /// Prints the two logs as one, in order of time.
    fn history(
        &mut self,
        mut scan: Scan,
        limit: Option<u64>,
        printer: &mut Printer<impl Write>,
    ) -> io::Result<()> {
        let (mut own, mut others, mut last) = (None, VecDeque::new(), VecDeque::new());
        let mut has_more = !self.heads.is_empty();
        loop {
            if let (None, Some(reader)) = (&own, &mut self.reader) {
                own = printer.next(reader)?.map(|(record, line)| (record, line, self.own));
            }
            while others.is_empty() && has_more {
                let lines = self.copies.next(&mut scan).map_err(unreached)?;
                has_more = lines.is_some();
                others.extend(lines.into_iter().flatten().filter_map(|it| self.found(it, printer)));
            }
            let is_first = |own: &mut Found| {
                others.front().is_none_or(|other: &Found| own.0.timestamp <= other.0.timestamp)
            };
            let Some(found) = own.take_if(is_first).or_else(|| others.pop_front()) else { break };
            last.push_back(found);
            if last.len() as u64 > limit.unwrap_or(0)
                && let (Some((record, line, replica)), None) = (last.pop_front(), limit)
            {
                printer.line(&record, &line, replica)?;
            }
        }
        last.iter().try_for_each(|(record, line, replica)| printer.line(record, line, *replica))?;
        printer.flush()
    }

    /// Follows each replica by `seq`, as one that was cut off ships old lines late. The inner
    /// error is the store's.
    fn news(&mut self, printer: &mut Printer<impl Write>) -> io::Result<io::Result<()>> {
        let anchored = match self.anchored() {
            Ok(anchored) => anchored,
            Err(error) => return Ok(Err(error)),
        };
        for (replica, end) in anchored {
            let mut seq = self.heads.get(&replica).copied().unwrap_or(0);
            while seq < end {
                let lines = match self.copies.after(replica, seq) {
                    Ok(lines) => lines,
                    Err(error) => return Ok(Err(error)),
                };
                seq = lines.last().map_or(end, |last| last.spot.seq);
                self.heads.insert(replica, seq);
                for copied in lines {
                    if let Some((record, line, replica)) = self.found(copied, printer) {
                        printer.line(&record, &line, replica)?;
                    }
                }
            }
        }
        Ok(Ok(()))
    }
}
