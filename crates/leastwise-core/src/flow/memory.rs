//! What a conversation has been told and has read. It is bounded, and holds values as digests.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::stakes::{Stakes, Target};
use super::value::{self, Digest, digest};
use super::{scan, sums, words};

pub(super) const MAX_VALUES: usize = 4096;
/// Apart from the values that pass, so that an outsider cannot crowd those out.
pub(super) const MAX_SIGHTINGS: usize = 2048;
const MAX_WORDS: usize = 4096;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Memory {
    /// The latest words and marks of the prompts, with an empty one after each prompt.
    words: Vec<Digest>,
    /// The prompts' addresses, links, accounts and amounts.
    named: BTreeSet<Digest>,
    vouched: BTreeMap<Digest, String>,
    seen: BTreeMap<Digest, String>,
    untrusted: Option<String>,
    private: Option<String>,
    tainted: Option<String>,
    full: bool,
    /// The model could have written any later prompt.
    deaf: bool,
}

/// What one prompt or one result adds to a memory.
#[derive(Debug, Default)]
pub struct Notes {
    words: Vec<Digest>,
    named: Vec<Digest>,
    deafens: bool,
    pub(super) vouched: Vec<(Digest, String)>,
    pub(super) seen: Vec<(Digest, String)>,
    pub(super) scanned: usize,
    pub(super) untrusted: Option<String>,
    pub(super) private: Option<String>,
    pub(super) tainted: Option<String>,
}

/// All that a memory has to say about one call. Each flag names the first result that raised it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Known {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    values: BTreeMap<Digest, Standing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) untrusted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) private: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tainted: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) full: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Standing {
    Prompt,
    Vouched(String),
    /// In untrusted content.
    Seen(String),
}

impl Notes {
    /// The user's own words.
    pub fn of_prompt(prompt: &str) -> Self {
        // Prose with no spaces runs on after a link, so it is read both ways.
        let spaced = prompt.replace(words::is_unspaced, " ");
        let readings = [prompt].into_iter().chain((spaced != prompt).then_some(&*spaced));
        let typed = readings
            .flat_map(scan::values)
            .map(|(kind, text)| digest(kind, &value::canonical(kind, text)));
        let amounts = sums::stated(prompt).into_iter().map(|sum| digest(value::AMOUNT, &sum));
        let named = typed.chain(amounts).take(MAX_VALUES + 1).collect();
        let mut words = words::of_prompt(prompt, MAX_WORDS);
        words.push(Digest::new());
        Self { words, named, ..Self::default() }
    }

    pub fn is_prompt(&self) -> bool {
        !self.words.is_empty()
    }

    /// The model has arranged to be prompted, so no later prompt is taken for the user's.
    pub fn of_scheduling() -> Self {
        Self { deafens: true, ..Self::default() }
    }
}

impl Memory {
    /// Says whether anything was new.
    pub fn absorb(&mut self, notes: &Notes) -> bool {
        let before = self.extent();
        let is_heard = !self.deaf && notes.is_prompt();
        if is_heard {
            self.words.extend(notes.words.iter().cloned());
            self.full |= self.words.len() > MAX_WORDS + 1;
            self.words.drain(..self.words.len().saturating_sub(MAX_WORDS + 1));
            for digest in &notes.named {
                if self.named.len() < MAX_VALUES {
                    self.named.insert(digest.clone());
                }
                self.full |= !self.named.contains(digest);
            }
        }
        self.deaf |= notes.deafens;
        self.full |= !keep(&mut self.vouched, &notes.vouched, MAX_VALUES);
        keep(&mut self.seen, &notes.seen, MAX_SIGHTINGS);
        for (flag, raised) in [
            (&mut self.untrusted, &notes.untrusted),
            (&mut self.private, &notes.private),
            (&mut self.tainted, &notes.tainted),
        ] {
            *flag = flag.take().or_else(|| raised.clone());
        }
        is_heard || self.extent() != before
    }

    /// It only ever grows.
    fn extent(&self) -> usize {
        let flags = [&self.untrusted, &self.private, &self.tainted].into_iter().flatten().count();
        flags
            + self.vouched.len()
            + self.seen.len()
            + usize::from(self.full)
            + usize::from(self.deaf)
    }

    pub fn recall(&self, stakes: &Stakes) -> Known {
        let known = |target: &Target| Some((target.digest.clone(), self.standing(target)?));
        Known {
            values: stakes.targets.iter().chain(&stakes.wording).filter_map(known).collect(),
            untrusted: self.untrusted.clone(),
            private: self.private.clone(),
            tainted: self.tainted.clone(),
            full: self.full,
        }
    }

    fn standing(&self, target: &Target) -> Option<Standing> {
        let Target { digest, words, sighting, .. } = target;
        if self.named.contains(digest) || (!words.is_empty() && words::spell(&self.words, words)) {
            return Some(Standing::Prompt);
        }
        let vouched = self.vouched.get(digest).cloned().map(Standing::Vouched);
        vouched.or_else(|| self.seen.get(sighting).cloned().map(Standing::Seen))
    }
}

/// The first source of each value stands. Says whether all fitted.
fn keep(kept: &mut BTreeMap<Digest, String>, new: &[(Digest, String)], most: usize) -> bool {
    for (digest, source) in new {
        if !kept.contains_key(digest) {
            if kept.len() >= most {
                return false;
            }
            kept.insert(digest.clone(), source.clone());
        }
    }
    true
}

impl Known {
    pub(super) fn standing(&self, digest: &str) -> Option<&Standing> {
        self.values.get(digest)
    }
}
