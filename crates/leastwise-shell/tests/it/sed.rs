//! With `--sandbox`, GNU sed refuses a script that opens a file or runs a command, and runs nothing.

use std::process::{Command, Stdio};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::scratch::Scratch;

#[test]
#[ignore = "needs GNU sed"]
fn no_script_hides_a_file_or_a_command_from_analysis() {
    let tokens = [
        "w f",
        "r f",
        "e",
        ";",
        ";",
        "\n",
        "\n",
        " ",
        "s/a/b/",
        "s/",
        "/",
        "/a/",
        "s|a|",
        "|",
        "y/a/b/",
        "\\",
        "\\",
        "[",
        "]",
        "[:alpha:]",
        "[[.",
        ".]",
        "^",
        "a",
        "a ",
        "i\\\n",
        "c",
        "b",
        ":",
        "t x",
        "#",
        "{",
        "}",
        "p",
        "1",
        ",",
        "$",
        "!",
        "g",
        "I",
        "q",
    ];
    let scripts = proptest::collection::vec(proptest::sample::select(tokens.to_vec()), 1..8);
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[5; 32]);
    let mut runner = TestRunner::new_with_rng(Config::default(), rng);
    let scratch = Scratch::with(&[]);
    let is_refused = |script: &str| {
        let mut sed = Command::new("sed");
        sed.args(["--sandbox", "-n", "-e", script]).env("LC_ALL", "C").stdin(Stdio::null());
        String::from_utf8_lossy(&sed.output().unwrap().stderr).contains("disabled in sandbox mode")
    };
    assert!(is_refused("w f"));

    let mut hidden = Vec::new();
    for _ in 0..20_000 {
        let script = scripts.new_tree(&mut runner).unwrap().current().concat();
        let only_runs = scratch.effects(&format!("sed -e '{script}'")).len() == 1;
        if only_runs && script.contains(['w', 'r', 'e']) && is_refused(&script) {
            hidden.push(script);
        }
    }
    assert!(hidden.is_empty(), "{hidden:?}");
}
