//! Once the chain breaks, works out which line is at fault and what was done to it.

use std::fmt;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::folder::Segment;
use super::line::{Frame, Head, VERSION};
use super::reader::{Line, Reader};

/// The first place where the log is not what was written.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub file: PathBuf,
    pub line: u64,
    pub fault: Fault,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Edited,
    Removed,
    Reordered,
    Inserted,
    MissingSegment,
    UnknownVersion,
    /// The log ends in part of a line, which no writer has sealed yet.
    Torn,
    /// The log ends before a line that a checkpoint or an anchor records.
    Truncated,
    /// The chain holds together, but is not the one that a checkpoint or an anchor records.
    Rewritten,
}

#[derive(Clone, Default)]
pub struct Place {
    pub file: PathBuf,
    pub line: u64,
}

/// A line that does not follow the chain.
pub struct Break {
    place: Place,
    /// `Err` if the line does not match its own hash.
    frame: Result<Frame, Damage>,
}

struct Damage {
    version: Option<u64>,
    claimed: Option<Frame>,
    cause: &'static str,
}

impl Place {
    pub fn of(line: &Line) -> Self {
        Self { file: line.file.to_owned(), line: line.number }
    }

    pub fn problem(&self, fault: Fault, detail: impl Into<String>) -> Problem {
        Problem { file: self.file.clone(), line: self.line, fault, detail: detail.into() }
    }
}

impl Break {
    pub fn at(line: &Line) -> Self {
        let frame = Frame::checked(line.bytes).ok_or_else(|| Damage::of(line.bytes));
        Self { place: Place::of(line), frame }
    }

    /// `last` is the last good line, and `rest` reads on from the one after the break.
    pub fn explain(self, last: Option<(Frame, &Place)>, rest: &mut Reader) -> io::Result<Problem> {
        let head = last.map_or(Head::START, |(frame, _)| frame.head);
        let frame = match &self.frame {
            Ok(frame) => *frame,
            Err(damage) => return damage.explain(&self.place, head, rest),
        };
        let (here, seq, expected) = (&self.place, frame.head.seq, head.next_seq());
        let next = rest.next_line()?.map(|line| Frame::checked(line.bytes));
        let next_follows = |head| next.flatten().is_some_and(|next| next.follows(head));
        if seq > expected && frame.prev != head.hash {
            return self.explain_gap(frame, last, next.flatten(), rest);
        }
        Ok(match last {
            // Two lines claim one place, and the rest of the log goes on from this one.
            Some((rival, place))
                if seq == head.seq
                    && frame.prev == rival.prev
                    && frame.head != head
                    && !next_follows(head) =>
            {
                place.problem(Fault::Inserted, format!("the next line is the real seq {seq}"))
            }
            _ if next_follows(head) || seq < expected && frame.prev != head.hash => {
                here.problem(Fault::Inserted, format!("seq {seq} does not belong here"))
            }
            Some((_, place)) if seq == expected && (next.is_none() || next_follows(frame.head)) => {
                place.problem(Fault::Edited, "the next line records another hash for it")
            }
            _ => here.problem(Fault::Edited, "its seq or prev was changed"),
        })
    }

    /// The line is ahead of its turn: the lines between come later, or are gone.
    fn explain_gap(
        &self,
        frame: Frame,
        last: Option<(Frame, &Place)>,
        next: Option<Frame>,
        rest: &mut Reader,
    ) -> io::Result<Problem> {
        let head = last.map_or(Head::START, |(frame, _)| frame.head);
        let (seq, expected) = (frame.head.seq, head.next_seq());
        let (mut comes_later, mut belongs) = (false, false);
        let mut see = |later: Frame| {
            comes_later |= later.follows(head);
            belongs |= later.head.hash == frame.prev;
        };
        next.into_iter().for_each(&mut see);
        while let Some(line) = rest.next_line()? {
            Frame::claimed(line.bytes).into_iter().for_each(&mut see);
        }
        if comes_later {
            let fault = if belongs { Fault::Reordered } else { Fault::Inserted };
            return Ok(self.place.problem(fault, format!("seq {seq} comes before seq {expected}")));
        }
        let last = last.map(|(_, place)| place);
        let absent = match seq - 1 {
            end if end == expected => format!("seq {expected} is"),
            end => format!("seq {expected} to {end} are"),
        };
        let earlier_file = last.filter(|last| last.file != self.place.file);
        Ok(match earlier_file.map(|last| (last, Segment::named(last.file.clone()))) {
            Some((last, Some(segment))) if segment.last_seq > head.seq => {
                let end = Place { file: segment.path, line: last.line + 1 };
                end.problem(Fault::Removed, format!("{absent} missing after the end of this file"))
            }
            Some(_) => {
                let detail = format!("{absent} in neither this file nor the one before");
                self.place.problem(Fault::MissingSegment, detail)
            }
            None if last.is_none() && rest.has_segments() => {
                let detail = format!("{absent} missing: an older file, or the start of this one");
                self.place.problem(Fault::MissingSegment, detail)
            }
            None => self.place.problem(Fault::Removed, format!("{absent} missing before it")),
        })
    }
}

impl Damage {
    fn of(line: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        struct Claims {
            v: Option<u64>,
        }
        let Claims { v } = serde_json::from_slice(line).unwrap_or_default();
        let cause = if line.starts_with("\u{feff}".as_bytes()) {
            "it begins with a byte-order mark, as an editor may add"
        } else if line.ends_with(b"\r\n") {
            "it ends in CRLF, as after a copy in text mode"
        } else {
            "it does not match its hash"
        };
        Self { version: v, claimed: Frame::claimed(line), cause }
    }

    fn explain(&self, place: &Place, head: Head, rest: &mut Reader) -> io::Result<Problem> {
        if let Some(version) = self.version.filter(|version| *version != VERSION) {
            let detail = format!("it is version {version}, and this program reads {VERSION}");
            return Ok(place.problem(Fault::UnknownVersion, detail));
        }
        // It was added if the chain goes on without it or, at the end, if it claims another place.
        let mut is_extra =
            self.claimed.is_some_and(|it| it.head.seq != head.next_seq() && it.prev != head.hash);
        while let Some(line) = rest.next_line()? {
            if let Some(next) = Frame::checked(line.bytes) {
                is_extra = next.follows(head);
                break;
            }
        }
        Ok(match is_extra {
            true => place.problem(Fault::Inserted, "it is not part of the chain"),
            false => place.problem(Fault::Edited, self.cause),
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Edited => "edited",
            Self::Removed => "removed",
            Self::Reordered => "reordered",
            Self::Inserted => "inserted",
            Self::MissingSegment => "missing segment",
            Self::UnknownVersion => "unknown version",
            Self::Torn => "torn",
            Self::Truncated => "truncated",
            Self::Rewritten => "rewritten",
        })
    }
}
