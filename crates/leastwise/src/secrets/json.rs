//! Redaction within JSON text, token by token, at any depth and without building a tree.

use std::borrow::Cow;

use super::escapes::{Layer, is_base64};
use super::known::Known;
use super::{REDACTED, Span, merged, replace};

/// A string's contents without its quotes, or a number.
struct Token<'t> {
    at: usize,
    text: &'t [u8],
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    String,
    /// The value of a `text` member. A client shows these one after another.
    Text,
    /// The value of `blob` or `data`, which a client may refuse if it stops being base64.
    Binary,
}

pub(super) fn redact<'t>(known: &Known, document: &'t str) -> Cow<'t, str> {
    let (mut hits, mut texts) = (Vec::new(), Vec::new());
    for token in tokens(document.as_bytes()) {
        let spans = find(known, token.text);
        if token.kind == Kind::Text {
            texts.push((token, spans));
        } else if !spans.is_empty() {
            hits.push((token, spans));
        }
    }
    if texts.len() > 1 {
        find_across(known, &mut texts);
    }
    hits.extend(texts);
    hits.sort_by_key(|(token, _)| token.at);
    replace(document, hits.into_iter().flat_map(|(token, spans)| token.edits(merged(spans))))
}

/// The string's own escapes come off first, so that no span cuts one in two.
fn find(known: &Known, text: &[u8]) -> Vec<Span> {
    match Layer::Backslashes.peel(text) {
        Some(peeled) => Layer::Backslashes.locate(text, known.find(&peeled)),
        None => known.find(text),
    }
}

/// Adds each text's share of a secret that runs on from one into the next.
fn find_across(known: &Known, texts: &mut [(Token, Vec<Span>)]) {
    let joined = texts.iter().map(|(token, _)| token.text).collect::<Vec<_>>().concat();
    let found = find(known, &joined);
    let mut start = 0;
    for (token, spans) in texts {
        let end = start + token.text.len();
        let from_here = found.iter().skip(found.partition_point(|span| span.end <= start));
        let shares = (from_here.take_while(|span| span.start < end))
            .map(|span| span.start.max(start) - start..span.end.min(end) - start);
        spans.extend(shares.filter(|share| !share.is_empty()));
        start = end;
    }
}

impl Token<'_> {
    fn edits(self, mut spans: Vec<Span>) -> impl Iterator<Item = (Span, Cow<'static, str>)> {
        let is_encoded = self.kind == Kind::Binary
            && self.text.len().is_multiple_of(4)
            && self.text.iter().all(|byte| is_base64(byte) || *byte == b'=')
            && spans.iter().all(|span| span.len() < self.text.len());
        if self.kind == Kind::Number {
            spans.truncate(1);
        }
        spans.into_iter().map(move |span| {
            let (span, replacement) = match self.kind {
                Kind::Number => (0..self.text.len(), format!("\"{REDACTED}\"").into()),
                _ if is_encoded => (span.clone(), "A".repeat(span.len()).into()),
                _ => (span, REDACTED.into()),
            };
            (self.at + span.start..self.at + span.end, replacement)
        })
    }
}

fn tokens(document: &[u8]) -> impl Iterator<Item = Token<'_>> {
    let (mut at, mut last_string) = (0, &b""[..]);
    std::iter::from_fn(move || {
        let rest = document.get(at..)?;
        let gap = rest.iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
        let (between, rest) = rest.split_at(gap);
        at += gap;
        let Some(rest) = rest.strip_prefix(b"\"") else {
            let is_digit = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
            let text = rest.split_at(rest.iter().take_while(is_digit).count()).0;
            at += text.len();
            return Some(Token { at: at - text.len(), text, kind: Kind::Number });
        };
        let text = rest.split_at(string_length(rest)).0;
        let kind = match (std::mem::replace(&mut last_string, text), between.trim_ascii()) {
            (b"text", b":") => Kind::Text,
            (b"blob" | b"data", b":") => Kind::Binary,
            _ => Kind::String,
        };
        let token = Token { at: at + 1, text, kind };
        at += text.len() + 2;
        Some(token)
    })
}

fn string_length(rest: &[u8]) -> usize {
    let is_closing = |quote: &usize| {
        let before = rest.split_at(*quote).0.iter().rev();
        before.take_while(|byte| **byte == b'\\').count().is_multiple_of(2)
    };
    memchr::memchr_iter(b'"', rest).find(is_closing).unwrap_or(rest.len())
}
