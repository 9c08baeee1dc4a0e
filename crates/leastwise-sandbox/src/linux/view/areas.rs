//! The parts of the tree that a program can reach at all.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::limits::Limits;
use super::paths::{ancestors, parent};
use crate::Spec;
use crate::linux::baseline;
use crate::linux::placeholder::Placeholder;
use crate::linux::trace::{End, Trace, Tracer};

const PRIVATE: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Area {
    /// Writable, and thrown away.
    Private,
    /// Read-only, and at a path that no program could have tampered with.
    System,
    Read,
    Write,
}

/// Every path in here is free of links.
#[derive(Default)]
pub struct Areas {
    areas: BTreeMap<OsString, Area>,
    /// The areas that are not folders.
    pub files: BTreeSet<PathBuf>,
    /// The links by which the areas were named.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Writable folders that did not exist, each before its parents.
    pub placeholders: Vec<Placeholder>,
    pub home: PathBuf,
    pub cwd: PathBuf,
}

impl Areas {
    pub fn new(spec: &Spec, limits: &mut Limits) -> Self {
        let mut this = Self::default();
        let mut wanted: BTreeMap<OsString, _> =
            PRIVATE.map(|path| (path.into(), Area::Private)).into();
        this.cwd = this.locate(&mut limits.tracer, &spec.cwd);
        this.home =
            this.locate(&mut limits.tracer, spec.home.as_deref().unwrap_or(Path::new("/tmp")));
        if this.home.parent().is_some() && !is_kernels(&this.home) {
            wanted.insert(this.home.clone().into(), Area::Private);
        }

        let system = baseline::readable().into_iter().map(|path| (path, Area::System));
        let readable = system.chain(spec.readable.iter().map(|path| (path.clone(), Area::Read)));
        let writable = spec.writable.iter().map(|path| (path.clone(), Area::Write));
        let mut pending: Vec<_> = readable.chain(writable).collect();
        while let Some((path, area)) = pending.pop() {
            let mut trace = limits.tracer.trace(&path, true);
            if trace.end == End::Folder && trace.reached.parent().is_none() {
                pending.extend(top_level().map(|path| (path, area)));
                continue;
            }
            if is_kernels(&trace.reached) || limits.hides(&trace.reached) {
                continue;
            }
            let area = if limits.freezes(&trace.reached) { area.min(Area::Read) } else { area };
            if area == Area::Write
                && let Some(made) = this.make(&trace, &mut limits.tracer)
            {
                trace.reached = made;
            } else if !trace.exists() {
                continue;
            }
            if trace.end == End::File {
                this.files.insert(trace.reached.clone());
            }
            this.links.extend(trace.links);
            wanted
                .entry(trace.reached.into())
                .and_modify(|had| *had = area.max(*had))
                .or_insert(area);
        }
        for island in limits.islands.iter().filter(|island| !limits.hides(island)) {
            if ancestors(island).any(|above| wanted.get(above) == Some(&Area::Write)) {
                wanted.insert(island.into(), Area::Read);
            }
        }
        // Parents come first, and a child that adds nothing to them is left out.
        for (path, area) in wanted {
            let path = PathBuf::from(path);
            let writes_more = area == Area::Write && this.kind(&path) != Some(Area::Write);
            if writes_more || limits.islands.contains(&path) || !this.shows_host(&path) {
                this.areas.insert(path.into(), area);
            }
        }
        this
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, Area)> {
        self.areas.iter().map(|(path, area)| (Path::new(path), *area))
    }

    /// The kind of the innermost area that holds `path`.
    pub fn kind(&self, path: &Path) -> Option<Area> {
        ancestors(path).find_map(|ancestor| self.areas.get(ancestor)).copied()
    }

    pub fn shows_host(&self, path: &Path) -> bool {
        self.kind(path) >= Some(Area::System)
    }

    /// Whether the program could create, rename or remove this name.
    pub fn can_replace(&self, path: &Path) -> bool {
        parent(path).is_some_and(|parent| self.kind(parent) == Some(Area::Write))
    }

    fn locate(&mut self, tracer: &mut Tracer, path: &Path) -> PathBuf {
        let trace = tracer.trace(path, true);
        if !trace.exists() {
            return path.components().collect();
        }
        self.links.extend(trace.links);
        trace.reached
    }

    /// Holds placeholders for a writable folder that is not really there, and for its parents.
    fn make(&mut self, trace: &Trace, tracer: &mut Tracer) -> Option<PathBuf> {
        let names = trace.vacancies();
        let leaf = names.last().filter(|_| trace.is_vacant())?;
        if !trace.exists() && leaf.extension().is_some() {
            return None;
        }
        for name in &names {
            tracer.forget(name);
            // Failing to make it only grants less.
            match Placeholder::hold(name).ok()? {
                Some(placeholder) => self.placeholders.insert(0, placeholder),
                None if name == leaf => return None,
                None => {}
            }
        }
        Some(leaf.clone())
    }
}

/// The sandbox has its own of these, whatever is granted.
fn is_kernels(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

/// What a grant of `/` stands for.
fn top_level() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/").into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| {
        let is_root = fs::canonicalize(path).is_ok_and(|real| real.parent().is_none());
        !is_root && path != Path::new("/tmp") && path != Path::new("/sys")
    })
}
