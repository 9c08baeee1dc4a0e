//! `[allow]`, `[ask]` and `[deny]`: lists of patterns by verb, and what they say about a target.

mod address;
mod extent;
mod list;
mod location;
mod name;
mod path;
mod protection;
mod run;
mod segments;
mod table;
mod text;

use std::cell::RefCell;
use std::sync::LazyLock;

use leastwise_shell::{Breadth, Disk, RunPattern};

pub(crate) use address::AddressPattern;
pub(crate) use extent::{Extent, SAMPLE, glob_covers, sample};
pub(crate) use list::{Label, Rule, RuleList};
pub(crate) use location::LocationPattern;
pub(crate) use name::{NamePattern, UsePattern};
pub(crate) use path::{Anchors, PathPattern};
pub(crate) use protection::Protection;
pub(crate) use segments::{Endings, Spelling};
pub(crate) use table::TablePattern;
pub(crate) use text::TextPattern;

use crate::{Principal, Trace, Verdict};

/// What a pattern may depend on, besides its target.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub principal: &'a Principal,
    pub disk: &'a dyn Disk,
}

pub(crate) trait Pattern {
    type Target: ?Sized;

    /// How an `ask` rule must match to put before a person what no rule allows.
    const ASK_OPENS: Breadth = Breadth::Broad;

    /// A word that [`Pattern::keys`] gives for every target that this matches, if there is one.
    /// It lets a long list skip most of its rules.
    fn key(&self) -> Option<String>;

    fn keys(target: &Self::Target, each: &mut dyn FnMut(&str));

    fn matches(&self, target: &Self::Target, breadth: Breadth, scene: Scene) -> bool;

    /// How much of this pattern `other` matches too, as far as that is plain to see.
    fn overlap(&self, _other: &Self) -> Overlap {
        Overlap::Possible
    }
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Overlap {
    None,
    Possible,
    Covered,
}

/// The rules of one level: the top, a profile, a server or a tool.
#[derive(Clone, Default)]
pub(crate) struct Rules {
    pub read: Lists<PathPattern>,
    pub write: Lists<PathPattern>,
    pub delete: Lists<PathPattern>,
    pub run: Lists<RunPattern>,
    pub push: Lists<NamePattern>,
    pub env: Lists<NamePattern>,
    pub email: Lists<AddressPattern>,
    pub fetch: Lists<LocationPattern>,
    pub query: Lists<TablePattern>,
    pub modify: Lists<TablePattern>,
    pub uses: Lists<UsePattern>,
    pub text: Lists<TextPattern>,
}

/// Picks one verb's lists.
pub(crate) type Pick<P> = fn(&Rules) -> &Lists<P>;

#[derive(Clone)]
pub(crate) struct Lists<P> {
    /// `None` when the verb is left out, which in a narrowing table inherits.
    pub allow: Option<RuleList<P>>,
    pub ask: RuleList<P>,
    pub deny: RuleList<P>,
}

#[derive(Clone, Copy)]
pub(crate) struct Ruling<'a> {
    pub verdict: Verdict,
    pub basis: Basis<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Basis<'a> {
    Rule(&'a Label),
    /// Nothing matched; these patterns would have been allowed.
    Unlisted(&'a [String]),
    Protected(&'a Label),
}

/// Every level that applies to one call, the top one first.
pub(crate) struct Levels<'a> {
    pub top: &'a Rules,
    pub narrowing: Vec<&'a Rules>,
    pub otherwise: Verdict,
    pub scene: Scene<'a>,
    pub trace: Option<&'a RefCell<Trace>>,
}

impl<'a> Levels<'a> {
    /// Levels that allow everything.
    pub fn lifted(scene: Scene<'a>) -> Self {
        static NONE: LazyLock<Rules> = LazyLock::new(Rules::default);
        Self { top: &NONE, narrowing: Vec::new(), otherwise: Verdict::Allow, scene, trace: None }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Rules> {
        std::iter::once(self.top).chain(self.narrowing.iter().copied())
    }

    /// The strictest answer of any level.
    pub fn judge<P: Pattern + 'a>(&self, pick: Pick<P>, target: &P::Target) -> Ruling<'a> {
        let unlisted =
            |allowed| Ruling { verdict: self.otherwise, basis: Basis::Unlisted(allowed) };
        let level = |rules: &'a Rules, by_default: Option<Ruling<'a>>| {
            let lists = pick(rules);
            let granted = || {
                let Some(allow) = &lists.allow else { return by_default };
                Some(match allow.find(target, Breadth::Narrow, self.scene) {
                    Some(label) => Ruling { verdict: Verdict::Allow, basis: Basis::Rule(label) },
                    None => unlisted(allow.samples()),
                })
            };
            let Some(restriction) = lists.restriction(target, self.scene) else { return granted() };
            if restriction.verdict == Verdict::Deny
                || lists.ask.find(target, P::ASK_OPENS, self.scene).is_some()
            {
                return Some(restriction);
            }
            Some(granted().into_iter().fold(restriction, Ruling::stricter))
        };
        let level =
            |rules, by_default| level(rules, by_default).inspect(|ruling| self.note(ruling));
        let top = level(self.top, Some(unlisted(&[]))).unwrap_or(unlisted(&[]));
        self.narrowing.iter().filter_map(|rules| level(rules, None)).fold(top, Ruling::stricter)
    }

    /// What the `ask` and `deny` lists alone say.
    pub fn restriction<P: Pattern + 'a>(
        &self,
        pick: Pick<P>,
        target: &P::Target,
    ) -> Option<Ruling<'a>> {
        let restrictions =
            self.all().filter_map(|rules| pick(rules).restriction(target, self.scene));
        restrictions.inspect(|ruling| self.note(ruling)).reduce(Ruling::stricter)
    }

    fn note(&self, ruling: &Ruling) {
        if let Basis::Rule(label) = ruling.basis {
            Trace::reach(self.trace, &label.origin, &label.text);
        }
    }
}

impl<P: Pattern> Lists<P> {
    fn restriction(&self, target: &P::Target, scene: Scene) -> Option<Ruling<'_>> {
        [(Verdict::Deny, &self.deny), (Verdict::Ask, &self.ask)].into_iter().find_map(
            |(verdict, list)| {
                let label = list.find(target, Breadth::Broad, scene)?;
                Some(Ruling { verdict, basis: Basis::Rule(label) })
            },
        )
    }

    pub fn list_mut(&mut self, verdict: Verdict) -> &mut RuleList<P> {
        match verdict {
            Verdict::Allow => self.allow.get_or_insert_default(),
            Verdict::Ask => &mut self.ask,
            Verdict::Deny => &mut self.deny,
        }
    }
}

impl<P> Default for Lists<P> {
    fn default() -> Self {
        Self { allow: None, ask: RuleList::default(), deny: RuleList::default() }
    }
}

impl Ruling<'_> {
    /// Between equals, a rule explains more than the lack of one.
    pub fn stricter(self, other: Self) -> Self {
        let rank = |ruling: Self| (ruling.verdict, !matches!(ruling.basis, Basis::Unlisted(_)));
        if rank(other) > rank(self) { other } else { self }
    }
}
