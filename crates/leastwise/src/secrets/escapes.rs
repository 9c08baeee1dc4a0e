//! Peels one layer of escaping off a text, and maps places in the result back to the original.

use super::Span;

/// How many layers are looked through: JSON in a URL in JSON in JSON.
pub(super) const MAX_LAYERS: usize = 4;

/// Base64 is wrapped at 64 or 76 columns.
const WRAPPED_LINE_BYTES: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layer {
    Backslashes,
    Percents,
    /// Both, and the line breaks in wrapped base64.
    Any,
}

struct Escape {
    at: Span,
    bytes: [u8; 4],
    len: usize,
}

impl Layer {
    /// `None` if nothing in `text` is escaped.
    pub fn peel(self, text: &[u8]) -> Option<Vec<u8>> {
        let mut escapes = self.escapes(text).peekable();
        escapes.peek()?;
        let (mut peeled, mut done) = (Vec::with_capacity(text.len()), 0);
        for escape in escapes {
            peeled.extend_from_slice(text.get(done..escape.at.start)?);
            peeled.extend_from_slice(escape.bytes.get(..escape.len)?);
            done = escape.at.end;
        }
        peeled.extend_from_slice(text.get(done..)?);
        Some(peeled)
    }

    /// Where ordered spans of the peeled text lie in `text`. No escape is cut in two.
    pub fn locate(self, text: &[u8], spans: Vec<Span>) -> Vec<Span> {
        let mut escapes = self.escapes(text).peekable();
        let (mut shift, mut passed) = (0, 0);
        let locate = |span: Span| {
            while let Some(escape) = escapes.next_if(|e| e.at.start - shift + e.len <= span.start) {
                shift += escape.at.len() - escape.len;
            }
            let next = escapes.peek().map_or(usize::MAX, |escape| escape.at.start);
            let start = next.min(span.start + shift);
            while let Some(escape) = escapes.next_if(|e| e.at.start - shift < span.end) {
                shift += escape.at.len() - escape.len;
                passed = escape.at.end;
            }
            start..passed.max(span.end + shift)
        };
        super::merged(spans.into_iter().map(locate).collect())
    }

    fn escapes(self, text: &[u8]) -> impl Iterator<Item = Escape> {
        let mut done = 0;
        memchr::memchr3_iter(b'\\', b'%', b'\n', text).filter_map(move |at| {
            let escape = match text.get(at..).filter(|_| at >= done)? {
                [b'\\', rest @ ..] if self != Self::Percents => backslash(at, rest),
                [b'%', rest @ ..] if self != Self::Backslashes => {
                    Some(Escape::byte(at..at + 3, hex(rest.get(..2)?)? as u8))
                }
                [b'\n', ..] if self == Self::Any => wrap(text.get(..at)?),
                _ => None,
            }?;
            done = escape.at.end;
            Some(escape)
        })
    }
}

impl Escape {
    fn byte(at: Span, byte: u8) -> Self {
        Self { at, bytes: [byte, 0, 0, 0], len: 1 }
    }
}

/// JSON's escapes, and the two more that Python and JavaScript print.
fn backslash(at: usize, rest: &[u8]) -> Option<Escape> {
    let byte = match rest.first()? {
        b'u' => return unicode(at, rest),
        b'x' => return Some(Escape::byte(at..at + 4, hex(rest.get(1..3)?)? as u8)),
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        same @ (b'"' | b'\'' | b'/' | b'\\') => *same,
        _ => return None,
    };
    Some(Escape::byte(at..at + 2, byte))
}

fn unicode(at: usize, rest: &[u8]) -> Option<Escape> {
    let first = hex(rest.get(1..5)?)?;
    let second = rest.get(5..11).and_then(|next| hex(next.strip_prefix(b"\\u")?));
    let decoded = char::decode_utf16([first].into_iter().chain(second)).next()?;
    let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    let mut bytes = [0; 4];
    let len = character.encode_utf8(&mut bytes).len();
    Some(Escape { at: at..at + 6 * character.len_utf16(), bytes, len })
}

/// The line break that follows `before`, if it ends a full line of base64.
fn wrap(before: &[u8]) -> Option<Escape> {
    let line = before.strip_suffix(b"\r").unwrap_or(before);
    let is_full = line.last_chunk::<WRAPPED_LINE_BYTES>()?.iter().rev().all(is_base64);
    is_full.then_some(Escape { at: line.len()..before.len() + 1, bytes: [0; 4], len: 0 })
}

pub(super) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
}

fn hex(digits: &[u8]) -> Option<u16> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    digits.iter().try_fold(0, |value, byte| Some(value << 4 | digit(byte)? as u16))
}
