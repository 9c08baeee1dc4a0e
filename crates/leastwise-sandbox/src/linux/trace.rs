//! Follows a path on the host, noting every link on the way.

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
    /// `reached` does not exist; `last` if nothing was to follow it.
    Missing {
        last: bool,
    },
    /// `reached` is in the way: a file, a closed folder or a loop of links.
    Blocked,
}

pub struct Trace {
    /// Has no link in it, but perhaps its last name.
    pub reached: PathBuf,
    pub end: End,
    /// Each link, and what it says.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Folders on the way that are another run's placeholders.
    pub marked: Vec<PathBuf>,
}

impl Trace {
    pub fn new(path: &Path, follow_last: bool) -> Self {
        let (links, marked) = (Vec::new(), Vec::new());
        let mut trace = Self { reached: "/".into(), end: End::Folder, links, marked };
        let mut pending: Vec<_> = names(path).rev().collect();
        while let Some(name) = pending.pop() {
            if trace.end != End::Folder {
                trace.end = End::Blocked;
                break;
            }
            if name == ".." {
                trace.reached.pop();
                continue;
            }
            trace.reached.push(name);
            match fs::symlink_metadata(&trace.reached) {
                Ok(found) if found.is_symlink() && (follow_last || !pending.is_empty()) => {
                    match trace.follow() {
                        Some(target) => pending.extend(names(&target).rev()),
                        None => return Self { end: End::Blocked, ..trace },
                    }
                }
                Ok(found) if placeholder::is_marked(found.mode()) => {
                    trace.marked.push(trace.reached.clone());
                }
                Ok(found) => trace.end = if found.is_dir() { End::Folder } else { End::File },
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Self { end: End::Missing { last: pending.is_empty() }, ..trace };
                }
                Err(_) => {
                    trace.reached.pop();
                    return Self { end: End::Blocked, ..trace };
                }
            }
        }
        trace
    }

    pub fn exists(&self) -> bool {
        matches!(self.end, End::Folder | End::File)
    }

    fn follow(&mut self) -> Option<PathBuf> {
        let target = fs::read_link(&self.reached).ok().filter(|_| self.links.len() < MAX_LINKS)?;
        self.links.push((self.reached.clone(), target.clone()));
        self.reached.pop();
        if target.is_absolute() {
            self.reached.push("/");
        }
        Some(target)
    }
}

fn names(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    path.components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir))
        .map(|part| part.as_os_str().to_owned())
}
