//! What the command itself does to the disk, which makes the disk as it is now a poor guide.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Evaluator, Touch, excerpt};
use crate::syntax::Span;
use crate::walk::IGNORE_FILES;
use crate::{Disk, Entry, Kind, limits, resolve};

/// In the stand-in for a name that `mktemp` makes.
pub const RANDOM_PART: &str = "XXXXXX";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Alteration {
    /// The path itself may now be, or no longer be, a link.
    Relinked,
    /// Anything may now be beneath it, links included.
    Unpacked,
    /// Files and folders, but no links, have been put beneath it.
    Filled,
}

/// What an answer relied on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Use {
    Path,
    Tree,
    /// The names in a folder.
    Listing,
    /// The names in a folder and all those beneath it.
    DeepListing,
    Content,
}

struct Reliance {
    on: Use,
    path: PathBuf,
    written: String,
    span: Span,
    step: usize,
    /// The last step that could come before it.
    horizon: usize,
}

pub struct Write {
    path: PathBuf,
    pub touch: Touch,
    /// What was written, if that is known.
    pub text: Option<Rc<str>>,
    step: usize,
}

#[derive(Default)]
pub struct History {
    step: usize,
    reliances: Vec<Reliance>,
    writes: Vec<Write>,
    /// The first `indexed` writes, by real path. Few commands need it, so it is built on demand.
    by_path: BTreeMap<PathBuf, Vec<usize>>,
    indexed: usize,
    ignore_file_writes: Vec<usize>,
    alterations: BTreeMap<PathBuf, Vec<(Alteration, usize)>>,
    /// A descriptor may be open in the other direction than its number suggests.
    pub has_odd_descriptors: bool,
    pub has_stand_ins: bool,
    /// Each file that is copied or moved, by where it lands.
    pub origins: BTreeMap<PathBuf, PathBuf>,
    /// Where a path such as `/dev/stdout` opens a descriptor's file again.
    pub names_descriptor: Option<Span>,
}

impl History {
    /// Starts the next thing that happens; it cannot disturb itself.
    pub fn step(&mut self) {
        self.step += 1;
    }

    pub fn note_write(&mut self, path: &Path, touch: Touch) {
        let name = path.file_name().unwrap_or_default();
        if name == "exclude" || IGNORE_FILES.iter().any(|file| name == *file) {
            self.ignore_file_writes.push(self.writes.len());
        }
        self.writes.push(Write { path: path.to_owned(), touch, text: None, step: self.step });
    }

    /// Whether some of these letters will really be others, so that no pattern can be tried.
    pub fn is_stand_in(&self, text: &str) -> bool {
        self.has_stand_ins && text.contains(RANDOM_PART)
    }

    pub fn write_count(&self) -> usize {
        self.writes.len()
    }

    pub fn set_text(&mut self, write: usize, text: Rc<str>) {
        self.writes.get_mut(write).into_iter().for_each(|write| write.text = Some(text.clone()));
    }

    /// Whether an earlier step may have removed this folder or moved it away.
    pub fn may_have_removed(&mut self, disk: &dyn Disk, path: &Path) -> bool {
        self.index(disk);
        let Ok(resolved) = resolve(disk, path, true) else { return true };
        let mut writes =
            resolved.real.ancestors().filter_map(|above| self.by_path.get(above)).flatten();
        writes.any(|&at| {
            self.writes.get(at).is_some_and(|w| matches!(w.touch, Touch::Remove | Touch::Replace))
        })
    }

    /// Whether a folder may have been put at `path` or above it.
    pub fn is_altered(&self, disk: &dyn Disk, path: &Path) -> bool {
        let is_below =
            |real: PathBuf| real.ancestors().any(|above| self.alterations.contains_key(above));
        self.has_alterations() && resolve(disk, path, true).is_ok_and(|found| is_below(found.real))
    }

    pub fn has_alterations(&self) -> bool {
        !self.alterations.is_empty()
    }

    /// Whether an ignore file may now ignore less than it does on disk.
    pub fn changed_ignore_files(&self) -> bool {
        let only_adds = |write: &Write| {
            write.touch == Touch::Append && write.text.as_ref().is_some_and(|t| !t.contains('!'))
        };
        self.ignore_file_writes.len() > 16
            || !self.ignore_file_writes.iter().filter_map(|&at| self.writes.get(at)).all(only_adds)
    }

    fn index(&mut self, disk: &dyn Disk) {
        for (at, write) in self.writes.iter().enumerate().skip(self.indexed) {
            let follows = matches!(write.touch, Touch::Write | Touch::Append);
            if let Ok(resolved) = resolve(disk, &write.path, follows) {
                self.by_path.entry(resolved.real).or_default().push(at);
            }
        }
        self.indexed = self.writes.len();
    }
}

