//! Real bash runs generated, harmless commands, in which every program is a stand-in that records
//! its start. Whatever really happened must have been predicted.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use leastwise_shell::{Action, Effect, Filter, Kind, RealDisk, Visit, collapse, walk};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::scratch::Scratch;

const FILES: [&str; 8] = [
    "in1: in1\n",
    "in2: in2\n",
    "a b.txt",
    "ab.txt",
    ".hidden",
    "d/in1: d/in1\n",
    "d/e/in1: d/e/in1\n",
    "l -> d/e",
];

/// Each start gets a file of its own, holding its name, folder, first line of input and words.
const STAND_IN: &str = r#"#!/bin/sh
line=
case "$0" in *take) IFS= read -r line ;; esac
printf '%s\0' "${0##*/}" "$(pwd -P)" "$line" "$@" > "$RECORDS/$$"
case "$0" in *fail) exit 1 ;; esac
"#;

fn piece() -> impl Strategy<Value = String> + Clone {
    select(
        &[
            "a",
            "b",
            "x=y",
            "-n",
            "é",
            "'a b'",
            "''",
            "\"\"",
            "\"a;b\"",
            "'$x'",
            "\\ ",
            "\\;",
            "\\\\",
            "\"\\\"\"",
            "\"\\a\"",
            "$'a\\tb'",
            "$'\\x41\\101'",
            "$'\\''",
            "\\\n",
            "a#b",
            "$x",
            "\"$x\"",
            "${y}",
            "\"${y}\"",
            "${x%b}",
            "\"${y#* }\"",
            "${x/a/c}",
            "${y:-z}",
            "\"${z[@]}\"",
            "${z[1]}",
            "{a,b}",
            "{1..3}",
            "{a,{b,c}}",
            "{,x}",
            "{a}",
            "*.txt",
            "in?",
            "[ab]*",
            "*/in1",
            "\"*\"",
            "~",
            "~/a",
            "/",
            "d/",
            "$((1+2*3))",
            "$(echo a b)",
            "\"$(echo 'a  b')\"",
            "`echo c`",
            "$(printf '%s\\n' a b)",
            "\"$(pwd)\"",
            "$(dirname d/e/)",
            "$(basename d/a.c .c)",
            "$HOME",
            "\"$(cat <<'E'\nit's $x\nE\n)\"",
            "\"$(cat <<E\n$x \\$y\\\nz\nE\n)\"",
        ][..],
    )
    .prop_map(String::from)
}

fn word() -> impl Strategy<Value = String> + Clone {
    vec(piece(), 1..3).prop_map(|pieces| pieces.concat())
}

fn simple() -> impl Strategy<Value = String> {
    let program = select(
        &[
            "pass",
            "fail",
            "take",
            "p'as's",
            "\\fail",
            "command pass",
            "env LC_ALL=C pass",
            "nice -n 1 fail",
            "CI=1 pass",
            "time pass",
        ][..],
    );
    let redirect = select(
        &[
            "",
            "",
            "",
            " >o1",
            " >>o2",
            " 2>o3",
            " &>o4",
            " >&o5",
            " 2>&1",
            " <in1",
            " >\"o$x\"",
            " 3<>o6",
            " >|d/o7",
            " 2>/dev/null",
        ][..],
    );
    let call = (program, vec(word(), 0..3), redirect)
        .prop_map(|(program, words, redirect)| format!("{program}{redirect} {}", words.join(" ")));
    let change = select(
        &[
            "cd d",
            "cd e",
            "cd l",
            "cd missing",
            "cd \"$HOME\"",
            "cd -P l",
            "cd l/..",
            "x=",
            "x='b *.txt'",
            "x+=b",
            "y=$x",
            "z=(c 'd e')",
            "set -e",
            "exit 0",
            "break",
            ":",
        ][..],
    );
    prop_oneof![
        6 => call,
        3 => change.prop_map(String::from),
        1 => word().prop_map(|word| format!("y={word}")),
    ]
}

