//! Walks the disk, noting each path whose rights differ from its folder's. It lists a folder only
//! where a pattern could match beneath it, and judges only the names that a pattern could end in.

mod marks;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use leastwise_shell::{Change, Entry, Kind};

use super::rights::{Access, Right, Rights};
use super::{Bounds, Written, existing};
use crate::Verb;
use marks::{Marks, Spelled};

const MAX_ENTRIES: usize = 2_000_000;
/// Deeper folders are hidden.
const MAX_DEPTH: usize = 200;

/// Not searched for patterns, unless they are writable.
const SYSTEM: [&str; 9] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix", "/gnu", "/snap", "/sys"];

/// What the kernel will give.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Level {
    None,
    Read,
    Write,
}

struct Survey<'a> {
    rights: &'a Rights<'a>,
    marks: &'a Marks<'a>,
    toolchains: &'a [PathBuf],
    edited: HashSet<&'a Path>,
    /// Each path, the level that it would inherit, and its own.
    changes: Vec<(PathBuf, Level, Level)>,
    /// Links that lie outside every grant, and by which one is named.
    links: Vec<PathBuf>,
    entries: usize,
}

/// One name, as the walk comes to it.
struct Place<'a> {
    path: PathBuf,
    /// `None` if nothing is there.
    kind: Option<Kind>,
    access: Access,
    outer: Level,
    spelled: Option<&'a Spelled>,
    depth: usize,
}

pub(super) fn survey(
    rights: &Rights,
    toolchains: &[PathBuf],
    bounds: &mut Bounds,
) -> Result<(), String> {
    let marks = &Marks::new(rights);
    let mut survey = Survey {
        rights,
        marks,
        toolchains,
        edited: edited_folders(rights),
        changes: Vec::new(),
        links: Vec::new(),
        entries: 0,
    };
    let (path, spelled) = (PathBuf::from("/"), Some(&marks.spelled));
    let access = rights.access(&path);
    survey.visit(&Place {
        path,
        kind: Some(Kind::Folder),
        access,
        outer: Level::None,
        spelled,
        depth: 0,
    });
    if survey.entries > MAX_ENTRIES {
        return Err(format!(
            "the granted folders hold more than {MAX_ENTRIES} entries to search for denied and \
             protected files; the policy must grant smaller ones"
        ));
    }
    for (path, outer, own) in survey.changes {
        match own {
            Level::None => bounds.hidden.push(path),
            Level::Read if outer == Level::Write => bounds.read_only.push(path),
            Level::Read => bounds.readable.push(path),
            Level::Write => bounds.writable.push(path),
        }
    }
    let is_shown = |real: PathBuf| {
        bounds.readable.iter().chain(&bounds.writable).any(|top| real.starts_with(top))
    };
    survey.links.retain(|link| existing(rights.disk(), link).is_some_and(is_shown));
    bounds.readable.extend(survey.links);
    Ok(())
}

impl<'a> Survey<'a> {
    /// Whether the program gets any of it.
    fn visit(&mut self, place: &Place<'a>) -> bool {
        let level = self.level(place);
        match place.kind {
            Some(Kind::Folder) => return self.folder(place, level),
            // What a link leads to is granted by its own name or not at all.
            Some(Kind::Link) if level >= place.outer => {
                if place.outer == Level::None && place.spelled.is_some() {
                    self.links.push(place.path.clone());
                }
                return false;
            }
            None if level != Level::Write || place.outer == Level::Write => {
                return self.children(place, place.outer, None);
            }
            _ => self.change(place, level),
        }
        level != Level::None
    }

    fn level(&self, Place { path, kind, access, outer, .. }: &Place) -> Level {
        match (access.read, access.write) {
            (Right::Granted, true) => Level::Write,
            (Right::Granted, false) if self.edited.contains(&**path) => Level::Write,
            (Right::Granted, false) => Level::Read,
            (_, false) => Level::None,
            // The kernel gives no writing without reading, so what is there already stays hidden.
            (Right::Unlisted, true) if *outer < Level::Write && *kind != Some(Kind::File) => {
                Level::Write
            }
            (read, true) => {
                let is_safe = read == Right::Unlisted || self.rights.is_complete;
                if is_safe && self.rights.names(Verb::Write, path) {
                    Level::Write
                } else {
                    Level::None
                }
            }
        }
    }

