//! Tokens whose signatures have been checked.

use std::collections::HashMap;

use super::Verified;

/// Of the tokens in one generation; what is kept of a token is about its own size.
const GENERATION_BYTES: usize = 1 << 20;

/// A token's SHA-256, so that the cache holds no credential.
pub(super) type Fingerprint = [u8; 32];

/// When the young generation is full, the old one is forgotten.
#[derive(Default)]
pub(super) struct Cache {
    young: HashMap<Fingerprint, Verified>,
    young_bytes: usize,
    old: HashMap<Fingerprint, Verified>,
}

impl Cache {
    pub fn get(&self, token: &Fingerprint) -> Option<&Verified> {
        self.young.get(token).or_else(|| self.old.get(token))
    }

    pub fn insert(&mut self, token: Fingerprint, bytes: usize, verified: Verified) {
        if self.young_bytes + bytes > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(token, verified);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_latest_and_no_more_than_two_generations() {
        let mut cache = Cache::default();
        let verified = Verified { caller: leastwise_core::Caller::default(), serial: None };
        for token in 0..=255 {
            cache.insert([token; 32], GENERATION_BYTES / 4, verified.clone());
        }
        let kept: Vec<u8> = (0..=255).filter(|token| cache.get(&[*token; 32]).is_some()).collect();
        assert_eq!(kept, (248..=255).collect::<Vec<u8>>());
    }
}
