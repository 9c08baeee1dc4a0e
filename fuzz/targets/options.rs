//! A program and its arguments, split at spaces and quoted, so that all of it reaches the readers.

#![no_main]

use std::sync::LazyLock;

use leastwise_fuzz::shell::{Actions, quote};
use leastwise_shell::{Action, Breadth, Programs, RunPattern};

static PATTERNS: LazyLock<Vec<RunPattern>> = LazyLock::new(|| {
    let texts = ["@readers", "git push --force", "git log", "rm -rf", "npm run test", "python*"];
    texts.iter().flat_map(|text| RunPattern::parse(text, &Programs::default()).unwrap()).collect()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = leastwise_fuzz::text(input);
    // A word that is not known takes other paths than any text does.
    let word = |word| if word == "$X" { "\"$X\"".to_owned() } else { quote(word) };
    let words: Vec<String> = text.split(' ').map(word).collect();
    let actions = Actions::of(&format!("({}); >/marker", words.join(" ")), "a.txt\n");
    actions.assert_marker_is_not_hidden();
    for action in &actions.0 {
        let Action::Run(run) = action else { continue };
        for pattern in PATTERNS.iter().filter(|pattern| pattern.matches(run, Breadth::Narrow)) {
            assert!(pattern.matches(run, Breadth::Broad), "granted but not restricted: {run:?}");
        }
    }
});
