use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use leastwise_shell::{patched_files, strip_components};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each holds `old`, except that `q.sql` holds `-- a/two`.
const FILES: [&str; 5] = ["one", "two", "my file", "é", "q.sql"];

/// Patches in which `HUNK` turns `old` into `new`, and their files; `!` marks a removal.
const DIFFS: &[(&str, &str)] = &[
    ("--- a/one\n+++ b/one\nHUNK", "a/one, b/one"),
    ("--- a/one\r\n+++ b/one\r\nHUNK", "a/one, b/one"),
    ("--- x/one\t2024-01-31 12:00:00.5 +0100\n+++ y/two 2024-01-31 12:00:00\nHUNK", "x/one, y/two"),
    ("--- a/my file\t\n+++ b/my file\t\nHUNK", "a/my file, b/my file"),
    ("--- a/one more\n+++ b/one more\nHUNK", "a/one more, a/one, b/one more, b/one"),
    ("--- \"a/\\303\\251\"\n+++ \"b/\\303\\251\"\nHUNK", "a/é, b/é"),
    ("--- /dev/null\n+++ b/made\n@@ -0,0 +1 @@\n+new\n", "b/made"),
    ("--- a/one\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n", "!a/one"),
    ("--- a/one\n+++ b/one\t1970-01-01 00:00:00 +0000\n@@ -1 +0,0 @@\n-old\n", "!a/one, !b/one"),
    ("Index: x/one\n=====\nHUNK", "x/one"),
    ("*** x/one\nHUNK", "x/one"),
    ("  --- a/one\n  +++ b/one\n  @@ -1 +1 @@\n  -old\n  +new\n", "a/one, b/one"),
    ("--- a/one\n+++ b/one\nHUNKX+++ b/two\nX@@ -1 +1 @@\nX-old\nX+new\n", "a/one, b/one, b/two"),
    // A body that looks like a header.
    ("--- a/q.sql\n+++ b/q.sql\n@@ -1 +1,2 @@\n--- a/two\n+++ b/two\n+new\n", "a/q.sql, b/q.sql"),
    // Counts that are too low, and so high that they swallow the next header.
    ("--- a/one\n+++ b/one\nHUNK+more\n--- a/two\n+++ b/two\nHUNK", "a/one, b/one, a/two, b/two"),
    (
        "--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- a/two\n+++ b/two\n@@ -1,0 +2 @@\n+new\n",
        "a/q.sql, b/q.sql, a/two, b/two",
    ),
    // GNU patch looks for headers inside a hunk that has none of its own.
    ("@@ -1,4 +1,4 @@\n +++ b/two\n @@ -1 +1 @@\n -old\n +new\n", "b/two"),
    (
        "Subject: fix\n\n--- notes\n---\n one | 2 +-\n\ndiff --git a/one b/one\nindex 1..2 100644\n--- a/one\n+++ b/one\nHUNK-- \n2.47\n",
        "a/one, b/one",
    ),
    (
        "diff --git a/one b/made\nsimilarity index 100%\nrename from one\nrename to made\n",
        "!a/one, b/made",
    ),
    ("diff --git a/my file b/a b/c\nrename from my file\nrename to a b/c\n", "!a/my file, b/a b/c"),
    (
        "diff --git a/one b/made\nrename old two\nrename new other\n",
        "!a/one, !a/two, b/made, b/other",
    ),
    ("diff --git a/one b/made\ncopy from one\ncopy to made\n", "a/one, b/made"),
    (
        "diff --git a/no text b/no text\nnew file mode 100644\nindex 0000000..e69de29\n",
        "a/no text, b/no text",
    ),
    (
        "diff --git a/one b/one\ndeleted file mode 100644\n--- a/one\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n",
        "!a/one, !b/one",
    ),
    (
        "diff --git a/one b/one\n--- a/one\n+++ b/one 2024-01-31\nHUNK",
        "!a/one, b/one, b/one 2024-01-31",
    ),
    // Git renames these, the second to a file called `dev/null`.
    ("diff --git a/one b/one\n--- a/one\n+++ b/made\nHUNK", "!a/one, b/one, b/made"),
    ("diff --git a/one b/one\n--- a/one\n+++ /dev/null\nHUNK", "!a/one, !b/one, !b/dev/null"),
];

