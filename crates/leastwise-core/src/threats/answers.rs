//! The answers to the six questions.

use super::probe::Aim;
use super::reach::{Grant, Reach, doing};
use super::subject::Subject;
use super::{Assessment, Line, listed};
use crate::budget::Budget;
use crate::policy::{Bound, Transport, Undo};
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

fn patterns(labels: &[Label]) -> String {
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

    fn open(&self) -> impl Iterator<Item = &Reach> {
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

    fn stops(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        if let Some(origin) = self.confirm() {
            lines.push(Line::new("A person confirms every call").at([origin]));
        }
        let bounded = self.open().filter(|reach| reach.wide().is_none());
        let (verbs, grants): (Vec<_>, Vec<_>) =
            bounded.map(|reach| (code(reach.verb.name()), &reach.allowed)).unzip();
        if !verbs.is_empty() {
            let rest = if self.policy.otherwise == Verdict::Ask { "asks" } else { "is denied" };
            let line =
                Line::new(format!("Any other {} {rest}", listed(verbs).replace(" and `", " or `")));
            lines.push(line.at(grants.into_iter().flatten().map(|grant| &grant.origin)));
        }
        for reach in self.reach.iter().chain([&self.texts()]) {
            for (labels, words) in [(&reach.denied, "It may not"), (&reach.asked, "It must ask to")]
            {
                if !labels.is_empty() {
                    let line =
                        Line::new(format!("{words} {} {}", doing(reach.verb), patterns(labels)));
                    lines.push(line.at(labels.iter().map(|label| &label.origin)));
                }
            }
        }
        lines.extend(self.argument_stops());
        for entry in &self.tool.entries {
            let calls = |budget: &Budget| {
                Line::new(format!("At most {} calls", rate(budget))).at([&budget.origin])
            };
            lines.extend(entry.budgets.iter().map(calls));
            let scopes = (!entry.scopes.is_empty())
                .then(|| listed(entry.scopes.iter().map(|scope| code(scope))));
            let texts = [
                entry
                    .returns
                    .first()
                    .map(|rows| format!("Results lose every {} of another owner", rows.record)),
                scopes.map(|scopes| format!("The user must have granted {scopes}")),
                entry.approver.as_ref().map(|scope| {
                    format!("When it asks, only another person with `{scope}` may answer")
                }),
            ];
            lines.extend(
                texts.into_iter().flatten().map(|text| Line::new(text).at([&entry.origin])),
            );
        }
        if self.is_sandboxed() {
            lines.push(Line::new("The sandbox holds what it runs to the same rules"));
        }
        if self.is_shut() && lines.is_empty() {
            lines.push(Line::new("No rule allows what it needs"));
        }
        if self.policy.flow().is_some() && !self.only_reads() {
            lines.push(Line::unknown(
                "which calls `[flow]` asks about, as that depends on the conversation",
            ));
        }
        if self.policy.engine_settings().is_some() {
            lines.push(Line::unknown("what else the engines stop"));
        }
        if lines.is_empty() {
            lines.push(Line::new("Nothing"));
        }
        lines
    }

    fn argument_stops(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for arg in self.args.iter().filter(|arg| !arg.origin.starts_with("pack ")) {
            let owned =
                arg.record.as_ref().map(|kind| format!("must not be another owner's {kind}"));
            let bound = arg.bind.map(|claim| format!("is always the caller's {}", claim.name()));
            let limits = arg.limits.iter().map(|limit| demand(&limit.bound));
            let sums = arg.budgets.iter().map(|budget| format!("sums to at most {}", rate(budget)));
            let demands = listed(owned.into_iter().chain(bound).chain(limits).chain(sums));
            if !demands.is_empty() {
                let origins = arg.limits.iter().map(|limit| &limit.origin);
                lines.push(
                    Line::new(format!("`{}` {demands}", arg.name())).at([&arg.origin]).at(origins),
                );
            }
        }
        lines
    }
}

/// What a constraint says of its argument.
pub(super) fn demand(bound: &Bound) -> String {
    match bound {
        Bound::Min(min) => format!("is at least {min}"),
        Bound::Max(max) => format!("is at most {max}"),
        Bound::AskAbove(most) => format!("asks above {most}"),
        Bound::OneOf(values) => {
            format!("is one of {}", listed(values.iter().map(ToString::to_string)))
        }
        Bound::Matches(_, pattern) => format!("matches `{pattern}`"),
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
