//! Untrusted text as HTML. Templates escape markup by themselves; this also spells out the
//! characters that would hide, or disguise their neighbours.

use std::fmt::{self, Write};
use std::ops::Range;

use askama::filters::{Escaper, Html, HtmlSafe};
use leastwise_core::text::visible;

/// Only this module can make one.
#[derive(Clone, Debug)]
pub(super) struct Shown(String);

/// On one line: a line break is spelled out too.
pub(super) fn line(text: &str) -> Shown {
    show(text, false, &[])
}

/// With its line breaks and tabs.
pub(super) fn block(text: &str) -> Shown {
    show(text, true, &[])
}

/// A block in which each of `marks` is marked, wherever it is not part of a longer word.
pub(super) fn marked(text: &str, marks: &[impl AsRef<str>]) -> Shown {
    show(text, true, &find(text, marks))
}

pub(super) fn marked_line(text: &str, marks: &[impl AsRef<str>]) -> Shown {
    show(text, false, &find(text, marks))
}

fn find(text: &str, marks: &[impl AsRef<str>]) -> Vec<Range<usize>> {
    let folded = text.to_ascii_lowercase();
    let is_word = |edge: Option<char>| edge.is_some_and(|c| c.is_alphanumeric() || c == '_');
    let stands_alone = |range: &Range<usize>| {
        !is_word(text.split_at(range.start).0.chars().next_back())
            && !is_word(text.split_at(range.end).1.chars().next())
    };
    let mut ranges = Vec::new();
    for mark in marks.iter().map(AsRef::as_ref).filter(|mark| !mark.is_empty()) {
        let mark = mark.to_ascii_lowercase();
        let found = folded.match_indices(&mark).map(|(at, _)| at..at + mark.len());
        ranges.extend(found.filter(stands_alone));
    }
    ranges.sort_by_key(|range| range.start);
    ranges
}

/// A message of the gate's, with a capital.
pub(super) fn sentence(message: &str) -> String {
    let mut characters = message.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// `1234567` as `1,234,567`.
pub(super) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `marks` are in the order of their starts.
fn show(text: &str, keeps_lines: bool, marks: &[Range<usize>]) -> Shown {
    let mut html = String::from(r#"<span class="text">"#);
    let (mut marks, mut marked_until) = (marks.iter().peekable(), 0);
    let (mut in_mark, mut previous) = (false, ' ');
    for (at, character) in text.char_indices() {
        while let Some(mark) = marks.next_if(|mark| mark.start <= at) {
            marked_until = mark.end.max(marked_until);
        }
        if in_mark != (at < marked_until) {
            in_mark = !in_mark;
            html.push_str(if in_mark { "<mark>" } else { "</mark>" });
        }
        let is_layout = keeps_lines && matches!(character, '\n' | '\t');
        // Writing to a string cannot fail.
        let _ = match !is_layout && hides(character, previous) {
            true => write!(html, "<i>{}</i>", character.escape_default()),
            false => Html.write_escaped_char(&mut html, character),
        };
        previous = character;
    }
    html.push_str(if in_mark { "</mark></span>" } else { "</span>" });
    Shown(html)
}

/// What a terminal must not get, and what a browser draws as a space or as nothing.
fn hides(character: char, previous: char) -> bool {
    match character {
        ' '..='~' => false,
        // After a symbol, one selector asks for the emoji.
        '\u{fe0f}' => previous.is_ascii() || previous.is_alphanumeric() || previous == character,
        '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}' => true,
        '\u{fe00}'..='\u{fe0e}' | '\u{fff0}'..='\u{fffc}' => true,
        '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' => true,
        _ => {
            let mut buffer = [0; 4];
            let text = character.encode_utf8(&mut buffer);
            character.is_whitespace() || visible(text) != *text
        }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl HtmlSafe for Shown {}

#[cfg(test)]
mod tests {
    use super::*;

    fn inner(shown: Shown) -> String {
        shown.0.trim_start_matches(r#"<span class="text">"#).trim_end_matches("</span>").into()
    }

    #[test]
    fn spells_out_what_would_hide() {
        assert_eq!(inner(line("<é>\n")), r"&#60;é&#62;<i>\n</i>");
        assert_eq!(inner(block("a\r\n\tb\u{202e}")), "a<i>\\r</i>\n\tb<i>\\u{202e}</i>");
        assert_eq!(inner(line("rm\u{a0}x\u{fe0f}")), r"rm<i>\u{a0}</i>x<i>\u{fe0f}</i>");
        assert_eq!(inner(line("❤\u{fe0f}")), "❤\u{fe0f}");
    }

    #[test]
    fn marks_whole_words_and_joins_overlaps() {
        assert_eq!(inner(marked("form; RM é", &["rm", ""])), "form; <mark>RM</mark> é");
        assert_eq!(inner(marked("a b c", &["a b", "b c"])), "<mark>a b c</mark>");
    }
}
