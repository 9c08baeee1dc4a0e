//! Streams the part of a log that bears on one policy.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use leastwise_core::Call;
use leastwise_core::json::Json;
use leastwise_core::text::shortened;
use serde::Serialize;

use super::PolicyText;
use super::past::{Fields, Past};
use crate::audit::{Line, Reader};

const MAX_NAMED: usize = 100;
const BRIEF_CHARS: usize = 160;

/// Which calls to read.
#[derive(Default)]
pub struct Selection {
    /// One file of a log, or a state folder. By default, the gate's own.
    pub log: Option<PathBuf>,
    pub since: Option<Timestamp>,
}

/// What was passed over.
#[derive(Default, Serialize)]
pub struct Reading {
    /// How many decisions were made under each other policy file.
    pub other_policies: BTreeMap<String, u64>,
    /// The first few.
    pub malformed: Vec<Unreadable>,
    pub malformed_count: u64,
}

#[derive(Serialize)]
pub struct Unreadable {
    pub file: String,
    pub line: u64,
    pub cause: String,
}

/// Enough of a call to know it by, and where it stands in the log.
#[derive(Clone, Serialize)]
pub struct Excerpt {
    pub file: String,
    pub line: u64,
    pub id: String,
    pub tool: String,
    /// The tool and its arguments, cut short.
    pub call: String,
}

#[expect(clippy::large_enum_variant, reason = "matched at once, never stored")]
pub(super) enum Event {
    Call(Past),
    Approval {
        request: String,
        status: String,
    },
    /// The call has an outcome, other than being called off.
    Ran {
        id: String,
    },
    /// A redirect, or a request from the sandbox.
    Hop {
        url: String,
    },
    /// The log does name this policy, so the calls that came before were another's.
    Restart,
}

/// Many policies may share a state folder, and each has its own calls.
struct Sorter {
    own: Option<PathBuf>,
    is_own: BTreeMap<String, bool>,
    /// Until the log names this policy, it may be a draft that is to replace another.
    takes_any: bool,
}

impl Selection {
    /// Where the texts of earlier policies are kept.
    pub(super) fn state(&self, policy: &PolicyText) -> PathBuf {
        match &self.log {
            Some(log) if log.is_dir() => log.clone(),
            Some(log) => log.parent().unwrap_or(log).into(),
            None => policy.places.state.clone(),
        }
    }

    pub(super) fn includes(&self, past: &Past) -> bool {
        self.since.is_none_or(|since| past.facts.now >= since)
    }

    /// `may_be_draft` takes every policy's calls if the log has none of this one's.
    pub(super) fn read(
        &self,
        policy: &PolicyText,
        may_be_draft: bool,
        mut each: impl FnMut(Event, &Line) -> io::Result<()>,
    ) -> io::Result<Reading> {
        let mut reader = match &self.log {
            Some(file) if !file.is_dir() => Reader::of_file(file)?,
            _ => Reader::open(&self.state(policy))?,
        };
        let own = policy.places.policy.canonicalize().ok();
        let mut sorter = Sorter { own, is_own: BTreeMap::new(), takes_any: may_be_draft };
        let mut reading = Reading::default();
        while let Some(line) = reader.next_line()? {
            match parse(line.bytes) {
                Ok(Some((event, None))) => each(event, &line)?,
                Ok(Some((event, Some(file)))) => {
                    let is_own = sorter.is_own(&file);
                    if !is_own {
                        *reading.other_policies.entry(file).or_default() += 1;
                    } else if std::mem::take(&mut sorter.takes_any) {
                        each(Event::Restart, &line)?;
                    }
                    if is_own || sorter.takes_any {
                        each(event, &line)?;
                    }
                }
                Ok(None) => {}
                Err(_) if line.is_torn() && line.bytes.ends_with(b"\n") => {}
                Err(cause) => reading.name(&line, cause),
            }
        }
        if sorter.takes_any {
            reading.other_policies.clear();
        }
        Ok(reading)
    }
}

impl Sorter {
    fn is_own(&mut self, file: &str) -> bool {
        self.is_own.get(file).copied().unwrap_or_else(|| {
            let is_own = Path::new(file).canonicalize().is_ok_and(|file| Some(file) == self.own);
            self.is_own.insert(file.into(), is_own);
            is_own
        })
    }
}

impl Reading {
    fn name(&mut self, line: &Line, cause: String) {
        self.malformed_count += 1;
        if self.malformed.len() < MAX_NAMED {
            let file = line.file.to_string_lossy().into();
            self.malformed.push(Unreadable { file, line: line.number, cause });
        }
    }
}

impl Excerpt {
    pub(super) fn of(past: &Past, line: &Line) -> Self {
        Self {
            file: line.file.file_name().unwrap_or_default().to_string_lossy().into(),
            line: line.number,
            id: past.id.clone(),
            tool: past.call.tool.clone(),
            call: brief(&past.call),
        }
    }
}

pub(super) fn brief(call: &Call) -> String {
    let args = serde_json::to_string(&call.args).unwrap_or_default();
    shortened(&format!("{} {args}", call.tool), BRIEF_CHARS).into_owned()
}

/// A call comes with the policy file that judged it.
fn parse(bytes: &[u8]) -> Result<Option<(Event, Option<String>)>, String> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    if bytes.is_empty() {
        return Ok(None);
    }
    let mut line = match Json::parse(bytes).map_err(|error| error.to_string())? {
        Json::Object(members) => Fields(members),
        other => return Err(format!("it is {}, not an object", other.kind())),
    };
    if line.take("v").as_word() != Some("1") {
        return Err("its 'v' is not a version that this program reads".into());
    }
    let file = line.0.get("policy_file").and_then(Json::as_str).map(Into::into);
    let event = match &*line.required("event")? {
        "decision" => Past::read(line, false)?.map(Event::Call),
        "check" => Past::read(line, true)?.map(Event::Call),
        "approval" => Some(Event::Approval {
            request: line.required("request")?,
            status: line.required("status")?,
        }),
        "outcome" if line.take("outcome").as_str() != Some("cancelled") => {
            line.text("id").map(|id| Event::Ran { id })
        }
        "hop" => line.text("url").map(|url| Event::Hop { url }),
        _ => None,
    };
    Ok(event.map(|event| (event, file)))
}
