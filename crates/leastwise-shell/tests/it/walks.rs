//! The files that recursive programs reach, beside what the real programs say.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use leastwise_shell::{Action, Filter, Kind, RealDisk, Visit, collapse, walk};

use crate::scratch::Scratch;

const TREE: [&str; 15] = [
    ".gitignore: .env\n/build/\n*.log\n!keep.log\ndocs/**/draft*\n# a.py\n",
    ".env: x",
    ".hidden.py: x",
    "a.py: x",
    "a.log: x",
    "keep.log: x",
    "build/out.py: x",
    "docs/old/draft1.md: x",
    "docs/guide.md: x",
    "src/.gitignore: *.tmp\n!b.log\n",
    "src/b.py: x",
    "src/b.log: x",
    "src/c.tmp: x",
    "src/build/c.py: x",
    "src/a long name that is shared/é.py: x",
];

fn reached(scratch: &Scratch, command: &str) -> BTreeSet<String> {
    let mut files = BTreeSet::new();
    for effect in scratch.effects(command) {
        let (Action::Read(access) | Action::Write(access, _)) = effect.action else { continue };
        let Some(tree) = access.tree else { continue };
        let mut note = |path: &Path, kind| {
            let name = path.strip_prefix(&scratch.work).unwrap().to_str().unwrap();
            files.extend((kind != Kind::Folder).then(|| name.to_owned()));
            Visit::Continue
        };
        walk(&RealDisk, &collapse(&access.path), &tree.filter, &mut note).unwrap();
    }
    files
}

fn real_lines(scratch: &Scratch, command: &str) -> BTreeSet<String> {
    let mut bash = Command::new("bash");
    bash.args(["-c", command]).current_dir(&scratch.work).env_clear();
    let output = bash
        .env("PATH", std::env::var("PATH").unwrap())
        .env("HOME", &scratch.home)
        .output()
        .unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_terminator(['\n', '\0'])
        .map(|line| line.trim_start_matches("./").to_owned())
        .collect()
}

#[test]
fn grep_reaches_what_real_grep_does() {
    let scratch = Scratch::with(&TREE);
    for options in [
        "",
        "--include='*.py'",
        "--exclude='.*' --exclude='*.log'",
        "--include='*.py' --exclude='a.*' --include='*.md'",
        "--exclude-dir=build --exclude-dir='d*'",
    ] {
        let command = format!("grep -rl {options} '' .");
        assert_eq!(reached(&scratch, &command), real_lines(&scratch, &command), "{command}");
    }
}

#[test]
fn ripgrep_skips_hidden_and_ignored_files_unless_told() {
    let scratch = Scratch::with(&[&TREE[..], &[".git/config"]].concat());
    let has =
        |options: &str, file: &str| reached(&scratch, &format!("rg {options}")).contains(file);
    assert!(has("x", "a.py") && has("x", "keep.log") && has("x src", "src/b.log"));
    assert!(!has("x", ".hidden.py") && !has("x", "build/out.py") && !has("x src", "src/c.tmp"));
    assert!(has("--hidden x", ".hidden.py") && !has("--hidden x", ".env"));
    assert!(has("-uu x", ".env") && has("-g '*' x", ".env") && has("-g '.{env,x}' x", ".env"));
    assert!(has("-t py x", ".hidden.py") && !has("-t py x", "keep.log"));
    assert!(!has("-g '!src/**' x", "src/b.py") && !has("-d 1 x", "src/b.py"));
    assert!(reached(&scratch, "echo '!.env' > .ignore; rg x").contains(".env"));
}

#[test]
#[ignore = "needs ripgrep"]
fn ripgrep_reaches_what_real_ripgrep_lists() {
    let extra = [".git/config", ".ignore: !.hidden.py\nguide.md\n", "src/.rgignore: !c.tmp\n"];
    let scratch = Scratch::with(&[&TREE[..], &extra].concat());
    for options in [
        "",
        "src",
        "build",
        "--hidden",
        "-u",
        "-uu",
        "-g '*'",
        "-g '*.{py,log}'",
        "-g '!src/**'",
        "-g 'src/*.py'",
        "-g '!build/' --no-ignore",
        "--iglob '*.PY' src",
        "-g '*.py' -g '!b*'",
        "-t py",
        "--max-depth 1",
        "-g '**/build/*' src",
    ] {
        let listed = real_lines(&scratch, &format!("rg --files {options}"));
        assert_eq!(reached(&scratch, &format!("rg x {options}")), listed, "{options}");
    }
}

#[test]
fn a_visitor_sees_a_folder_first_and_can_skip_it() {
    let scratch = Scratch::with(&[&TREE[..], &[".git/config"]].concat());
    let mut seen = Vec::new();
    let mut note = |path: &Path, _| {
        assert!(
            path.parent() == Some(&scratch.work)
                || seen.contains(&path.parent().unwrap().to_owned())
        );
        seen.push(path.to_owned());
        if path.ends_with("src") { Visit::SkipChildren } else { Visit::Continue }
    };
    walk(&RealDisk, &scratch.work, &Filter::git_unignored(), &mut note).unwrap();
    assert!(seen.contains(&scratch.work.join("docs/guide.md")));
    assert_eq!(seen.iter().filter(|path| path.starts_with(scratch.work.join("src"))).count(), 1);
}

#[test]
fn a_damaged_index_is_an_error() {
    let scratch = Scratch::with(&[".git/index: DIRC", ".git/config"]);
    assert!(
        walk(&RealDisk, &scratch.work, &Filter::git_tracked(), &mut |_, _| Visit::Continue)
            .is_err()
    );
}

#[test]
#[ignore = "needs git"]
fn git_reaches_what_real_git_lists() {
    for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2)] {
        let scratch = Scratch::with(&TREE);
        let setup = format!(
            "git init -q --object-format={format} && git add a.py src && git add -f a.log && git add -N keep.log \
             && git update-index --index-version {version} && touch src/new.py"
        );
        real_lines(&scratch, &setup);
        for (command, listing) in [
            ("git diff", ""),
            ("cd src && git grep x", "src"),
            ("git diff -- '*.py' ':!src/build'", "'*.py' ':!src/build'"),
            ("git add .", "-co --exclude-standard"),
            ("git add src", "-co --exclude-standard src"),
            ("git clean -fd", "-o --exclude-standard"),
            ("git clean -fdx", "-o"),
        ] {
            let listed = real_lines(&scratch, &format!("git ls-files -z {listing}"));
            assert_eq!(
                reached(&scratch, command),
                listed,
                "{command}, {format}, version {version}"
            );
        }
    }
}

#[test]
#[ignore = "needs git"]
fn the_names_that_git_lists_are_judged_where_they_are_used() {
    let scratch = Scratch::with(&TREE);
    real_lines(&scratch, "git init -q && git add .");
    for pathspec in ["", "src", "'*.py' docs/"] {
        let effects = scratch.effects(&format!("git ls-files -z {pathspec} | xargs -0 wc"));
        let summaries = effects.iter().map(|effect| effect.action.summary(&scratch.work));
        let read = summaries.filter_map(|summary| Some(summary.strip_prefix("read ")?.to_owned()));
        let files: BTreeSet<_> = read.filter(|name| scratch.work.join(name).is_file()).collect();
        assert_eq!(files, real_lines(&scratch, &format!("git ls-files -z {pathspec}")));
    }
}
