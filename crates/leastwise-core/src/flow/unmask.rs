//! Undoes the usual ways to write an address so that a filter misses it and a reader does not.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use super::hosts::is_listed;
use crate::text::is_hidden;

const IDEOGRAPHIC_STOP: char = '。';

static REFERENCES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i-u)&#(?:x([0-9a-f]+)|([0-9]+));?|&(commat|period|colon|sol|bsol|quest);").ok()
});

static RESPELT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?xi-u) (?<at> \ *[\[({]\ *(?:at|@)\ *[\])}]\ * | \ @\  )
        | \ *[\[({]\ *(?:dot|\.)\ *[\])}]\ * | \ (?:dot|\.)\  | %2e | \\\.";
    Regex::new(pattern).ok()
});

pub(super) fn unmask(text: &str) -> String {
    let references = text.contains('&').then(|| REFERENCES.as_ref()).flatten();
    let text = references.map_or(text.into(), |pattern| pattern.replace_all(text, referent));
    let shown = text.chars().filter(|c| c.is_whitespace() || !is_hidden(*c));
    let plain = with_dots(&shown.nfkc().collect::<String>());
    let Some(pattern) = &*RESPELT else { return plain };
    let mend = |found: &Captures| if found.name("at").is_some() { "@" } else { "." };
    pattern.replace_all(&plain, mend).into_owned()
}

/// What one of HTML's character references stands for.
fn referent(found: &Captures) -> String {
    let number = |group, radix| u32::from_str_radix(found.get(group)?.as_str(), radix).ok();
    let named = match found.get(3).map(|name| name.as_str().to_ascii_lowercase()).as_deref() {
        Some("commat") => '@',
        Some("period") => '.',
        Some("colon") => ':',
        Some("sol") => '/',
        Some("bsol") => '\\',
        Some("quest") => '?',
        _ => char::REPLACEMENT_CHARACTER,
    };
    number(1, 16).or(number(2, 10)).and_then(char::from_u32).unwrap_or(named).into()
}

/// A browser reads `。` in a host as a dot. Elsewhere it ends a sentence.
fn with_dots(text: &str) -> String {
    let mut pieces = text.split(IDEOGRAPHIC_STOP);
    let mut mended = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let leading = |is_part: fn(char) -> bool| {
            piece.split_at(piece.find(|c| !is_part(c)).unwrap_or(piece.len()))
        };
        let (ascii, _) = leading(|c| c.is_ascii_alphanumeric() || c == '-');
        let (word, rest) = leading(char::is_alphanumeric);
        let follows_ascii = mended.ends_with(|c: char| c.is_ascii_alphanumeric());
        let is_digit = |c: char| c.is_ascii_digit();
        let is_dot = (is_listed(ascii) && (follows_ascii || ascii == ascii.to_ascii_lowercase()))
            || (rest.starts_with(['/', '?']) && is_listed(word))
            || (mended.ends_with(is_digit) && piece.starts_with(is_digit))
            || (follows_ascii && !ascii.is_empty() && rest.starts_with(['.', '@']))
            || (follows_ascii && !ascii.is_empty() && ascii == piece);
        mended.push(if is_dot { '.' } else { IDEOGRAPHIC_STOP });
        mended.push_str(piece);
    }
    mended
}
