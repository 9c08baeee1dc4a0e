//! Names the cause where a tool's own message for a limit of the sandbox would mislead.

use crate::sandbox::Ending;

const GIT_CONFIG: &str = "hint: .git/config is read-only in the sandbox, because it controls what \
    git runs, so that setting was not saved. Name the remote and branch in each command, or ask \
    the user to change it";
const DENIED_FILE: &str = "hint: git tracks a file that the policy denies, and takes its cover in \
    the sandbox for a change. Name the paths that you mean, or have git pass over it with \
    `git update-index --assume-unchanged FILE`";
const TOOLCHAIN: &str = "hint: the sandbox hides what is installed outside the system folders. \
    The user can show a toolchain with `read = [\"@rust\"]` (or \"@node\", \"@python\", or its \
    folder) under [sandbox]";

/// What an error line holds, and what it means.
const SIGNS: [(&[&str], &str); 4] = [
    (&["could not write config file", ".git/config"], GIT_CONFIG),
    (&["unsupported file type"], DENIED_FILE),
    (&["can only add regular files"], DENIED_FILE),
    (&["rustup could not choose a version"], TOOLCHAIN),
];

const NOT_FOUND: Ending = Ending::Exited(127);

pub fn explain(output: &str, ending: Ending) -> Vec<String> {
    let errors = || output.lines().filter(|line| line.starts_with("error: "));
    let is_shown =
        |words: &[&str]| errors().any(|line| words.iter().all(|word| line.contains(word)));
    let shown = SIGNS.iter().filter(|(words, _)| is_shown(words)).map(|(_, hint)| *hint);
    let mut hints: Vec<_> =
        shown.chain((ending == NOT_FOUND).then_some(TOOLCHAIN)).map(String::from).collect();
    hints.dedup();
    hints
}
