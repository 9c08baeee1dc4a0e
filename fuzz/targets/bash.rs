//! A command line. After a form feed comes the content of every file.

#![no_main]

use leastwise_fuzz::shell::Actions;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = leastwise_fuzz::text(input);
    let (command, content) = text.split_once('\x0c').unwrap_or((&text, ""));
    // Bash runs a line before it reads the next.
    Actions::of(&format!(">/marker\n{command}"), content).assert_marker_is_not_hidden();
});
