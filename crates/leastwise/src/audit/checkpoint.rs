//! Signed statements of where the chain stood, to be kept away from the log.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::folder::at;
use super::line::Frame;
use super::{Mark, Reader, Witness, label};

const VERSION: u64 = 1;
const KEY_FILE: &str = "audit.key";
const SECRET_KIND: &str = "audit-key";
const PUBLIC_KIND: &str = "audit-public";
const MAX_LINE_BYTES: u64 = 4096;

/// An Ed25519 key.
pub struct SecretKey(Ed25519KeyPair);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct PublicKey([u8; 32]);

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    v: u64,
    seq: u64,
    hash: String,
    timestamp: String,
    key: String,
    signature: String,
}

impl SecretKey {
    pub fn path_in(state: &Path) -> PathBuf {
        state.join(KEY_FILE)
    }

    /// Makes the file on first use.
    pub fn open(path: &Path) -> io::Result<Self> {
        let fresh = || {
            let mut seed = [0; 32];
            aws_lc_rs::rand::fill(&mut seed).map_err(io::Error::other)?;
            Ok(seed)
        };
        Self::from_seed(label::read_or_create(path, SECRET_KIND, fresh)?)
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        Self::from_seed(label::read(path, SECRET_KIND)?)
    }

    fn from_seed(seed: [u8; 32]) -> io::Result<Self> {
        Ed25519KeyPair::from_seed_unchecked(&seed).map(Self).map_err(io::Error::other)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().try_into().unwrap_or_default())
    }

    /// One line that vouches for the log in `state` up to its last record. It reads only the end
    /// of the log, since that record's hash stands for all before it.
    pub fn checkpoint(&self, state: &Path) -> io::Result<String> {
        let mut reader = Reader::open(state)?;
        reader.keep_last(1, |line| Frame::claimed(line).is_some())?;
        let empty = || io::Error::other(format!("no log in {} has a record", state.display()));
        let line = reader.next_line()?.ok_or_else(empty)?;
        let unfit = "the last record is damaged, or of a newer version; run `audit verify`";
        let frame = Frame::checked(line.bytes).ok_or_else(|| io::Error::other(unfit));
        let head = frame.map_err(at(line.file))?.head;
        // Otherwise a power cut could take the line away, and look like tampering.
        reader.sync()?;
        let mut checkpoint = Checkpoint {
            v: VERSION,
            seq: head.seq,
            hash: head.hash.to_string(),
            timestamp: format!("{:.6}", Timestamp::now()),
            key: self.public().to_string(),
            signature: String::new(),
        };
        checkpoint.signature = hex::encode(self.0.sign(checkpoint.message().as_bytes()));
        Ok(serde_json::to_string(&checkpoint)?)
    }
}

/// Every checkpoint in `file`. One that none of `keys` signed is an error, and is not passed over:
/// whoever rewrote the log could have replaced the key as well.
pub fn read(file: &Path, keys: &[PublicKey]) -> io::Result<Vec<Mark>> {
    let mut reader = BufReader::new(fs_err::File::open(file)?);
    let (mut marks, mut line) = (Vec::new(), Vec::new());
    let invalid = |cause: String| at(file)(io::Error::new(io::ErrorKind::InvalidData, cause));
    for number in 1u64.. {
        line.clear();
        if (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.trim_ascii().is_empty() {
            let mark = Checkpoint::parse(&line).and_then(|it| it.check(keys));
            marks.push(mark.map_err(|cause| invalid(format!("line {number}: {cause}")))?);
        }
    }
    if marks.is_empty() { Err(invalid("it holds no checkpoint".into())) } else { Ok(marks) }
}

impl Checkpoint {
    fn parse(line: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u64,
        }
        match serde_json::from_slice(line) {
            Ok(Versioned { v }) if v != VERSION => {
                Err(format!("its version, {v}, needs a newer leastwise"))
            }
            _ => serde_json::from_slice(line).map_err(|_| "it is not a checkpoint".into()),
        }
    }

    fn check(self, keys: &[PublicKey]) -> Result<Mark, String> {
        let key: PublicKey = self.key.parse()?;
        if !keys.contains(&key) {
            return Err(format!("it names a key that was not given, {key}"));
        }
        let signature = hex::decode(&self.signature).unwrap_or_default();
        UnparsedPublicKey::new(&ED25519, key.0)
            .verify(self.message().as_bytes(), &signature)
            .map_err(|_| "it does not match its signature")?;
        Ok(Mark { seq: self.seq, hash: self.hash, witness: Witness::Checkpoint })
    }

    fn message(&self) -> String {
        let Self { v, seq, hash, timestamp, .. } = self;
        format!("leastwise audit checkpoint {v}\n{seq}\n{hash}\n{timestamp}\n")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&label::spell(PUBLIC_KIND, &self.0))
    }
}

impl FromStr for PublicKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        label::parse(text, PUBLIC_KIND).map(Self)
    }
}
