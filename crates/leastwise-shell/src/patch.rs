//! The files that a patch could change.
//!
//! Tools read a patch differently: git and GNU patch trust a hunk's counts, tools made for models
//! ignore them, and each ends a name elsewhere. Every name that any of them could use is reported.

mod codex;
mod names;
mod unified;

use std::collections::HashMap;

const MAX_FILES: usize = 10_000;
const MAX_NAME_BYTES: usize = 4096;

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct PatchedFile {
    /// As written, with any `a/` or `b/` left on. The source of a copy is listed too.
    pub path: String,
    /// Deleted, or renamed to something else.
    pub removed: bool,
    /// From a git-style `a/`, `b/` header, so a tool would strip one component. Git's `rename` and
    /// `copy` lines have no prefix and are given one here, which git strips even under `-p0`.
    pub prefixed: bool,
    /// From a diff, whose names `git apply` and `patch -p1` shorten even with no prefix.
    pub strippable: bool,
}

/// Every file that a unified diff, git diff or Codex patch could change, in the order named.
/// An error is a sentence for the agent.
pub fn patched_files(text: &str) -> Result<Vec<PatchedFile>, String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut files = Files::default();
    let is_codex = codex::read(text, &mut files)?;
    if !is_codex || unified::could_apply(text) {
        unified::read(text, &mut files)?;
        files.list.iter_mut().for_each(|file| file.strippable = true);
    }
    if files.list.is_empty() {
        return Err("the patch names no file; send a unified diff with `--- a/FILE` and \
                    `+++ b/FILE` lines"
            .to_owned());
    }
    Ok(files.list)
}

/// `path` as `patch -pCOUNT` reads it, or `None` if nothing is left. A run of slashes counts once.
pub fn strip_components(path: &str, count: usize) -> Option<&str> {
    (0..count)
        .try_fold(path, |rest, _| Some(rest.split_once('/')?.1.trim_start_matches('/')))
        .filter(|rest| !rest.is_empty())
}

#[derive(Default)]
struct Files {
    list: Vec<PatchedFile>,
    positions: HashMap<String, usize>,
}

impl Files {
    fn add(&mut self, path: &str, removed: bool, prefixed: bool) -> Result<(), String> {
        if path.is_empty() || path.len() > MAX_NAME_BYTES || path.contains(char::is_control) {
            return Err(
                "a file name in the patch is empty, too long or holds a control character; \
                        correct it"
                    .to_owned(),
            );
        }
        if let Some(known) = self.positions.get(path).and_then(|&at| self.list.get_mut(at)) {
            known.removed |= removed;
            if known.prefixed == prefixed {
                return Ok(());
            }
        }
        if self.list.len() == MAX_FILES {
            return Err(format!("the patch names more than {MAX_FILES} files; send it in parts"));
        }
        self.positions.insert(path.to_owned(), self.list.len());
        self.list.push(PatchedFile { path: path.to_owned(), removed, prefixed, strippable: false });
        Ok(())
    }
}
