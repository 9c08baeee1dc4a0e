//! Reads just enough of git's settings to know which other files they lead to.

use std::path::{Path, PathBuf};

use leastwise_shell::{Entry, collapse};

use crate::rules::Anchors;

pub(crate) const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 32;

/// The hook folders and included files named by the settings of the user and of the repository
/// around the root.
pub(crate) fn named_paths(anchors: Anchors) -> Vec<PathBuf> {
    let has_git = |top: &&Path| matches!(anchors.disk.entry(&top.join(".git")), Ok(Entry::Folder));
    let top = anchors.root.ancestors().find(has_git).unwrap_or(anchors.root);
    let own = [".gitconfig", ".config/git/config"].map(|name| Some(anchors.home?.join(name)));
    let mut pending: Vec<PathBuf> =
        own.into_iter().flatten().chain([top.join(".git/config")]).collect();
    let mut named = Vec::new();
    for _ in 0..MAX_FILES {
        let Some(file) = pending.pop() else { break };
        let bytes = anchors.disk.read(&file, MAX_FILE_BYTES).unwrap_or_default();
        for (section, line) in lines(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
        {
            let Some((key, value)) = line.split_once('=') else { continue };
            let value = match value.trim().strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => value.split(['#', ';']).next().map(str::trim),
            };
            let place = |base: &Path| match value?.strip_prefix("~/") {
                Some(rest) => Some(anchors.home?.join(rest)),
                None => Some(collapse(&base.join(value?))),
            };
            match (&*section, &*key.trim().to_ascii_lowercase()) {
                ("core", "hookspath") => named.extend(place(top).map(with_husky_scripts)),
                ("include" | "includeif", "path") => {
                    let included = file.parent().and_then(place);
                    pending.extend(included.clone());
                    named.extend(included);
                }
                _ => {}
            }
        }
    }
    // `/dev/null` switches hooks off, and an empty value would cover the whole project.
    named.retain(|path| !path.starts_with("/dev") && !anchors.root.starts_with(path));
    named
}

/// The hooks in `.husky/_` only start the scripts beside that folder.
fn with_husky_scripts(mut hooks: PathBuf) -> PathBuf {
    if hooks.ends_with(".husky/_") {
        hooks.pop();
    }
    hooks
}

/// Each line with its section's name. A line that opens a section gives what follows the bracket.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (String, &str)> {
    text.lines().scan(String::new(), |section, line| {
        let mut line = line.trim();
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            *section = header.split(' ').next().unwrap_or_default().to_ascii_lowercase();
            line = rest.trim();
        }
        Some((section.clone(), line))
    })
}
