//! A sed script.

#![no_main]

use leastwise_fuzz::shell::{Actions, quote};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = leastwise_fuzz::text(input);
    Actions::of("sed -f input", &format!("w /marker\n{script}")).assert_marker_is_not_hidden();
    let inline = |script: &str| Actions::of(&format!("sed -e {}", quote(script)), "");
    if !inline(&script).is_undetermined() {
        // An empty line ends any text that a backslash carries on.
        inline(&format!("{script}\n\n\nw /marker")).assert_marker_is_not_hidden();
    }
});
