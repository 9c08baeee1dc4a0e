//! An awk program.

#![no_main]

use leastwise_fuzz::shell::Actions;

const REACHING: [&str; 4] = ["system(x)", "print > x", "print | x", "getline < x"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let program = leastwise_fuzz::text(input);
    let statement = REACHING[leastwise_fuzz::choice(input) % REACHING.len()];
    let actions = Actions::of("awk -f input", &format!("{program}\n\nEND {{ {statement} }}"));
    assert!(actions.is_undetermined(), "`{statement}` is hidden");
});
