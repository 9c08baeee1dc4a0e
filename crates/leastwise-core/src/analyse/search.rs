//! Arguments that pick files by a pattern, and text that holds links.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use leastwise_shell::{Access, Action, Context, Programs};

use super::Judge;
use crate::json::{Json, Object};
use crate::text::quote;

const WILDCARDS: [char; 6] = ['*', '?', '[', '{', '(', '\\'];
const MAX_SPELLINGS: usize = 64;

/// The options that a search's sibling arguments stand for, in each way that a tool reads them.
pub(super) fn ripgrep_options(named: &[(String, String)], object: &Object) -> Vec<Vec<String>> {
    let (mut whole, mut split) = (Vec::new(), Vec::new());
    for (option, value) in named.iter().filter_map(|(o, name)| Some((o, object.get(name)?))) {
        for value in value.items().iter().filter(|value| !value.is_absent()) {
            match value {
                Json::String(text) if option != "--no-ignore" => {
                    whole.push(format!("{option}={text}"));
                    split.extend(pieces(text).map(|piece| format!("{option}={piece}")));
                }
                Json::Bool(false) => {}
                // A value that is not understood could lift any filter.
                _ => {
                    [&mut whole, &mut split].into_iter().for_each(|o| o.push("--no-ignore".into()))
                }
            }
        }
    }
    if whole == split { vec![whole] } else { vec![whole, split] }
}

/// Some tools take spaces, and commas outside braces, to separate patterns.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split_whitespace();
    let pieces = words.flat_map(|word| word.split(move |c| c == ',' && !word.contains('{')));
    pieces.filter(|piece| !piece.is_empty())
}

/// A link, less the marks that the sentence around it has put there.
fn unpunctuated(word: &str) -> &str {
    // A dot may complete a `..`, which moves the path.
    let is_stop = |rest: &&str| !["/", ".", "%2e", "%2E"].iter().any(|end| rest.ends_with(end));
    let word = word.strip_suffix('.').filter(is_stop).unwrap_or(word);
    word.trim_start_matches(['(', '<', '"', '\'', '`'])
        .trim_end_matches([',', ';', ':', '!', '?', ')', '>', '"', '\'', '`'])
}

impl Judge<'_> {
    /// Reads what `rg --hidden` would read beneath the path, with each set of options.
    pub(super) fn ripgrep(&mut self, access: &Access, readings: &[Vec<String>]) -> Option<PathBuf> {
        let mut real = None;
        for options in readings {
            let fixed = ["-e", "x", "--", access.path.to_str().unwrap_or("/")];
            let words = options.iter().map(String::as_str).chain(fixed);
            let command = words.fold("rg --hidden".to_owned(), |command, word| {
                format!("{command} '{}'", word.replace('\'', r"'\''"))
            });
            let (disk, programs) = (self.disk(), &Programs::default());
            let context = Context { cwd: &self.cwd, home: None, disk, programs };
            for effect in leastwise_shell::analyse(&command, &context) {
                match effect.action {
                    Action::Read(read) => {
                        real =
                            self.access(&Access { written: access.written.clone(), ..read }, None);
                    }
                    Action::Undetermined(reason) => self.findings.undetermined(reason),
                    _ => {}
                }
            }
        }
        real
    }

    /// A pattern that lists names is judged by the folder that it starts in. One that `reads`
    /// also reaches each file beneath whose name could match, in any case.
    pub(super) fn glob(&mut self, pattern: &str, reads: bool) {
        let literal = pattern.split(WILDCARDS).next().unwrap_or_default();
        let (folder, rest) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        let could_leave = rest.split(['/', '{', '}', ',', '(', ')', '|']).any(|name| name == "..")
            || ["{/", ",/", "{~", ",~", "{,", ",}"].iter().any(|start| rest.contains(start));
        let name = rest.rsplit('/').next().unwrap_or_default();
        let is_unclear =
            name.contains('(') || name.matches('{').count() != name.matches('}').count();
        if could_leave || (reads && (is_unclear || pattern.contains('\\'))) {
            let advice = "start it with a plain folder, and use only `*`, `?` and `**`";
            let reason = format!("it is not clear what {} matches; {advice}", quote(pattern));
            self.findings.undetermined(reason);
        }
        let name = if matches!(name, "" | "**") { "*" } else { name };
        let mut options = vec![format!("--iglob={}", name.trim_start_matches('!'))];
        options.push("--no-ignore".into());
        if !rest.contains("**") && !rest.is_empty() {
            options.push(format!("--max-depth={}", rest.split('/').count()));
        }
        let mut folders = self.readings(if folder.is_empty() { "." } else { folder }, false);
        if reads {
            folders = folders.iter().flat_map(|folder| self.in_any_case(folder)).collect();
        }
        for path in folders {
            let access = Access { path, written: pattern.into(), follows_link: true, tree: None };
            if !reads {
                self.access(&access, None);
                continue;
            }
            self.ripgrep(&access, std::slice::from_ref(&options));
            if literal == pattern {
                self.access(&Access { path: access.path.join(rest), ..access }, None);
            }
        }
    }

    /// `path`, then each other that exists and differs from it only in case.
    fn in_any_case(&mut self, path: &Path) -> Vec<PathBuf> {
        let base = if path.starts_with(&self.cwd) { self.cwd.clone() } else { "/".into() };
        let rest = path.strip_prefix(&base).unwrap_or(path);
        let (fold, mut found) = (|name: &OsStr| name.to_string_lossy().to_uppercase(), vec![base]);
        for name in rest {
            let alike = |folder: &PathBuf| {
                let children = self.disk().list(folder).unwrap_or_default().into_iter();
                let names = children.map(|(child, _)| child).chain(["..".into()]);
                let alike = names.filter(|child| fold(child) == fold(name));
                alike.map(|child| folder.join(child)).collect::<Vec<_>>()
            };
            found = found.iter().flat_map(alike).collect();
            if found.len() > MAX_SPELLINGS {
                let reason =
                    "too many folders differ from a pattern's only in case; read each file";
                self.findings.undetermined(reason.into());
                found.clear();
            }
        }
        found.retain(|other| other != path);
        [vec![path.to_owned()], found].concat()
    }

    pub(super) fn links(&mut self, text: &str) {
        let words = text.split(|c: char| c.is_whitespace() || c == '\u{feff}');
        let mut links = words.filter(|word| word.contains("://")).peekable();
        if links.peek().is_none() {
            self.findings.undetermined("the text names no URL; write each in full".into());
        }
        links.for_each(|link| drop(self.fetch(unpunctuated(link))));
    }
}
