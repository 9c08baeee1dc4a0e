//! Hostile input gets an answer: never a hang, a crash, or silence about what was skipped.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::scratch::Scratch;

#[test]
fn deep_nesting_names_the_limit() {
    let scratch = Scratch::with(&[]);
    for opening in [
        "( ", "$(", "{ ", "\"$(", "${x:-", "$((", "<(", "if ", "env ", "command ", "eval ", "f() ",
        "xargs ",
    ] {
        let doubt = scratch.doubt(&format!("{} ls", opening.repeat(2_000))).unwrap();
        assert!(doubt.contains("deeper than 48") || doubt.contains("xargs"), "{opening}: {doubt}");
    }
    assert!(
        scratch
            .doubt(&format!("find . {}", "'(' ".repeat(5_000)))
            .unwrap()
            .contains("deeper than 48")
    );
}

#[test]
fn nesting_within_the_limit_is_worked_out() {
    let command = format!("{}ls{}", "echo \"$(".repeat(20), ")\"".repeat(20));
    assert_eq!(Scratch::with(&[]).doubt(&command), None);
}

#[test]
fn explosions_are_refused() {
    let scratch = Scratch::with(&["a -> .", "b -> .", "c -> .", "d -> ."]);
    let loops = format!("{}ls{}", "for i in {1..100}; do ".repeat(8), "; done".repeat(8));
    for (command, limit) in [
        ("echo {1..99999999}".to_owned(), "10000 words"),
        (format!("echo {}", "{a,b}".repeat(40)), "10000 words"),
        (format!("echo {}a,b}}", "{".repeat(100_000)), "4096 bytes"),
        (format!("ls {}", "*/".repeat(30)), "100000 entries"),
        (format!("x=aaaaaaaa; {} echo $x", "x=$x$x; ".repeat(60)), "steps"),
        (format!("x=(a b); {} :", "x=(\"${x[@]}\" \"${x[@]}\"); ".repeat(60)), "steps"),
        (loops, "steps"),
        ("ls; ".repeat(200_000), "effects"),
        ("a".repeat(2 << 20), "longer than"),
    ] {
        let effects = scratch.effects(&command);
        let names_limit =
            effects.iter().any(|effect| format!("{:?}", effect.action).contains(limit));
        assert!(names_limit, "{limit}: {:?}", scratch.doubt(&command));
    }
}

#[test]
fn large_ordinary_commands_are_worked_out() {
    let scratch = Scratch::with(&[]);
    let body = "print('a line of a generated file, with $x and `y`')\n".repeat(15_000);
    assert_eq!(scratch.doubt(&format!("cat > big.py <<'E'\n{body}E")), None);
    assert_eq!(scratch.doubt(&"echo a >> out && cat out\n".repeat(2_000)), None);
}

#[test]
fn syntax_errors_are_named() {
    let scratch = Scratch::with(&[]);
    for command in [
        "echo 'open",
        "echo \"open",
        "echo `open",
        "ls |",
        "ls &&",
        "(ls",
        "ls )",
        "if ls; then",
        "ls >",
        "; ls",
        "ls;;",
        "fi",
        "ls | done",
    ] {
        assert!(scratch.doubt(command).unwrap().starts_with("syntax error"), "{command}");
    }
    assert!(scratch.doubt("ls\r\npwd\r\n").unwrap().contains("carriage return"));
    assert!(scratch.doubt("ls\0").unwrap().contains("zero byte"));
}

#[test]
fn a_tilde_that_later_quotes_could_cancel_is_unknown() {
    assert!(Scratch::with(&[]).doubt("cat ~:\\:").unwrap().starts_with("`~` is not known"));
}

#[test]
fn no_text_causes_a_panic() {
    let scratch = Scratch::with(&["a.txt", "d/b.txt"]);
    let tokens = "find|sed|awk|git|push|tar|curl|xargs|cp|rg|test|printf|bash -c|-exec|-I|-g|-F|--|-|{}|;|\\;|'|\"|\\|$|${|$((|((|\
        (|)|[[|]]|[|]|{|}|,|..|*|/|é|\u{1F600}|\n|<<|<|>|&|#|=|:|~|@|%|s/|for x in|do|done|case|in|esac|a.txt|d|0|-9| | | | | | | ";
    let token = proptest::sample::select(tokens.split('|').collect::<Vec<_>>());
    let config = Config { cases: 20_000, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[3; 32]));
    let words = proptest::collection::vec((token, any::<bool>()), 1..12);
    let result = runner.run(&words, |words| {
        let command: String =
            words.iter().flat_map(|(word, apart)| [*word, if *apart { " " } else { "" }]).collect();
        for effect in scratch.effects(&command) {
            prop_assert!(command.get(effect.span).is_some());
        }
        Ok(())
    });
    result.unwrap();
}
