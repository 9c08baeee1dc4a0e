//! Searching the log from its newest line, on behalf of someone who may see only part of it.

mod files;
pub mod shared;
mod sieve;

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::Path;
use std::str::FromStr;
use std::time::Instant;

use jiff::Timestamp;
use leastwise_core::json::Json;
use memchr::{memchr, memrchr};

use super::Spot;
use files::{Files, Position};
use sieve::{Glance, Sieve};

/// How far past a decision its outcome is looked for.
const OUTCOME_REACH: u64 = 4 << 20;

/// Where a line is to be found again.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Place {
    /// In this state folder's files.
    Own(Position),
    Copy(Spot),
}

/// Whose records someone may see.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Sight {
    All,
    Tenant(Option<String>),
    Own { user: String, tenant: Option<String> },
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    Allow,
    Ask,
    Deny,
    /// A person's answer to a request.
    Answer,
}

#[derive(Default)]
pub struct Query {
    /// Words that must all occur, in any case.
    pub text: String,
    pub user: Option<String>,
    pub tool: Option<String>,
    pub kind: Option<Kind>,
    /// Only lines that were written while observing.
    pub observed: bool,
    pub since: Option<Timestamp>,
    /// Starts here instead of at the end, and stops when the page is full.
    pub before: Option<Place>,
    pub page: usize,
}

#[derive(Default)]
pub struct Matches {
    /// Newest first.
    pub places: Vec<Place>,
    /// Where to go on, if older lines do or could match.
    pub next: Option<Place>,
    /// Allows, asks and denies, by the minute since the epoch.
    pub minutes: BTreeMap<i64, [u64; 3]>,
    pub observed: u64,
    /// How far back the search had come when its time ran out.
    pub cut_short_at: Option<Timestamp>,
}

/// One line, and how its call ended if that was found nearby.
pub struct Entry {
    pub line: Json,
    pub outcome: Option<Json>,
    /// The line of the policy that settled it, if that came with a copy.
    pub rule: Option<String>,
}

struct Tally<'q> {
    query: &'q Query,
    sieve: Sieve<'q>,
    matches: Matches,
    /// `query.since`, as the log spells a time.
    since: String,
    /// The last minute that was parsed, as text and as a number.
    minute: ([u8; 16], i64),
}

/// `None` if `query.before` is no place in the log.
pub fn search(
    state: &Path,
    sight: &Sight,
    query: &Query,
    deadline: Instant,
) -> io::Result<Option<Matches>> {
    let mut files = Files::open(state)?;
    let mut current = match query.before {
        None => files.older()?.map(|file| (file.len, file)),
        Some(Place::Copy(_)) => return Ok(None),
        Some(Place::Own(place)) => match files.seek(place)? {
            None => return Ok(None),
            found => found.map(|file| (place.offset, file)),
        },
    };
    let mut tally = Tally::new(sight, query)?;
    let (mut buffer, mut reached) = (Vec::new(), None);
    while let Some((end, file)) = current {
        if end == 0 {
            current = files.older()?.map(|file| (file.len, file));
            continue;
        }
        if reached.is_some() && Instant::now() >= deadline {
            tally.matches.cut_short_at = reached;
            tally.matches.next.get_or_insert(Place::Own(Position { file: file.id, offset: end }));
            break;
        }
        let (start, block) = file.block(end, &mut buffer)?;
        if !tally.block(block, Position { file: file.id, offset: start }) {
            break;
        }
        reached = stamp(block).and_then(|(time, _)| parse_time(time)).or(reached);
        current = Some((start, file));
    }
    Ok(Some(tally.matches))
}

/// The record at `place`, if there is one that `sight` takes in.
pub fn entry(
    state: &Path,
    sight: &Sight,
    place: Place,
    with_outcome: bool,
) -> io::Result<Option<Entry>> {
    let Place::Own(place) = place else { return Ok(None) };
    let Some(file) = Files::open(state)?.seek(place)? else { return Ok(None) };
    let (bytes, later) = file.line(place.offset, if with_outcome { OUTCOME_REACH } else { 0 })?;
    let Some(line) = seen(sight, &bytes)? else { return Ok(None) };
    let start = outcome_start(&line);
    let ends_it = |other: &&[u8]| {
        let event = stamp(other).map(|(_, event)| event).zip(start.as_ref());
        event.is_some_and(|(event, start)| event.starts_with(start.as_bytes()))
    };
    let outcome = later.split(|byte| *byte == b'\n').find(ends_it);
    Ok(Some(Entry { outcome: outcome.and_then(|line| Json::parse(line).ok()), line, rule: None }))
}