/// The entries for `folder` and for everything beneath it.
fn beneath<'m, T>(
    map: &'m BTreeMap<PathBuf, T>,
    folder: &'m Path,
) -> impl Iterator<Item = (&'m PathBuf, &'m T)> {
    let from = map.range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
    from.take_while(move |(path, _)| path.starts_with(folder))
}

impl Evaluator<'_> {
    pub fn record(&mut self, on: Use, path: &Path, written: &str) {
        let (path, written, span) = (path.to_owned(), excerpt(written), self.span.clone());
        let step = self.history.step;
        self.history.reliances.push(Reliance { on, path, written, span, step, horizon: step });
    }

    pub fn alter(&mut self, path: &Path, alteration: Alteration) {
        if let Ok(resolved) = resolve(self.context.disk, path, alteration != Alteration::Relinked) {
            let known = self.history.alterations.entry(resolved.real).or_default();
            // Two steps are enough: one of them is not the step that asks.
            if known.iter().filter(|(kind, _)| *kind == alteration).count() < 2 {
                known.push((alteration, self.history.step));
                known.dedup();
            }
        }
    }

    /// Things that could happen in any order, or more than once.
    pub fn concurrently<T>(&mut self, follow: impl FnOnce(&mut Self) -> T) -> T {
        self.with_horizon(None, follow)
    }

    /// Things that could happen at any later time.
    pub fn in_background<T>(&mut self, follow: impl FnOnce(&mut Self) -> T) -> T {
        self.with_horizon(Some(usize::MAX), follow)
    }

    fn with_horizon<T>(
        &mut self,
        horizon: Option<usize>,
        follow: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let first = self.history.reliances.len();
        let result = follow(self);
        let horizon = horizon.unwrap_or(self.history.step);
        for reliance in self.history.reliances.iter_mut().skip(first) {
            reliance.horizon = reliance.horizon.max(horizon);
        }
        result
    }

    /// What earlier steps wrote or removed at `path` or beneath it, each relative to it.
    pub fn written_beneath(&mut self, path: &Path) -> Vec<(PathBuf, Touch)> {
        if self.history.writes.is_empty() {
            return Vec::new();
        }
        self.history.index(self.context.disk);
        let Ok(resolved) = resolve(self.context.disk, path, true) else { return Vec::new() };
        let History { by_path, writes, step, .. } = &self.history;
        let mut found = Vec::new();
        let mut work = 0;
        for (path, indices) in beneath(by_path, &resolved.real) {
            work += indices.len();
            let relative = path.strip_prefix(&resolved.real).unwrap_or(path);
            let earlier =
                indices.iter().filter_map(|&at| writes.get(at)).filter(|w| w.step < *step);
            found.extend(earlier.map(|write| (relative.to_owned(), write.touch)));
        }
        self.spend(work);
        found.dedup();
        found
    }

    /// A folder's children, with those that the command may have made by now, in order.
    pub fn children(&mut self, folder: &Path) -> Option<Vec<(String, Kind)>> {
        let mut children = self.context.disk.list(folder).unwrap_or_default();
        for (path, touch) in self.written_beneath(folder) {
            let Some(name) = path.iter().next().filter(|_| touch != Touch::Remove) else {
                continue;
            };
            if self.history.is_stand_in(&name.to_string_lossy()) {
                return None;
            }
            let is_folder = touch == Touch::MakeFolder || path != name;
            children.push((name.to_owned(), if is_folder { Kind::Folder } else { Kind::File }));
        }
        children.sort_by(|a, b| a.0.cmp(&b.0));
        children.dedup_by(|later, first| later.0 == first.0);
        self.entries_left = self.entries_left.saturating_sub(children.len() + 1);
        let text = |(name, kind): (OsString, Kind)| Some((name.into_string().ok()?, kind));
        children.into_iter().map(text).collect::<Option<_>>().filter(|_| self.entries_left > 0)
    }

    /// Each text that the file could hold by now, or `None` if one is not known.
    pub fn contents(&mut self, path: &Path, written: &str) -> Option<Vec<Rc<str>>> {
        self.record(Use::Content, path, written);
        self.history.index(self.context.disk);
        let resolved = resolve(self.context.disk, path, true).ok()?;
        let mut texts = Vec::new();
        for &at in self.history.by_path.get(&resolved.real).into_iter().flatten() {
            let write = self.history.writes.get(at).filter(|write| write.touch == Touch::Write)?;
            texts.push(write.text.clone()?);
        }
        if resolved.entry != Entry::Missing || texts.is_empty() {
            let bytes = self.context.disk.read(&resolved.real, limits::FILE_BYTES).ok()?;
            texts.push(String::from_utf8_lossy(&bytes).into());
        }
        self.spend(texts.iter().map(|text| 1 + text.len() / 16).sum()).then_some(texts)
    }

    pub(super) fn check_history(&mut self) {
        if let Some(span) =
            self.history.names_descriptor.take().filter(|_| self.history.has_odd_descriptors)
        {
            self.span = span;
            self.undetermined(
                "a `/dev` name could reopen another descriptor's file; name the file itself",
            );
        }
        for reliance in std::mem::take(&mut self.history.reliances) {
            if self.is_disturbed(&reliance) {
                self.span = reliance.span;
                let path = reliance.written;
                return self.undetermined(format!(
                    "`{path}` may be changed by a link, move, copy or extraction in the same command; \
                     run the two as separate commands"
                ));
            }
        }
    }

    fn is_disturbed(&mut self, reliance: &Reliance) -> bool {
        let Reliance { on, step, horizon, .. } = *reliance;
        let looks_inside = !matches!(on, Use::Path | Use::Tree);
        let races = looks_inside && horizon > step;
        let History { ignore_file_writes, writes, .. } = &self.history;
        let mut ignore_files = ignore_file_writes.iter().take(17).filter_map(|&at| writes.get(at));
        if matches!(on, Use::Tree | Use::DeepListing)
            && ignore_files.any(|write| write.step > step && write.step <= horizon)
        {
            return true;
        }
        if !self.history.has_alterations() && !races {
            return false;
        }
        let disk = self.context.disk;
        let applies = |alterations: &[(Alteration, usize)], wanted: &dyn Fn(Alteration) -> bool| {
            alterations.iter().any(|&(kind, at)| at != step && at <= horizon && wanted(kind))
        };
        let altered = |path: &Path, wanted: &dyn Fn(Alteration) -> bool| {
            self.history.alterations.get(path).is_some_and(|all| applies(all, wanted))
        };
        let crossed = Cell::new(false);
        let watch = |path: &Path| {
            let hides =
                |kind| kind == Alteration::Unpacked || (looks_inside && kind == Alteration::Filled);
            if altered(path, &|kind| kind == Alteration::Relinked)
                || path.parent().is_some_and(|folder| altered(folder, &hides))
            {
                crossed.set(true);
            }
        };
        let Ok(resolved) = resolve(&Watched { disk, watch: &watch }, &reliance.path, true) else {
            return crossed.get();
        };
        let real = &resolved.real;
        let mut work = 0;
        let mut within = |wanted: &dyn Fn(Alteration) -> bool| {
            beneath(&self.history.alterations, real)
                .inspect(|_| work += 1)
                .any(|(_, all)| applies(all, wanted))
        };
        let disturbed = crossed.get()
            || match on {
                Use::Path | Use::Content => false,
                Use::Listing => altered(real, &|_| true),
                Use::Tree => within(&|kind| kind != Alteration::Filled),
                Use::DeepListing => within(&|_| true),
            };
        !self.spend(work) || disturbed || (races && self.is_raced(reliance, real))
    }

    /// Whether a write that is followed later could come first, and change what was read or
    /// add a name that would be taken for an option or for several words.
    fn is_raced(&mut self, reliance: &Reliance, real: &Path) -> bool {
        self.history.index(self.context.disk);
        let History { by_path, writes, .. } = &self.history;
        let mut work = 0;
        let raced = beneath(by_path, real).any(|(path, indices)| {
            work += indices.len();
            let is_odd = |name: &std::ffi::OsStr| {
                let name = name.to_string_lossy();
                name.starts_with('-')
                    || name.contains(|c: char| c.is_whitespace() || "'\"\\*?[$`;|&<>".contains(c))
            };
            let is_new =
                || self.context.disk.entry(path).is_ok_and(|entry| entry == Entry::Missing);
            let mut later = indices.iter().filter_map(|&at| writes.get(at));
            later.any(|write| write.step > reliance.step && write.step <= reliance.horizon)
                && (reliance.on == Use::Content
                    || (path.strip_prefix(real).is_ok_and(|p| p.iter().any(is_odd)) && is_new()))
        });
        !self.spend(work) || raced
    }
}

/// Reports each path that resolution passes through, including those that do not exist yet.
struct Watched<'a> {
    disk: &'a dyn Disk,
    watch: &'a dyn Fn(&Path),
}

impl Disk for Watched<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        (self.watch)(path);
        self.disk
            .entry(path)
            .map(|entry| if entry == Entry::Missing { Entry::Folder } else { entry })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        self.disk.list(folder)
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        self.disk.read(file, limit)
    }

    fn ignores_case(&self, path: &Path) -> bool {
        self.disk.ignores_case(path)
    }
}