fn expand(patch: &str) -> String {
    patch.replace("HUNK", "@@ -1 +1 @@\n-old\n+new\n")
}

fn summary(patch: &str) -> String {
    let files = patched_files(&expand(patch)).unwrap_or_else(|error| panic!("{patch}\n{error}"));
    let marked =
        files.iter().map(|file| format!("{}{}", if file.removed { "!" } else { "" }, file.path));
    marked.collect::<Vec<_>>().join(", ")
}

#[test]
fn lists_the_files_of_diffs() {
    for (patch, files) in DIFFS {
        assert_eq!(summary(patch), *files, "{patch}");
    }
}

#[test]
fn reads_diffs_as_models_write_them() {
    for hunk in [
        "@@\n a\n-old\n+new\n",
        "@@ -1,9 +1,9 @@\n c\n-old\n+new\n",
        "@@ ... @@\n--- a comment\n+new\n",
    ] {
        assert_eq!(summary(&format!("```diff\n--- a/one\n+++ b/one\n{hunk}```\n")), "a/one, b/one");
    }
    let swallowed = "--- a/one\n+++ b/one\n@@ -1 +0,0 @@\n--- a/two\n+++ /dev/null\n@@\n-old\n";
    assert_eq!(summary(swallowed), "a/one, b/one, !a/two");
}

#[test]
fn lists_the_files_of_codex_patches() {
    let patch = "<<'EOF'\n*** Begin Patch\n*** Add File: my file\n+*** Delete File: text\n  \
                 *** Delete File: /gone\n*** Update File: one\n*** Move to: two\n@@ fn main\n\
                 --- a comment\n@@\n+new\n*** End of File\n*** End Patch\nEOF\n";
    for text in [patch.to_owned(), patch.replace('\n', "\r\n")] {
        assert_eq!(summary(&text), "my file, !/gone, !one, two");
    }
    assert_eq!(summary("*** Begin Patch\n*** Update File: one\nHUNK*** End Patch"), "one");
    assert_eq!(summary(" *** Begin Patch\n--- a/two\n+++ b/two\nHUNK"), "a/two, b/two");
}

#[test]
fn only_a_git_style_pair_is_prefixed() {
    for (patch, prefixed) in [
        ("--- a/one\n+++ b/one\nHUNK", true),
        ("--- /dev/null\n+++ b/one\nHUNK", true),
        ("--- a/one\n+++ a/one\nHUNK", false),
        ("diff --git src/one src/one\nnew mode 100755\n", false),
        ("*** Begin Patch\n*** Delete File: a/one\n*** End Patch", false),
    ] {
        let files = patched_files(&expand(patch)).unwrap();
        assert!(files.iter().all(|file| file.prefixed == prefixed), "{patch}");
    }
}

#[test]
fn rename_lines_are_prefixed_even_when_their_header_is_not() {
    let files = patched_files("diff --git x y\nrename from x\nrename to y\n").unwrap();
    let found: Vec<_> = files.iter().map(|file| (file.path.as_str(), file.prefixed)).collect();
    assert_eq!(found, [("x", false), ("a/x", true), ("y", false), ("b/y", true)]);
}

#[test]
fn refuses_what_it_cannot_follow() {
    for (patch, cause) in [
        ("diff --git a/l b/l\nnew file mode 120000\n", "symbolic link"),
        ("diff --git a/l b/l\nnew mode 0120644\n", "symbolic link"),
        ("diff --git a/l b/l\nindex 1..2 120000\n--- a/l\n+++ b/l\nHUNK", "symbolic link"),
        ("Index: one\n1c\nnew\n.\n", "ed script"),
        ("Index: one\n1c1\n< old\n---\n> new\n", "plain diff"),
        ("*** one\n--- one\n***************\n*** 1 ****\n! old\n", "context diff"),
        ("--- a/one\n+++ \"b/open\nHUNK", "cannot be read"),
        ("--- a/one\n+++ b/one\t/two\t2024-01-31\nHUNK", "cannot be read"),
        ("- --- a/one\n+++ b/one\nHUNK", "cannot be read"),
        ("diff --git a/x y b/z\nnew mode 100755\n", "cannot be read"),
        ("--- a/one\n+++ \"b/one\\000two\"\nHUNK", "control character"),
        ("*** Begin Patch\n*** Link File: one\n*** End Patch", "line 2"),
        ("HUNK", "names no file"),
        ("", "names no file"),
    ] {
        let error = patched_files(&expand(patch)).expect_err(patch);
        assert!(error.contains(cause), "{patch}\n{error}");
    }
}

