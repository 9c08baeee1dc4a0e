//! The answer to the last question: what stops a tool.

use super::answers::{code, patterns, rate};
use super::reach::{Grant, doing};
use super::subject::Subject;
use super::{Line, listed};
use crate::Verdict;
use crate::budget::Budget;
use crate::policy::Bound;

impl Subject<'_> {
    pub fn stops(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        if let Some(origin) = self.confirm() {
            lines.push(Line::new("A person confirms every call").at([origin]));
        }
        let is_bound = |grant: &Grant| !grant.is_wide && !grant.is_fenced;
        let bounded = self.open().filter(|reach| reach.allowed.iter().all(is_bound));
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
