//! One policy's text, loaded as each call met it.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use leastwise_core::policy::{Host, Layers, MAX_POLICY_BYTES, Places};
use leastwise_core::{Disk, Policy, RealDisk};

use super::kept::Kept;
use crate::source::{self, OpenError};
use crate::{Options, places};

const MAX_LOADED: usize = 32;

/// A policy file as it was read.
pub struct PolicyText {
    pub(super) places: Places,
    pub(super) text: String,
    pub(super) policy: Policy,
}

/// What a policy's meaning depends on besides its text. A hook's is rooted at each project.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Setting {
    pub root: Option<PathBuf>,
    /// With the hash of the policy as that project narrowed it.
    pub hook: Option<(Host, String)>,
}

pub(super) struct Policies {
    text: String,
    places: Places,
    kept: Kept,
    own_hash: Option<String>,
    /// The files that the policy names, where it lies.
    own_files: Vec<PathBuf>,
    loaded: HashMap<Setting, Result<Rc<Policy>, String>>,
}

impl PolicyText {
    pub fn open(options: &Options) -> Result<Self, OpenError> {
        let places = source::locate(options)?;
        let unreadable = |cause| OpenError::Unreadable { path: places.policy.clone(), cause };
        let bytes = RealDisk.read(&places.policy, MAX_POLICY_BYTES).map_err(unreadable)?;
        let text =
            String::from_utf8(bytes).map_err(|_| OpenError::Encoding(places.policy.clone()))?;
        let policy = source::parse(&text, &places, &Layers::default(), &RealDisk)?;
        Ok(Self { places, text, policy })
    }

    pub fn path(&self) -> &Path {
        &self.places.policy
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Swaps the file for one that holds `text`, unless someone has edited it since it was read.
    pub fn replace(&self, text: &str) -> io::Result<()> {
        let file = fs_err::canonicalize(self.path())?;
        let permissions = fs_err::metadata(&file)?.permissions();
        if permissions.readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(permissions)?;
        draft.as_file().sync_all()?;
        if fs_err::read(&file)? != self.text.as_bytes() {
            return Err(io::Error::other("it was edited meanwhile; try again"));
        }
        draft.persist(file).map(drop).map_err(|failure| failure.error)
    }

    /// A faulty proposal is never shown.
    pub(super) fn check(&self, text: &str) -> io::Result<()> {
        let fault = |fault| io::Error::other(format!("the proposal would not load: {fault}"));
        source::parse(text, &self.places, &Layers::default(), &RealDisk).map(drop).map_err(fault)
    }
}

impl Policies {
    fn new(text: String, places: Places, kept: Kept) -> Self {
        Self { text, places, kept, own_hash: None, own_files: Vec::new(), loaded: HashMap::new() }
    }

    /// `text` in the place of `subject`. In any root, it has the files that `subject` has.
    pub fn like(subject: &PolicyText, text: String, kept: Kept) -> Self {
        let own_files = subject.policy.parts().iter().skip(1).map(|part| part.path.clone());
        Self { own_files: own_files.collect(), ..Self::new(text, subject.places.clone(), kept) }
    }

    /// An earlier policy, with every file that it named as it was.
    pub fn former(hash: &str, places: Places, kept: Kept) -> Option<Self> {
        Some(Self { own_hash: Some(hash.into()), ..Self::new(kept.text(hash)?, places, kept) })
    }

    /// `None` if it has faults there.
    pub fn under(&mut self, setting: &Setting) -> Option<Rc<Policy>> {
        self.try_under(setting).ok()
    }

    /// The error is its faults there, on one line.
    pub fn try_under(&mut self, setting: &Setting) -> Result<Rc<Policy>, String> {
        if let Some(known) = self.loaded.get(setting) {
            return known.clone();
        }
        if self.loaded.len() == MAX_LOADED {
            self.loaded.clear();
        }
        let in_line =
            |fault: OpenError| fault.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        let policy = self.load(setting).map(Rc::new).map_err(in_line);
        self.loaded.insert(setting.clone(), policy.clone());
        policy
    }

    fn load(&self, Setting { root, hook }: &Setting) -> Result<Policy, OpenError> {
        let places = Places {
            root: root.as_ref().unwrap_or(&self.places.root).clone(),
            ..self.places.clone()
        };
        let hash = self.own_hash.as_ref().or(hook.as_ref().map(|(_, hash)| hash));
        let mut parts = hash.map(|hash| self.kept.parts(hash)).unwrap_or_default();
        let narrows = |path: &PathBuf| hook.is_some() && path.ends_with(places::POLICY_NAME);
        parts.texts.retain(|(path, _)| self.own_hash.is_some() || narrows(path));
        let moved = |file: &PathBuf| {
            Some((places.root.join(file.strip_prefix(&self.places.root).ok()?), file.clone()))
        };
        parts.moved = self.own_files.iter().filter_map(moved).collect();
        let folder = places.policy.parent().and_then(|folder| folder.canonicalize().ok());
        let layers = Layers {
            host: hook.as_ref().map(|(host, _)| *host),
            distrusts_root: hook.is_some() && folder.as_ref() != Some(&places.root),
            narrowing: parts.texts.iter().map(|(path, _)| path.clone()).filter(narrows).collect(),
            ..Layers::default()
        };
        source::parse(&self.text, &places, &layers, &parts)
    }
}
