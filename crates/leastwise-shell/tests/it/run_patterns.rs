use leastwise_shell::{Action, Breadth, Programs, RunPattern};

use crate::scratch::Scratch;

/// Whether the pattern matches the command's last program narrowly, and broadly.
fn matches(pattern: &str, command: &str) -> (bool, bool) {
    let scratch = Scratch::with(&["run.sh", "sub/run.sh"]);
    let last = scratch.effects(command).into_iter().rev().find_map(|effect| match effect.action {
        Action::Run(run) if !run.is_implied() => Some(run),
        _ => None,
    });
    let run = last.unwrap();
    let patterns = RunPattern::parse(pattern, &Programs::default()).unwrap().into_iter();
    let patterns: Vec<_> = patterns.map(|pattern| pattern.anchored(&scratch.work, None)).collect();
    let any = |breadth| {
        patterns
            .iter()
            .any(|p| p.program().is_none_or(|key| key == run.program()) && p.matches(&run, breadth))
    };
    (any(Breadth::Narrow), any(Breadth::Broad))
}

#[test]
fn what_a_pattern_plainly_names_matches_both_ways() {
    for (pattern, command) in [
        ("*", "./run.sh"),
        ("ls", "/bin/ls -l"),
        ("test", "[ -f a ]"),
        ("git status", "git -C sub --no-pager status -s"),
        ("git log *", "git log"),
        ("git push --force", "git push origin main -uf"),
        ("rm -rf", "rm a --force -R"),
        ("cargo test", "cargo --locked t --workspace"),
        ("cargo test", "cargo +nightly test"),
        ("npm run test:*", "npm run test:unit"),
        ("python -m pytest", "python -u -m pytest -x"),
        ("./run.sh", "cd sub && ../run.sh"),
        ("scripts/*", "./scripts/lint"),
        ("source .venv/bin/activate", ". ./.venv/bin/activate"),
        ("docker compose up", "docker compose up -d"),
        ("@readers", "grep a b"),
        ("@git-readers", "git stash list"),
    ] {
        assert_eq!(matches(pattern, command), (true, true), "{pattern} / {command}");
    }
}

#[test]
fn what_a_pattern_could_mean_matches_only_broadly() {
    for (pattern, command) in [
        ("ls", "./ls"),
        ("touch", "/usr/bin/../bin/touch a"),
        ("touch", "TOUCH a"),
        ("python", "python3.12 a.py"),
        ("./run.sh", "cd sub && ./run.sh"),
        ("git push --force", "git push origin +main"),
        ("git push -f", "git push --force-with-lease"),
        ("git push --delete", "git push origin :main"),
        ("git branch --delete --force", "git branch -D old"),
        ("cargo publish", "cargo +./toolchain publish"),
        ("kill -9", "kill $TARGET"),
        ("cargo test", "cargo -Z test publish"),
        ("kubectl delete", "kubectl -n prod delete pod a"),
        ("tool -rf", "tool -f -xr"),
        ("tool --force", "tool --forc"),
        ("docker run --network host", "docker run -it --network=host image"),
    ] {
        assert_eq!(matches(pattern, command), (false, true), "{pattern} / {command}");
    }
}

#[test]
fn other_commands_do_not_match() {
    for (pattern, command) in [
        ("git push", "git log push"),
        ("git push", "git commit -m push"),
        ("git push --force", "git push -o -f origin main"),
        ("rm -rf", "rm -r a"),
        ("rm -rf", "rm -- -rf"),
        ("ls", "lsof"),
        ("python a.py", "python -c 'print(1)' a.py"),
        ("python -m pytest", "python a.py -m pytest"),
        ("find -delete", "find . -depth -ls"),
        ("@readers", "rm a"),
    ] {
        assert_eq!(matches(pattern, command), (false, false), "{pattern} / {command}");
    }
}

#[test]
fn a_pattern_that_could_never_match_is_an_error() {
    for (pattern, hint) in [
        ("", "needs a program"),
        ("ls | wc", "one plain command"),
        ("CI=1 make", "one plain command"),
        ("npm:*", "drop the `:*`"),
        ("@writer", "@writers"),
    ] {
        let error = RunPattern::parse(pattern, &Programs::default()).unwrap_err();
        assert!(error.contains(hint), "{pattern}: {error}");
    }
}

/// A group is read member by member only when the user has descriptions of their own.
#[test]
fn every_member_of_every_group_can_be_read() {
    let mut programs = leastwise_shell::Programs::default();
    programs.add("[own]\nrest = 'read'").unwrap();
    let groups = include_str!("../../groups.toml").lines().filter_map(|l| l.strip_suffix(" = ["));
    for group in groups {
        let members = leastwise_shell::RunPattern::parse(&format!("@{group}"), &programs);
        assert!(members.unwrap().len() > 1, "{group}");
    }
}
