//! Revoked tokens. They are listed beside the signing key, so that checking one takes no query.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use jiff::Timestamp;
use leastwise_core::{Disk, Principal, RealDisk};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Rejection, Serial};
use crate::audit::folder::{self, LOCK_PATIENCE};
use crate::source::Stamp;

const FILE: &str = "revoked.jsonl";
const LOCK: &str = "revoked.lock";
const MAX_BYTES: u64 = 64 << 20;

/// Which of the gate's own tokens to end.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Revocation {
    /// By the id that came with it.
    Token(String),
    /// Every token issued to this user until now. With no tenant, in every tenant; with an empty
    /// one, in none.
    User { user: String, tenant: Option<String> },
    /// Every token issued until now, and the key that signed them.
    All,
}

/// One line of the file, and one row of a shared store.
#[derive(Deserialize, Serialize)]
pub(crate) struct Entry {
    pub v: u32,
    /// Ahead of the rest, so that a store's greatest row is its latest.
    pub at: Timestamp,
    pub revoked: Revocation,
}

/// The list as a verifier holds it.
#[derive(Default)]
pub(super) struct Revoked {
    stamp: Option<Stamp>,
    unreadable: Option<Rejection>,
    all_until: Option<Timestamp>,
    tokens: HashSet<Uuid>,
    users: HashMap<String, Vec<(Option<String>, Timestamp)>>,
}

pub(crate) fn path(state: &Path) -> PathBuf {
    state.join(FILE)
}

/// Adds the lines that the list lacks. It is replaced whole, so no reader sees half of one.
pub(crate) fn add(state: &Path, entries: &[String]) -> io::Result<()> {
    folder::create_private(state)?;
    let lock = folder::open_to_append(&state.join(LOCK))?;
    folder::lock(Instant::now() + LOCK_PATIENCE, || lock.try_lock())?;
    let text = read(&path(state))?;
    let known: BTreeSet<&str> = text.lines().collect();
    let fresh = entries.iter().map(String::as_str).filter(|entry| !known.contains(entry));
    let fresh: Vec<&str> = fresh.collect();
    if fresh.is_empty() {
        return Ok(());
    }
    let mut draft = tempfile::NamedTempFile::new_in(state)?;
    let lines: String = text.lines().chain(fresh).flat_map(|line| [line, "\n"]).collect();
    draft.write_all(lines.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path(state))?;
    std::fs::File::open(state)?.sync_all()
}

fn read(path: &Path) -> io::Result<String> {
    let bytes = folder::if_present(RealDisk.read(path, MAX_BYTES)).map_err(folder::at(path))?;
    String::from_utf8(bytes.unwrap_or_default()).map_err(io::Error::other)
}

impl Revoked {
    /// `stamp` is the file's, taken just now.
    pub fn follow(&mut self, path: &Path, stamp: Option<Stamp>) {
        if stamp != self.stamp || self.unreadable.is_some() {
            let unreadable = |cause| Self { unreadable: Some(cause), ..Self::default() };
            *self = Self { stamp, ..Self::load(path).unwrap_or_else(unreadable) };
        }
    }

    fn load(path: &Path) -> Result<Self, Rejection> {
        const DAMAGED: Rejection = Rejection::RevocationsUnknown;
        let (mut list, text) = (Self::default(), read(path).or(Err(DAMAGED))?);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let Ok(Entry { v: 1, revoked, at }) = serde_json::from_str(line) else {
                let line: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
                let is_newer = line.get("v").and_then(|v| v.as_u64()) > Some(1);
                return Err(if is_newer { Rejection::RevocationsNewer } else { DAMAGED });
            };
            match revoked {
                Revocation::Token(id) => drop(list.tokens.insert(id.parse().or(Err(DAMAGED))?)),
                Revocation::User { user, tenant } => {
                    list.users.entry(user).or_default().push((tenant, at));
                }
                Revocation::All => list.all_until = list.all_until.max(Some(at)),
            }
        }
        Ok(list)
    }

    pub fn check(&self, serial: Serial, who: &Principal) -> Result<(), Rejection> {
        let of_user = who.user.as_ref().and_then(|user| self.users.get(user));
        let covers = |(tenant, at): &(Option<String>, Timestamp)| {
            let own = who.tenant.as_deref().unwrap_or_default();
            serial.issued <= *at && tenant.as_deref().is_none_or(|tenant| tenant == own)
        };
        let is_listed = Some(serial.issued) <= self.all_until
            || self.tokens.contains(&serial.id)
            || of_user.into_iter().flatten().any(covers);
        self.unreadable.or(is_listed.then_some(Rejection::Revoked)).map_or(Ok(()), Err)
    }
}
