//! What is hidden or kept from change inside the areas.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::areas::{Area, Areas};
use super::paths::{ancestors, parent};
use crate::Spec;
use crate::linux::baseline;
use crate::linux::placeholder::Placeholder;
use crate::linux::trace::{End, Trace, Tracer};

#[derive(Default)]
pub struct Limits {
    hidden: BTreeSet<OsString>,
    read_only: BTreeSet<OsString>,
    /// Links that lead to any of them, which must go on doing so.
    links: BTreeSet<PathBuf>,
    /// Read-only folders with a writable path beneath them. Each is an area of its own.
    pub islands: BTreeSet<PathBuf>,
    /// Reserved names, and those of them that are placeholders.
    pub reserved: BTreeSet<PathBuf>,
    pub vacant: BTreeSet<PathBuf>,
    pub tracer: Tracer,
}

impl Limits {
    pub fn new(spec: &Spec) -> Self {
        let mut this = Self::default();
        for path in spec.hidden.iter().chain(&baseline::secrets()) {
            let trace = this.trace(path, false);
            // Its owner could open a closed folder, so the folder is hidden in its place.
            if trace.exists() || trace.end == End::Blocked && trace.reached.is_dir() {
                this.hidden.insert(trace.reached.into());
            }
        }
        let writable: BTreeSet<_> =
            spec.writable.iter().map(|path| this.tracer.trace(path, true).reached).collect();
        let yielding = spec.read_only.iter().map(|path| (path, true));
        for (path, yields) in yielding.chain(spec.reserved.iter().map(|path| (path, false))) {
            let Trace { reached, end, .. } = this.trace(path, true);
            let mut after =
                writable.range::<PathBuf, _>((Bound::Excluded(&reached), Bound::Unbounded));
            match end {
                End::Missing => false,
                _ if yields && after.next().is_some_and(|next| next.starts_with(&reached)) => {
                    this.islands.insert(reached)
                }
                _ => this.read_only.insert(reached.into()),
            };
        }
        this
    }

    pub fn hides(&self, path: &Path) -> bool {
        covers(&self.hidden, path)
    }

    pub fn freezes(&self, path: &Path) -> bool {
        covers(&self.read_only, path)
    }

    /// Stands a frozen placeholder at each reserved name that the program could otherwise create,
    /// and a writable one at each missing folder above it. Children come before their parents.
    pub fn reserve(&mut self, spec: &Spec, areas: &Areas) -> io::Result<Vec<Placeholder>> {
        let mut placeholders = Vec::new();
        let mut held = BTreeSet::new();
        for path in &spec.reserved {
            // Traced afresh, since laying out the areas may have made a folder on the way.
            let trace = self.trace(path, true);
            if trace.exists() {
                self.freeze(&trace.reached);
            }
            let names = trace.vacancies();
            let leaf = names.last().filter(|_| trace.is_vacant());
            for name in names.iter().filter(|name| areas.can_replace(name)) {
                let Some(parent) = name.parent() else { break };
                if self.freezes(parent) || self.hides(parent) {
                    break;
                }
                if !held.contains(name) {
                    match Placeholder::hold(name) {
                        Ok(Some(placeholder)) => {
                            placeholders.insert(0, placeholder);
                            held.insert(name.clone());
                        }
                        Ok(None) => {}
                        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => break,
                        // Nothing can be made there now, and the program must not change that.
                        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                            self.read_only.insert(parent.into());
                            break;
                        }
                        Err(error) => {
                            let message = format!("no placeholder at {name:?}: {error}");
                            return Err(io::Error::new(error.kind(), message));
                        }
                    }
                }
                let is_held = held.contains(name);
                let is_folder = || name.symlink_metadata().is_ok_and(|found| found.is_dir());
                if Some(name) == leaf || !(is_held || is_folder()) {
                    self.freeze(name);
                    self.vacant.extend(is_held.then(|| name.clone()));
                }
            }
        }
        Ok(placeholders)
    }

    pub fn hidden<'a>(&'a self, areas: &'a Areas) -> impl Iterator<Item = &'a Path> {
        outermost(&self.hidden).filter(|path| areas.shows_host(path))
    }

    pub fn read_only<'a>(&'a self, areas: &'a Areas) -> impl Iterator<Item = &'a Path> {
        outermost(&self.read_only)
            .filter(|path| areas.kind(path) == Some(Area::Write) && !self.hides(path))
    }

    /// The names whose removal or renaming would free a limited path, now or in the next run.
    pub fn pins<'a>(&'a self, areas: &'a Areas) -> BTreeSet<&'a Path> {
        let limited = self.hidden(areas).chain(self.read_only(areas)).filter_map(Path::parent);
        let on_the_way =
            limited.chain(self.links.iter().chain(&self.islands).map(PathBuf::as_path));
        on_the_way.flat_map(Path::ancestors).filter(|path| areas.can_replace(path)).collect()
    }

    fn freeze(&mut self, reserved: &Path) {
        self.read_only.insert(reserved.into());
        self.reserved.insert(reserved.to_owned());
    }

    fn trace(&mut self, path: &Path, follow_last: bool) -> Trace {
        let trace = self.tracer.trace(path, follow_last);
        self.links.extend(trace.links.iter().map(|(link, _)| link.clone()));
        trace
    }
}

fn covers(set: &BTreeSet<OsString>, path: &Path) -> bool {
    ancestors(path).any(|ancestor| set.contains(ancestor))
}

fn outermost(set: &BTreeSet<OsString>) -> impl Iterator<Item = &Path> {
    let paths = set.iter().map(Path::new);
    paths.filter(|path| parent(path).is_none_or(|parent| !covers(set, parent)))
}
