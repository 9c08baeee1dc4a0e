//! Judges one read or write of a path, by where it leads and by each name on the way.

use std::path::{Component, Path, PathBuf};

use leastwise_shell::{Access, Change, Entry, Resolved, collapse, resolve};

use super::Judge;
use crate::rules::{Basis, PathPattern, Pick, Ruling, Spelling};
use crate::text::quote;
use crate::{Verb, Verdict};

pub(super) const MAX_PATHS: usize = 100_000;
/// Further temporary names need a rule like any other path.
const MAX_SCRATCH: usize = 32;

/// A read, or a kind of write.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub verb: Verb,
    pub pick: Pick<PathPattern>,
    /// It lies in a folder that is deleted whole, and in which no agent works.
    pub discarded: bool,
}

impl Touch {
    const READ: Self = Self { verb: Verb::Read, pick: |rules| &rules.read, discarded: false };
    const WRITE: Self = Self { verb: Verb::Write, pick: |rules| &rules.write, discarded: false };
}

impl<'a> Judge<'a> {
    /// A read, or with `change` a write. Gives where the path really leads.
    pub(super) fn access(&mut self, access: &Access, change: Option<Change>) -> Option<PathBuf> {
        let found = self.locate(access, &access.path);
        if let Some(found) = &found {
            self.reading(access, found, change);
        }
        // Some tools apply `..` to the text before the kernel sees any link. And of a path that
        // cannot be followed, the name at least can be judged, so that a known deny still wins.
        if found.is_none() || access.path.components().any(|part| part == Component::ParentDir) {
            let name = collapse(&access.path);
            let unfollowed =
                || Resolved { real: name.clone(), entry: Entry::Missing, aliases: Vec::new() };
            let other = self.locate(access, &name).unwrap_or_else(unfollowed);
            if found.as_ref() != Some(&other) {
                self.reading(access, &other, change);
            }
        }
        found.map(|found| found.real)
    }

    /// Whoever may list a folder may know which names are in it, and their details.
    pub(super) fn look(&mut self, access: &Access) {
        let Some(found) = self.locate(access, &access.path) else {
            return drop(self.access(access, None));
        };
        let own = self.rule_on(Touch::READ, &found.real, &found.aliases);
        let needs_folder =
            own.verdict != Verdict::Allow && !matches!(own.basis, Basis::Protected(_));
        if let Some(folder) = found.real.parent().filter(|_| needs_folder) {
            let aliases = found.aliases.iter().filter_map(|alias| alias.parent());
            let aliases: Vec<_> = aliases.map(Path::to_owned).collect();
            let ruling = self.rule_on(Touch::READ, folder, &aliases);
            if ruling.verdict == Verdict::Allow {
                self.findings.effect(Verb::Read, &folder.to_string_lossy(), ruling);
                return self.footprint.looked_at.push(found.real);
            }
        }
        self.reading(access, &found, None);
    }

    pub(super) fn note_scratch(&mut self, path: &Path) {
        let found = resolve(self.disk(), path, false).ok();
        let found = found.filter(|_| self.scratch.len() < MAX_SCRATCH);
        self.scratch.extend(found.map(|found| found.real));
    }

    /// Beneath a new temporary name, or beside it with a suffix.
    pub(super) fn is_scratch(&self, real: &Path) -> bool {
        let real = real.as_os_str().as_encoded_bytes();
        self.scratch.iter().any(|name| real.starts_with(name.as_os_str().as_encoded_bytes()))
    }

    pub(super) fn locate(&mut self, access: &Access, path: &Path) -> Option<Resolved> {
        self.paths_followed += 1;
        if self.paths_followed > MAX_PATHS {
            self.findings
                .insist(format!("a call can touch at most {MAX_PATHS} paths; split it up"));
            return None;
        }
        let fault =
            |error| format!("the path {} cannot be followed: {error}", quote(&access.written));
        let found = resolve(self.disk(), path, access.follows_link);
        found.map_err(|error| self.findings.undetermined(fault(error))).ok()
    }

