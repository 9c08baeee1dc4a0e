//! The paths that `init` works among.

use std::env;
use std::path::{Path, PathBuf, absolute};

use anyhow::Context;
use leastwise::places;
use leastwise_core::policy::{Diagnostics, Layers, Places};
use leastwise_core::{Policy, RealDisk};

use crate::hook::trust::{NO_PROJECT, Trust};
use crate::hook::{Host, wiring};
use crate::options::Files;

pub struct Site {
    pub home: PathBuf,
    pub state: PathBuf,
    /// The user's own, unless another was named. Never the project's.
    pub policy: PathBuf,
    pub is_policy_named: bool,
    /// The options for files that this run was not given, and what it takes for them.
    pub defaulted: Vec<(&'static str, PathBuf)>,
    /// The project, as the hook finds it.
    pub root: PathBuf,
    /// From the working folder up to the root; none outside a project.
    pub folders: Vec<PathBuf>,
    /// This binary.
    pub program: String,
}

impl Site {
    pub fn new(files: &Files) -> anyhow::Result<Self> {
        let found = places::home().zip(places::own_policy());
        let (home, own) = found.context("there is no home folder; set HOME")?;
        let policy = absolute(files.policy.as_ref().unwrap_or(&own))?;
        let trust = Trust::in_project(files, policy.clone(), &env::current_dir()?)?;
        let root = trust.options.root.unwrap_or_else(|| NO_PROJECT.into());
        let folders = trust.start.iter().flat_map(|start| start.ancestors());
        let state = absolute(trust.options.state)?;
        let defaulted = [
            files.policy.is_none().then(|| ("--policy", policy.clone())),
            files.state.is_none().then(|| ("--state", state.clone())),
        ];
        Ok(Self {
            state,
            defaulted: defaulted.into_iter().flatten().collect(),
            is_policy_named: policy != own,
            folders: folders.take_while(|at| at.starts_with(&root)).map(Into::into).collect(),
            program: text(&program()?)?.into(),
            home,
            policy,
            root,
        })
    }

    /// The options that lead a hook or a gateway to the same files. An agent may start it with
    /// none of the variables that chose them.
    pub fn options(&self, names_policy: bool) -> anyhow::Result<Vec<String>> {
        let policy = ["--policy", text(&self.policy)?];
        let state = ["--state", text(&self.state)?];
        let is_moved = self.state != self.home.join(".local/state/leastwise");
        let options = names_policy.then_some(policy).into_iter().chain(is_moved.then_some(state));
        Ok(options.flatten().map(Into::into).collect())
    }

    pub fn hook_file(&self, host: Host) -> PathBuf {
        wiring::user_file(host, &self.home)
    }

    pub fn load(&self, text: &str) -> Result<Policy, Diagnostics> {
        let places = Places {
            policy: self.policy.clone(),
            root: self.root.clone(),
            state: self.state.clone(),
            home: Some(self.home.clone()),
            binary: None,
        };
        let layers = Layers { distrusts_root: true, ..Layers::default() };
        Policy::load_with(text, places, layers, &RealDisk)
    }

    /// With `~` for the home folder, as a policy can have it too.
    pub fn show(&self, path: &Path) -> String {
        let short = path.strip_prefix(&self.home).map(|rest| Path::new("~").join(rest));
        short.as_deref().unwrap_or(path).display().to_string()
    }
}

/// By its name on `PATH` if it has one, since a package manager's link outlasts an upgrade.
fn program() -> anyhow::Result<PathBuf> {
    let real = fs_err::canonicalize(env::current_exe()?)?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut names = env::split_paths(&path).map(|folder| folder.join("leastwise"));
    let is_this =
        |name: &PathBuf| name.is_absolute() && name.canonicalize().is_ok_and(|to| to == real);
    Ok(names.find(is_this).unwrap_or(real))
}

fn text(path: &Path) -> anyhow::Result<&str> {
    path.to_str()
        .with_context(|| format!("settings cannot name {}, which is not UTF-8", path.display()))
}
