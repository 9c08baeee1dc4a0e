//! What git needs from a home folder, without the tokens and helpers that may be kept there.

use std::path::{Path, PathBuf};

use leastwise_shell::Entry;

use super::Bounds;
use super::rights::Rights;
use crate::git_config::{MAX_FILE_BYTES, lines};

const IGNORE_FILE: &str = ".config/git/ignore";

/// The user's settings that are carried in.
const CARRIED: [(&str, &[&str]); 5] = [
    ("user", &["name", "email"]),
    ("init", &["defaultbranch"]),
    ("core", &["autocrlf"]),
    ("pull", &["rebase", "ff"]),
    ("safe", &["directory"]),
];

/// What `git init` and `git clone` write, none of which starts a program.
const PLAIN: [(&str, &[&str]); 4] = [
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "symlinks",
        ],
    ),
    ("extensions", &["objectformat", "refstorage"]),
    ("remote", &["url", "fetch", "tagopt"]),
    ("branch", &["remote", "merge"]),
];

pub(super) fn home_files(rights: &Rights, bounds: &Bounds) -> Vec<(PathBuf, String)> {
    let read = |name: &str| {
        let bytes = rights.disk().read(&bounds.home.as_ref()?.join(name), MAX_FILE_BYTES).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned() + "\n")
    };
    let settings: String =
        [".config/git/config", ".gitconfig"].into_iter().filter_map(read).collect();
    let carried = lines(&settings).filter(|(section, line)| is_listed(&CARRIED, section, line));
    let config: String = carried.map(|(section, line)| format!("[{section}]\n{line}\n")).collect();

    // `git clean` and `git stash -u` would fail on a placeholder that they took for litter.
    let mut ignored = read(IGNORE_FILE).unwrap_or_default();
    let mut names: Vec<_> =
        bounds.reserved.iter().filter_map(|name| placeholder(rights, name)).collect();
    names.dedup();
    ignored.extend(names.iter().map(|name| format!("/{}/\n", name.display())));

    let files = [(".gitconfig".into(), config), (IGNORE_FILE.into(), ignored)];
    files.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

/// Whether a repository's settings hold nothing that could start a program.
pub fn is_plain_git_config(text: &str) -> bool {
    lines(text).all(|(section, line)| {
        line.is_empty()
            || (!line.contains("::")
                && !line.contains(']')
                && (is_listed(&PLAIN, &section, line) || is_listed(&CARRIED, &section, line)))
    })
}

fn is_listed(list: &[(&str, &[&str])], section: &str, line: &str) -> bool {
    let key = line.split('=').next().unwrap_or_default().trim().to_ascii_lowercase();
    !line.ends_with('\\')
        && list.iter().any(|(name, keys)| *name == section && keys.contains(&&*key))
}

/// Where a placeholder will stand for `name`, relative to the root.
fn placeholder<'a>(rights: &Rights, name: &'a Path) -> Option<&'a Path> {
    let root = rights.policy.root();
    let is_vacant = |path: &&Path| match rights.disk().entry(&root.join(path)) {
        Ok(Entry::Folder) => rights.disk().list(&root.join(path)).is_ok_and(|list| list.is_empty()),
        entry => matches!(entry, Ok(Entry::Missing)),
    };
    let names = name.strip_prefix(root).ok()?.ancestors().filter(|path| path.parent().is_some());
    names.take_while(is_vacant).last()
}
