//! Secrets that can be read at once: from a variable, from a file, or in the policy itself.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use leastwise_core::policy::{Secret, SecretSource};
use leastwise_core::{Caller, Disk, Policy, RealDisk};
use secrecy::{ExposeSecret, SecretString};

use super::{MIN_SECRET_BYTES, Secrets};
use crate::source::Stamp;

pub const MAX_SECRET_BYTES: usize = 64 << 10;

/// What each file held when it had this stamp.
#[derive(Default)]
pub(super) struct Readings(Mutex<HashMap<PathBuf, (Stamp, SecretString)>>);

impl Secrets {
    /// An error completes "the secret cannot be used:", and names no path.
    pub fn read_variable(&self, name: &str) -> Result<SecretString, String> {
        let value = std::env::var_os(name).ok_or_else(|| format!("{name} is not set"))?;
        let value = clean(value.as_encoded_bytes())?;
        self.remember(value.expose_secret(), None);
        Ok(value)
    }

    /// Follows a rotation. What the file held before is still redacted.
    pub fn read_file(&self, path: &Path) -> Result<SecretString, String> {
        let readings = || self.readings.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stamp = Stamp::of(path).filter(|stamp| !stamp.is_fresh());
        if let Some((_, value)) = readings().get(path).filter(|(read, _)| Some(*read) == stamp) {
            return Ok(value.clone());
        }
        let bytes = RealDisk.read(path, MAX_SECRET_BYTES as u64);
        let value = clean(&bytes.map_err(|error| match error.kind() {
            std::io::ErrorKind::FileTooLarge => too_large(),
            kind => format!("its file cannot be read ({kind})"),
        })?)?;
        self.remember(value.expose_secret(), None);
        if let Some(stamp) = stamp {
            readings().insert(path.to_owned(), (stamp, value.clone()));
        }
        Ok(value)
    }

    /// One from a variable or a file, as no other can be read at once.
    pub(crate) fn read_at_hand(&self, secret: &Secret) -> Result<SecretString, String> {
        match &secret.source {
            SecretSource::Env(name) => self.read_variable(name),
            SecretSource::File(path) => self.read_file(path),
            _ => Err("it must come from a variable or a file".into()),
        }
    }

    /// A secret can turn up in a result before any call has needed it.
    pub(crate) fn learn(&self, policy: &Policy) {
        for secret in policy.secrets() {
            // One that cannot be read is reported to the call that needs it.
            let _ = self.read_at_hand(secret);
        }
        let written = policy.servers().iter().flat_map(|server| server.written_credentials());
        written.for_each(|value| self.remember(value, None));
    }

    pub fn remember_token(&self, caller: &Caller) {
        if let Some(token) = &caller.token {
            self.remember(token.expose_secret(), caller.principal.valid_until);
        }
    }
}

/// A secret as it was saved or printed, less a byte-order mark and the white space around it.
pub fn clean(bytes: &[u8]) -> Result<SecretString, String> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("it is not UTF-8 text")?.trim_start_matches('\u{feff}').trim();
    match text.len() {
        0 => Err("it is empty".into()),
        1..MIN_SECRET_BYTES => {
            Err(format!("it is under {MIN_SECRET_BYTES} bytes, too short to be redacted"))
        }
        length if length > MAX_SECRET_BYTES => Err(too_large()),
        _ => Ok(text.into()),
    }
}

fn too_large() -> String {
    format!("it is over {} KiB", MAX_SECRET_BYTES >> 10)
}
