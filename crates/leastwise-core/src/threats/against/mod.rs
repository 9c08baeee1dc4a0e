//! What one policy grants that another did not.
//!
//! Whether a change widens is settled by comparing the two, and doubt counts as widening. Calls
//! are tried only to show it, so a missing witness never hides a change.

mod args;
mod files;
mod rules;
mod settings;
mod tools;

use std::collections::HashSet;

use serde::Serialize;

use super::probe::Aim;
use super::subject::{Place, Subject};
use super::{Court, Line, VERSION, Witness, check_command, file_name};
use crate::policy::{Host, Layers, only_narrows};
use crate::{Policy, Verdict};

/// Calls that are tried for one change, at one front door.
const MAX_TRIES: usize = 400;
/// Further changes are listed without a witness.
const MAX_WITNESSED: usize = 200;

#[derive(Serialize)]
pub struct Changes {
    pub v: u32,
    pub policy: String,
    pub against: String,
    pub wider: bool,
    pub summary: String,
    pub changes: Vec<Change>,
    /// What was not compared.
    pub unknown: Vec<Line>,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub line: Line,
    /// False for an `ask` on what was allowed, which also asks about its other spellings.
    pub widens: bool,
    /// What each policy answers to the witness.
    #[serde(flatten)]
    pub flip: Option<Flip>,
}

#[derive(Serialize)]
pub struct Flip {
    pub was: Verdict,
    pub now: Verdict,
    /// The command that takes the witness.
    pub check: String,
}

/// A change, with where and how to look for a call that shows it.
struct Finding {
    line: Line,
    widens: bool,
    scope: Scope,
    aims: Vec<Aim>,
}

#[derive(Clone, Default)]
struct Scope {
    profile: Option<String>,
    server: Option<String>,
    /// A name or a glob.
    tool: Option<String>,
}

/// Both policies, as one front door loads them.
#[derive(Clone, Copy)]
struct Pair<'a> {
    old: &'a Policy,
    new: &'a Policy,
    /// Whether the old one reads as a project's file, whose rules hold back another's grants.
    may_narrow: bool,
}

pub fn against(old: &Policy, new: &Policy, court: &dyn Court) -> Changes {
    let hosts = Host::ALL.map(|host| Layers { host: Some(host), ..new.layers.clone() });
    let apart = new
        .standalone_servers()
        .map(|one| Layers { server: Some(one.name.clone()), ..new.layers.clone() });
    let reload = |layers: Layers| court.reload(old, layers.clone()).zip(court.reload(new, layers));
    let reloaded: Vec<(Policy, Policy)> =
        hosts.into_iter().chain(apart).filter_map(reload).collect();
    let plain = Pair::of(old, new);
    let pairs: Vec<Pair> = std::iter::once(plain)
        .chain(reloaded.iter().map(|(old, new)| Pair::of(old, new)))
        .collect();

    let mut findings = rules::shared(plain);
    findings.extend(pairs.iter().flat_map(|pair| tools::compare(*pair)));
    findings.extend(settings::compare(plain, court));
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.line.text.clone()));
    findings.sort_by_key(|finding| !finding.widens);

    // What the new policy no longer describes is best tried as the old one did.
    let places: Vec<Vec<Place>> = (pairs.iter().filter(|pair| pair.new.layers.server.is_none()))
        .map(|pair| [pair.new, pair.old].into_iter().flat_map(Place::all).collect())
        .collect();
    let subjects: Vec<Vec<Subject>> = places
        .iter()
        .map(|places| places.iter().map(|place| Subject::new(place, court)).collect())
        .collect();
    let witness = |finding: &Finding| {
        pairs.iter().zip(&subjects).find_map(|(pair, all)| pair.flip(finding, all))
    };
    let exposed =
        files::unprotected(plain).into_iter().filter(|finding| witness(finding).is_some());
    let change = |(index, finding): (usize, Finding)| {
        let (found, flip) = (index < MAX_WITNESSED).then(|| witness(&finding)).flatten().unzip();
        let line = match finding.aims.is_empty() {
            true => finding.line,
            false => {
                finding.line.shown_by(found.ok_or("none of the calls that were tried shows it"))
            }
        };
        Change { line, widens: finding.widens, flip }
    };
    let changes: Vec<Change> = exposed.chain(findings).enumerate().map(change).collect();

    let (policy, against) = (file_name(&new.places.policy), file_name(&old.places.policy));
    let count = changes.iter().filter(|change| change.widens).count();
    let summary = match count {
        0 if changes.is_empty() => format!("{policy} is no wider than {against}"),
        0 => {
            format!("{policy} allows nothing that {against} did not, but asks about a little more")
        }
        1 => format!("{policy} is wider than {against} in 1 way"),
        _ => format!("{policy} is wider than {against} in {count} ways"),
    };
    let unknown = files::uncompared(plain, court);
    Changes { v: VERSION, policy, against, wider: count > 0, summary, changes, unknown }
}

impl<'a> Pair<'a> {
    fn of(old: &'a Policy, new: &'a Policy) -> Self {
        let may_narrow = old.otherwise == Verdict::Deny
            && old.parts().first().is_some_and(|own| only_narrows(&own.text));
        Self { old, new, may_narrow }
    }

    /// A call that the new policy answers more kindly, and if possible allows.
    fn flip(self, finding: &Finding, subjects: &[Subject]) -> Option<(Witness, Flip)> {
        let within: Vec<&Subject> =
            subjects.iter().filter(|subject| finding.scope.holds(subject)).collect();
        let calls = finding.aims.iter().flat_map(|aim| {
            within
                .iter()
                .flat_map(move |one| one.calls(aim).into_iter().map(|call| (one.court, call)))
        });
        let mut asked = None;
        for (court, call) in calls.take(MAX_TRIES) {
            let now = court.check(self.new, &call).verdict;
            if now == Verdict::Deny || (now == Verdict::Ask && asked.is_some()) {
                continue;
            }
            let was = court.check(self.old, &call).verdict;
            if now < was {
                let check = check_command(self.new.layers.host.map(Host::name));
                asked = Some((Witness::of(&call), Flip { was, now, check }));
                if now == Verdict::Allow {
                    break;
                }
            }
        }
        asked
    }
}

impl Scope {
    fn of_tool(server: Option<&str>, tool: &str) -> Self {
        Self { profile: None, server: server.map(Into::into), tool: Some(tool.into()) }
    }

    fn holds(&self, subject: &Subject) -> bool {
        let server = subject.tool.server.map(|server| &server.name);
        self.profile.as_deref().is_none_or(|name| subject.profile == Some(name))
            && self.server.as_ref().is_none_or(|name| server == Some(name))
            && self
                .tool
                .as_ref()
                .is_none_or(|name| wildmatch::WildMatch::new(name).matches(subject.tool.name))
    }

    fn finds(&self, line: Line, aims: Vec<Aim>) -> Finding {
        Finding { line, widens: true, scope: self.clone(), aims }
    }
}

impl From<Line> for Finding {
    fn from(line: Line) -> Self {
        Scope::default().finds(line, Vec::new())
    }
}

impl Flip {
    /// `denied before, now allowed`
    pub fn words(&self) -> String {
        let word = |verdict| match verdict {
            Verdict::Allow => "allowed",
            Verdict::Ask => "asked about",
            Verdict::Deny => "denied",
        };
        format!("{} before, now {}", word(self.was), word(self.now))
    }
}
