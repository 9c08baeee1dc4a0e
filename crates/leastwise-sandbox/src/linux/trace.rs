//! Follows a path on the host, noting every link on the way.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::placeholder;

const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum End {
    Folder,
    File,
    /// `reached` does not exist.
    Missing,
    /// `reached` is in the way: a file, a closed folder or a loop of links.
    Blocked,
}

#[derive(Clone)]
enum Entry {
    Folder,
    Placeholder,
    File,
    Link(PathBuf),
    Missing,
    Unknown,
}

/// Looks at each name once, since the paths of one sandbox share most of their folders.
#[derive(Default)]
pub struct Tracer(HashMap<OsString, Entry>);

pub struct Trace {
    /// Has no link in it, but perhaps its last name.
    pub reached: PathBuf,
    pub end: End,
    /// Each link, and what it says.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Folders on the way that are placeholders.
    pub marked: Vec<PathBuf>,
    /// The names that were to follow a missing one.
    rest: Vec<OsString>,
}

impl Trace {
    pub fn exists(&self) -> bool {
        matches!(self.end, End::Folder | End::File)
    }

    /// Each name on the way that is missing or a placeholder, parents first.
    pub fn vacancies(&self) -> Vec<PathBuf> {
        let mut names = self.marked.clone();
        if self.end == End::Missing {
            let mut name = self.reached.clone();
            names.push(name.clone());
            for next in self.rest.iter().take_while(|next| *next != "..") {
                name.push(next);
                names.push(name.clone());
            }
        }
        names
    }

    /// Whether the path ends at the last of its vacancies.
    pub fn is_vacant(&self) -> bool {
        self.end == End::Missing || self.marked.last() == Some(&self.reached)
    }
}

impl Tracer {
    pub fn trace(&mut self, path: &Path, follow_last: bool) -> Trace {
        let (links, marked, rest) = (Vec::new(), Vec::new(), Vec::new());
        let mut trace = Trace { reached: "/".into(), end: End::Folder, links, marked, rest };
        let mut pending: Vec<_> = names(path).rev().collect();
        while let Some(name) = pending.pop() {
            if trace.end != End::Folder {
                return Trace { end: End::Blocked, ..trace };
            }
            if name == ".." {
                trace.reached.pop();
                continue;
            }
            trace.reached.push(name);
            match self.entry(&trace.reached) {
                Entry::Link(_) if pending.is_empty() && !follow_last => trace.end = End::File,
                Entry::Link(_) if trace.links.len() == MAX_LINKS => {
                    return Trace { end: End::Blocked, ..trace };
                }
                Entry::Link(target) => {
                    trace.links.push((trace.reached.clone(), target.clone()));
                    trace.reached.pop();
                    if target.is_absolute() {
                        trace.reached.push("/");
                    }
                    pending.extend(names(&target).rev());
                }
                Entry::Folder => {}
                Entry::Placeholder => trace.marked.push(trace.reached.clone()),
                Entry::File => trace.end = End::File,
                Entry::Missing => {
                    pending.reverse();
                    return Trace { end: End::Missing, rest: pending, ..trace };
                }
                Entry::Unknown => {
                    trace.reached.pop();
                    return Trace { end: End::Blocked, ..trace };
                }
            }
        }
        trace
    }

    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path.as_os_str());
    }

    fn entry(&mut self, path: &Path) -> Entry {
        if let Some(entry) = self.0.get(path.as_os_str()) {
            return entry.clone();
        }
        let entry = match fs::symlink_metadata(path) {
            Ok(found) if found.is_symlink() => {
                fs::read_link(path).map_or(Entry::Unknown, Entry::Link)
            }
            Ok(found) if placeholder::is_marked(found.mode()) => Entry::Placeholder,
            Ok(found) if found.is_dir() => Entry::Folder,
            Ok(_) => Entry::File,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Entry::Missing,
            Err(_) => Entry::Unknown,
        };
        self.0.insert(path.into(), entry.clone());
        entry
    }
}

fn names(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    path.components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir))
        .map(|part| part.as_os_str().to_owned())
}