/// `None` unless `sight` takes the line in.
fn seen(sight: &Sight, line: &[u8]) -> io::Result<Option<Json>> {
    let anything = Query::default();
    let glance = Sieve::new(sight, &anything).map_err(io::Error::other)?.parse(line);
    Ok(glance.and_then(|_| Json::parse(line).ok()))
}

/// How the outcome of this line's call reads, from the name of its event.
fn outcome_start(line: &Json) -> Option<String> {
    line.get("id").map(|id| format!(r#"outcome","id":{id},"#))
}

impl<'q> Tally<'q> {
    fn new(sight: &'q Sight, query: &'q Query) -> io::Result<Self> {
        Ok(Self {
            query,
            sieve: Sieve::new(sight, query).map_err(io::Error::other)?,
            matches: Matches::default(),
            since: query.since.map(|since| format!("{since:.6}")).unwrap_or_default(),
            minute: Default::default(),
        })
    }

    /// Says whether to go on to older lines.
    fn block(&mut self, mut block: &[u8], start: Position) -> bool {
        // Clocks can be set back, so one old line does not end the search; a block of them does.
        let is_old = |line| stamp(line).is_some_and(|(time, _)| time < self.since.as_bytes());
        if is_old(block) && block.split_inclusive(|byte| *byte == b'\n').all(is_old) {
            return false;
        }
        if !self.sieve.could_match(block) {
            return true;
        }
        while let Some((_, but_last)) = block.split_last() {
            let line;
            (block, line) = block.split_at(memrchr(b'\n', but_last).map_or(0, |at| at + 1));
            let place = Position { offset: start.offset + block.len() as u64, ..start };
            // A torn line, or one that is being written, ends otherwise.
            if line.ends_with(b"\"}\n") && !self.line(line, Place::Own(place)) {
                return false;
            }
        }
        true
    }

    /// Says whether to go on to older lines.
    fn line(&mut self, line: &[u8], place: Place) -> bool {
        if let Some((time, event)) = stamp(line)
            && time >= self.since.as_bytes()
            && let Some(glance) = self.sieve.sift(line, event)
        {
            self.count(time, glance);
            let Matches { places, next, .. } = &mut self.matches;
            if places.len() < self.query.page {
                places.push(place);
            } else if next.is_none() {
                *next = places.last().copied();
                return self.query.before.is_none();
            }
        }
        true
    }

    fn count(&mut self, time: &[u8], glance: Glance) {
        let Some(minute) = time.first_chunk() else { return };
        if *minute != self.minute.0 {
            let Some(time) = parse_time(time) else { return };
            self.minute = (*minute, time.as_second().div_euclid(60));
        }
        self.matches.observed += u64::from(glance.observed);
        if glance.kind != Kind::Answer {
            let counts = self.matches.minutes.entry(self.minute.1).or_default();
            counts.get_mut(glance.kind as usize).into_iter().for_each(|count| *count += 1);
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Own(position) => position.fmt(f),
            Self::Copy(spot) => spot.fmt(f),
        }
    }
}

impl FromStr for Place {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        text.parse().map(Self::Own).or_else(|()| text.parse().map(Self::Copy))
    }
}

impl Kind {
    /// `None` for lines that only repeat a decision, or that concern no call.
    pub fn of(event: &str, decision: Option<&str>, status: Option<&str>) -> Option<Self> {
        match (event, decision, status) {
            ("approval", _, Some("approved" | "rejected")) => Some(Self::Answer),
            ("decision" | "hop" | "check", Some("allow"), _) => Some(Self::Allow),
            ("decision" | "hop" | "check", Some("ask"), _) => Some(Self::Ask),
            ("decision" | "hop" | "check", Some("deny"), _) => Some(Self::Deny),
            _ => None,
        }
    }
}

/// A line's timestamp, and the rest of it from the name of its event. They follow the frame.
fn stamp(line: &[u8]) -> Option<(&[u8], &[u8])> {
    const TO_TIMESTAMP: usize = r#"prev":""#.len() + 64;
    let rest = line.get(memchr(b'p', line)? + TO_TIMESTAMP..)?;
    let rest = rest.strip_prefix(br#"","timestamp":""#)?;
    let (time, rest) = rest.split_at_checked("2030-01-31T09:00:00.000000Z".len())?;
    Some((time, rest.strip_prefix(br#"","event":""#)?))
}

fn parse_time(time: &[u8]) -> Option<Timestamp> {
    str::from_utf8(time).ok()?.parse().ok()
}
