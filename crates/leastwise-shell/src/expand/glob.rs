//! Matches a word against the files that exist, and those that the command has made so far.

use super::fields::Field;
use crate::argument::{Argument, Certainty};
use crate::eval::{Evaluator, Touch, Use, World, excerpt};
use crate::pattern::Pattern;
use crate::{Entry, Kind, limits, resolve};

impl Evaluator<'_> {
    pub(super) fn glob(&mut self, field: Field, world: &World, arguments: &mut Vec<Argument>) {
        let Field { mut argument, pattern, has_wildcard } = field;
        self.spend(argument.text.len() / 16);
        if !has_wildcard
            || (argument.value().is_some() && Pattern::new(&pattern).literal().is_some())
        {
            return arguments.push(argument);
        }
        if argument.value().is_none() {
            let source = match argument.certainty {
                Certainty::Unknown { source, .. } => source,
                _ => "a pattern with a computed number".into(),
            };
            return arguments.push(Argument::unknown(&source, true));
        }
        let Some((mut matches, is_exact)) = self.matches(&pattern, world) else {
            let (shown, limit) = (excerpt(&argument.text), limits::LISTED_ENTRIES);
            self.undetermined(format!(
                "what `{shown}` matches cannot be listed (the limit is {limit} entries); name the files"
            ));
            return arguments.push(Argument::unknown("what a pattern matches", true));
        };
        // Earlier commands may have removed the matches, and then the word stays as it is.
        let is_sure = is_exact && self.history.write_count() == 0;
        if matches.is_empty() || !is_sure {
            matches.push(std::mem::take(&mut argument.text));
        }
        let never_none = argument.certainty == Certainty::Known;
        let certainty =
            if never_none && matches.len() == 1 { Certainty::Known } else { Certainty::Maybe };
        arguments.extend(matches.into_iter().map(|text| Argument {
            text,
            certainty: certainty.clone(),
            never_none,
        }));
    }

    /// The matches, and whether every version of bash gives just these.
    fn matches(&mut self, pattern: &str, world: &World) -> Option<(Vec<String>, bool)> {
        if pattern.len() > limits::PATTERN_BYTES || world.get("GLOBIGNORE").is_some() {
            return None;
        }
        let names: Vec<&str> = pattern.split('/').collect();
        let mut paths = vec![String::new()];
        let (mut is_exact, mut must_check, mut is_named) = (true, false, true);
        for (at, &text) in names.iter().enumerate() {
            let slash = if at + 1 < names.len() { "/" } else { "" };
            let name = Pattern::new(text);
            if let Some(literal) = name.literal() {
                paths.iter_mut().for_each(|path| path.extend([literal.as_str(), slash]));
                must_check = true;
                if !self.spend(paths.len()) {
                    return None;
                }
                continue;
            }
            let mut next = Vec::new();
            // With `globstar`, and in zsh, `**` spans any number of folders.
            if text == "**" {
                is_exact = false;
                paths = self.folders_beneath(paths, world)?;
                next.extend(paths.iter().filter(|_| !slash.is_empty()).cloned());
            }
            for folder in &paths {
                let mut children = self.listed(folder, world)?;
                let (has_names, before) = (!children.is_empty(), next.len());
                if name.starts_with_dot() {
                    // Before bash 5.2, and in `sh`, a pattern can match these two.
                    children.extend([".", ".."].map(|dots| (dots.to_owned(), Kind::Folder)));
                }
                self.spend(children.len() * (text.len() / 64));
                for (child, kind) in children {
                    let is_shown = name.starts_with_dot() || !child.starts_with('.');
                    if is_shown
                        && (slash.is_empty() || kind != Kind::File)
                        && name.could_match(&child)
                    {
                        is_exact &= child != "." && child != ".." && name.matches(&child);
                        next.push(format!("{folder}{child}{slash}"));
                    }
                }
                // A folder that a wildcard chose shows nothing unless a name in it matches.
                if has_names && (is_named || next.len() > before) {
                    let written = if folder.is_empty() { "." } else { folder };
                    self.access(&world.absolute(written)?, written, Touch::Read, None);
                }
            }
            is_named = false;
            next.sort_unstable();
            next.dedup();
            (paths, must_check) = (next, false);
        }
        if must_check {
            paths.retain(|path| self.could_exist(path, world));
        }
        Some((paths, is_exact))
    }

    fn listed(&mut self, folder: &str, world: &World) -> Option<Vec<(String, Kind)>> {
        let written = if folder.is_empty() { "." } else { folder };
        let path = world.absolute(written)?;
        self.record(Use::Listing, &path, written);
        self.children(&path)
    }

    fn folders_beneath(&mut self, mut pending: Vec<String>, world: &World) -> Option<Vec<String>> {
        let mut folders = Vec::new();
        while let Some(folder) = pending.pop() {
            let children = self.children(&world.absolute(&folder)?)?;
            let shown = children
                .iter()
                .filter(|(name, kind)| *kind == Kind::Folder && !name.starts_with('.'));
            pending.extend(shown.map(|(name, _)| format!("{folder}{name}/")));
            folders.push(folder);
        }
        Some(folders)
    }

    fn could_exist(&mut self, written: &str, world: &World) -> bool {
        let Some(path) = world.absolute(written).filter(|_| !written.is_empty()) else {
            return false;
        };
        let exists =
            resolve(self.context.disk, &path, false).is_ok_and(|found| match found.entry {
                Entry::Missing => false,
                entry => entry == Entry::Folder || !written.ends_with('/'),
            });
        exists || self.history.has_alterations() || !self.written_beneath(&path).is_empty()
    }
}
