//! Reading back the policies that lines name by hash.

use std::path::Path;

use leastwise_core::{Disk, RealDisk};
use sha2::{Digest, Sha256};

const MAX_BYTES: u64 = 64 << 20;

/// `None` if it is missing or has been changed. The chain vouches for the hash alone.
pub(crate) fn kept_policy(state: &Path, hash: &str) -> Option<String> {
    let is_hash = hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    let file = is_hash.then(|| state.join(format!("policies/{hash}.toml")))?;
    let text = String::from_utf8(RealDisk.read(&file, MAX_BYTES).ok()?).ok()?;
    (hex::encode(Sha256::digest(&text)) == hash).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::Log;

    #[test]
    fn a_changed_text_is_not_believed() {
        let state = tempfile::tempdir().unwrap();
        let (state, hash) = (state.path(), hex::encode(Sha256::digest("a = 1")));
        Log::new(state).keep_policy(&hash, "a = 1").unwrap();
        assert_eq!(kept_policy(state, &hash).as_deref(), Some("a = 1"));
        std::fs::write(state.join(format!("policies/{hash}.toml")), "a = 2").unwrap();
        assert_eq!(kept_policy(state, &hash), None);
    }
}
