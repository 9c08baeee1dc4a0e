//! The secrets that the gate knows, and their removal from whatever leaves it.
//!
//! Only a whole secret is recognised. Were a part enough, an agent with a tool that echoes could
//! spell out the rest by watching which guesses disappear.

mod escapes;
mod json;
mod known;
mod sources;
mod spellings;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use jiff::Timestamp;

use known::Known;
pub use sources::{MAX_SECRET_BYTES, clean};

pub const REDACTED: &str = "[redacted]";

/// A shorter value cannot be told from ordinary text.
const MIN_SECRET_BYTES: usize = 6;

type Span = Range<usize>;

#[derive(Default)]
pub struct Secrets {
    known: RwLock<Known>,
    readings: sources::Readings,
}

impl Secrets {
    /// Redacts `value` from now on: until a while after it expires, or else for good.
    pub fn remember(&self, value: &str, expires: Option<Timestamp>) {
        let expires = expires.unwrap_or(Timestamp::MAX);
        if value.len() < MIN_SECRET_BYTES || self.known().covers(value.as_bytes(), expires) {
            return;
        }
        let spellings = spellings::of(value);
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        known.add(spellings, expires, Timestamp::now());
    }

    pub fn is_empty(&self) -> bool {
        self.known().is_empty()
    }

    pub fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let spans = self.known().find(text.as_bytes());
        replace(text, spans.into_iter().map(|span| (span, REDACTED.into())))
    }

    pub fn redact_in_place(&self, text: &mut String) {
        if let Cow::Owned(redacted) = self.redact(text) {
            *text = redacted;
        }
    }

    /// Valid JSON stays valid, and what holds no secret stays as it was written.
    pub fn redact_json<'t>(&self, document: &'t str) -> Cow<'t, str> {
        let known = self.known();
        if known.is_empty() { document.into() } else { json::redact(&known, document) }
    }

    /// For text that goes out piece by piece. `sent` is the end of what went before, kept up to
    /// date here, so that the piece that completes a secret is caught.
    pub fn redact_next<'t>(&self, sent: &mut String, piece: &'t str) -> Cow<'t, str> {
        let known = self.known();
        if known.is_empty() {
            return piece.into();
        }
        let border = sent.len();
        sent.push_str(piece);
        let spans = known.find(sent.as_bytes()).into_iter().filter(|span| span.end > border);
        let spans = spans.map(|span| span.start.saturating_sub(border)..span.end - border);
        let redacted = replace(piece, spans.map(|span| (span, REDACTED.into())));
        sent.drain(..sent.floor_char_boundary(sent.len().saturating_sub(known.reach())));
        redacted
    }

    /// How many bytes one secret may take up, and so the margin that [`Self::redact_part`] needs.
    pub fn reach(&self) -> usize {
        self.known().reach()
    }

    /// One part of `text`, without any piece of a secret that lies across its ends.
    pub fn redact_part(&self, text: &[u8], part: Span) -> Vec<u8> {
        let (mut kept, mut done) = (Vec::new(), part.start);
        let spans = self.known().find(text);
        for span in spans.iter().filter(|span| span.end > part.start && span.start < part.end) {
            kept.extend(text.get(done..span.start).unwrap_or_default());
            kept.extend(REDACTED.as_bytes());
            done = span.end;
        }
        kept.extend(text.get(done..part.end).unwrap_or_default());
        kept
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The spans are in order.
fn replace<'t>(
    text: &'t str,
    edits: impl Iterator<Item = (Span, Cow<'static, str>)>,
) -> Cow<'t, str> {
    let (mut edited, mut done) = (String::new(), 0);
    for (span, replacement) in edits {
        edited += text.get(done..text.floor_char_boundary(span.start)).unwrap_or_default();
        edited += &replacement;
        done = done.max(text.ceil_char_boundary(span.end));
    }
    if done == 0 { text.into() } else { (edited + text.split_at(done).1).into() }
}

/// In order, with those that overlap made one.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}
