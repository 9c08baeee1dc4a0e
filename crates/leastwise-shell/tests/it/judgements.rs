//! Effects that are easy to miss, and ordinary commands that are easy to doubt.

use crate::scratch::Scratch;

const TREE: [&str; 8] = [
    ".env",
    ".git/config",
    "a.txt",
    "b.txt",
    "src/app.py",
    "../other/secret.txt",
    "out -> ../other",
    "key -> .env",
];

fn effects(command: &str) -> Vec<String> {
    let scratch = Scratch::with(&TREE);
    scratch.effects(command).iter().map(|effect| effect.action.summary(&scratch.work)).collect()
}

fn check(is_wanted: bool, cases: &[(&str, &str)]) {
    for (command, effect) in cases {
        let found = effects(command);
        assert_eq!(found.iter().any(|one| one == effect), is_wanted, "{command}: {found:?}");
    }
}

#[test]
fn a_path_is_found_inside_a_longer_word() {
    check(
        true,
        &[
            ("pytest ../other/a.py:3", "read ../other/a.py"),
            ("pytest --cov-report=html:../site", "read ../site"),
            ("tool --files=a.txt,.env", "read .env"),
            ("tool ../a=b", "read ../a"),
            ("git log -p -- :/.env", "read .env"),
            ("git log -p -- ':(top).env'", "read .env"),
        ],
    );
    check(false, &[("tool -v ./src:/usr", "read /usr")]);
}

#[test]
fn a_listing_that_follows_links_reads_where_they_lead() {
    let listings = ["find -L .", "find . -follow -name x", "ls -RL", "rg --files -L", "echo */*"];
    check(true, &listings.map(|command| (command, "read out")));
    let others = ["find .", "find -L . -maxdepth 1", "ls -R", "ls -L", "wc */*.py", "wc **/*.py"];
    check(false, &others.map(|command| (command, "read out")));
}

#[test]
fn the_known_part_of_a_doubtful_command_is_judged() {
    for command in [
        "bash -c \"touch $X\"",
        "eval touch \"$X\"",
        "xargs -I{} sh -c 'touch {}'",
        "env -S 'touch x'",
        "touch x {fd}>log",
    ] {
        check(true, &[(command, "run touch"), (command, "?")]);
    }
}

#[test]
fn these_are_undetermined() {
    let commands = [
        "# only a comment",
        "bash -c ''",
        "echo x > src/HEAD; echo x > src/config; git -C src status",
        "jq -n '\"../x\" | modulemeta'",
        "printf \"a$X\" PATH",
        "echo x > \"a$(wc -l < a.txt)\"",
        "[ $(echo x > \"a$(wc -l < a.txt)\") -gt 1 ]",
        "echo $(( $(wc -l a.txt) ))",
        "echo $(( $(grep -c x a.txt b.txt) ))",
        "echo $(( $(grep -c x a.txt 2>&1) ))",
    ];
    check(true, &commands.map(|command| (command, "?")));
    let many = format!("sed -i p {}", "-n a.txt ".repeat(5000));
    assert!(effects(&many).contains(&"?".to_owned()));
}

#[test]
fn a_bare_repository_on_disk_is_doubted() {
    let scratch = Scratch::with(&[".git/config", ".git/HEAD", "d/HEAD", "d/config", "d/refs/x"]);
    assert!(scratch.doubt("git -C d/refs log").is_some_and(|reason| reason.contains("bare")));
    assert_eq!(scratch.doubt("git log; git -C .git log"), None);
}

#[test]
fn these_are_worked_out() {
    let commands = [
        "sed --version",
        "ls --help",
        "printf \"Total: $X\\n\"",
        "n=$(wc -l < a.txt); echo $((n + 1))",
        "n=$(grep -c x a.txt); [ $n -gt 0 ]",
        "[[ $(cat a.txt | wc -l) -gt 3 ]]",
        "ls *.txt | xargs wc -l",
        "git commit -m \"$(cat <<'E'\nit's done\nE)\"",
    ];
    check(false, &commands.map(|command| (command, "?")));
    check(true, &[("echo \"$(cat <<'E'\nx\nE)\" && touch x", "run touch")]);
}

#[test]
fn only_what_a_command_reaches_is_read() {
    check(
        false,
        &[
            ("git add -A gone.txt", "read ./**"),
            ("grep -rl x --exclude=.env . | xargs cat", "read key"),
            ("rg -l x | xargs cat", "read out"),
        ],
    );
}
