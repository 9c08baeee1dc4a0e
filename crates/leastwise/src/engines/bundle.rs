//! A bundle, and the copy of the last good one in the state folder.
//!
//! That copy is one of the policy's files. A poll only replaces it, and every process that shares
//! the folder then follows as it follows any edit.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use leastwise_core::engine::{Bundle, BundleKey, BundleSource, Label, MAX_BUNDLE_BYTES, Settings};
use leastwise_core::policy::{Diagnostics, SecretText};
use leastwise_core::text::quote;
use leastwise_core::{Disk, RealDisk};
use leastwise_engines::bundle::{Key, Opened, Refusal};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Loaded;
use super::download::download;
use crate::audit::folder::create_private;
use crate::secrets::Secrets;

const VERSION: u32 = 1;

/// Kept beside the copy. The file's own time is that of the last poll.
#[derive(Deserialize, Serialize)]
struct Tag {
    v: u32,
    etag: String,
    /// Of the bundle that it came with.
    sha256: String,
}

pub(super) fn compile(bundle: &Bundle, timeout: Duration) -> Result<Loaded, Diagnostics> {
    let unfetched = || bundle.fault("the bundle has not been fetched", "");
    let opened = open(bundle, bundle.archive.as_ref().ok_or_else(unfetched)?, timeout)?;
    let label = Label { engine: "bundle", revision: Some(opened.revision) };
    Ok((label, opened.compiled.engine, opened.compiled.warnings))
}

/// Fetches a bundle of which there is no usable copy. False if there is none such.
pub(super) fn fill_cache(settings: &Settings) -> Result<bool, Diagnostics> {
    let Some(bundle @ Bundle { source: Some(source), .. }) = &settings.bundle else {
        return Ok(false);
    };
    if compile(bundle, settings.timeout).is_ok() {
        return Ok(false);
    }
    fetch(bundle, source, None).map(|()| true)
}

/// Replaces the copy if the server has another bundle, and that is good.
pub(super) fn poll(bundle: &Bundle, source: &BundleSource) -> Result<(), Diagnostics> {
    fetch(bundle, source, RealDisk.read(&source.cache, MAX_BUNDLE_BYTES).ok())
}

/// How long until the next poll, whichever process made the last.
pub(super) fn time_to_poll(source: &BundleSource) -> Duration {
    let polled = std::fs::metadata(tag_file(source)).and_then(|file| file.modified()).ok();
    let age = polled.and_then(|polled| polled.elapsed().ok());
    age.map_or(Duration::ZERO, |age| source.poll.saturating_sub(age))
}

/// Tells other processes that a poll is under way.
pub(super) fn note_poll(source: &BundleSource) -> io::Result<()> {
    source.cache.parent().map_or(Ok(()), create_private)?;
    let mut options = std::fs::File::options();
    options.create(true).append(true).open(tag_file(source))?.set_modified(SystemTime::now())
}

fn fetch(bundle: &Bundle, source: &BundleSource, kept: Option<Vec<u8>>) -> Result<(), Diagnostics> {
    let unkept =
        |error: io::Error| bundle.fault(&format!("the bundle cannot be kept: {error}"), "");
    let unfetched =
        |cause: String| bundle.fault(&format!("the bundle cannot be fetched: {cause}"), "");
    note_poll(source).map_err(unkept)?;
    let tag = std::fs::read(tag_file(source)).ok();
    let tag = tag.and_then(|bytes| serde_json::from_slice::<Tag>(&bytes).ok());
    let tag = tag
        .filter(|tag| tag.v == VERSION && kept.as_deref().is_some_and(|k| hash(k) == tag.sha256));
    let filled = |(name, value): &(String, _)| Ok((name.clone(), fill(value)?));
    let headers = source.headers.iter().map(filled).collect::<Result<Vec<_>, String>>();
    let etag = tag.as_ref().map(|tag| &*tag.etag);
    let fetched = headers.and_then(|headers| download(&source.url, &headers, etag));
    let Some((bytes, etag)) = fetched.map_err(unfetched)? else { return Ok(()) };
    if kept.as_ref() != Some(&bytes) {
        open(bundle, &bytes, Duration::ZERO)?;
        replace(&source.cache, &bytes).map_err(unkept)?;
    }
    let tag = etag.map(|etag| Tag { v: VERSION, etag, sha256: hash(&bytes) });
    let tag = serde_json::to_vec(&tag).map_err(io::Error::other);
    tag.and_then(|tag| std::fs::write(tag_file(source), tag)).map_err(unkept)
}

fn open(bundle: &Bundle, bytes: &[u8], timeout: Duration) -> Result<Opened, Diagnostics> {
    let refused = |cause: String| bundle.fault(&format!("the bundle is refused: {cause}"), "");
    let secret;
    let key = match &bundle.key {
        None => None,
        Some(BundleKey::Public(pem)) => Some(Key::Public(pem)),
        Some(BundleKey::Shared(text)) => {
            secret = fill(text).map_err(refused)?;
            Some(Key::Shared(secret.expose_secret()))
        }
    };
    leastwise_engines::bundle::open(bytes, key, &bundle.scope, timeout).map_err(|why| match why {
        Refusal::Archive(cause) => refused(cause),
        Refusal::Rules(faults) => faults,
    })
}

fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    draft.write_all(bytes)?;
    // It arrives whole, so no call need wait for it to stop changing.
    draft.as_file().set_modified(SystemTime::now() - Duration::from_secs(1))?;
    draft.as_file().sync_all()?;
    draft.persist(file).map(drop).map_err(|failure| failure.error)
}

fn fill(text: &SecretText) -> Result<SecretString, String> {
    let (mut filled, secrets) = (String::new(), Secrets::default());
    for (before, secret) in &text.parts {
        let unusable =
            |cause| format!("the secret {} cannot be used: {cause}", quote(&secret.name));
        filled += before;
        filled += secrets.read_at_hand(secret).map_err(unusable)?.expose_secret();
    }
    Ok((filled + &text.end).into())
}

fn tag_file(source: &BundleSource) -> PathBuf {
    source.cache.with_extension("json")
}

fn hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