    pub(super) fn exists_or_is_restricted(&mut self, access: &Access) -> bool {
        self.locate(access, &access.path).is_some_and(|found| {
            let ruling = self.rule_on(Touch::WRITE, &found.real, &found.aliases);
            let name = Spelling::of_path(&found.real);
            found.entry != Entry::Missing
                || self.levels.restriction(Touch::WRITE.pick, &name).is_some()
                || (ruling.verdict != Verdict::Allow && !matches!(ruling.basis, Basis::Unlisted(_)))
        })
    }

    fn reading(&mut self, access: &Access, found: &Resolved, change: Option<Change>) {
        let touch = if change.is_some() { Touch::WRITE } else { Touch::READ };
        let mut ruling = self.rule_on(touch, &found.real, &found.aliases);
        let source = access.tree.as_ref().and_then(|tree| tree.source.as_ref());
        let brings_folder =
            || source.is_some_and(|s| matches!(self.disk().entry(s), Ok(Entry::Folder)));
        let replaces = match change {
            Some(Change::Content) => found.entry != Entry::Folder && !brings_folder(),
            Some(Change::Remove) => matches!(found.entry, Entry::Link(_)),
            Some(Change::MakeFolder) | None => false,
        };
        if let Some(label) =
            replaces.then(|| self.policy.protection.find_within(&found.real)).flatten()
        {
            ruling = Ruling { verdict: Verdict::Deny, basis: Basis::Protected(label) };
        }
        let deletion = change.and_then(|change| self.deletion(access, found, change));
        ruling = deletion.into_iter().fold(ruling, Ruling::stricter);
        if ruling.verdict != Verdict::Allow || !self.is_scratch(&found.real) {
            let target = found.real.to_string_lossy().into_owned();
            // In a rule, and so in the advice that follows, `.` is the root.
            let subject = || match access.written == "." && found.real != self.policy.root() {
                true => "the folder that it runs in".into(),
                false => quote(&access.written),
            };
            self.findings.effect_described(touch.verb, target, ruling, subject);
        }

        if let Some(tree) = access.tree.as_ref().filter(|_| ruling.verdict != Verdict::Deny) {
            let discarded =
                change == Some(Change::Remove) && !self.holds_settings_in_use(&found.real);
            self.children(access, tree, found, Touch { discarded, ..touch }, ruling.verdict);
        }
    }

    /// A path is allowed by where it really leads, and restricted by any of its names.
    pub(super) fn rule_on(&self, touch: Touch, real: &Path, aliases: &[PathBuf]) -> Ruling<'a> {
        let protected = |path: &Spelling| {
            let label = self.policy.protection.find(
                touch.verb,
                touch.discarded,
                path,
                self.levels.scene,
            )?;
            Some(Ruling { verdict: Verdict::Deny, basis: Basis::Protected(label) })
        };
        let (is_scratch, real) = (self.is_scratch(real), Spelling::of_path(real));
        let by_rules = || match is_scratch {
            true => {
                let free = Ruling { verdict: Verdict::Allow, basis: Basis::Unlisted(&[]) };
                self.levels.restriction(touch.pick, &real).unwrap_or(free)
            }
            false => self.levels.judge(touch.pick, &real),
        };
        let ruling = protected(&real).unwrap_or_else(by_rules);
        let restriction = |alias: Spelling| {
            protected(&alias).or_else(|| self.levels.restriction(touch.pick, &alias))
        };
        aliases
            .iter()
            .map(|alias| Spelling::of_path(alias))
            .filter_map(restriction)
            .fold(ruling, Ruling::stricter)
    }

    pub(super) fn holds_settings_in_use(&self, folder: &Path) -> bool {
        let places = &self.policy.places;
        let in_use = [Some(&places.root), places.home.as_ref(), Some(&self.cwd)];
        in_use.into_iter().flatten().any(|place| place.starts_with(folder))
            || folder.ancestors().take(3).any(crate::rules::Protection::is_settings_folder)
    }
}
