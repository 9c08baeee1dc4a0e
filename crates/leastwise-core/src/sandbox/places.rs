//! The fixed names: those that must stay as they are, existing or not, and those to make first.

use std::path::{Path, PathBuf};

use leastwise_shell::{Change, Entry};

use super::rights::{Right, Rights};
use super::{Bounds, existing};
use crate::rules::{PathPattern, Protection, RuleList};

/// Git stops at a folder by one of these names.
const GIT_FILES: [&str; 2] = [".git/commondir", ".git/config.worktree"];

pub(super) fn restrict(rights: &Rights, toolchains: &[PathBuf], bounds: &mut Bounds) {
    let protection = &rights.policy.protection;
    let private = spelled(rights, [&protection.private]);
    bounds.hidden.extend(private.iter().cloned());
    // A rule against `/etc` as a whole would stop every program, but one against a part is meant.
    let system = [Path::new("/etc"), Path::new("/usr")].into_iter();
    let tops: Vec<&Path> = system.chain(toolchains.iter().map(PathBuf::as_path)).collect();
    let unreadable = rights.levels.all().flat_map(|rules| [&rules.read.ask, &rules.read.deny]);
    bounds.hidden.extend(spelled(rights, unreadable).into_iter().filter(|path| {
        tops.iter().any(|top| path.starts_with(top) && path != top)
            && rights.access(path).read != Right::Granted
    }));

    let unwritable = rights.levels.all().flat_map(|rules| [&rules.write.ask, &rules.write.deny]);
    let mut names = spelled(rights, unwritable);
    names.retain(|name| {
        !rights.footprint.writes.iter().any(|written| written.path.starts_with(name))
    });
    names.extend(private.into_iter().chain(spelled(rights, [&protection.fixed])));
    let home = bounds.home.as_deref().and_then(|home| existing(rights.disk(), home));
    for folder in [rights.policy.root(), &rights.footprint.cwd].into_iter().chain(home.as_deref()) {
        names.extend(Protection::fixed_names().map(|name| folder.join(name)));
    }
    names.retain(|name| bounds.writable.iter().any(|top| name.starts_with(top)));
    names.sort();
    names.dedup();
    for name in names {
        let git = name.parent().filter(|parent| parent.ends_with(".git"));
        let breaks_git = git.is_some_and(|git| {
            let folder = rights.disk().entry(git).ok();
            let is_file = GIT_FILES.iter().any(|file| name.ends_with(file));
            folder == Some(Entry::Missing)
                || (is_file && folder != Some(Entry::File) && is_missing(rights, &name))
        });
        if breaks_git { &mut bounds.unguarded } else { &mut bounds.reserved }.push(name);
    }
    make_room(rights, bounds);
}

/// Nothing can be mounted on a missing name.
fn make_room(rights: &Rights, bounds: &mut Bounds) {
    for written in rights.footprint.writes.iter().filter(|written| written.change != Change::Remove)
    {
        let missing = written.path.ancestors().take_while(|name| is_missing(rights, name));
        for name in missing.filter(|name| bounds.writable.iter().any(|top| top == name)) {
            let is_target = name == written.path;
            if is_target && written.change == Change::Content {
                if !bounds.make_folders.iter().any(|folder| folder == name) {
                    bounds.make_files.push(name.to_owned());
                }
            // The sandbox makes the others itself, and keeps them only if they are used.
            } else if is_target || name.extension().is_some() {
                bounds.make_folders.push(name.to_owned());
            }
        }
    }
}

fn is_missing(rights: &Rights, path: &Path) -> bool {
    matches!(rights.disk().entry(path), Ok(Entry::Missing))
}

/// The patterns that are plain paths with no exception.
fn spelled<'a>(
    rights: &Rights,
    lists: impl IntoIterator<Item = &'a RuleList<PathPattern>>,
) -> Vec<PathBuf> {
    let rules = lists.into_iter().flat_map(RuleList::rules).filter(|rule| rule.except.is_empty());
    let paths = rules.map(|rule| rule.pattern.spelled(rights.levels.scene.principal));
    paths.filter_map(|(path, is_whole)| is_whole.then_some(path)).collect()
}
