//! The stored form of one line. Every version keeps this frame, so writers of different versions
//! can share a chain: `{"v":1,"seq":7,"prev":"HASH",…,"hash":"HASH"}`.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

use jiff::Timestamp;
use leastwise_core::text::visible;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::secrets::Secrets;

pub const VERSION: u64 = 1;

/// No line is longer, so a reader's memory is bounded.
pub const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_BODY_BYTES: usize = MAX_LINE_BYTES - 1024;

/// Ends the remains of a write that was cut short. It tells them from a line that someone added,
/// even when the recovery line that should follow was cut short too.
pub const TORN_MARK: &[u8] = b" <torn>\n";

const LINE_DOMAIN: &[u8] = b"leastwise audit line 1\n";
const TORN_DOMAIN: &[u8] = b"leastwise audit torn 1\n";
const HASH_KEY: &[u8] = b",\"hash\":\"";

/// SHA-256, in lower-case hexadecimal.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Hash([u8; 64]);

/// A place in the chain: the line that the next one must follow.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
}

/// What a line says about its place in the chain.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Frame {
    pub version: u64,
    pub prev: Hash,
    pub head: Head,
}

/// An event and its fields as JSON members, prepared before any lock is taken.
pub struct Body(String);

/// The fields of a `recovery` line.
#[derive(Default, Deserialize, Serialize)]
pub struct Recovery {
    /// The bytes just before this line, which are not a record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torn: Option<Torn>,
    /// The last line that the writer knew of, which is no longer in the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<Lost>,
}

#[derive(Deserialize, PartialEq, Serialize)]
pub struct Torn {
    pub bytes: u64,
    hash: String,
}

#[derive(Deserialize, Serialize)]
pub struct Lost {
    pub seq: u64,
    pub hash: String,
}

/// Measures torn bytes, marks included.
pub struct TornDigest(u64, Sha256);

impl Hash {
    fn of(digest: Sha256) -> Self {
        let mut text = [0; 64];
        // The lengths match, so this cannot fail.
        let _ = hex::encode_to_slice(digest.finalize(), &mut text);
        Self(text)
    }

    fn of_line(hashed: &[u8]) -> Self {
        Self::of(Sha256::new_with_prefix(LINE_DOMAIN).chain_update(hashed))
    }

    fn parse(text: &[u8; 64]) -> Option<Self> {
        text.iter().all(u8::is_ascii_hexdigit).then_some(Self(*text))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(str::from_utf8(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl Head {
    pub const START: Self = Self { seq: 0, hash: Hash([b'0'; 64]) };

    pub fn next_seq(self) -> u64 {
        self.seq.saturating_add(1)
    }

    /// Adds the line that follows this one to `out`, and returns the new head.
    pub fn write_next(self, body: &Body, out: &mut Vec<u8>) -> io::Result<Self> {
        let (start, seq, prev, now) = (out.len(), self.next_seq(), self.hash, Timestamp::now());
        out.reserve(body.0.len() + 256);
        write!(out, r#"{{"v":{VERSION},"seq":{seq},"prev":"{prev}","timestamp":"{now:.6}","#)?;
        out.extend_from_slice(body.0.as_bytes());
        let hash = Hash::of_line(out.split_at(start).1);
        out.extend_from_slice(HASH_KEY);
        out.extend_from_slice(&hash.0);
        out.extend_from_slice(b"\"}\n");
        Ok(Self { seq, hash })
    }
}

impl Frame {
    /// Takes the line at its word.
    pub fn claimed(line: &[u8]) -> Option<Self> {
        Self::split(line).map(|(frame, _)| frame)
    }

    /// `None` unless the line is of this version and matches its own hash.
    pub fn checked(line: &[u8]) -> Option<Self> {
        let (frame, hashed) = Self::split(line)?;
        (frame.version == VERSION && Hash::of_line(hashed) == frame.head.hash).then_some(frame)
    }

    pub fn follows(self, head: Head) -> bool {
        self.head.seq == head.next_seq() && self.prev == head.hash
    }

    fn split(line: &[u8]) -> Option<(Self, &[u8])> {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let (rest, hash) = line.strip_suffix(b"\"}")?.split_last_chunk()?;
        let hashed = rest.strip_suffix(HASH_KEY)?;
        let (version, rest) = number(hashed.strip_prefix(b"{\"v\":")?)?;
        let (seq, rest) = number(rest.strip_prefix(b",\"seq\":")?)?;
        let prev = Hash::parse(rest.strip_prefix(b",\"prev\":\"")?.first_chunk()?)?;
        Some((Self { version, prev, head: Head { seq, hash: Hash::parse(hash)? } }, hashed))
    }
}

fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?);
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

/// Whether this is what a write that was cut short leaves. A line that lacks only its line break
/// is not: it is judged like any other, so dropping the break hides no edit.
pub fn is_torn(line: &[u8]) -> bool {
    line.ends_with(TORN_MARK)
        || !line.ends_with(b"\n") && serde_json::from_slice::<IgnoredAny>(line).is_err()
}

impl Body {
    pub fn new(event: &str, fields: &impl Serialize, secrets: &Secrets) -> io::Result<Self> {
        #[derive(Serialize)]
        struct Event<'a, F> {
            event: &'a str,
            #[serde(flatten)]
            fields: &'a F,
        }
        let mut members = serde_json::to_string(&Event { event, fields })?;
        if let Cow::Owned(redacted) = secrets.redact_json(&members) {
            members = redacted;
        }
        members.pop();
        members.remove(0);
        if !members.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) {
            members = escape_hidden(&members);
        }
        if members.len() > MAX_BODY_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(io::Error::other(format!("the record is larger than {limit} MiB")));
        }
        Ok(Self(members))
    }
}

/// The same JSON, safe to print and on one line by anyone's idea of a line break.
fn escape_hidden(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        let mut buffer = [0; 4];
        let text = character.encode_utf8(&mut buffer);
        if character < ' ' {
            // Strings have these escaped already: this is white space in a raw value.
            escaped.push(' ');
        } else if visible(text) == *text {
            escaped.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        }
    }
    escaped
}

impl TornDigest {
    pub fn new() -> Self {
        Self(0, Sha256::new_with_prefix(TORN_DOMAIN))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() as u64;
        self.1.update(bytes);
    }

    pub fn finish(self) -> Torn {
        Torn { bytes: self.0, hash: Hash::of(self.1).to_string() }
    }
}
