//! Walks the whole chain, and pairs each allowed call with its outcome.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::blame::{Break, Fault, Place, Problem};
use super::folder::LOG;
use super::line::{Frame, Head, Recovery, TornDigest};
use super::marks::{Mark, Marks, Vouched};
use super::reader::{Line, Reader};
use super::record::Record;

/// How many unknown calls, and how many recoveries, a report lists.
const LISTED: usize = 100;

/// How many calls may await an outcome at once. Past it the oldest counts as unknown.
const MAX_OPEN_CALLS: usize = 50_000;

/// The counts describe the lines before the problem.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub whole: bool,
    pub problem: Option<Problem>,
    pub lines: u64,
    /// The last line's `seq` and `hash`.
    pub seq: u64,
    pub hash: String,
    /// `None` if there were none to check against.
    pub checkpoints: Option<Vouched>,
    pub anchors: Option<Vouched>,
    /// Allowed calls with no outcome, and the latest of them.
    pub unknown_count: u64,
    pub unknown: Vec<Unknown>,
    /// Recovery lines, and the latest of them.
    pub recovery_count: u64,
    pub recoveries: Vec<Recovered>,
}

#[derive(Debug, Serialize)]
pub struct Unknown {
    pub seq: u64,
    pub timestamp: Timestamp,
    pub id: String,
    pub tool: String,
}

#[derive(Debug, Serialize)]
pub struct Recovered {
    pub seq: u64,
    /// The length of the unfinished write that the line seals.
    pub torn_bytes: Option<u64>,
    /// The log once reached this seq, and was cut short or replaced under a running writer.
    pub lost_seq: Option<u64>,
}

#[derive(Default)]
struct Walk {
    report: Report,
    last: Option<Frame>,
    last_place: Place,
    marks: Marks,
    /// Torn bytes that the next line must seal, and where they begin.
    torn: Option<(Place, TornDigest)>,
    open_calls: BTreeMap<u64, Unknown>,
    open_ids: HashMap<String, u64>,
}

/// Checks the log in `state`. It may begin at any seq up to `from`, which is 1 unless older files
/// were archived.
pub fn verify(state: &Path, from: u64) -> io::Result<Report> {
    verify_against(state, from, Vec::new())
}

/// Also checks that the log has each line that `marks` record.
pub fn verify_against(state: &Path, from: u64, marks: Vec<Mark>) -> io::Result<Report> {
    let mut reader = Reader::open(state)?;
    let last_place = Place { file: state.join(LOG), line: 0 };
    let mut walk = Walk { marks: Marks::new(marks), last_place, ..Walk::default() };
    let mut problem = walk.run(&mut reader, from)?;
    if problem.is_none() && !reader.has_log() {
        let detail = match walk.last {
            Some(_) => "the file was deleted, or a writer died while rotating it",
            None => "there is no log: it was deleted, or nothing has been recorded here",
        };
        let log = Place { file: state.join(LOG), line: 1 };
        problem = Some(log.problem(Fault::MissingSegment, detail));
    }
    Ok(walk.report(problem))
}

impl Walk {
    fn run(&mut self, reader: &mut Reader, from: u64) -> io::Result<Option<Problem>> {
        while let Some(line) = reader.next_line()? {
            if line.is_torn() {
                let start = || (Place::of(&line), TornDigest::new());
                self.torn.get_or_insert_with(start).1.add(line.bytes);
                continue;
            }
            let frame = Frame::checked(line.bytes).filter(|frame| match self.last {
                Some(last) => frame.follows(last.head),
                None => frame.follows(Head::START) || (2..=from).contains(&frame.head.seq),
            });
            let Some(frame) = frame else {
                // Torn bytes took the place of a line that the chain needs.
                if let Some((place, _)) = &self.torn
                    && Frame::checked(line.bytes).is_some()
                {
                    return Ok(Some(place.problem(Fault::Edited, "it is marked as torn")));
                }
                let last = self.last.map(|frame| (frame, &self.last_place));
                return Break::at(&line).explain(last, reader).map(Some);
            };
            if let Err(problem) = self.accept(&line, frame) {
                return Ok(Some(problem));
            }
        }
        if let Some((fault, detail)) = self.marks.unmet(self.last.map_or(0, |last| last.head.seq)) {
            let end = Place { line: self.last_place.line + 1, ..self.last_place.clone() };
            return Ok(Some(end.problem(fault, detail)));
        }
        let detail = "a write was cut short; the next writer will seal it";
        Ok(self.torn.take().map(|(place, _)| place.problem(Fault::Torn, detail)))
    }

