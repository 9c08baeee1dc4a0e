//! The files that a policy is made of besides its own. Each one that is read here counts in the
//! policy's hash, is kept with it, is watched for edits, and cannot be written by the agent.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leastwise_shell::Disk;
use sha2::{Digest, Sha256};

use super::reader::Node;
use crate::policy::Part;
use crate::text::visible;

pub(super) struct Files<'a> {
    /// What a relative name starts from.
    pub base: &'a Path,
    home: Option<&'a Path>,
    disk: &'a dyn Disk,
    read: RefCell<Vec<Part>>,
}

impl<'a> Files<'a> {
    pub fn new(base: &'a Path, home: Option<&'a Path>, disk: &'a dyn Disk) -> Self {
        Self { base, home, disk, read: RefCell::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        match name.strip_prefix("~/").zip(self.home) {
            Some((rest, home)) => home.join(rest),
            None => self.base.join(name),
        }
    }

    pub fn is_folder(&self, name: &str) -> bool {
        matches!(self.disk.entry(&self.path(name)), Ok(crate::Entry::Folder))
    }

    /// The file that `node` names. A fault is reported there.
    pub fn named(&self, node: Node, limit: u64) -> Option<Part> {
        let name = node.string()?;
        let fault = |fault| node.error(format!("`{name}` cannot be used"), fault);
        self.read(self.path(name), limit).map_err(fault).ok()
    }

    pub fn read(&self, path: PathBuf, limit: u64) -> Result<Part, String> {
        let bytes = self.disk.read(&path, limit).map_err(|error| error.to_string())?;
        let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
        let part = Part { path, hash: hash(&text), text: text.into() };
        self.read.borrow_mut().push(part.clone());
        Ok(part)
    }

    /// A file that is not text. It is hashed and kept in hex.
    pub fn read_bytes(&self, path: PathBuf, limit: u64) -> Result<Arc<[u8]>, String> {
        let bytes = self.disk.read(&path, limit).map_err(|error| error.to_string())?;
        let text = hex::encode(&bytes);
        self.read.borrow_mut().push(Part { path, hash: hash(&text), text: text.into() });
        Ok(bytes.into())
    }

    /// The policy's own text with a comment that gives each other file's hash, then those files.
    pub fn parts(&self, policy: &Path, text: &str) -> Vec<Part> {
        let (mut text, others) = (text.to_owned(), self.read.take());
        for Part { path, hash, .. } in &others {
            text += &format!("\n# with {hash} {}", visible(&path.to_string_lossy()));
        }
        let own = Part { path: policy.into(), hash: hash(&text), text: text.into() };
        std::iter::once(own).chain(others).collect()
    }
}

pub(super) fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