#[test]
fn strips_components_as_patch_does() {
    let stripped = [0, 1, 2, 3, 4].map(|count| strip_components("/a//b/c", count));
    assert_eq!(stripped, [Some("/a//b/c"), Some("a//b/c"), Some("b/c"), Some("c"), None]);
}

/// Applies `patch` in a scratch folder. Returns each file that changed, and whether it is gone.
fn apply(tool: &[&str], patch: &str) -> Vec<(String, bool)> {
    let scratch = tempfile::tempdir().unwrap();
    let (work, input) = (scratch.path().join("work"), scratch.path().join("input"));
    let before = |name: &str| if name == "q.sql" { "-- a/two\n" } else { "old\n" };
    fs::create_dir(&work).unwrap();
    FILES.iter().for_each(|name| fs::write(work.join(name), before(name)).unwrap());
    fs::write(&input, patch).unwrap();
    Command::new(tool[0])
        .args(&tool[1..])
        .current_dir(&work)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", scratch.path())
        .env("GIT_CEILING_DIRECTORIES", scratch.path())
        .stdin(fs::File::open(&input).unwrap())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .expect("the tool is installed");
    let gone = FILES.iter().filter(|name| !work.join(name).exists());
    let mut changed: Vec<_> = gone.map(|name| (name.to_string(), true)).collect();
    for name in files_under(&work, Path::new("")) {
        if !FILES.contains(&&*name)
            || fs::read_to_string(work.join(&name)).unwrap() != before(&name)
        {
            changed.push((name, false));
        }
    }
    changed
}

fn files_under(root: &Path, folder: &Path) -> Vec<String> {
    let paths =
        fs::read_dir(root.join(folder)).unwrap().map(|e| folder.join(e.unwrap().file_name()));
    paths
        .flat_map(|path| match root.join(&path).is_dir() {
            true => files_under(root, &path),
            false => vec![path.to_str().unwrap().to_owned()],
        })
        .collect()
}

/// Asserts that the real tools change only listed files, and returns how many they changed.
fn compare_with_tools(patch: &str) -> usize {
    let Ok(listed) = patched_files(patch) else { return 0 };
    let tools: [&[&str]; 3] = [
        &["git", "apply", "-p1"],
        &["git", "apply", "-p1", "--recount"],
        &["patch", "-p1", "--force", "--no-backup-if-mismatch", "--reject-file=-"],
    ];
    let mut count = 0;
    for tool in tools {
        for (name, gone) in apply(tool, patch) {
            let foreseen = listed.iter().any(|file| {
                strip_components(&file.path, 1) == Some(&name) && (file.removed || !gone)
            });
            assert!(foreseen, "{tool:?} changed {name} (gone: {gone}):\n{patch}\n{listed:?}");
            count += 1;
        }
    }
    count
}

#[test]
#[ignore = "needs git and GNU patch"]
fn real_tools_change_only_the_listed_files() {
    for (patch, _) in DIFFS {
        assert!(compare_with_tools(&expand(patch)) > 0, "no tool applied:\n{patch}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    #[ignore = "needs git and GNU patch"]
    fn real_tools_agree_on_mangled_patches(
        first in 0..DIFFS.len(),
        second in 0..DIFFS.len(),
        dropped in 0..20_usize,
        indented in 0..30_usize,
    ) {
        let joined = expand(&format!("{}{}", DIFFS[first].0, DIFFS[second].0));
        let lines = joined.split_inclusive('\n').enumerate().filter(|(index, _)| *index != dropped);
        let patch: String =
            lines.flat_map(|(index, line)| [if index >= indented { " " } else { "" }, line]).collect();
        compare_with_tools(&patch);
    }
}
