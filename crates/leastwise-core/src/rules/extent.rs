//! Comparing patterns with each other, where [`Pattern`] compares one with a target.

use leastwise_shell::Breadth;
use wildmatch::WildMatch;

use super::segments::is_literal;
use super::{Pattern, Rule, RuleList};

/// What stands for a wildcard in an example.
pub(crate) const SAMPLE: &str = "example";

/// A comparison is false wherever there is doubt.
pub(crate) trait Extent: Pattern {
    /// Whether it matches all that `other` does, with both matched at `breadth`.
    fn covers(&self, other: &Self, breadth: Breadth) -> bool;

    /// Whether nothing matches both, at any breadth.
    fn is_apart_from(&self, other: &Self) -> bool;

    /// Whether an `ask` rule with it puts before a person only what an `allow` rule would grant.
    fn is_exact(&self) -> bool {
        true
    }

    /// Whether it leaves an attacker a free choice.
    fn is_everything(&self) -> bool;

    /// Targets that it is likely to match, with `{user}` and `{tenant}` left in.
    fn examples(&self) -> Vec<String>;
}

impl<P: Extent> Rule<P> {
    pub fn covers(&self, other: &Self, breadth: Breadth) -> bool {
        let opposite = if breadth == Breadth::Narrow { Breadth::Broad } else { Breadth::Narrow };
        let takes_nothing = |except: &P| {
            except.is_apart_from(&other.pattern)
                || other.except.iter().any(|theirs| theirs.covers(except, opposite))
        };
        self.pattern.covers(&other.pattern, breadth) && self.except.iter().all(takes_nothing)
    }

    /// Whether, as a restriction, it takes in all that `grant` allows.
    pub fn overrules(&self, grant: &Self) -> bool {
        self.pattern.covers(&grant.pattern, Breadth::Narrow)
            && self.except.iter().all(|except| except.is_apart_from(&grant.pattern))
    }
}

impl<P: Extent> RuleList<P> {
    pub fn covers(&self, other: &Rule<P>, breadth: Breadth) -> bool {
        self.rules().iter().any(|rule| rule.covers(other, breadth))
    }
}

/// A wildcard of `inner` can be matched only by a `*`, which also matches all that it stands for.
pub(crate) fn glob_covers(outer: &WildMatch, inner: &WildMatch) -> bool {
    let text = inner.pattern();
    outer.pattern_chars() == inner.pattern_chars()
        || ((!text.contains('*') || !outer.pattern_chars().contains(&'?')) && outer.matches(&text))
}

pub(super) fn globs_are_apart(one: &WildMatch, other: &WildMatch) -> bool {
    fn differ<'a>(
        one: impl Iterator<Item = &'a char>,
        other: impl Iterator<Item = &'a char>,
    ) -> bool {
        let mut fixed = one.zip(other).take_while(|(a, b)| **a != '*' && **b != '*');
        fixed.any(|(a, b)| a != b && *a != '?' && *b != '?')
    }
    let misses = |glob: &WildMatch, name: String| is_literal(&name) && !glob.matches(&name);
    let (a, b) = (one.pattern_chars(), other.pattern_chars());
    misses(one, other.pattern())
        || misses(other, one.pattern())
        || differ(a.iter(), b.iter())
        || differ(a.iter().rev(), b.iter().rev())
}

/// A name that `glob` matches.
pub(crate) fn sample(glob: &str) -> String {
    let whole = glob.strip_suffix('*').filter(|start| start.ends_with(char::is_alphanumeric));
    whole.unwrap_or(glob).replace('*', SAMPLE).replace('?', "x")
}