    fn accept(&mut self, line: &Line, frame: Frame) -> Result<(), Problem> {
        let (record, seq) = (Record::parse(line.bytes), frame.head.seq);
        let recovery = match &record {
            Some(record) if record.event == "recovery" => serde_json::from_slice(line.bytes).ok(),
            _ => None,
        };
        self.check_seal(line, recovery.as_ref())?;
        let rewritten = |detail| Place::of(line).problem(Fault::Rewritten, detail);
        self.marks.pass(frame).map_err(rewritten)?;
        if let Some(Recovery { torn, lost }) = recovery {
            self.report.recovery_count += 1;
            if self.report.recoveries.len() == LISTED {
                self.report.recoveries.remove(0);
            }
            let (torn_bytes, lost_seq) = (torn.map(|torn| torn.bytes), lost.map(|lost| lost.seq));
            self.report.recoveries.push(Recovered { seq, torn_bytes, lost_seq });
        }
        if let Some(record) = record {
            self.pair(seq, record);
        }
        self.report.lines += 1;
        self.last = Some(frame);
        self.last_place.line = line.number;
        line.file.clone_into(&mut self.last_place.file);
        Ok(())
    }

    fn check_seal(&mut self, line: &Line, recovery: Option<&Recovery>) -> Result<(), Problem> {
        let found = self.torn.take().map(|(place, digest)| (place, digest.finish()));
        match (found, recovery.and_then(|recovery| recovery.torn.as_ref())) {
            (Some((place, found)), Some(sealed)) if found != *sealed => {
                Err(place.problem(Fault::Edited, "these are not the torn bytes that were sealed"))
            }
            (Some((place, _)), None) => {
                Err(place.problem(Fault::Inserted, "no recovery line seals it"))
            }
            (None, Some(_)) => {
                let detail = "the torn bytes that it seals are missing";
                Err(Place::of(line).problem(Fault::Removed, detail))
            }
            _ => Ok(()),
        }
    }

    fn pair(&mut self, seq: u64, record: Record) {
        let Record { event, id: Some(id), timestamp, tool, decision, .. } = record else { return };
        if event == "outcome" {
            self.open_ids.remove(&id).and_then(|seq| self.open_calls.remove(&seq));
        } else if event == "decision" && decision.as_deref() == Some("allow") {
            self.open_ids.insert(id.clone(), seq);
            let call = Unknown { seq, timestamp, id, tool: tool.unwrap_or_default() };
            self.open_calls.insert(seq, call);
            if self.open_calls.len() > MAX_OPEN_CALLS
                && let Some((_, oldest)) = self.open_calls.pop_first()
            {
                self.open_ids.remove(&oldest.id);
                self.report.unknown_count += 1;
            }
        }
    }

    fn report(self, problem: Option<Problem>) -> Report {
        let head = self.last.map_or(Head::START, |frame| frame.head);
        let open = self.open_calls.len();
        Report {
            whole: problem.is_none(),
            problem,
            seq: head.seq,
            hash: head.hash.to_string(),
            checkpoints: self.marks.checkpoints,
            anchors: self.marks.anchors,
            unknown_count: self.report.unknown_count + open as u64,
            unknown: self.open_calls.into_values().skip(open.saturating_sub(LISTED)).collect(),
            ..self.report
        }
    }
}
