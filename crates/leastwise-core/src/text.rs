//! Putting untrusted text into messages.

use std::borrow::Cow;
use std::fmt::Write;

const QUOTED_CHARS: usize = 200;

/// `text` in single quotes: visible, on one line, and cut short if long.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((cut, _)) => format!("'{}…'", visible(text.split_at(cut).0)),
        None => format!("'{}'", visible(text)),
    }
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
