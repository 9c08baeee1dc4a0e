//! If the model is tricked, what is the worst that it can do? And what does a change newly grant?
//!
//! Both are worked out from the rules. Each claim is then tried as a call, which is only judged.

mod against;
mod answers;
mod bounds;
mod draft;
mod flags;
mod flow;
mod line;
mod names;
mod probe;
mod reach;
mod stops;
mod subject;
mod verdict;

use std::path::Path;

use serde::Serialize;

pub use against::{Change, Changes, Flip, against};
pub use line::{Line, Witness, escaped, spans};

use crate::json::Json;
use crate::policy::{Host, Layers};
use crate::text::visible;
use crate::{Call, Decision, Disk, Policy, Principal};
use line::listed;
use subject::{Place, Subject};

/// Of the JSON forms.
const VERSION: u32 = 1;

pub const QUESTIONS: [&str; 6] = [
    "Who can cause it?",
    "What can it touch?",
    "Whose permissions?",
    "Can it be undone?",
    "Blast radius?",
    "What stops it?",
];

/// The judging code, which lies above this crate. Nothing here may run a tool or write a record.
pub trait Court {
    /// What `check` answers.
    fn check(&self, policy: &Policy, call: &Call) -> Decision;

    /// The id and fields of a record of this kind that a witness may name.
    fn record(
        &self,
        policy: &Policy,
        kind: &str,
        fits: &dyn Fn(&Json) -> bool,
    ) -> Option<(String, Json)>;

    /// Who will read the report, if they may learn only of their own records.
    fn reader(&self) -> Option<&Principal>;

    /// The same policy as another front door loads it.
    fn reload(&self, policy: &Policy, layers: Layers) -> Option<Policy>;

    /// `text` with what looks like a credential masked.
    fn mask(&self, text: &str) -> String;

    fn disk(&self) -> &dyn Disk;
}

/// Every text in it is on one line, with nothing invisible.
#[derive(Serialize)]
pub struct Report {
    pub v: u32,
    pub policy: String,
    /// The coding agent whose tools these are.
    pub host: Option<&'static str>,
    /// No tool is not ready.
    pub ready: bool,
    pub summary: String,
    /// Empty if the policy has none.
    pub profiles: Vec<String>,
    /// One for each tool in each profile, the worst first.
    pub tools: Vec<Assessment>,
    pub flags: Vec<Flag>,
    /// What cannot be told from the policy, beyond what each tool says.
    pub unknown: Vec<Line>,
}

#[derive(Serialize)]
pub struct Assessment {
    pub tool: String,
    pub profile: Option<String>,
    pub status: Status,
    /// Why it is not ready, or not known to be.
    pub why: Vec<Line>,
    pub who: Vec<Line>,
    pub reach: Vec<Line>,
    pub permissions: Vec<Line>,
    pub undo: Vec<Line>,
    pub blast_radius: Vec<Line>,
    pub stopped_by: Vec<Line>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    NotReady,
    Unknown,
    Ready,
}

/// Something to look at, which by itself fails nothing.
#[derive(Serialize)]
pub struct Flag {
    pub kind: &'static str,
    pub title: &'static str,
    #[serde(flatten)]
    pub line: Line,
}

/// A tool, with the profiles in which its answers are the same.
pub struct Card<'a> {
    pub assessment: &'a Assessment,
    pub profiles: Vec<&'a str>,
}

/// A tool, and for each profile the index of its card, if the profile has the tool.
pub struct Row<'a> {
    pub tool: &'a str,
    pub cells: Vec<Option<(Status, usize)>>,
}

pub fn report(policy: &Policy, court: &dyn Court) -> Report {
    // A policy with no tools of its own is written for a coding agent's.
    let is_for_hooks = policy.is_for_hooks()
        && policy.standalone_servers().all(|_| policy.rules.run.allow.is_some())
        && !policy.stated().is_empty();
    let layers = Layers { host: Some(Host::ClaudeCode), ..policy.layers.clone() };
    let hosted = is_for_hooks.then(|| court.reload(policy, layers)).flatten();
    let apart = standalone(policy, court);
    let policy = hosted.as_ref().unwrap_or(policy);

    let places: Vec<Place> = std::iter::once(policy).chain(&apart).flat_map(Place::all).collect();
    let subjects: Vec<Subject> = places.iter().map(|place| Subject::new(place, court)).collect();
    let mut tools: Vec<Assessment> =
        subjects.iter().map(|one| answers::assess(one, &subjects)).collect();
    tools.sort_by(|a, b| (a.status, &a.tool).cmp(&(b.status, &b.tool)));
    Report {
        v: VERSION,
        policy: file_name(&policy.places.policy),
        host: policy.layers.host.map(Host::name),
        ready: tools.iter().all(|tool| tool.status != Status::NotReady),
        summary: summary(&tools),
        profiles: policy.profiles.keys().map(|name| visible(name).into()).collect(),
        tools,
        flags: flags::raise(&subjects),
        unknown: flags::unknowns(policy),
    }
}

