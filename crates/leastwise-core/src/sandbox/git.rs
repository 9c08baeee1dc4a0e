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
    let vacant = bounds.reserved.iter().filter(|name| is_vacant(rights, name));
    ignored.extend(vacant.filter_map(|name| Some(pattern(rights, name)? + "/\n")));
    // `git add -A` would fail on a file that it cannot open.
    ignored.extend(bounds.hidden.iter().filter_map(|name| Some(pattern(rights, name)? + "\n")));

    let files = [(".gitconfig".into(), config), (IGNORE_FILE.into(), ignored)];
    files.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

/// Whether a repository's settings hold nothing that could start a program.
pub fn is_plain_git_config(text: &str) -> bool {
    lines(text).all(|(section, line)| line.is_empty() || is_plain(&section, line))
}

/// The settings without those that could start a program.
pub fn plain_git_config(text: &str) -> String {
    let (mut kept, mut header, mut written) = (String::new(), None, None);
    for (whole, (section, line)) in text.lines().zip(lines(text)) {
        if whole.trim_start().starts_with('[') {
            let is_simple = |header: &&str| {
                !header.contains('\\')
                    && (!header.contains('"') || header.ends_with('"'))
                    && matches!(header.matches('"').count(), 0 | 2)
            };
            header = whole.trim().split_once(']').map(|(header, _)| header).filter(is_simple);
        }
        if let Some(header) = header.filter(|_| is_plain(&section, line)) {
            if written.replace(header) != Some(header) {
                kept.extend([header, "]\n"]);
            }
            kept.extend(["\t", line, "\n"]);
        }
    }
    kept
}

fn is_plain(section: &str, line: &str) -> bool {
    !line.contains("::")
        && !line.contains(']')
        && (is_listed(&PLAIN, section, line) || is_listed(&CARRIED, section, line))
}

fn is_listed(list: &[(&str, &[&str])], section: &str, line: &str) -> bool {
    let key = line.split('=').next().unwrap_or_default().trim().to_ascii_lowercase();
    !line.ends_with('\\')
        && list.iter().any(|(name, keys)| *name == section && keys.contains(&&*key))
}

/// Whether a placeholder stands or will stand there.
fn is_vacant(rights: &Rights, path: &Path) -> bool {
    match rights.disk().entry(path) {
        Ok(Entry::Folder) => rights.disk().list(path).is_ok_and(|list| list.is_empty()),
        entry => matches!(entry, Ok(Entry::Missing)),
    }
}

/// What matches this path alone in an ignore file, if it is under the root.
fn pattern(rights: &Rights, path: &Path) -> Option<String> {
    let name = path.strip_prefix(rights.policy.root()).ok()?.to_str()?;
    let mut pattern = String::from("/");
    for letter in name.chars() {
        pattern.extend(r"\*?[ ".contains(letter).then_some('\\'));
        pattern.push(letter);
    }
    (!name.contains('\n')).then_some(pattern)
}
