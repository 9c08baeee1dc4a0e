//! Which policy a hook obeys, and what it takes for the project.

use std::path::{Path, PathBuf};

use anyhow::Context;
use leastwise::{Gate, Options, places};
use leastwise_core::policy::Layers;

use super::{Host, wiring};
use crate::options::Files;

/// The root when there is no project. Nothing lies beneath it, so relative patterns grant nothing.
pub const NO_PROJECT: &str = "/dev/null";

pub struct Trust {
    pub options: Options,
    pub layers: Layers,
    /// Where the agent was started, if the policy is rooted there and not where it lies.
    pub start: Option<PathBuf>,
}

impl Trust {
    /// `start` is the folder that the agent was started in, which the model cannot choose.
    pub fn of_hook(files: &Files, host: Host, start: &Path) -> anyhow::Result<Self> {
        let own = places::own_policy();
        let mut trust = match &files.policy {
            Some(named) if Some(named) != own.as_ref() => {
                let (policy, root) = (named.clone(), files.root.clone());
                let options = Options { policy, state: files.state_dir()?, root };
                Self { options, layers: Layers::default(), start: None }
            }
            _ => {
                let policy = own.filter(|path| path.symlink_metadata().is_ok());
                let advice = "there is no policy yet; tell the user to run `leastwise init`";
                Self::in_project(files, policy.context(advice)?, start)?
            }
        };
        trust.layers.host = Some(host);
        trust.layers.protected.extend(places::home().iter().flat_map(|h| wiring::moved_files(h)));
        Ok(trust)
    }

    /// `policy`, rooted at the project around `start` and narrowed by that project's own files.
    pub fn in_project(files: &Files, policy: PathBuf, start: &Path) -> anyhow::Result<Self> {
        let start = fs_err::canonicalize(files.root.as_deref().unwrap_or(start))?;
        let home = places::home().map(|home| home.canonicalize().unwrap_or(home));
        // A repository of dotfiles does not make the home folder a project.
        let could_be_project = |folder: &&Path| {
            folder.parent().is_some() && !home.as_ref().is_some_and(|home| home.starts_with(folder))
        };
        let mut folders: Vec<&Path> = start.ancestors().take_while(could_be_project).collect();
        let has = |folder: &Path, name: &str| folder.join(name).symlink_metadata().is_ok();
        let tops: Vec<&Path> = folders.iter().copied().filter(|at| has(at, ".git")).collect();
        let root = match &files.root {
            Some(_) => &start,
            None => tops.first().or(folders.first()).copied().unwrap_or(Path::new(NO_PROJECT)),
        };
        // Up to the outermost repository, so that making an inner one sheds no rule.
        folders.retain(|folder| folder.starts_with(tops.last().copied().unwrap_or(&start)));
        let is_own = |file: &PathBuf| file.canonicalize().ok() == policy.canonicalize().ok();
        let narrowing = folders.into_iter().filter(|folder| has(folder, places::POLICY_NAME));
        let narrowing = narrowing.map(|folder| folder.join(places::POLICY_NAME));
        let narrowing = narrowing.filter(|file| !is_own(file)).collect();
        Ok(Self {
            options: Options { policy, state: files.state_dir()?, root: Some(root.into()) },
            layers: Layers { distrusts_root: true, narrowing, ..Layers::default() },
            start: Some(start),
        })
    }

    pub fn open(&self) -> anyhow::Result<Gate> {
        Ok(Gate::open_with(self.options.clone(), self.layers.clone())?)
    }
}