    fn folder(&mut self, place: &Place<'a>, level: Level) -> bool {
        let Place { path, access, outer, .. } = place;
        let start = self.changes.len();
        let is_system = || {
            let mut tops =
                SYSTEM.iter().map(Path::new).chain(self.toolchains.iter().map(|top| &**top));
            level != Level::Write && tops.any(|top| path == top)
        };
        if is_system() {
            self.change(place, level);
            return self.children(place, level, None) || level != Level::None;
        }
        let varies = self.marks.varies_beneath(self.rights, path, level);
        // A folder that is not readable stays in sight if something in it is.
        let is_veiled = level == Level::None && *outer != Level::None;
        let shown = match is_veiled {
            true if access.write => *outer,
            true => Level::Read,
            false => level,
        };
        let has_spelled = place.spelled.is_some_and(|spelled| !spelled.children.is_empty());
        let lists = varies || (shown != uniform(*access) && (!is_veiled || has_spelled));
        self.change(place, shown);

        let listing =
            lists.then(|| self.rights.disk().list(path).ok().filter(|_| place.depth < MAX_DEPTH));
        let holds_any = match listing {
            // What cannot be searched could hold anything.
            Some(None) if shown != Level::None => None,
            listing => Some(self.children(place, shown, listing.flatten())),
        };
        if holds_any.is_none() || (is_veiled && holds_any == Some(false)) {
            self.changes.truncate(start);
            self.change(place, Level::None);
            return false;
        }
        shown != Level::None || holds_any == Some(true)
    }

    fn children(
        &mut self,
        folder: &Place<'a>,
        outer: Level,
        listing: Option<Vec<(std::ffi::OsString, Kind)>>,
    ) -> bool {
        let spelled = folder.spelled.map(|spelled| &spelled.children);
        let depth = folder.depth + 1;
        let mut any = false;
        for (name, child) in spelled.into_iter().flatten() {
            let path = folder.path.join(name);
            let kind = match folder.kind.map(|_| self.rights.disk().entry(&path)) {
                Some(Ok(Entry::Folder)) => Some(Kind::Folder),
                Some(Ok(Entry::Link(_))) => Some(Kind::Link),
                Some(Ok(Entry::File) | Err(_)) => Some(Kind::File),
                Some(Ok(Entry::Missing)) | None => None,
            };
            let access = self.rights.access(&path);
            any |= self.child(Place { path, kind, access, outer, spelled: Some(child), depth });
        }
        self.entries += listing.as_ref().map_or(0, Vec::len);
        let is_uniform = outer == uniform(folder.access);
        let listing = listing.filter(|_| self.entries <= MAX_ENTRIES);
        for (name, kind) in listing.into_iter().flatten() {
            let could_differ =
                name == ".git" || self.marks.endings.could_be(&name.to_string_lossy());
            let inherits = !could_differ && is_uniform && kind != Kind::Folder;
            if inherits || spelled.is_some_and(|spelled| spelled.contains_key(&name)) {
                continue;
            }
            let path = folder.path.join(name);
            let access = if could_differ { self.rights.access(&path) } else { folder.access };
            any |=
                self.child(Place { path, kind: Some(kind), access, outer, spelled: None, depth });
        }
        any
    }

    /// The sandbox has its own `/proc` and `/dev`, and its own `/tmp` unless a rule names that.
    fn child(&mut self, mut place: Place<'a>) -> bool {
        if place.kind == Some(Kind::File) && self.rights.keeps_git_file(&place.path) {
            place.access.write = false;
        }
        match place.path.to_str().filter(|_| place.depth == 1) {
            Some("/proc" | "/dev") => false,
            Some("/tmp") if place.spelled.is_some_and(|tmp| tmp.is_granted) => {
                self.visit(&Place { outer: Level::None, ..place })
            }
            Some("/tmp") if place.outer != Level::None => self.children(&place, Level::None, None),
            _ => self.visit(&place),
        }
    }

    fn change(&mut self, place: &Place, level: Level) {
        if level != place.outer {
            self.changes.push((place.path.clone(), place.outer, level));
        }
    }
}

/// Making, removing or replacing a name changes its folder. Where the effects are all that the
/// command does, such a folder is opened, and everything else in it kept read-only.
fn edited_folders<'a>(rights: &Rights<'a>) -> HashSet<&'a Path> {
    let entry = |path: &Path| rights.disk().entry(path).ok();
    let edited = |written: &'a Written| {
        let is_missing = |name: &&Path| entry(name) == Some(Entry::Missing);
        let created = written.path.ancestors().take_while(is_missing).last();
        let stays = written.change != Change::Remove && entry(&written.path) == Some(Entry::Folder);
        let name = created.or((!stays).then_some(&written.path))?;
        name.parent().filter(|_| rights.access(name).write)
    };
    rights.footprint.writes.iter().filter(|_| rights.is_complete).filter_map(edited).collect()
}

/// The level of a path that needs no special handling.
fn uniform(access: Access) -> Level {
    match (access.read, access.write) {
        (Right::Granted, true) => Level::Write,
        (Right::Granted, false) => Level::Read,
        _ => Level::None,
    }
}
