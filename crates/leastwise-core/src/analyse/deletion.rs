//! What `delete` rules are asked about: a folder that loses its contents, in one way or another.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use leastwise_shell::{Access, Change, Entry, Kind, Resolved};

use super::Judge;
use crate::Verb;
use crate::rules::{Ruling, Spelling};
use crate::text::quote;

/// The ends of the names in `.git` that hold no history.
const NO_HISTORY: [&str; 3] = [".lock", "MSG", "/info/exclude"];
/// Further moves in one command are not followed.
const MAX_MOVES: usize = 256;

/// What one command has done so far.
#[derive(Default)]
pub(super) struct Losses {
    /// The program that is being followed blanks the files that it writes.
    pub blanks: bool,
    /// By folder, the names that are removed or blanked.
    names: BTreeMap<PathBuf, HashSet<OsString>>,
    /// Each folder that is moved, after where it lands.
    moves: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Judge<'a> {
    /// What `delete` rules say of one change. Writing in `.git` counts as deleting it.
    pub(super) fn deletion(
        &self,
        access: &Access,
        found: &Resolved,
        change: Change,
    ) -> Option<Ruling<'a>> {
        let is_whole = access.tree.as_ref().is_some_and(|tree| tree.filter.admits_all());
        let is_git =
            |path: &&Path| path.file_name().is_some_and(|n| n.eq_ignore_ascii_case(".git"));
        let is_history =
            || !NO_HISTORY.iter().any(|end| found.real.to_string_lossy().ends_with(end));
        match found.real.ancestors().skip(1).find(is_git) {
            Some(git) if change != Change::MakeFolder && is_history() => self.on_deleting(git),
            _ if change == Change::Remove && is_whole && found.entry == Entry::Folder => {
                self.on_deleting(&found.real)
            }
            _ => None,
        }
    }

    fn on_deleting(&self, folder: &Path) -> Option<Ruling<'a>> {
        let restriction =
            self.levels.restriction(|rules| &rules.delete, &Spelling::of_path(folder));
        restriction.filter(|_| !self.disk().list(folder).is_ok_and(|names| names.is_empty()))
    }

    /// `real` is where the written path leads.
    pub(super) fn note_loss(
        &mut self,
        losses: &mut Losses,
        access: &Access,
        real: &Path,
        change: Change,
    ) {
        let source = access.tree.as_ref().and_then(|tree| tree.source.as_ref());
        if let Some(source) = source.filter(|_| !access.follows_link) {
            if losses.moves.len() < MAX_MOVES {
                losses.moves.push((real.into(), source.clone()));
            }
        } else if change == Change::Remove && access.tree.is_some() {
            for (_, source) in losses.moves.extract_if(.., |(landing, _)| landing.starts_with(real))
            {
                self.lose(&source, "which is moved and then deleted");
            }
        }
        if let (true, Some(folder), Some(name)) =
            (change == Change::Remove || losses.blanks, real.parent(), real.file_name())
        {
            losses.names.entry(folder.into()).or_default().insert(name.into());
        }
    }

    /// A folder is as good as deleted if the command takes every visible file in it, and does not
    /// pick them all by name or by extension.
    pub(super) fn emptied_folders(&mut self, losses: &Losses, command: &str) {
        let is_picked = |name: &OsString| {
            let name = name.to_string_lossy();
            let extension = name.rsplit_once('.').map(|(_, extension)| extension);
            let follows =
                |start| extension.is_some_and(|e| command.contains(&format!("{start}.{e}")));
            follows('*') || follows('}') || command.contains(&*name)
        };
        for (folder, lost) in &losses.names {
            if self.levels.restriction(|rules| &rules.delete, &Spelling::of_path(folder)).is_none()
                || lost.iter().take(1000).all(is_picked)
            {
                continue;
            }
            let mut files = self.disk().list(folder).unwrap_or_default();
            files.retain(|(name, kind)| {
                *kind == Kind::File && !name.as_encoded_bytes().starts_with(b".")
            });
            if files.iter().all(|(name, _)| lost.contains(name))
                && !files.iter().take(1000).all(|(name, _)| is_picked(name))
            {
                return self.lose(folder, "all of whose files would be lost");
            }
        }
    }

    fn lose(&mut self, folder: &Path, how: &str) {
        let Some(ruling) = self.on_deleting(folder) else { return };
        let shown = match folder.strip_prefix(self.policy.root()) {
            Ok(within) if within.as_os_str().is_empty() => quote("."),
            Ok(within) => quote(&within.to_string_lossy()),
            Err(_) => "a folder".into(),
        };
        let target = folder.to_string_lossy().into_owned();
        self.findings.effect_described(Verb::Write, target, ruling, || format!("{shown}, {how},"));
    }
}
