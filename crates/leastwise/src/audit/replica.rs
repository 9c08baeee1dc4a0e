//! The name under which a state folder's log is copied to a shared store.

use std::fmt;
use std::io;
use std::path::Path;
use std::str::FromStr;

use sha2::{Digest, Sha256};

use super::folder::if_present;
use super::label;

const FILE: &str = "replica.id";
const KIND: &str = "replica";

/// Random, and kept apart from the log, so that a log that was replaced still meets its anchor.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Replica(pub(crate) i64);

impl Replica {
    /// `None` if this state folder's log was never copied.
    pub fn of(state: &Path) -> io::Result<Option<Self>> {
        Ok(if_present(label::read(&state.join(FILE), KIND))?.map(Self::from_bytes))
    }

    pub(super) fn open(state: &Path) -> io::Result<Self> {
        let fresh = || {
            let digest = Sha256::digest(uuid::Uuid::now_v7().as_bytes());
            Ok(digest.first_chunk().copied().unwrap_or_default())
        };
        label::read_or_create(&state.join(FILE), KIND, fresh).map(Self::from_bytes)
    }

    fn from_bytes(bytes: [u8; 6]) -> Self {
        Self(bytes.into_iter().fold(0, |number, byte| number << 8 | i64::from(byte)))
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

impl FromStr for Replica {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 6];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| "a replica's id is 12 hex digits")?;
        Ok(Self::from_bytes(bytes))
    }
}
