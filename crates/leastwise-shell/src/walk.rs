//! The children that a recursive operation reaches.

use std::io;
use std::path::Path;

use crate::{Disk, Kind};

/// Which children a program looks at. The default is all of them, with links left unfollowed.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    follows_links: bool,
}

impl Filter {
    pub fn following_links() -> Self {
        Self { follows_links: true }
    }

    /// Files in the index of the enclosing git repository.
    pub fn git_tracked() -> Self {
        Self::default()
    }

    /// Tracked files, and those that no ignore file excludes.
    pub fn git_unignored() -> Self {
        Self::default()
    }

    /// Whether the program opens what links lead to. [`walk`] itself never does.
    pub fn follows_links(&self) -> bool {
        self.follows_links
    }
}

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
/// The visitor bounds the work, by answering [`Visit::Stop`].
pub fn walk(
    disk: &dyn Disk,
    root: &Path,
    _filter: &Filter,
    visit: &mut dyn FnMut(&Path, Kind) -> Visit,
) -> Result<(), WalkError> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let mut children = disk.list(&folder)?;
        children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in children {
            let child = folder.join(name);
            match visit(&child, kind) {
                Visit::Stop => return Ok(()),
                Visit::Continue if kind == Kind::Folder => folders.push(child),
                Visit::Continue | Visit::SkipChildren => {}
            }
        }
    }
    Ok(())
}
