//! What the rules let a running program do with one path.

use std::collections::HashSet;
use std::path::Path;

use leastwise_shell::{Breadth, Disk};

use super::Footprint;
use crate::rules::{Levels, Lists, PathPattern, Pick, Spelling};
use crate::{Policy, Verb, Verdict};

pub(super) struct Rights<'a> {
    pub policy: &'a Policy,
    pub levels: Levels<'a>,
    pub footprint: &'a Footprint,
    /// Such a command gets nothing writable, and so needs no placeholders.
    pub only_reads: bool,
    pub is_complete: bool,
    named: HashSet<(Verb, &'a str)>,
    discarded: HashSet<&'a Path>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Right {
    Granted,
    Unlisted,
    Restricted,
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub read: Right,
    pub write: bool,
}

impl<'a> Rights<'a> {
    pub fn new(policy: &'a Policy, levels: Levels<'a>, footprint: &'a Footprint) -> Self {
        let passed = footprint.effects.iter().filter(|effect| effect.verdict != Verdict::Deny);
        let discarded = footprint.writes.iter().filter(|written| written.discarded);
        Self {
            discarded: discarded.map(|written| &*written.path).collect(),
            policy,
            levels,
            footprint,
            only_reads: footprint.only_reads(&policy.programs),
            is_complete: footprint.is_complete(),
            named: passed.map(|effect| (effect.verb, effect.target.as_str())).collect(),
        }
    }

    pub fn disk(&self) -> &'a dyn Disk {
        self.levels.scene.disk
    }

    pub fn access(&self, path: &Path) -> Access {
        let spelling = Spelling::of_path(path);
        let write = !self.only_reads && self.right(Verb::Write, path, &spelling) == Right::Granted;
        Access { read: self.right(Verb::Read, path, &spelling), write }
    }

    /// Whether a judged effect names this very path.
    pub fn names(&self, verb: Verb, path: &Path) -> bool {
        path.to_str().is_some_and(|path| self.named.contains(&(verb, path)))
    }

    pub fn named_paths(&self) -> impl Iterator<Item = &'a Path> {
        let paths = self.named.iter().filter(|(verb, _)| matches!(verb, Verb::Read | Verb::Write));
        paths.map(|(_, path)| Path::new(*path))
    }

    /// Whether any call, by any tool, could have put something here.
    pub fn agent_writes(&self, path: &Path) -> bool {
        let lists = [&self.policy.rules.write, &self.policy.sandbox.write];
        let real = super::existing(self.disk(), path);
        let mut spellings = [path].into_iter().chain(real.as_deref()).map(Spelling::of_path);
        spellings.any(|path| lists.iter().any(|lists| self.allows(lists, &path)))
    }

    /// Whether some grant covers the path, whatever restricts it.
    pub fn is_within_grant(&self, path: &Spelling) -> bool {
        let (rules, extra) = (&self.policy.rules, &self.policy.sandbox);
        let lists = [&rules.read, &rules.write, &extra.read, &extra.write];
        lists.iter().any(|lists| self.allows(lists, path))
    }

    /// A `.git` file says where a submodule's or a worktree's settings are, so it is one of them.
    pub fn keeps_git_file(&self, path: &Path) -> bool {
        let is_removed = || self.is_complete && self.names(Verb::Write, path);
        path.ends_with(".git") && !self.is_disposable(path) && !is_removed()
    }

    /// Settings need no keeping in a folder that is being deleted, nor in the installed packages
    /// that ship them by accident and that a package manager must be able to replace.
    fn is_disposable(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| {
            self.discarded.contains(folder)
                || (folder.ends_with("node_modules") && !self.policy.root().starts_with(folder))
        })
    }

    fn right(&self, verb: Verb, path: &Path, spelling: &Spelling) -> Right {
        let extra = &self.policy.sandbox;
        let (pick, extra): (Pick<PathPattern>, &[_]) = match verb {
            Verb::Read => (|rules| &rules.read, &[&extra.read, &extra.write]),
            _ => (|rules| &rules.write, &[&extra.write]),
        };
        let is_disposable = self.is_disposable(path);
        if self.policy.protection.find(verb, is_disposable, spelling, self.levels.scene).is_some() {
            return Right::Restricted;
        }
        match self.levels.restriction(pick, spelling).map(|ruling| ruling.verdict) {
            Some(Verdict::Deny) => Right::Restricted,
            _ if self.names(verb, path) => Right::Granted,
            Some(_) => Right::Restricted,
            None if extra.iter().any(|lists| self.allows(lists, spelling)) => Right::Granted,
            None if self.levels.judge(pick, spelling).verdict == Verdict::Allow => Right::Granted,
            None => Right::Unlisted,
        }
    }

    fn allows(&self, lists: &Lists<PathPattern>, path: &Spelling) -> bool {
        let mut allow = lists.allow.iter();
        allow.any(|list| list.find(path, Breadth::Narrow, self.levels.scene).is_some())
    }
}
