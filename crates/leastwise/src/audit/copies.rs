//! Every replica's log, as a shared store holds it.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Mark, Replica, Witness};
use crate::store::Store;

/// Opens nothing until it is used.
#[derive(Clone)]
pub struct Copies {
    pub(crate) store: Arc<Store>,
    pub(crate) gate: String,
}

/// Where a line stands among those of all replicas, which are ordered by their own clocks.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Spot {
    pub time: Timestamp,
    pub replica: Replica,
    pub seq: u64,
}

/// The last line of a chain that the store has seen. It only ever moves along that chain, so a
/// replica whose log was replaced has two.
#[derive(Clone, Debug)]
pub struct Anchor {
    pub spot: Spot,
    pub hash: String,
}

pub struct Copied {
    pub spot: Spot,
    /// The line of the policy that settled it, if that can be quoted. A scan leaves it empty.
    pub rule: String,
    /// Without its line break.
    pub line: String,
}

/// A pass over the copies in order of time.
#[derive(Clone, Default)]
pub struct Scan {
    pub backward: bool,
    /// The last line that was passed.
    pub past: Option<Spot>,
    /// Inclusive.
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
    /// Lines that lack any of these are passed over in the database.
    pub needles: Vec<String>,
}

impl Copies {
    /// Of every replica, oldest first.
    pub fn anchors(&self) -> io::Result<Vec<Anchor>> {
        self.store.anchors(&self.gate).map_err(io::Error::other)
    }

    /// What the log of `replica` must have.
    pub fn marks(&self, replica: Replica) -> io::Result<Vec<Mark>> {
        let own = self.anchors()?.into_iter().filter(|anchor| anchor.spot.replica == replica);
        let mark = |Anchor { spot, hash }| Mark { seq: spot.seq, hash, witness: Witness::Anchor };
        Ok(own.map(mark).collect())
    }

    /// Moves `scan` on by a bounded amount of work, which may find no line. `None` at its end.
    pub fn next(&self, scan: &mut Scan) -> io::Result<Option<Vec<Copied>>> {
        let mut lines = self.store.scan_lines(&self.gate, scan).map_err(io::Error::other)?;
        let Some(last) = lines.last() else { return Ok(None) };
        scan.past = Some(last.spot);
        lines.retain(|copied| !copied.line.is_empty());
        Ok(Some(lines))
    }

    /// Some of the lines that follow `seq` in the chain of `replica`; none at its end.
    pub fn after(&self, replica: Replica, seq: u64) -> io::Result<Vec<Copied>> {
        self.store.lines_after(&self.gate, replica, seq).map_err(io::Error::other)
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.replica, self.seq, self.time.as_microsecond())
    }
}

impl FromStr for Spot {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (replica, rest) = text.split_once('.').ok_or(())?;
        let (seq, time) = rest.split_once('.').ok_or(())?;
        Ok(Self {
            time: Timestamp::from_microsecond(time.parse().map_err(drop)?).map_err(drop)?,
            replica: replica.parse().map_err(drop)?,
            seq: seq.parse().map_err(drop)?,
        })
    }
}
