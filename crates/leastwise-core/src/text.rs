//! Reading names and lengths of time, and putting untrusted text into messages.

use std::borrow::Cow;
use std::error::Error;
use std::fmt::Write;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

const QUOTED_CHARS: usize = 200;

/// `text` in single quotes: visible, on one line, and cut short if long.
pub fn quote(text: &str) -> String {
    format!("'{}'", visible(&shortened(text, QUOTED_CHARS)))
}

/// The first `most` characters, with an ellipsis if there were more.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}…", text.split_at(cut).0).into(),
        None => text.into(),
    }
}

/// `1 call`, `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The innermost error. The outer ones only say that a request failed, and may quote a signed URL.
pub fn cause(error: impl Error) -> String {
    let mut inner: &dyn Error = &error;
    while let Some(source) = inner.source() {
        inner = source;
    }
    inner.to_string()
}

/// Reads `30s`, `15m`, `8h` or `7d`.
pub fn duration(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// A name's words in lower case, whether `_`, `-`, `.` or a capital parts them.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphanumeric() { character } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Spells out line breaks, terminal escapes, and bidirectional and invisible characters.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            let _ = write!(shown, "{}", character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

pub(crate) fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{2800}' | '\u{fe00}'..='\u{fe0f}'
            | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e0fff}')
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 3)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, candidate)| *distance <= candidate.len().div_ceil(3).min(3))
        .min()
        .map(|(_, candidate)| candidate)
}

/// Whether a variable or field with this name is likely to hold a credential.
pub fn names_secret(name: &str) -> bool {
    const ENDINGS: [&str; 13] = [
        "secret",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "authorization",
        "cookie",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "token",
    ];
    const PAGING: [&str; 3] = ["pagetoken", "nexttoken", "continuationtoken"];
    let letters = name.chars().filter(char::is_ascii_alphabetic);
    let letters: String = letters.map(|letter| letter.to_ascii_lowercase()).collect();
    let ends_with = |ending: &&str| letters.ends_with(ending);
    (ENDINGS.iter().any(ends_with) || name.ends_with("_KEY") || name.ends_with("_PAT"))
        && !PAGING.iter().any(ends_with)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_what_a_terminal_would_act_on() {
        assert_eq!(quote("é\n\x1b[2J\u{202e}"), r"'é\n\u{1b}[2J\u{202e}'");
        assert_eq!(quote(&"é".repeat(500)).chars().count(), QUOTED_CHARS + 3);
    }

    #[test]
    fn suggests_only_near_misses() {
        assert_eq!(nearest("raed", ["read", "run"]), Some("read"));
        assert_eq!(nearest("colour", ["read", "run"]), None);
    }
}
