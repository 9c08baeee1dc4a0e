//! A set of byte strings to search for. Tokens come and go all the time, so it takes additions
//! cheaply, where an automaton would have to be built again.

use std::collections::BTreeMap;
use std::ops::Bound;

use jiff::{SignedDuration, Timestamp};

use super::escapes::{Layer, MAX_LAYERS};
use super::{MIN_SECRET_BYTES, Span, merged};

/// A call that began before a token expired may end after.
const GRACE: SignedDuration = SignedDuration::from_mins(15);
/// Some 25,000 tokens of 1 KiB. Past it, those that expire soonest are forgotten first.
const MAX_BYTES: usize = 128 << 20;
const MIN_SWEEP_BYTES: usize = 1 << 20;
/// What an entry costs beyond its text.
const ENTRY_BYTES: usize = 64;
const FILTER_BITS: u32 = 20;

#[derive(Default)]
pub(super) struct Known {
    /// Each with its expiry. Sorted, so that tokens which begin alike share one descent.
    spellings: BTreeMap<Box<[u8]>, Timestamp>,
    /// One bit for each hash of a spelling's first bytes. Most of a text gets no further.
    filter: Vec<u64>,
    longest: usize,
    bytes: usize,
    bytes_at_sweep: usize,
}

impl Known {
    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub fn covers(&self, spelling: &[u8], until: Timestamp) -> bool {
        self.spellings.get(spelling).is_some_and(|expires| *expires >= until)
    }

    /// How much text one secret may take up, with every byte written as `\u0000`.
    pub fn reach(&self) -> usize {
        self.longest * 6
    }

    pub fn add(
        &mut self,
        spellings: impl IntoIterator<Item = Vec<u8>>,
        expires: Timestamp,
        now: Timestamp,
    ) {
        if self.bytes > (self.bytes_at_sweep * 3 / 2).max(MIN_SWEEP_BYTES) {
            self.sweep(now, MAX_BYTES);
        }
        spellings.into_iter().for_each(|spelling| self.insert(spelling.into(), expires));
    }

    /// Every place where `text` holds a spelling, under any escapes, in order.
    pub fn find(&self, text: &[u8]) -> Vec<Span> {
        if self.is_empty() { Vec::new() } else { self.find_under(text, MAX_LAYERS) }
    }

    fn find_under(&self, text: &[u8], layers: usize) -> Vec<Span> {
        let mut spans = self.scan(text);
        if let Some(peeled) = (layers > 0).then(|| Layer::Any.peel(text)).flatten() {
            spans.extend(Layer::Any.locate(text, self.find_under(&peeled, layers - 1)));
        }
        merged(spans)
    }

    fn scan(&self, text: &[u8]) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for (at, start) in text.array_windows().enumerate() {
            let (word, bit) = slot(start);
            if self.filter.get(word).is_some_and(|word| word & bit != 0)
                && let Some(length) = self.longest_at(text.split_at(at).1)
            {
                spans.push(at..at + length);
            }
        }
        spans
    }

    /// A spelling that begins `text` sorts before it, and so does nothing that shares less of it.
    fn longest_at(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= MIN_SECRET_BYTES {
            let before = (Bound::Unbounded, Bound::Included(text));
            let (nearest, _) = self.spellings.range::<[u8], _>(before).next_back()?;
            let shared = nearest.iter().zip(text).take_while(|(a, b)| a == b).count();
            if shared == nearest.len() {
                return Some(shared);
            }
            text = text.split_at(shared).0;
        }
        None
    }

    fn insert(&mut self, spelling: Box<[u8]>, expires: Timestamp) {
        let Some((word, bit)) = spelling.first_chunk().map(slot) else { return };
        self.filter.resize((1 << FILTER_BITS) / 64, 0);
        if let Some(word) = self.filter.get_mut(word) {
            *word |= bit;
        }
        let length = spelling.len();
        self.longest = self.longest.max(length);
        let known = self.spellings.entry(spelling).or_insert_with(|| {
            self.bytes += length + ENTRY_BYTES;
            expires
        });
        *known = expires.max(*known);
    }

    fn sweep(&mut self, now: Timestamp, room: usize) {
        let mut all: Vec<_> = std::mem::take(self).spellings.into_iter().collect();
        all.sort_by_key(|(_, expires)| std::cmp::Reverse(*expires));
        for (spelling, expires) in all {
            if expires == Timestamp::MAX
                || (now.duration_since(expires) < GRACE && self.bytes < room)
            {
                self.insert(spelling, expires);
            }
        }
        self.bytes_at_sweep = self.bytes;
    }
}

fn slot(start: &[u8; MIN_SECRET_BYTES]) -> (usize, u64) {
    let [a, b, c, d, e, f] = *start;
    let hash = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let index = (hash >> (64 - FILTER_BITS)) as usize;
    (index / 64, 1 << (index % 64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_forgets_the_expired_then_the_soonest_to_expire_and_never_the_configured() {
        let at = |minutes: i64| Timestamp::from_second(minutes * 60).unwrap();
        let lives = [
            ("expired", at(10)),
            ("just expired", at(95)),
            ("short lived", at(110)),
            ("long lived", at(200)),
            ("configured", Timestamp::MAX),
        ];
        let left = |room| {
            let mut known = Known::default();
            lives.iter().for_each(|(name, until)| known.add([(*name).into()], *until, at(0)));
            known.sweep(at(100), room);
            let names = lives.iter().map(|(name, _)| *name);
            names.filter(|name| !known.find(name.as_bytes()).is_empty()).collect::<Vec<_>>()
        };
        assert_eq!(left(MAX_BYTES), ["just expired", "short lived", "long lived", "configured"]);
        assert_eq!(left(2 * ENTRY_BYTES), ["long lived", "configured"]);
        assert_eq!(left(0), ["configured"]);
    }
}
