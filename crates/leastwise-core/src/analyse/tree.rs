//! The children that a recursive read, copy, move or delete reaches.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use leastwise_shell::{Access, Entry, Filter, Kind, Resolved, Spared, Tree, Visit, resolve, walk};

use super::Judge;
use super::files::Touch;
use crate::rules::{PathPattern, RuleList, Spelling};
use crate::text::quote;
use crate::{Verb, Verdict};

/// How many folder entries one call may have examined.
pub(super) const MAX_ENTRIES: usize = 1_000_000;

/// One folder to walk.
struct Branch {
    /// Where its children are listed.
    listed: PathBuf,
    /// Where they are read or written, and that place's other names.
    place: Resolved,
    /// The folder as the agent would name it.
    written: PathBuf,
}

/// One recursive operation.
struct Descent<'d> {
    access: &'d Access,
    filter: &'d Filter,
    spared: Spared<'d>,
    touch: Touch,
    lands: bool,
    /// The strictest verdict so far; only a stricter one is news.
    verdict: Verdict,
    pending: Vec<Branch>,
}

impl Judge<'_> {
    /// `verdict` is the one on the folder itself.
    pub(super) fn children(
        &mut self,
        access: &Access,
        tree: &Tree,
        found: &Resolved,
        touch: Touch,
        verdict: Verdict,
    ) {
        let source = tree.source.as_ref().map(|source| self.locate(access, source));
        let listed = source.unwrap_or_else(|| Some(found.clone()));
        let Some(listed) = listed.filter(|listed| listed.entry == Entry::Folder) else { return };
        let first = Branch {
            listed: listed.real,
            place: found.clone(),
            written: access.written.clone().into(),
        };
        let lands = tree.source.is_some();
        let spared = Spared::new(self.disk(), &found.real, &tree.filter);
        let mut descent = Descent {
            access,
            filter: &tree.filter,
            spared,
            touch,
            lands,
            verdict,
            pending: vec![first],
        };
        let mut seen = HashSet::new();
        while let Some(branch) = descent.pending.pop().filter(|_| descent.verdict != Verdict::Deny)
        {
            let is_new = seen.insert((branch.listed.clone(), branch.place.real.clone()));
            if !is_new || !self.needs_visit(&descent, &branch.place.real, &branch.place.aliases) {
                continue;
            }
            let (disk, filter) = (self.disk(), descent.filter);
            let mut visit = |child: &Path, kind| self.child(&mut descent, &branch, child, kind);
            let fault = match walk(disk, &branch.listed, filter, &mut visit) {
                Err(error) => error.to_string(),
                Ok(()) if self.walk_budget == 0 => format!("it holds over {MAX_ENTRIES} entries"),
                Ok(()) => continue,
            };
            let folder = quote(&access.written);
            return self.findings.undetermined(format!(
                "{folder} cannot be checked: {fault}; name a narrower folder"
            ));
        }
    }

    fn child(&mut self, descent: &mut Descent, branch: &Branch, child: &Path, kind: Kind) -> Visit {
        self.walk_budget = self.walk_budget.saturating_sub(1);
        let Some(within) = child.strip_prefix(&branch.listed).ok().filter(|_| self.walk_budget > 0)
        else {
            return Visit::Stop;
        };
        let mut real = branch.place.real.join(within);
        let mut aliases: Vec<PathBuf> =
            branch.place.aliases.iter().map(|alias| alias.join(within)).collect();
        if kind == Kind::Folder {
            // Only its name is seen, and its files are judged in their turn.
            return if self.needs_visit(descent, &real, &aliases) {
                Visit::Continue
            } else {
                Visit::SkipChildren
            };
        }
        let followed = kind == Kind::Link && descent.filter.follows_links();
        if kind == Kind::Link && !followed && descent.touch.verb == Verb::Read {
            return Visit::Continue;
        }
        // What lands on a link is written through it.
        if followed || descent.lands {
            let Ok(target) = resolve(self.disk(), &real, true) else { return Visit::Continue };
            aliases.extend(target.aliases);
            real = target.real;
            let listed = descent.lands.then(|| resolve(self.disk(), child, true).ok()).flatten();
            let (listed, entry) =
                listed.map_or((real.clone(), target.entry), |found| (found.real, found.entry));
            if followed && entry == Entry::Missing {
                return Visit::Continue;
            }
            if followed && entry == Entry::Folder {
                let place = Resolved { real: real.clone(), entry, aliases: aliases.clone() };
                descent.pending.push(Branch {
                    listed,
                    place,
                    written: branch.written.join(within),
                });
            }
        }
        let ruling = self.rule_on(descent.touch, &real, &aliases);
        if ruling.verdict > descent.verdict && !descent.spared.contains(&real) {
            descent.verdict = ruling.verdict;
            // A person can find out what the archive holds.
            let can_ask = descent.filter.is_guess() && self.levels.otherwise == Verdict::Ask;
            if can_ask && ruling.verdict == Verdict::Deny {
                let child = quote(&branch.written.join(within).to_string_lossy());
                self.findings.undetermined(format!(
                    "what is unpacked is not known, and could replace {child}; use a new folder"
                ));
                return Visit::Stop;
            }
            let subject = || {
                let child = quote(&branch.written.join(within).to_string_lossy());
                format!(
                    "{} would reach {child} (exclude it, or name a narrower folder), and that",
                    quote(&descent.access.written)
                )
            };
            self.findings.effect_described(
                descent.touch.verb,
                real.to_string_lossy().into(),
                ruling,
                subject,
            );
        } else {
            self.findings.reach(descent.touch.verb, || real.to_string_lossy().into());
        }
        if descent.verdict == Verdict::Deny { Visit::Stop } else { Visit::Continue }
    }

    /// Whether anything under a folder could get a stricter answer than the folder itself.
    fn needs_visit(&self, descent: &Descent, folder: &Path, aliases: &[PathBuf]) -> bool {
        if descent.lands || descent.filter.follows_links() || self.findings.keeps_all {
            return true;
        }
        let Touch { verb, pick, discarded } = descent.touch;
        std::iter::once(folder).chain(aliases.iter().map(PathBuf::as_path)).any(|folder| {
            let folder = Spelling::of_path(folder);
            let reaches = |pattern: &PathPattern| {
                pattern.reaches_beneath(&folder, self.levels.scene.principal)
            };
            let restricts = |list: &RuleList<PathPattern>| {
                list.rules().iter().any(|rule| reaches(&rule.pattern))
            };
            self.policy.protection.lists(verb, discarded).any(restricts)
                || self.levels.all().map(pick).any(|lists| {
                    let grants = lists.allow.iter().flat_map(RuleList::rules);
                    restricts(&lists.deny)
                        || restricts(&lists.ask)
                        || grants.flat_map(|rule| &rule.except).any(reaches)
                })
        })
    }
}
