//! Edits, line by line. No line is left out.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::text::{self, Shown};

/// Past this the diff is less tidy, and still complete.
const PATIENCE: Duration = Duration::from_millis(20);

pub(super) struct Row {
    /// Its element: `ins`, `del` or `span`.
    pub tag: &'static str,
    pub text: Shown,
}

pub(super) fn between(old: &str, new: &str) -> Vec<Row> {
    let (old, new) = old.strip_suffix('\n').zip(new.strip_suffix('\n')).unwrap_or((old, new));
    let (before, after): (Vec<_>, Vec<_>) = (lines(old).collect(), lines(new).collect());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&before, &after);
    let row = |change: similar::Change<&str>| {
        let tag = match change.tag() {
            ChangeTag::Insert => "ins",
            ChangeTag::Delete => "del",
            ChangeTag::Equal => "span",
        };
        Row { tag, text: text::block(change.value()) }
    };
    diff.iter_all_changes().map(row).collect()
}

/// Text that is a diff already.
pub(super) fn patch(patch: &str) -> Vec<Row> {
    let row = |line: &str| {
        let tag = match line.as_bytes().first() {
            Some(b'+') => "ins",
            Some(b'-') => "del",
            _ => "span",
        };
        Row { tag, text: text::block(line) }
    };
    lines(patch.strip_suffix('\n').unwrap_or(patch)).map(row).collect()
}

/// A final line break leaves an empty last line, so adding or dropping one shows.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').filter(|_| !text.is_empty())
}