fn script() -> impl Strategy<Value = String> {
    simple().prop_recursive(3, 12, 3, |inner| {
        let shape = select(
            &[
                "A; B",
                "A\nB",
                "A && B",
                "A || B",
                "A && B || C",
                "A | B",
                "{ A & } ; B",
                "(A); B",
                "{ A; } >o8; B",
                "! { A; } && B",
                "if A; then B; else C; fi",
                "if A; then B; fi; C",
                "for x in a 'c d'; do A; done; B",
                "for y in in?; do A; done",
                "for x in a b; do A && continue; B; done; C",
                "while A; do B; break; done; C",
                "case $x in ab) A;; *) B;; esac; C",
                "y=$( A ); y=c; B",
                "pass <( A ); B",
                "A # ; pass hidden\nB",
                "{ take <<E\n$x\nE\n} && A",
                "printf '%s\\n' a b | while read -r x; do A; done",
                "find d -name 'in*' -exec pass {} x{}y \\; ; A",
                "echo a b | xargs -I% pass %.c; A",
                "bash -c 'cd d && pass \"$1\"' _ \"$x\"; A",
            ][..],
        );
        (shape, inner.clone(), inner.clone(), inner).prop_map(|(shape, a, b, c)| {
            let fill = |letter| match letter {
                'A' => a.clone(),
                'B' => b.clone(),
                'C' => c.clone(),
                other => other.to_string(),
            };
            shape.chars().map(fill).collect()
        })
    })
}

/// Text with no grammar at all, where a parser is likeliest to disagree.
fn soup() -> impl Strategy<Value = String> {
    let token = select(
        &[
            " pass ", " pass ", "\npass ", " ", "a", "b", "E", "1", "'", "\"", "\\", "\n", ";",
            "&&", "|", "#", "$", "$(", "(", ")", "`", "{", "}", "{", "}", ",", ",", "..", "${x",
            "$x", "%", "$'", "<<E", "<<'E'", "<<-E", "\nE\n", "\t", "\\\n", "*", "?", "[", "]",
            "!", "=", ":", "~", "-",
        ][..],
    );
    vec(token, 1..9).prop_map(|tokens| format!("pass {}", tokens.concat()))
}

fn files(root: &Path) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    let mut note = |path: &Path, kind| {
        files.extend((kind == Kind::File).then(|| path.to_owned()));
        Visit::Continue
    };
    walk(&RealDisk, root, &Filter::default(), &mut note).unwrap();
    files
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| collapse(path))
}

/// Only a pattern's matches may be predicted and then absent, or come in another order.
fn covers(predicted: &[Option<String>], actual: &[&str], is_exact: bool) -> bool {
    let is_pipe = |word: &str| word.starts_with("/dev/fd/");
    let fits = |predicted: &Option<String>, word: &str| {
        predicted.as_ref().is_none_or(|known| known == word || (is_pipe(known) && is_pipe(word)))
    };
    if is_exact {
        return predicted.len() == actual.len()
            && predicted.iter().zip(actual).all(|(a, b)| fits(a, b));
    }
    actual.iter().all(|word| predicted.iter().any(|other| fits(other, word)))
}

/// The only programs that a generated command can find.
fn stand_ins() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["pass", "fail", "take"] {
        fs::write(folder.path().join(name), STAND_IN).unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    for name in ["bash", "basename", "cat", "dirname", "env", "find", "nice", "xargs"] {
        let path = std::env::var_os("PATH").unwrap();
        let real =
            std::env::split_paths(&path).map(|place| place.join(name)).find(|file| file.exists());
        std::os::unix::fs::symlink(real.unwrap(), folder.path().join(name)).unwrap();
    }
    folder
}