/// The policy as each standalone server's own gateway has it.
fn standalone(policy: &Policy, court: &dyn Court) -> Vec<Policy> {
    let servers = policy.standalone_servers().filter(|_| policy.layers.host.is_none());
    let layers =
        servers.map(|one| Layers { server: Some(one.name.clone()), ..policy.layers.clone() });
    layers.filter_map(|layers| court.reload(policy, layers)).collect()
}

fn summary(tools: &[Assessment]) -> String {
    let mut worst = std::collections::BTreeMap::new();
    for tool in tools {
        worst.entry(&tool.tool).or_insert(tool.status);
    }
    let count = |status: Status| match worst.values().filter(|own| **own == status).count() {
        0 => None,
        1 => Some(format!("1 tool is {}", status.name())),
        count => Some(format!("{count} tools are {}", status.name())),
    };
    let counts: Vec<String> =
        [Status::NotReady, Status::Unknown, Status::Ready].into_iter().filter_map(count).collect();
    if counts.is_empty() { "no tool is declared".into() } else { counts.join(", ") }
}

fn file_name(path: &Path) -> String {
    visible(&path.file_name().unwrap_or_default().to_string_lossy()).into()
}

impl Report {
    pub fn cards(&self) -> Vec<Card<'_>> {
        let mut cards: Vec<Card> = Vec::new();
        for assessment in &self.tools {
            let mut same_tool =
                cards.iter_mut().rev().take_while(|c| c.assessment.tool == assessment.tool);
            match same_tool.find(|card| card.assessment.reads_like(assessment)) {
                Some(card) => card.profiles.extend(assessment.profile.as_deref()),
                None => cards.push(Card {
                    assessment,
                    profiles: assessment.profile.as_deref().into_iter().collect(),
                }),
            }
        }
        cards
    }

    /// With no profiles, each row has one cell.
    pub fn matrix(&self) -> Vec<Row<'_>> {
        let mut rows = std::collections::BTreeMap::new();
        for (index, Card { assessment, profiles }) in self.cards().into_iter().enumerate() {
            let width = self.profiles.len().max(1);
            let cells = rows.entry(assessment.tool.as_str()).or_insert_with(|| vec![None; width]);
            for (column, cell) in cells.iter_mut().enumerate() {
                if self.profiles.get(column).is_none_or(|name| profiles.contains(&name.as_str())) {
                    cell.get_or_insert((assessment.status, index));
                }
            }
        }
        rows.into_iter().map(|(tool, cells)| Row { tool, cells }).collect()
    }

    /// Which policy it is about, and the summary.
    pub fn headline(&self) -> String {
        let host = self.host.map(|host| format!(", as the hook of {host}")).unwrap_or_default();
        format!("{}{host}: {}", self.policy, self.summary)
    }

    /// How to try a witness.
    pub fn check_command(&self) -> String {
        check_command(self.host)
    }
}

fn check_command(host: Option<&str>) -> String {
    host.map_or("leastwise check".into(), |host| format!("leastwise check --host {host}"))
}

impl Card<'_> {
    /// ` in a and b`, or nothing if there are no profiles.
    pub fn place(&self) -> String {
        let names = listed(&self.profiles);
        if self.profiles.is_empty() { names } else { format!(" in {names}") }
    }
}

impl Assessment {
    /// Each of the [`QUESTIONS`] with its answer.
    pub fn answers(&self) -> impl Iterator<Item = (&'static str, &[Line])> {
        let Self { who, reach, permissions, undo, blast_radius, stopped_by, .. } = self;
        let answers = [who, reach, permissions, undo, blast_radius, stopped_by];
        QUESTIONS.into_iter().zip(answers.map(Vec::as_slice))
    }

    fn reads_like(&self, other: &Self) -> bool {
        let words = |one: &Self| -> Vec<String> {
            let lines = one.answers().flat_map(|(_, lines)| lines).chain(&one.why);
            lines.map(|line| format!("{}{:?}", line.sentence(), line.no_witness)).collect()
        };
        self.status == other.status && words(self) == words(other)
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::NotReady => "not ready",
            Self::Unknown => "unknown",
            Self::Ready => "ready",
        }
    }
}
