//! The answers to the first five questions.

use super::probe::Aim;
use super::reach::{Grant, Reach, doing};
use super::subject::Subject;
use super::{Assessment, Line, listed};
use crate::budget::Budget;
use crate::policy::{Transport, Undo};
use crate::rules::Label;
use crate::{Builtin, Runner, Verb, Verdict};

pub(super) fn assess(subject: &Subject, all: &[Subject]) -> Assessment {
    let (status, why) = subject.verdict();
    Assessment {
        tool: subject.title(),
        profile: subject.profile.map(|name| Line::new(name).text),
        status,
        why: why.into_iter().map(Line::capitalised).collect(),
        who: vec![subject.who(all)],
        reach: subject.touches(),
        permissions: subject.permissions(),
        undo: vec![subject.undoing()],
        blast_radius: subject.blast_radius(),
        stopped_by: subject.stops(),
    }
}

pub(super) fn code(text: &str) -> String {
    format!("`{text}`")
}

pub(super) fn rate(budget: &Budget) -> String {
    format!("{}/{}", budget.limit, budget.period)
}

pub(super) fn patterns(labels: &[Label]) -> String {
    listed(labels.iter().map(|label| code(&label.text)))
}

impl Subject<'_> {
    /// Whether its results can hold text that someone else wrote.
    pub fn brings_text(&self) -> bool {
        [Verb::Fetch, Verb::Read, Verb::Query].into_iter().any(|verb| self.can(verb))
            || (self.only_reads() && !self.is_shut())
            || self.is_glob()
    }

    fn who(&self, all: &[Subject]) -> Line {
        if let Some(origin) = self.confirm() {
            return Line::new("Only a person who approves the call; anyone can make the agent ask")
                .at([origin]);
        }
        if self.is_shut() {
            let asks = self.policy.otherwise == Verdict::Ask
                || self.reach.iter().any(|reach| !reach.asked.is_empty());
            return Line::new(if asks {
                "Only a person who approves the call"
            } else {
                "Nobody: no rule allows what it needs"
            });
        }
        let sources =
            all.iter().filter(|other| other.profile == self.profile && other.brings_text());
        let sources = listed(sources.map(|other| code(&other.title())));
        let route = if sources.is_empty() { sources } else { format!(", as through {sources}") };
        Line::new(format!("Anyone who can put text before the agent{route}"))
    }

    fn touches(&self) -> Vec<Line> {
        let mut lines: Vec<Line> = self.open().map(granted).collect();
        let closed = self.reach.iter().filter(|reach| reach.allowed.is_empty());
        let closed = listed(closed.map(|reach| code(reach.verb.name())));
        if !closed.is_empty() {
            lines.push(Line::new(format!("Nothing is allowed unasked under {closed}")));
        }
        for arg in &self.args {
            let Some((kind, record)) =
                arg.record.as_ref().and_then(|kind| Some((kind, self.policy.record(kind)?)))
            else {
                continue;
            };
            let owner = if record.user.is_some() { "the user" } else { "the user's tenant" };
            lines.push(Line::new(format!("Any {kind} of {owner}")).at([&arg.origin]));
        }
        if !self.opaque().is_empty() {
            let programs = listed(self.opaque().iter().map(|(command, _)| code(command)));
            lines.push(Line::unknown(format!("what {programs} will do once started")));
        }
        if self.is_sandboxed() && (!self.opaque().is_empty() || self.tool.server.is_some()) {
            lines.extend(self.sandbox_grants());
        }
        if self.takes_anything() {
            lines.push(Line::unknown("it takes any arguments").at(self.origins()));
        } else if lines.is_empty() && self.is_shipped() {
            lines.push(Line::new("Nothing that the model chooses"));
        } else if lines.is_empty() {
            lines.push(
                Line::unknown("no argument has a type that says what it touches")
                    .at(self.origins()),
            );
        }
        lines
    }

    pub fn open(&self) -> impl Iterator<Item = &Reach> {
        self.reach.iter().filter(|reach| !reach.allowed.is_empty())
    }

    fn sandbox_grants(&self) -> Vec<Line> {
        let sandbox = &self.policy.sandbox;
        let mut lines = Vec::new();
        for (verb, mut labels) in [
            (
                "read",
                sandbox
                    .read
                    .allow
                    .iter()
                    .flat_map(|l| l.rules())
                    .map(|r| r.label.clone())
                    .collect::<Vec<_>>(),
            ),
            (
                "write",
                sandbox
                    .write
                    .allow
                    .iter()
                    .flat_map(|l| l.rules())
                    .map(|r| r.label.clone())
                    .collect(),
            ),
            (
                "fetch",
                sandbox
                    .fetch
                    .allow
                    .iter()
                    .flat_map(|l| l.rules())
                    .map(|r| r.label.clone())
                    .collect(),
            ),
        ] {
            let groups = sandbox
                .groups
                .iter()
                .filter(|(_, writes)| verb == if *writes { "write" } else { "read" });
            labels.extend(groups.map(|(group, _)| Label {
                origin: "".into(),
                text: group.name.into(),
                reason: None,
            }));
            if !labels.is_empty() {
                let text = format!("Its programs can also {verb} {}", patterns(&labels));
                lines.push(Line::new(text).at(labels.iter().map(|label| &label.origin)));
            }
        }
        lines
    }

    /// What it is sent, if every user's calls carry the same credential.
    pub fn shared_credential(&self) -> Option<String> {
        let server = self.tool.server?;
        let shared = server.launch.secrets().filter(|secret| !secret.is_per_user());
        let names = listed(shared.map(|secret| code(&secret.name)));
        let written =
            || server.written_credentials().next().map(|_| "a credential in the policy".into());
        let shared = (!names.is_empty()).then(|| format!("the secret {names}")).or_else(written);
        shared.filter(|_| !server.is_per_user())
    }

    fn permissions(&self) -> Vec<Line> {
        let confined = if self.is_sandboxed() { ", in the sandbox" } else { "" };
        let line = match (self.tool.server, self.shared_credential(), self.tool.runner()) {
            (Some(server), ..) if server.is_per_user() => {
                Line::new("The user's own, by token exchange")
            }
            (Some(_), Some(shared), _) => {
                Line::new(format!("Those of {shared}, the same for every user{confined}"))
            }
            (Some(server), ..) if matches!(server.launch.transport, Transport::Stdio(_)) => {
                Line::new(format!("The account that runs the gate{confined}"))
            }
            (Some(_), ..) => Line::new("Whatever the server grants with no credential"),
            (.., Runner::Builtin(Builtin::SendEmail)) => Line::new(format!(
                "The gate's sender, {}, the same for every user",
                self.policy.smtp().from
            )),
            (.., Runner::Builtin(_)) => {
                Line::new(format!("The account that runs the gate{confined}"))
            }
            _ => match self.policy.layers.host {
                Some(host) => Line::new(format!("The account that runs {}", host.title())),
                None => Line::unknown("those of the program that embeds the gate and runs it"),
            },
        };
        vec![line]
    }

    fn undoing(&self) -> Line {
        match self.undo() {
            Some((Undo::How(how), origin)) => Line::new(format!("Yes: {how}")).at([origin]),
            Some((Undo::Possible(_), origin)) => Line::new("No").at([origin]),
            None if self.only_reads() && (!self.reach.is_empty() || self.method().is_some()) => {
                Line::new("Nothing to undo: it only reads")
            }
            None if self.only_reads() => Line::new("Nothing to undo, by its name: it only reads"),
            None if self.reach(Verb::Email).is_some() => {
                Line::new("No: mail cannot be called back")
            }
            None if self.reach(Verb::Write).is_some() => {
                Line::new("Only from a backup or version control")
            }
            None => Line::unknown("no `undo` is stated"),
        }
    }

    fn blast_radius(&self) -> Vec<Line> {
        if self.confirm().is_some() || self.is_shut() {
            return vec![Line::new("Nothing runs unless a person approves it")];
        }
        let mut lines = Vec::new();
        if !self.opaque().is_empty() && !self.is_sandboxed() {
            lines.push(Line::new(
                "All that its account can do, since no rule binds a program once it runs",
            ));
        }
        for reach in self.open().filter(|reach| reach.verb != Verb::Env) {
            let (verb, doing) = (reach.verb, doing(reach.verb));
            let line = match self.wide(verb) {
                Some(_) => Line::new(format!("It can {doing} whatever the attacker picks"))
                    .shown_by(self.witness_of_wide(verb)),
                None => Line::new(format!("It can {doing} anything listed above"))
                    .shown_by(self.witness_of(verb)),
            };
            // A command does these only through a program, which must be allowed as well.
            let needs_program = self.reach(Verb::Run).is_some()
                && (verb == Verb::Push || (verb == Verb::Fetch && self.opaque().is_empty()));
            lines.push(match line.witness {
                None if needs_program => Line::unknown(format!(
                    "whether it has a program that can {doing} what is listed above; none was found"
                )),
                _ => line,
            });
        }
        let budgets: Vec<&Budget> =
            self.tool.entries.iter().flat_map(|entry| &entry.budgets).collect();
        let often = match budgets.as_slice() {
            [] => "any number of calls".into(),
            budgets => {
                format!("{} calls for each user", listed(budgets.iter().map(|one| rate(one))))
            }
        };
        let free = listed(self.free_args().map(|arg| code(&arg.name())));
        let chosen = if self.takes_anything() {
            "any arguments".into()
        } else if free.is_empty() {
            free
        } else {
            format!("any {free}")
        };
        let chosen = if chosen.is_empty() { chosen } else { format!(", with {chosen}") };
        let line = Line::new(format!("It can make {often} unasked{chosen}"));
        lines.push(if self.open().next().is_none() {
            line.shown_by(self.witness([Aim::Any]))
        } else {
            line
        });
        lines
    }
}

fn granted(reach: &Reach) -> Line {
    let text = |grant: &Grant| {
        code(&grant.text) + if grant.has_exceptions { " (with exceptions)" } else { "" }
    };
    let targets = listed(reach.allowed.iter().map(text));
    let line = Line::new(format!("It can {} {targets}", doing(reach.verb)));
    line.at(reach.allowed.iter().map(|grant| &grant.origin))
}
