//! Path and patch arguments, in each way that a tool might read them.

use std::path::{Path, PathBuf};

use leastwise_shell::{
    Access, Change, Entry, Filter, Tree, collapse, patched_files, resolve, strip_components,
};
use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::Judge;
use crate::policy::{Arg, Host, Role};
use crate::text::quote;

impl Judge<'_> {
    /// Judges the argument, and replaces it with where it really leads.
    pub(super) fn path_argument(&mut self, text: &mut String, arg: &Arg) {
        if self.paths_followed > super::files::MAX_PATHS {
            return;
        }
        let writes = arg.roles.iter().any(|role| matches!(role, Role::Write | Role::Edit));
        let readings = self.readings(text, writes);
        if arg.roles == [Role::Edit] && self.would_be_searched_for(text, &readings) {
            let advice = "so Gemini CLI would edit any file that ends so; write the full path";
            self.findings.reject(format!("{} is not in the working folder, {advice}", quote(text)));
        }
        let mut real = None;
        for path in readings {
            let access = Access { path, written: text.clone(), follows_link: true, tree: None };
            for role in &arg.roles {
                let found = self.role(*role, access.clone(), arg);
                real = real.or(found);
            }
        }
        let Some(real) = real else { return };
        match real.to_str() {
            Some(path) => path.clone_into(text),
            None => {
                self.findings.reject(format!("{} leads to a name that is not UTF-8", quote(text)))
            }
        }
        if arg.roles.contains(&Role::Cwd) {
            self.cwd = real;
        } else if !arg.roles.contains(&Role::Write) {
            self.sources.push(real);
        }
    }

    /// To Gemini CLI's `replace`, a missing `settings.json` may be `.gemini/settings.json`.
    fn would_be_searched_for(&self, text: &str, readings: &[PathBuf]) -> bool {
        let exists = |path: &PathBuf| {
            let found = resolve(self.disk(), &collapse(path), true);
            found.is_ok_and(|found| found.entry != Entry::Missing)
        };
        self.policy.layers.host == Some(Host::Gemini)
            && !text.starts_with('/')
            && !readings.iter().all(exists)
    }

    pub(super) fn working_folder(&mut self) {
        let access =
            Access { path: self.cwd.clone(), written: ".".into(), follows_link: true, tree: None };
        self.access(&access, None);
    }

    pub(super) fn patch(&mut self, text: &str) {
        let files = match patched_files(text) {
            Ok(files) => files,
            Err(fault) => return self.findings.undetermined(fault),
        };
        for file in files {
            let change = Some(if file.removed { Change::Remove } else { Change::Content });
            let stripped = strip_components(&file.path, 1).filter(|_| file.strippable);
            let meant = stripped.filter(|_| file.prefixed).unwrap_or(&file.path);
            for name in [Some(&*file.path), stripped].into_iter().flatten() {
                for path in self.readings(name, true) {
                    let access =
                        Access { path, written: name.into(), follows_link: true, tree: None };
                    // A tool may strip a folder or not. The less likely name counts if it matters.
                    if name == meant || self.exists_or_is_restricted(&access) {
                        // A renamed file's contents show up under the new name, so it is read too.
                        self.access(&access, None);
                        self.access(&access, change);
                    }
                }
            }
        }
    }

    fn role(&mut self, role: Role, mut access: Access, arg: &Arg) -> Option<PathBuf> {
        let whole = (!arg.shallow).then(Tree::default);
        match role {
            Role::Cwd => self.locate(&access, &access.path).map(|found| found.real),
            Role::Read => self.access(&access, None),
            Role::Search if arg.ripgrep.is_some() => {
                self.ripgrep(&access, &self.search_options.clone())
            }
            Role::Search => {
                let filter = arg.files.clone().unwrap_or_else(Filter::following_links);
                let tree = |filter| Some(Tree { filter, source: None });
                let access = Access { tree: tree(filter.clone()), ..access };
                let real = self.access(&access, None)?;
                // To git, `[id].ts` is that file and also `i.ts`.
                let within = real.strip_prefix(&self.cwd).unwrap_or(&real).to_string_lossy();
                if let Some(matches) = filter.matching(&within) {
                    let is_outside = within.starts_with('/');
                    let (path, filter) =
                        (self.cwd.clone(), if is_outside { filter } else { matches });
                    self.access(&Access { path, tree: tree(filter), ..access }, None);
                }
                Some(real)
            }
            Role::Edit => {
                access.tree = whole;
                self.access(&access, None);
                self.access(&access, Some(Change::Content))
            }
            _ if arg.shallow && self.sources.is_empty() => {
                self.access(&access, Some(Change::MakeFolder))
            }
            _ if arg.shallow => self.landing(&access),
            _ => {
                self.landing(&access);
                self.access(&Access { tree: whole, ..access }, Some(Change::Content))
            }
        }
    }

    /// A move or copy replaces its destination or, if that is a folder, may go inside it.
    fn landing(&mut self, destination: &Access) -> Option<PathBuf> {
        self.sources.first()?;
        let found = self.locate(destination, &destination.path)?;
        for source in self.sources.clone() {
            let name = source.file_name().filter(|_| found.entry == Entry::Folder);
            let inside = name.map(|name| Access {
                path: destination.path.join(name),
                written: Path::new(&destination.written).join(name).to_string_lossy().into(),
                ..destination.clone()
            });
            let tree = Tree { filter: Filter::default(), source: Some(source.clone()) };
            for access in [destination.clone()].into_iter().chain(inside) {
                self.access(&Access { tree: Some(tree.clone()), ..access }, Some(Change::Content));
            }
        }
        Some(found.real)
    }

    /// The absolute paths that `text` could mean. The first is the one that the gate forwards.
    pub(super) fn readings(&mut self, text: &str, writes: bool) -> Vec<PathBuf> {
        let exists = |judge: &Self, path: &Path| {
            resolve(judge.disk(), path, false).is_ok_and(|found| found.entry != Entry::Missing)
        };
        let literal = self.cwd.join(text);
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        let mut readings = Vec::with_capacity(1);
        if let Some(home) = self.policy.places.home.as_ref().filter(|_| first == "~") {
            readings.push(home.join(rest.trim_start_matches('/')));
            // A tool that does not expand it finds, or makes, a folder named `~`.
            if (writes && self.is_external) || exists(self, &self.cwd.join(first)) {
                readings.push(literal);
            }
        } else {
            if let Some(what) = disguise(first, rest) {
                let advice = "write the full path, or put `./` in front";
                self.findings.undetermined(format!("{} could mean {what}; {advice}", quote(text)));
            }
            readings.push(literal);
        }
        // Gemini CLI drops the `@` of a mention, and decodes a path as if it were a URL's.
        if self.policy.layers.host == Some(Host::Gemini) {
            let bare =
                text.strip_prefix('@').map_or(text, |rest| rest.trim_start_matches(['/', '\\']));
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let others = [bare.into(), decoded(text), decoded(bare), decoded(&decoded(bare))];
            readings.extend(
                others.iter().filter(|other| *other != text).map(|other| self.cwd.join(other)),
            );
        }
        // Some tools trim spaces and quotes, or try the other encoding of an accent.
        let trimmed =
            text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'));
        if trimmed != text && !trimmed.is_empty() {
            readings.extend(self.readings(trimmed, writes));
        } else if !text.is_ascii() {
            let recoded = [text.nfc().collect::<String>(), text.nfd().collect()];
            let recoded =
                recoded.into_iter().filter(|other| other != text).map(|other| self.cwd.join(other));
            readings.extend(recoded.filter(|path| exists(self, path)));
        }
        readings
    }
}

/// What a relative path that starts with `first` could be taken for instead.
fn disguise(first: &str, rest: &str) -> Option<&'static str> {
    let is_user =
        |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-+".contains(&b));
    if first.strip_prefix('~').is_some_and(is_user) {
        Some("a home folder")
    } else if first.eq_ignore_ascii_case("file:") || (first.ends_with(':') && rest.starts_with('/'))
    {
        Some("a URL")
    } else {
        None
    }
}
