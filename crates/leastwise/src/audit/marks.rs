//! Holding the chain to what was recorded of it elsewhere.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;

use super::blame::Fault;
use super::line::Frame;

/// That the line `seq` had this hash, and so that all before it were as they are.
#[derive(Clone, Debug)]
pub struct Mark {
    pub seq: u64,
    pub hash: String,
    pub witness: Witness,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Witness {
    Checkpoint,
    Anchor,
}

/// What came of the marks of one kind.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Vouched {
    pub matched: u64,
    /// The latest that matched. Later lines have only the chain.
    pub seq: u64,
    /// Those of lines in archived files, which say nothing of the lines that remain.
    pub archived: u64,
}

#[derive(Default)]
pub(super) struct Marks {
    /// The next one is last.
    ahead: Vec<Mark>,
    pub checkpoints: Option<Vouched>,
    pub anchors: Option<Vouched>,
}

impl Marks {
    pub fn new(mut ahead: Vec<Mark>) -> Self {
        ahead.sort_by_key(|mark| Reverse(mark.seq));
        let of = |witness| ahead.iter().any(|mark| mark.witness == witness).then(Vouched::default);
        Self { checkpoints: of(Witness::Checkpoint), anchors: of(Witness::Anchor), ahead }
    }

    /// Takes each line of a whole chain in turn. The error says how it was rewritten.
    pub fn pass(&mut self, frame: Frame) -> Result<(), String> {
        let here = frame.head.seq;
        while let Some(Mark { seq, hash, witness }) = self.ahead.pop_if(|mark| mark.seq <= here) {
            let found = match here - seq {
                0 => Some(frame.head.hash),
                1 => Some(frame.prev),
                _ => None,
            };
            if found.is_some_and(|found| found.to_string() != hash) {
                let matched = [self.checkpoints, self.anchors].into_iter().flatten();
                let after = match matched.map(|it| it.seq).filter(|good| *good < seq).max() {
                    None | Some(0) => String::new(),
                    Some(good) => format!(", and after seq {good}"),
                };
                return Err(format!(
                    "{witness} records another hash for seq {seq}; the change is there or before{after}"
                ));
            }
            let vouched = match witness {
                Witness::Checkpoint => self.checkpoints.get_or_insert_default(),
                Witness::Anchor => self.anchors.get_or_insert_default(),
            };
            match seq == here {
                true => (vouched.matched, vouched.seq) = (vouched.matched + 1, seq),
                false => vouched.archived += 1,
            }
        }
        Ok(())
    }

    /// What is wrong with a log that ends at `end`.
    pub fn unmet(&self, end: u64) -> Option<(Fault, String)> {
        if let Some(Mark { seq, witness, .. }) = self.ahead.first() {
            let detail = format!("the log ends at seq {end}, and {witness} records seq {seq}");
            return Some((Fault::Truncated, detail));
        }
        // Taking away the old files must not be a way around the marks.
        let kinds = [("checkpoint", self.checkpoints), ("anchor", self.anchors)];
        let (kind, _) = kinds.into_iter().find(|(_, it)| it.is_some_and(|it| it.matched == 0))?;
        let detail =
            format!("every {kind} is of an archived line, so none vouches for what remains");
        Some((Fault::MissingSegment, detail))
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Checkpoint => "a checkpoint",
            Self::Anchor => "the store's anchor",
        })
    }
}
