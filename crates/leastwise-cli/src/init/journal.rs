//! What each run changed, with the files as they were. It lies in the state folder, which the
//! agent cannot read, because the old files hold the credentials that were moved.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::draft::{self, Draft, Kind};

const VERSION: u32 = 1;
const INDEX: &str = "changes.json";

#[derive(Deserialize, Serialize)]
pub struct Run {
    v: u32,
    pub files: Vec<File>,
    /// Those that it made, deepest first.
    pub folders: Vec<PathBuf>,
    pub notes: Notes,
    #[serde(skip)]
    home: PathBuf,
}

#[derive(Deserialize, Serialize)]
pub struct File {
    pub path: PathBuf,
    pub kind: Kind,
    /// The names of the copies.
    before: Option<String>,
    after: Option<String>,
}

/// What it takes to undo a run in files that have been edited since.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Notes {
    /// Each server's entry that was rewritten: its file, and the keys that lead to it.
    pub entries: Vec<(PathBuf, Vec<String>)>,
    /// Each server that was added to the policy, with the text that declares it.
    pub tables: Vec<(String, String)>,
}

pub fn folder(state: &Path) -> PathBuf {
    state.join("init")
}

/// Call it before anything is changed.
pub fn record(state: &Path, draft: &Draft, notes: &Notes) -> anyhow::Result<()> {
    let number = numbered(state)?.last().map_or(1, |(last, _)| last.saturating_add(1));
    let home = folder(state).join(number.to_string());
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for (index, change) in draft.changes().into_iter().enumerate() {
        let name = change.path.file_name().unwrap_or_default().to_string_lossy();
        let copy = |text: &Option<String>, when| {
            let name = format!("{index}-{when}-{name}");
            let write = |text| draft::replace(&home.join(&name), text, true).map(|()| name.clone());
            text.as_deref().map(write).transpose()
        };
        let (before, after) = (copy(&change.before, "before")?, copy(&change.after, "after")?);
        files.push(File { path: change.path.clone(), kind: change.kind, before, after });
        folders
            .extend(change.real.ancestors().skip(1).filter(|up| !up.exists()).map(PathBuf::from));
    }
    folders.sort_by(|one, other| other.cmp(one));
    folders.dedup();
    let run = Run { v: VERSION, files, folders, notes: notes.clone(), home };
    draft::replace(&run.home.join(INDEX), &serde_json::to_string_pretty(&run)?, true)
}

/// Those not yet undone, newest first.
pub fn runs(state: &Path) -> anyhow::Result<Vec<Run>> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u32,
    }
    let mut runs = Vec::new();
    for (_, home) in numbered(state)?.into_iter().rev() {
        let index = home.join(INDEX);
        let Some(text) = draft::read(&index)? else { continue };
        let named = || index.display().to_string();
        let Versioned { v } = serde_json::from_str(&text).with_context(named)?;
        ensure!(v == VERSION, "{}: its version, {v}, needs a newer leastwise", named());
        let run: Run = serde_json::from_str(&text).with_context(named)?;
        runs.push(Run { home, ..run });
    }
    Ok(runs)
}

impl Run {
    /// The file before and after this run.
    pub fn copies(&self, file: &File) -> anyhow::Result<(Option<String>, Option<String>)> {
        let read = |name: &Option<String>| {
            name.as_ref().map(|name| fs_err::read_to_string(self.home.join(name))).transpose()
        };
        Ok((read(&file.before)?, read(&file.after)?))
    }

    pub fn forget(&self, keep_copies: bool) -> io::Result<()> {
        match keep_copies {
            true => fs_err::remove_file(self.home.join(INDEX)),
            false => fs_err::remove_dir_all(&self.home),
        }
    }
}

fn numbered(state: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let entries = match fs_err::read_dir(folder(state)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let number =
        |entry: &fs_err::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()));
    let mut runs: Vec<_> = entries.iter().filter_map(number).collect();
    runs.sort();
    Ok(runs)
}
