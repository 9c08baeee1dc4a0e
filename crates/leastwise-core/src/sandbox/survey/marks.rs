//! The places where rights can change, so that the rest of a tree need not be judged.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::Level;
use crate::rules::{Endings, Lists, PathPattern, RuleList, Spelling};
use crate::sandbox::rights::Rights;

/// Paths that a pattern or an effect spells out, as a tree.
#[derive(Default)]
pub(super) struct Spelled {
    pub children: BTreeMap<OsString, Spelled>,
    /// A grant ends here.
    pub is_granted: bool,
}

/// What a pattern does to the paths that it matches.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Role {
    Grants(Level),
    /// An exception to a restriction.
    Lifts(Level),
    Restricts(Level),
}

#[derive(Default)]
pub(super) struct Marks<'a> {
    pub spelled: Spelled,
    /// The last names of `globs`.
    pub endings: Endings,
    globs: Vec<(Role, &'a PathPattern)>,
}

impl Spelled {
    fn add(&mut self, path: &Path) -> &mut Self {
        path.iter().skip(1).fold(self, |node, name| node.children.entry(name.into()).or_default())
    }
}

impl<'a> Marks<'a> {
    pub fn new(rights: &Rights<'a>) -> Self {
        let mut marks = Self::default();
        let (extra, protection) = (&rights.policy.sandbox, &rights.policy.protection);
        let pairs = rights.levels.all().map(|rules| (&rules.read, &rules.write));
        for (read, write) in pairs.chain([(&extra.read, &extra.write)]) {
            marks.lists(rights, read, Level::Read);
            marks.lists(rights, write, Level::Write);
        }
        marks.restrictions(rights, &protection.private, Level::Read);
        // Fixed names are reserved whether or not they exist, so only patterns are sought.
        for rule in protection.anywhere.rules().iter().chain(protection.fixed.rules()) {
            if !rule.pattern.spelled(rights.levels.scene.principal).1 {
                marks.pattern(rights, &rule.pattern, Role::Restricts(Level::Write));
            }
        }
        for path in rights.named_paths().chain([rights.policy.root(), &rights.footprint.cwd]) {
            marks.spelled.add(path);
        }
        marks
    }

    /// Whether a pattern could give something under `folder` another level than its own.
    pub fn varies_beneath(&self, rights: &Rights, folder: &Path, level: Level) -> bool {
        if self.globs.is_empty() {
            return false;
        }
        let spelling = Spelling::of_path(folder);
        // A grant that matches anywhere is sought in the project, not on the whole disk.
        let is_sought = |pattern: &PathPattern| {
            let base = pattern.base();
            folder.starts_with(if base.parent().is_none() { rights.policy.root() } else { base })
        };
        self.globs.iter().any(|&(role, pattern)| {
            let matters = match role {
                Role::Restricts(from) => level >= from,
                Role::Grants(to) => level < to && is_sought(pattern),
                Role::Lifts(to) => level < to && rights.is_within_grant(&spelling),
            };
            matters && pattern.reaches_beneath(&spelling, rights.levels.scene.principal)
        })
    }

    fn lists(&mut self, rights: &Rights, lists: &'a Lists<PathPattern>, level: Level) {
        if level == Level::Write && rights.only_reads {
            // `[sandbox] write` grants reading too.
            let readable = std::ptr::eq(lists, &rights.policy.sandbox.write);
            return if readable {
                self.lists(rights, lists, Level::Read)
            };
        }
        for rule in lists.allow.iter().flat_map(RuleList::rules) {
            self.pattern(rights, &rule.pattern, Role::Grants(level));
            rule.except
                .iter()
                .for_each(|except| self.pattern(rights, except, Role::Restricts(level)));
        }
        self.restrictions(rights, &lists.ask, level);
        self.restrictions(rights, &lists.deny, level);
    }

    fn restrictions(&mut self, rights: &Rights, list: &'a RuleList<PathPattern>, level: Level) {
        for rule in list.rules() {
            self.pattern(rights, &rule.pattern, Role::Restricts(level));
            rule.except.iter().for_each(|except| self.pattern(rights, except, Role::Lifts(level)));
        }
    }

    fn pattern(&mut self, rights: &Rights, pattern: &'a PathPattern, role: Role) {
        let (path, is_whole) = pattern.spelled(rights.levels.scene.principal);
        self.spelled.add(&path).is_granted |= is_whole && matches!(role, Role::Grants(_));
        if !is_whole {
            pattern.add_ending(&mut self.endings);
            self.globs.push((role, pattern));
        }
    }
}
