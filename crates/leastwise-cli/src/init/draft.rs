//! Changes to files, held in memory until they have been agreed to.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use leastwise_core::{Disk, RealDisk};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use super::document::Document;

/// `~/.claude.json` holds history too, and grows to megabytes.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    // In the order of writing, so that no file ever names one that is not there yet.
    Secret,
    Policy,
    Settings,
}

pub struct Change {
    /// As the agent names it.
    pub path: PathBuf,
    /// Where its links lead.
    pub real: PathBuf,
    pub kind: Kind,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Default)]
pub struct Draft(Vec<Change>);

impl Draft {
    /// The file as it will be.
    pub fn read(&self, path: &Path) -> anyhow::Result<Option<String>> {
        let real = real(path)?;
        match self.0.iter().find(|change| change.real == real) {
            Some(change) => Ok(change.after.clone()),
            None => read(path),
        }
    }

    /// A missing file counts as an empty one.
    pub fn open(&self, path: &Path) -> anyhow::Result<Document> {
        Document::parse(path, &self.read(path)?.unwrap_or_default())
    }

    /// `None` deletes the file.
    pub fn stage(&mut self, path: &Path, kind: Kind, after: Option<String>) -> anyhow::Result<()> {
        let real = real(path)?;
        if let Some(change) = self.0.iter_mut().find(|change| change.real == real) {
            change.after = after;
        } else {
            let before = read(path)?;
            if before != after {
                expect_writable(path)?;
            }
            self.0.push(Change { path: path.into(), real, kind, before, after });
        }
        Ok(())
    }

    pub fn changes(&self) -> Vec<&Change> {
        let mut changes: Vec<_> = self.0.iter().filter(|one| one.before != one.after).collect();
        changes.sort_by_key(|change| change.kind);
        changes
    }

    /// An agent that is running may save its settings while the question waits.
    pub fn expect_unchanged(&self) -> anyhow::Result<()> {
        for Change { path, before, .. } in self.changes() {
            let path_text = path.display();
            ensure!(
                read(path)? == *before,
                "{path_text} was edited just now, so nothing was changed; run this again"
            );
        }
        Ok(())
    }
}

impl Change {
    pub fn apply(&self) -> anyhow::Result<()> {
        match &self.after {
            Some(text) => replace(&self.real, text, self.kind == Kind::Secret),
            None => Ok(fs_err::remove_file(&self.real)?),
        }
    }
}

pub fn read(path: &Path) -> anyhow::Result<Option<String>> {
    let bytes = match RealDisk.read(path, MAX_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(_) if is_placeholder(path) => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let unfit = |_| anyhow!("{} is not UTF-8; save it again in that encoding", path.display());
    String::from_utf8(bytes).map(Some).map_err(unfit)
}

/// A running sandbox keeps a sticky folder at each protected name that is missing.
fn is_placeholder(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata().is_ok_and(|found| found.is_dir() && found.mode() & 0o1000 != 0)
}

/// Follows links, also one that leads to a file not yet made.
pub fn real(path: &Path) -> anyhow::Result<PathBuf> {
    match leastwise_shell::resolve(&RealDisk, path, true) {
        Ok(found) => Ok(found.real),
        Err(cause) => bail!("cannot follow {}: {cause}", path.display()),
    }
}

pub fn expect_writable(path: &Path) -> anyhow::Result<()> {
    let real = real(path)?;
    let folder = real.ancestors().skip(1).find(|folder| folder.exists());
    let mut touched = folder.into_iter().chain(real.exists().then_some(&*real));
    let permitted = touched.try_for_each(|path| access(path, Access::WRITE_OK));
    permitted.with_context(|| format!("cannot write {}", path.display()))
}

/// In one step, keeping the file's mode. A private file is its owner's alone, as are the folders
/// made for it.
pub fn replace(path: &Path, text: &str, is_private: bool) -> anyhow::Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        let (folder_mode, mode) = if is_private { (0o700, 0o600) } else { (0o755, 0o644) };
        std::fs::DirBuilder::new().recursive(true).mode(folder_mode).create(folder)?;
        let kept = path.metadata().ok().filter(|_| !is_private).map(|old| old.permissions());
        let at_first = Permissions::from_mode(if kept.is_some() { 0o600 } else { mode });
        let mut file = tempfile::Builder::new().permissions(at_first).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        kept.into_iter().try_for_each(|kept| file.as_file().set_permissions(kept))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        io::Result::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
