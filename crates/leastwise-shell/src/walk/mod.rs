//! The children that a recursive operation reaches.

mod filter;
mod ignore;
mod repository;
mod spared;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use filter::Filter;
pub(crate) use filter::{Restored, Rule, Selection};
pub(crate) use ignore::IGNORE_FILES;
use ignore::Ignores;
pub(crate) use repository::Repository;
pub use spared::Spared;

use crate::{Disk, Kind, limits};

/// The visitor's answer for one child.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Visit {
    Continue,
    SkipChildren,
    Stop,
}

#[derive(Debug, thiserror::Error)]
pub enum WalkError {
    #[error("a folder in it cannot be listed: {0}")]
    Disk(#[from] io::Error),
}

/// Shows `visit` each child of `root` that `filter` admits, a folder before its children.
/// A filter that picks out files shows only the folders that lead to one.
/// The visitor bounds the work, by answering [`Visit::Stop`].
pub fn walk(
    disk: &dyn Disk,
    root: &Path,
    filter: &Filter,
    visit: &mut dyn FnMut(&Path, Kind) -> Visit,
) -> Result<(), WalkError> {
    let mut walker = Walker { disk, root, filter, visit, shown: root.to_owned(), skipped: None };
    let uses_index = matches!(filter.selection, Selection::Tracked | Selection::Unignored);
    let tracked = match filter.selection {
        Selection::All | Selection::Searched => Vec::new(),
        _ => Repository::enclosing(disk, root).map_or(Ok(Vec::new()), |r| r.tracked(disk, root))?,
    };
    if filter.selection != Selection::Tracked && walker.on_disk(&tracked)? == Visit::Stop {
        return Ok(());
    }
    for (relative, kind) in tracked.iter().filter(|_| uses_index) {
        let admitted = filter.admits_tracked(&relative.to_string_lossy());
        if admitted && walker.show(&root.join(relative), *kind) == Visit::Stop {
            break;
        }
    }
    Ok(())
}

struct Walker<'a> {
    disk: &'a dyn Disk,
    root: &'a Path,
    filter: &'a Filter,
    visit: &'a mut dyn FnMut(&Path, Kind) -> Visit,
    /// The latest folder that the visitor saw; it has seen those above it too.
    shown: PathBuf,
    /// The latest folder whose children the visitor declined.
    skipped: Option<PathBuf>,
}

impl Walker<'_> {
    /// Walks what is on disk, leaving out the sorted `tracked` files.
    fn on_disk(&mut self, tracked: &[(PathBuf, Kind)]) -> io::Result<Visit> {
        if self.filter.is_plain() {
            return self.everything();
        }
        let above = Ignores::above(self.disk, self.root, self.filter.selection);
        let mut folders = vec![(self.root.to_owned(), 1, above)];
        let mut entries = 0;
        while let Some((folder, depth, ignores)) = folders.pop() {
            if self.is_skipped(&folder) || self.filter.max_depth.is_some_and(|most| depth > most) {
                continue;
            }
            if depth > 1 && !self.filter.picks_files() {
                match self.show(&folder, Kind::Folder) {
                    Visit::Stop => return Ok(Visit::Stop),
                    Visit::SkipChildren => continue,
                    Visit::Continue => {}
                }
            }
            let children = self.children(&folder)?;
            entries += children.len();
            if entries > limits::SKIPPED_ENTRIES {
                let limit = limits::SKIPPED_ENTRIES;
                return Err(io::Error::other(format!("there are more than {limit} entries")));
            }
            let has = |wanted: &str| children.iter().any(|(name, _)| name == wanted);
            let ignores = Ignores::within(ignores, self.disk, &folder, self.filter.selection, has);
            for (name, kind) in &children {
                let child = folder.join(name);
                let relative = child.strip_prefix(self.root).unwrap_or(&child);
                let ignored = |kind| ignores.as_ref().and_then(|all| all.verdict(&child, kind));
                if !self.filter.admits(&relative.to_string_lossy(), *kind, &ignored) {
                    continue;
                }
                if *kind == Kind::Folder {
                    folders.push((child, depth + 1, ignores.as_ref().map(Rc::clone)));
                } else if tracked.binary_search_by(|(path, _)| (**path).cmp(relative)).is_err()
                    && self.show(&child, *kind) == Visit::Stop
                {
                    return Ok(Visit::Stop);
                }
            }
        }
        Ok(Visit::Continue)
    }

    fn everything(&mut self) -> io::Result<Visit> {
        let mut folders = vec![self.root.to_owned()];
        while let Some(folder) = folders.pop() {
            for (name, kind) in self.children(&folder)? {
                let child = folder.join(name);
                match (self.visit)(&child, kind) {
                    Visit::Stop => return Ok(Visit::Stop),
                    Visit::Continue if kind == Kind::Folder => folders.push(child),
                    Visit::Continue | Visit::SkipChildren => {}
                }
            }
        }
        Ok(Visit::Continue)
    }

    fn children(&self, folder: &Path) -> io::Result<Vec<(std::ffi::OsString, Kind)>> {
        let mut children = match self.disk.list(folder) {
            // It was removed after its parent was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed?,
        };
        children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(children)
    }

    fn is_skipped(&self, path: &Path) -> bool {
        self.skipped.as_ref().is_some_and(|skipped| path.starts_with(skipped))
    }

    /// Shows `path`, after the folders above it that the visitor has not seen.
    fn show(&mut self, path: &Path, kind: Kind) -> Visit {
        if self.is_skipped(path) {
            return Visit::SkipChildren;
        }
        let unseen: Vec<&Path> =
            path.ancestors().take_while(|above| !self.shown.starts_with(above)).collect();
        for next in unseen.into_iter().rev() {
            let kind = if next == path { kind } else { Kind::Folder };
            let answer = (self.visit)(next, kind);
            if kind == Kind::Folder {
                next.clone_into(&mut self.shown);
            }
            match answer {
                Visit::Continue => continue,
                Visit::SkipChildren if kind == Kind::Folder => self.skipped = Some(next.to_owned()),
                Visit::SkipChildren | Visit::Stop => {}
            }
            return answer;
        }
        Visit::Continue
    }
}
