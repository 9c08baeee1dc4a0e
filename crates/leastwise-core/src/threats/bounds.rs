//! Which constraints take a choice from an attacker. A check of format does not, and nor does a
//! cap on something other than the harm.

use super::names::{self, Figure};
use super::reach::Grant;
use super::subject::{Subject, verbs};
use crate::Verb;
use crate::policy::{Arg, Bound, Role};

impl<'a> Subject<'a> {
    /// The arguments of which the model chooses the value, with at most its format checked.
    pub fn free_args(&self) -> impl Iterator<Item = &'a Arg> {
        let is_held = |arg: &Arg| {
            let mut templates = self.tool.entries.iter().flat_map(|entry| &entry.uses);
            let is_used =
                templates.any(|one| one.parts.iter().any(|(_, name)| *name == arg.name()));
            is_pinned(arg)
                || (is_capped(arg) && names::party(&arg.name()).is_none())
                || arg.roles.iter().any(|role| *role < Role::Line || *role == Role::Boolean)
                || (is_used && self.reach(Verb::Use).is_some_and(|reach| reach.wide().is_none()))
        };
        self.args.iter().copied().filter(move |arg| !self.in_any_entry(arg, is_held))
    }

    /// The rule that leaves the choice of target free, unless the arguments are held to less.
    pub fn wide(&self, verb: Verb) -> Option<&Grant> {
        let is_held =
            verb != Verb::Use && self.causes(verb).all(|arg| self.in_any_entry(arg, is_pinned));
        self.reach(verb)?.wide().filter(|_| !is_held)
    }

    /// Whether no target of `verb` escapes both a list and a `matches`, which may be narrow.
    pub fn checks_format(&self, verb: Verb) -> bool {
        let is_checked = |arg: &Arg| {
            is_pinned(arg) || arg.limits.iter().any(|one| matches!(one.bound, Bound::Matches(..)))
        };
        self.causes(verb).all(|arg| self.in_any_entry(arg, is_checked))
    }

    /// Whether something caps the harm. Owning a record does not: the user may own thousands.
    pub fn is_bounded(&self) -> bool {
        let is_menu = self.args.iter().any(|arg| is_listed(arg))
            && self.chosen().all(|arg| self.in_any_entry(arg, is_listed));
        // Rules on what it reads do not bound what else it does.
        let mut deeds = self.reach.iter().filter(|reach| reach.verb != Verb::Read).peekable();
        let has_targets = deeds.peek().is_some()
            && deeds.all(|reach| {
                !matches!(reach.verb, Verb::Fetch | Verb::Use) || self.wide(reach.verb).is_none()
            });
        has_targets
            || is_menu
            || self.caps_size()
            || self.args.iter().any(|arg| arg.carries_effects() && is_listed(arg))
            || self.tool.entries.iter().any(|entry| !entry.budgets.is_empty())
    }

    /// Whether how much a call does is capped, with no other number left that could say so.
    fn caps_size(&self) -> bool {
        let figure = |arg: &Arg| names::figure(&arg.name());
        let is_size = |arg: &Arg| match figure(arg) {
            Some(figure) => figure == Figure::Size,
            None => {
                names::party(&arg.name()).is_none()
                    && self.chosen().all(|other| other.path == arg.path || is_listed(other))
            }
        };
        let may_be_size = |arg: &Arg| match figure(arg) {
            Some(figure) => figure == Figure::Size,
            None => arg.roles == [Role::Number],
        };
        self.chosen().any(|arg| is_capped(arg) && is_size(arg))
            && !self.free_args().any(may_be_size)
    }

    /// The arguments that the model supplies, but for switches.
    fn chosen(&self) -> impl Iterator<Item = &'a Arg> {
        self.args.iter().copied().filter(|arg| arg.bind.is_none() && arg.roles != [Role::Boolean])
    }

    fn causes(&self, verb: Verb) -> impl Iterator<Item = &'a Arg> {
        let causes = move |arg: &&Arg| arg.roles.iter().any(|role| verbs(*role).contains(&verb));
        self.args.iter().copied().filter(causes)
    }

    /// Several entries may describe one argument, and it must pass them all.
    fn in_any_entry(&self, arg: &Arg, test: impl Fn(&Arg) -> bool) -> bool {
        self.args.iter().any(|same| same.path == arg.path && test(same))
    }
}

fn is_pinned(arg: &Arg) -> bool {
    arg.bind.is_some() || arg.record.is_some() || is_listed(arg)
}

/// By `one_of`, or by a `matches` that only spells out its values, as `a|b` does.
fn is_listed(arg: &Arg) -> bool {
    arg.limits.iter().any(|limit| match &limit.bound {
        Bound::OneOf(_) => true,
        Bound::Matches(_, pattern) => {
            !pattern.replace(r"\.", "").contains(['.', '*', '+', '[', '{', '\\'])
        }
        _ => false,
    })
}

/// A missing amount often means all of it.
fn is_capped(arg: &Arg) -> bool {
    let is_cap = |bound: &Bound| matches!(bound, Bound::Max(_) | Bound::AskAbove(_));
    (!arg.optional || arg.default.is_some())
        && (!arg.budgets.is_empty() || arg.limits.iter().any(|limit| is_cap(&limit.bound)))
}
