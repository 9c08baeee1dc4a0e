//! Which policy files the state folder's owner has run a gate with.

use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::audit::folder::{create_private, open_to_append};

const FOLDER: &str = "trusted";

/// A file that has only narrowed another, as a project's does under a hook, does not count.
pub fn has_been_in_force(state: &Path, policy: &Path) -> bool {
    mark(state, policy).is_ok_and(|mark| mark.exists())
}

pub(crate) fn note_in_force(state: &Path, policy: &Path) -> io::Result<()> {
    match mark(state, policy) {
        Ok(mark) if !mark.exists() => {
            create_private(&state.join(FOLDER))?;
            open_to_append(&mark).map(drop)
        }
        // A policy that has been deleted stays in force, and nobody can find it.
        _ => Ok(()),
    }
}

fn mark(state: &Path, policy: &Path) -> io::Result<PathBuf> {
    let digest = Sha256::digest(policy.canonicalize()?.as_os_str().as_encoded_bytes());
    Ok(state.join(FOLDER).join(hex::encode(digest)))
}
