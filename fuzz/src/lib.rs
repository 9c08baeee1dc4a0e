//! What the targets share. They parse and analyse; nothing is ever run.

mod disk;
pub mod shell;

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

static STRETCH: LazyLock<Option<usize>> = LazyLock::new(|| {
    Some(std::env::var("STRETCH").ok()?.parse().expect("STRETCH is a number of bytes"))
});

/// With `STRETCH=N`, a piece of the input is repeated to fill N bytes, so that work which grows
/// faster than the input meets libFuzzer's `-timeout`.
pub fn bytes(input: &[u8]) -> Cow<'_, [u8]> {
    let Some(size) = STRETCH.filter(|_| !input.is_empty()) else { return input.into() };
    let choice = choice(input);
    let (before, rest) = input.split_at(choice % input.len());
    let (piece, after) = rest.split_at(1 + (choice >> 32) % rest.len().min(24));
    [before, &piece.repeat(size / piece.len()), after].concat().into()
}

pub fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(&bytes(input)).into_owned()
}

/// A number that looks random, and is the same whenever this input is tried again.
pub fn choice(input: &[u8]) -> usize {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    hasher.finish() as usize
}