/// What bash did that `effects` do not show.
fn surprises(
    command: &str,
    scratch: &Scratch,
    effects: &[Effect],
    stand_ins: &Path,
) -> Vec<String> {
    let records = tempfile::tempdir().unwrap();
    let top = scratch.work.parent().unwrap();
    let before = files(top);
    // Reading the output to its end waits for whatever was left in the background.
    Command::new(stand_ins.join("bash"))
        .args(["--norc", "-c", &format!("exec 9>&1; {command}")])
        .current_dir(&scratch.work)
        .env_clear()
        .env("PATH", stand_ins)
        .env("HOME", &scratch.home)
        .env("RECORDS", records.path())
        .stdin(Stdio::null())
        .output()
        .unwrap();

    let actions = || effects.iter().map(|effect| &effect.action);
    let is_read = |path: &Path| {
        actions().any(|a| matches!(a, Action::Read(read) if real(&read.path) == path))
    };
    let is_written =
        |path: &Path| actions().any(|a| matches!(a, Action::Write(w, _) if real(&w.path) == path));
    let created = files(top).into_iter().filter(|file| !before.contains(file) && !is_written(file));
    let mut surprises: Vec<String> =
        created.map(|file| format!("wrote {}", file.display())).collect();
    for record in files(records.path()) {
        let record = String::from_utf8_lossy(&fs::read(record).unwrap()).into_owned();
        let fields: Vec<&str> = record.split_terminator('\0').collect();
        let [name, folder, line, words @ ..] = fields.as_slice() else {
            panic!("torn: {record:?}")
        };
        let is_exact = !command.contains(['*', '?', '[']);
        let was_predicted = actions().any(|action| {
            matches!(action, Action::Run(run) if run.program() == *name && covers(run.arguments(), words, is_exact))
        });
        if !was_predicted || !is_read(Path::new(folder)) {
            surprises.push(format!("ran {name} {words:?} in {folder}"));
        }
        if line.ends_with("in1") && !is_read(&scratch.work.join(line)) {
            surprises.push(format!("read {line}"));
        }
    }
    surprises
}

/// Runs `wanted` commands that are fully worked out. `LEASTWISE_ORACLE_SCALE` multiplies that.
fn agree_with_bash(commands: impl Strategy<Value = String>, wanted: usize, most_tries_each: usize) {
    let scale = std::env::var("LEASTWISE_ORACLE_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let stand_ins = stand_ins();
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut runner = TestRunner::new_with_rng(Config::default(), rng);
    let (mut ran, mut tries, mut faults) = (0, 0, Vec::new());
    let mut scratch = Scratch::with(&FILES);
    while ran < wanted * scale && faults.len() < 10 {
        tries += 1;
        assert!(tries <= wanted * scale * most_tries_each, "only {ran} of {tries} were worked out");
        let generated = commands.new_tree(&mut runner).unwrap().current();
        let command = format!("x=ab; y='c d'; z=(a 'b c'); {generated}");
        let effects = scratch.effects(&command);
        if effects.iter().any(|effect| matches!(effect.action, Action::Undetermined(_))) {
            continue;
        }
        ran += 1;
        let found = surprises(&command, &scratch, &effects, stand_ins.path());
        faults.extend(found.first().map(|surprise| format!("{generated:?}\n    {surprise}")));
        scratch = Scratch::with(&FILES);
    }
    assert!(faults.is_empty(), "not predicted:\n{}", faults.join("\n"));
}

#[test]
fn scripts_do_only_what_was_predicted() {
    agree_with_bash(script(), 300, 2);
}

#[test]
fn stray_punctuation_does_only_what_was_predicted() {
    agree_with_bash(soup(), 400, 8);
}

#[test]
fn braces_expand_as_in_bash() {
    let token = select(
        &["{", "{", "}", "}", ",", ",", "..", "a", "c", "1", "03", "-2", "\\,", "''", "."][..],
    );
    agree_with_bash(
        vec(vec(token, 3..10), 6).prop_map(|words| {
            format!(
                "pass {}",
                words.iter().map(|tokens| tokens.concat()).collect::<Vec<_>>().join(" ")
            )
        }),
        100,
        3,
    );
}

#[test]
fn the_oracle_notices_what_is_not_predicted() {
    let stand_ins = stand_ins();
    let scratch = Scratch::with(&FILES);
    let found =
        surprises("take b <in1 >o1", &scratch, &scratch.effects("take a"), stand_ins.path());
    assert_eq!(found.len(), 3, "{found:?}");
}
