//! Calls with the answers that they should get. `docs/testing.md` describes the format.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use leastwise_core::json::{Json, Object};
use leastwise_core::policy::Stated;
use leastwise_core::text::{nearest, quote};
use leastwise_core::{
    Call, Caller, Code, Decision, MAX_CALL_BYTES, RealDisk, Verdict, analyse_traced,
};
use serde::Serialize;

use super::coverage::Coverage;
use super::history::brief;
use crate::Gate;

const FIELDS: [&str; 9] =
    ["tool", "args", "principal", "profile", "cwd", "expect", "reason", "hides", "name"];

#[derive(Serialize)]
pub struct Report {
    pub suites: Vec<Suite>,
    /// The rules and tools that no case reached.
    pub unreached: Vec<Stated>,
}

#[derive(Serialize)]
pub struct Suite {
    pub file: String,
    pub cases: Vec<Case>,
}

#[derive(Serialize)]
pub struct Case {
    pub line: u64,
    /// Its own, or else its tool and arguments.
    pub name: String,
    pub status: Status,
    /// What is wrong, unless it passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub got: Option<Decision>,
}

#[derive(Clone, Copy, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Missed,
    Malformed,
}

struct Expectation {
    /// As written.
    word: String,
    verdicts: &'static [Verdict],
    reason: Option<String>,
    hides: Option<String>,
}

/// Judges each case as [`Gate::check`] does. `caller` stands in where a case names none.
pub fn run(gate: &Gate, caller: &Caller, files: &[PathBuf]) -> io::Result<Report> {
    let mut runner = Runner { gate, caller, coverage: Coverage::default() };
    let suites = files.iter().map(|file| runner.suite(file)).collect::<io::Result<_>>()?;
    Ok(Report { suites, unreached: runner.coverage.unreached(&gate.policy_unrecorded()) })
}

impl Report {
    pub fn count(&self, status: Status) -> usize {
        self.suites.iter().map(|suite| suite.count(status)).sum()
    }
}

impl Suite {
    pub fn count(&self, status: Status) -> usize {
        self.cases.iter().filter(|case| case.status == status).count()
    }
}

struct Runner<'a> {
    gate: &'a Gate,
    caller: &'a Caller,
    coverage: Coverage,
}

impl Runner<'_> {
    fn suite(&mut self, file: &Path) -> io::Result<Suite> {
        let mut input = BufReader::new(fs_err::File::open(file)?);
        let (mut cases, mut bytes) = (Vec::new(), Vec::new());
        for line in 1.. {
            bytes.clear();
            if input.by_ref().take(MAX_CALL_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            if bytes.len() > MAX_CALL_BYTES && !bytes.ends_with(b"\n") {
                input.skip_until(b'\n')?;
                let cause = format!("it is larger than {} MiB", MAX_CALL_BYTES >> 20);
                cases.push(Case::malformed(line, cause));
            } else if !text.is_empty() {
                cases.push(self.case(line, text).unwrap_or_else(|why| Case::malformed(line, why)));
            }
        }
        if cases.is_empty() {
            cases.push(Case::malformed(1, "the file holds no case".into()));
        }
        Ok(Suite { file: file.to_string_lossy().into(), cases })
    }

    fn case(&mut self, line: u64, text: &[u8]) -> Result<Case, String> {
        let policy = self.gate.policy_unrecorded();
        let text = str::from_utf8(text).map_err(|_| "it is not UTF-8; save it in that encoding")?;
        let root = Json::from(&*policy.root().to_string_lossy()).to_string();
        let text = text.replace("@ROOT@", root.get(1..root.len() - 1).unwrap_or_default());
        let mut fields = match Json::parse(text).map_err(|error| error.to_string())? {
            Json::Object(fields) => fields,
            other => return Err(format!("a case must be an object, not {}", other.kind())),
        };
        // A misspelt field would be denied, and so pass every case that expects a deny.
        if let Some((stray, _)) = fields.iter().find(|(name, _)| !FIELDS.contains(name)) {
            let hint = nearest(stray, FIELDS).map(|near| format!("; did you mean '{near}'?"));
            return Err(format!(
                "a case has no field {}{}",
                quote(stray),
                hint.unwrap_or_default()
            ));
        }
        let expectation = Expectation::take(&mut fields)?;
        let name = take_text(&mut fields, "name")?;
        let call = Call::parse(Json::from(fields).to_string().as_bytes(), self.caller)?;

        let decision = self.gate.check(&call);
        if decision.code != Code::Expired {
            self.coverage.add(&analyse_traced(&policy, &call, &RealDisk).1);
        }
        let message = expectation.miss(&decision);
        Ok(Case {
            line,
            name: name.unwrap_or_else(|| brief(&call)),
            status: if message.is_some() { Status::Missed } else { Status::Passed },
            got: message.is_some().then_some(decision),
            message,
        })
    }
}

impl Case {
    fn malformed(line: u64, cause: String) -> Self {
        let name = "malformed case".into();
        Self { line, name, status: Status::Malformed, message: Some(cause), got: None }
    }
}

impl Expectation {
    fn take(fields: &mut Object) -> Result<Self, String> {
        let word = take_text(fields, "expect")?.unwrap_or_default();
        let verdicts: &[_] = match &*word {
            "allow" => &[Verdict::Allow],
            "ask" => &[Verdict::Ask],
            "deny" => &[Verdict::Deny],
            "stop" => &[Verdict::Ask, Verdict::Deny],
            _ => return Err("a case needs 'expect': allow, ask, deny or stop".into()),
        };
        let (reason, hides) = (take_text(fields, "reason")?, take_text(fields, "hides")?);
        Ok(Self { word, verdicts, reason, hides })
    }

    fn miss(&self, got: &Decision) -> Option<String> {
        let is_there = |text: &&String| got.reason.contains(*text);
        let fault = if !self.verdicts.contains(&got.verdict) {
            format!("expected {}", self.word)
        } else if let Some(text) = self.reason.as_ref().filter(|text| !is_there(text)) {
            format!("expected {} in the reason", quote(text))
        } else {
            format!("expected no {} in the reason", quote(self.hides.as_ref().filter(is_there)?))
        };
        let rule = got.rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
        Some(format!("{fault}, got {}: {}{rule}", got.verdict, got.reason))
    }
}

fn take_text(fields: &mut Object, name: &str) -> Result<Option<String>, String> {
    match fields.remove(name) {
        None | Some(Json::Null) => Ok(None),
        Some(Json::String(text)) => Ok(Some(text)),
        Some(other) => Err(format!("'{name}' must be a string, not {}", other.kind())),
    }
}
