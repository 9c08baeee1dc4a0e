//! What the levels of rules leave open to one tool, at most.

use leastwise_shell::Breadth;

use crate::decision::Origin;
use crate::rules::{Extent, Label, Levels, Pick, Rule};
use crate::{Policy, Verb};

/// One verb's rules, as they bear on a tool.
pub(super) struct Reach {
    pub verb: Verb,
    /// What may happen with nobody asked. It errs on the side of too much.
    pub allowed: Vec<Grant>,
    /// Those that take from what is allowed, and for `asked` also those that stand alone.
    pub asked: Vec<Label>,
    pub denied: Vec<Label>,
}

pub(super) struct Grant {
    pub text: String,
    pub origin: Origin,
    pub has_exceptions: bool,
    /// It leaves an attacker a free choice.
    pub is_wide: bool,
    /// An `ask` or `deny` rule takes all of it but that rule's exceptions.
    pub is_fenced: bool,
    pub examples: Vec<String>,
}

impl Reach {
    pub fn of(verb: Verb, policy: &Policy, levels: &Levels) -> Self {
        let paths = |pick: Pick<crate::rules::PathPattern>| {
            let home = policy.places.home.as_deref();
            let holds_home = |pattern: &crate::rules::PathPattern| {
                pattern.is_everything() || home.is_some_and(|home| pattern.holds_all_of(home))
            };
            reach(verb, levels, pick, holds_home)
        };
        match verb {
            Verb::Read => paths(|rules| &rules.read),
            Verb::Write => paths(|rules| &rules.write),
            Verb::Run => reach(verb, levels, |rules| &rules.run, Extent::is_everything),
            Verb::Push => reach(verb, levels, |rules| &rules.push, Extent::is_everything),
            Verb::Env => reach(verb, levels, |rules| &rules.env, Extent::is_everything),
            Verb::Email => reach(verb, levels, |rules| &rules.email, Extent::is_everything),
            Verb::Fetch => reach(verb, levels, |rules| &rules.fetch, Extent::is_everything),
            Verb::Query => reach(verb, levels, |rules| &rules.query, Extent::is_everything),
            Verb::Modify => reach(verb, levels, |rules| &rules.modify, Extent::is_everything),
            Verb::Use => reach(verb, levels, |rules| &rules.uses, Extent::is_everything),
            Verb::Text => reach(verb, levels, |rules| &rules.text, Extent::is_everything),
        }
    }

    pub fn wide(&self) -> Option<&Grant> {
        self.allowed.iter().find(|grant| grant.is_wide)
    }

    /// The widest first, and each grant's best example before any second one.
    pub fn examples(&self) -> Vec<&str> {
        let mut ranked: Vec<_> = (self.allowed.iter())
            .flat_map(|grant| {
                grant.examples.iter().enumerate().map(|(rank, one)| (!grant.is_wide, rank, one))
            })
            .collect();
        ranked.sort_by_key(|(is_narrow, rank, _)| (*is_narrow, *rank));
        ranked.into_iter().map(|(.., example)| example.as_str()).collect()
    }
}

fn reach<P: Extent + 'static>(
    verb: Verb,
    levels: &Levels,
    pick: Pick<P>,
    is_wide: impl Fn(&P) -> bool,
) -> Reach {
    let mut allowed: Vec<&Rule<P>> =
        pick(levels.top).allow.iter().flat_map(|l| l.rules()).collect();
    for list in levels.narrowing.iter().filter_map(|rules| pick(rules).allow.as_ref()) {
        let (kept, cut): (Vec<_>, Vec<_>) =
            allowed.into_iter().partition(|rule| list.covers(rule, Breadth::Narrow));
        // Of two that overlap, either is a true bound. The one that is not wide is the better.
        let mut overlaps: Vec<&Rule<P>> = Vec::new();
        for inner in list.rules() {
            let meeting =
                || cut.iter().filter(|outer| !outer.pattern.is_apart_from(&inner.pattern));
            if is_wide(&inner.pattern) && !meeting().any(|outer| is_wide(&outer.pattern)) {
                overlaps.extend(meeting().copied());
            } else if meeting().next().is_some() {
                overlaps.push(inner);
            }
        }
        allowed = [kept, overlaps].concat();
    }
    let asks: Vec<&Rule<P>> = levels.all().flat_map(|rules| pick(rules).ask.rules()).collect();
    let denies: Vec<&Rule<P>> = levels.all().flat_map(|rules| pick(rules).deny.rules()).collect();
    let bites = |rule: &&&Rule<P>| {
        verb == Verb::Text
            || allowed.iter().chain(&asks).any(|grant| !grant.pattern.is_apart_from(&rule.pattern))
    };
    let denied = denies.iter().filter(bites).map(|rule| rule.label.clone()).collect();
    allowed.retain(|grant| !asks.iter().chain(&denies).any(|rule| rule.overrules(grant)));
    let grant = |rule: &Rule<P>| {
        let fences = asks.iter().chain(&denies);
        let gaps: Vec<Vec<&P>> = fences
            .filter(|fence| fence.pattern.covers(&rule.pattern, Breadth::Narrow))
            .map(|fence| {
                fence.except.iter().filter(|gap| !gap.is_apart_from(&rule.pattern)).collect()
            })
            .collect();
        let patterns = gaps.iter().flatten().copied().chain([&rule.pattern]);
        Grant {
            text: rule.label.text.clone(),
            origin: rule.label.origin.clone(),
            has_exceptions: !rule.except.is_empty() || !gaps.is_empty(),
            is_wide: is_wide(&rule.pattern)
                && gaps.iter().all(|gaps| gaps.iter().any(|gap| is_wide(gap))),
            is_fenced: !gaps.is_empty(),
            examples: patterns.flat_map(P::examples).collect(),
        }
    };
    Reach {
        verb,
        allowed: allowed.into_iter().map(grant).collect(),
        asked: asks.iter().map(|rule| rule.label.clone()).collect(),
        denied,
    }
}

/// What is done, before its targets: "it can ...".
pub(super) fn doing(verb: Verb) -> &'static str {
    match verb {
        Verb::Read => "read",
        Verb::Write => "write or delete",
        Verb::Run => "run",
        Verb::Push => "push to",
        Verb::Env => "set the variable",
        Verb::Email => "send mail to",
        Verb::Fetch => "fetch",
        Verb::Query => "query",
        Verb::Modify => "change the table",
        Verb::Use => "use",
        Verb::Text => "pass text that matches",
    }
}
