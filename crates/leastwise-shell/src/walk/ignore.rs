//! Ignore files, as git and ripgrep read them. One that cannot be read ignores nothing.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Repository, Selection};
use crate::pattern::PathPattern;
use crate::{Disk, Entry, Kind, limits};

/// In rising precedence.
pub const IGNORE_FILES: [&str; 3] = [".gitignore", ".ignore", ".rgignore"];

/// One ignore file, and those that came before it.
pub(super) struct Ignores {
    earlier: Option<Rc<Ignores>>,
    folder: PathBuf,
    precedence: usize,
    lines: Vec<Line>,
    /// Git's files apply only inside a repository, and those above one do not reach into it.
    starts_repository: bool,
}

struct Line {
    pattern: PathPattern,
    ignores: bool,
    folders_only: bool,
}

impl Ignores {
    /// The files in the folders above `root`.
    pub fn above(disk: &dyn Disk, root: &Path, selection: Selection) -> Option<Rc<Self>> {
        let folders: Vec<&Path> = root.ancestors().skip(1).collect();
        folders.into_iter().rev().fold(None, |earlier, folder| {
            let has =
                |name: &str| disk.entry(&folder.join(name)).is_ok_and(|e| e != Entry::Missing);
            Self::within(earlier, disk, folder, selection, has)
        })
    }

    /// Adds the files of `folder`, which `has` says exist.
    pub fn within(
        mut all: Option<Rc<Self>>,
        disk: &dyn Disk,
        folder: &Path,
        selection: Selection,
        has: impl Fn(&str) -> bool,
    ) -> Option<Rc<Self>> {
        let kinds = match selection {
            Selection::Searched => IGNORE_FILES.len(),
            Selection::Unignored | Selection::Untracked { with_ignored: false } => 1,
            _ => return None,
        };
        let mut add = |file: &Path, precedence, starts_repository| {
            // Git does not follow a link to an ignore file.
            let is_read = selection == Selection::Searched
                || disk.entry(file).is_ok_and(|entry| entry == Entry::File);
            let bytes = disk.read(file, limits::FILE_BYTES).ok().filter(|_| is_read);
            let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
            let lines =
                text.trim_start_matches('\u{feff}').lines().filter_map(Line::parse).collect();
            let (earlier, folder) = (all.take(), folder.to_owned());
            all = Some(Rc::new(Self { earlier, folder, precedence, lines, starts_repository }));
        };
        if let Some(repository) = has(".git").then(|| Repository::at(disk, folder)).flatten() {
            add(&repository.shared_file(disk, "info/exclude"), 0, true);
        }
        for (precedence, name) in IGNORE_FILES.into_iter().enumerate().take(kinds) {
            if has(name) {
                add(&folder.join(name), precedence, false);
            }
        }
        all
    }

    /// `Some(true)` if `path` is ignored, and `Some(false)` if it is expressly not.
    pub fn verdict(&self, path: &Path, kind: Kind) -> Option<bool> {
        let files = || std::iter::successors(Some(self), |file| file.earlier.as_deref());
        let in_repository = files().position(|file| file.starts_repository).map_or(0, |at| at + 1);
        (0..IGNORE_FILES.len()).rev().find_map(|precedence| {
            let reach = if precedence == 0 { in_repository } else { usize::MAX };
            files().take(reach).filter(|file| file.precedence == precedence).find_map(|file| {
                let relative = path.strip_prefix(&file.folder).ok()?.to_string_lossy();
                let applies = |line: &&Line| {
                    (kind == Kind::Folder || !line.folders_only) && line.pattern.matches(&relative)
                };
                file.lines.iter().rev().find(applies).map(|line| line.ignores)
            })
        })
    }
}

impl Line {
    fn parse(line: &str) -> Option<Self> {
        let line = if line.ends_with("\\ ") { line } else { line.trim_end_matches(' ') };
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        let (ignores, line) = line.strip_prefix('!').map_or((true, line), |rest| (false, rest));
        let (folders_only, line) = line.strip_suffix('/').map_or((false, line), |l| (true, l));
        // ripgrep reads braces as alternatives and git does not, so they ignore nothing here.
        let line = match (line.contains('{'), ignores) {
            (true, true) => return None,
            (true, false) => "*",
            (false, _) => line,
        };
        Some(Self { pattern: PathPattern::new(line, false), ignores, folders_only })
    }
}
