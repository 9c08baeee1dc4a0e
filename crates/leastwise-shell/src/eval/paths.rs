//! Turns a word that stands for a path into an effect.

use std::path::{Path, PathBuf};

use super::{Alteration, Evaluator, Use, World, excerpt};
use crate::argument::{Argument, Certainty};
use crate::{Access, Action, Change, Entry, Filter, Kind, Tree, collapse, resolve};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Touch {
    Read,
    /// Reads a link itself, and not what it leads to.
    ReadLink,
    /// Shows a name's details, and nothing that is in it.
    Look,
    LookAtLink,
    Write,
    Append,
    /// Writes, and replaces a link instead of following it.
    Replace,
    Remove,
    MakeFolder,
}

const EMPTY_DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/full"];

impl Evaluator<'_> {
    /// Notes the effect, with the children that `filter` admits. Gives the path, if it names one file.
    pub fn touch(
        &mut self,
        word: &Argument,
        touch: Touch,
        filter: Option<&Filter>,
        world: &World,
    ) -> Option<PathBuf> {
        if let Certainty::Beneath(found) = &word.certainty {
            // A link among the paths is followed as a named one would be.
            let mut filter = if filter.is_some() { Filter::default() } else { (**found).clone() };
            filter.follows_links |= matches!(touch, Touch::Read | Touch::Write | Touch::Append);
            self.touch(&Argument::known(&*word.text), touch, Some(&filter), world);
            return None;
        }
        let text = self.require(word, "any path").filter(|text| !text.is_empty())?;
        let Some(path) = world.absolute(text) else {
            let shown = excerpt(text);
            self.undetermined(format!(
                "the folder that `{shown}` is in is not known; `cd` to a written-out path"
            ));
            return None;
        };
        if self.is_device(&path, touch) {
            return None;
        }
        let tree = filter.map(|filter| Tree { filter: filter.clone(), source: None });
        self.access(&path, text, touch, tree);
        Some(path)
    }

    pub fn access(&mut self, path: &Path, written: &str, touch: Touch, mut tree: Option<Tree>) {
        if !self.spend(path.as_os_str().len() / 16) {
            return;
        }
        self.record(if tree.is_some() { Use::Tree } else { Use::Path }, path, written);
        if let Some(tree) = tree.as_mut().filter(|_| self.history.changed_ignore_files()) {
            tree.filter.disregard_ignore_files();
        }
        let follows_link =
            !matches!(touch, Touch::ReadLink | Touch::LookAtLink | Touch::Replace | Touch::Remove);
        let access =
            Access { path: path.to_owned(), written: written.to_owned(), follows_link, tree };
        self.emit(match touch {
            Touch::Read | Touch::ReadLink => Action::Read(access),
            Touch::Look | Touch::LookAtLink => Action::Look(access),
            Touch::Write | Touch::Append | Touch::Replace => Action::Write(access, Change::Content),
            Touch::Remove => Action::Write(access, Change::Remove),
            Touch::MakeFolder => Action::Write(access, Change::MakeFolder),
        });
        if matches!(touch, Touch::Read | Touch::ReadLink | Touch::Look | Touch::LookAtLink) {
            return;
        }
        self.history.note_write(path, touch);
        // Without the link, a path through it leads somewhere else.
        if !follows_link && matches!(self.context.disk.entry(path), Ok(Entry::Link(_))) {
            self.alter(path, Alteration::Relinked);
        }
    }

    /// For a program that shows a name's details and, if it `lists`, the names in a folder.
    /// Unless `follows` says otherwise, a link is itself the object only if it leads to a file.
    pub fn look_at(&mut self, word: &Argument, lists: bool, follows: Option<bool>, world: &World) {
        // Every folder lists `..`, which `.*` matches before bash 5.2.
        let word = if !lists && word.value() == Some("..") { &word.with_text(".") } else { word };
        let Some(path) = word.value().and_then(|text| world.absolute(text)) else {
            return drop(self.touch(word, Touch::Read, None, world));
        };
        let is_link = || matches!(self.context.disk.entry(&path), Ok(Entry::Link(_)));
        let follows =
            follows.unwrap_or_else(|| !is_link() || self.kind(&path, true) != Some(Kind::File));
        let touch = match follows {
            _ if lists && self.kind(&path, follows) == Some(Kind::Folder) => Touch::Read,
            true => Touch::Look,
            false => Touch::LookAtLink,
        };
        self.touch(word, touch, None, world);
    }

    /// What a path leads to on disk, if anything.
    pub fn kind(&self, path: &Path, follows: bool) -> Option<Kind> {
        match resolve(self.context.disk, path, follows).ok()?.entry {
            Entry::Missing => None,
            Entry::File => Some(Kind::File),
            Entry::Folder => Some(Kind::Folder),
            Entry::Link(_) => Some(Kind::Link),
        }
    }

    /// True for a name that opens no file. One that depends on who opens it is undetermined.
    fn is_device(&mut self, path: &Path, touch: Touch) -> bool {
        let written = path.to_string_lossy();
        if !written.contains("dev") && !written.contains("proc") {
            return false;
        }
        let touch =
            if matches!(touch, Touch::Look | Touch::LookAtLink) { Touch::Read } else { touch };
        let opens = matches!(touch, Touch::Read | Touch::Write | Touch::Append);
        if opens && EMPTY_DEVICES.contains(&&*written) {
            return true;
        }
        let is_stream = match &*written {
            "/dev/stdin" | "/dev/fd/0" => touch == Touch::Read,
            "/dev/stdout" | "/dev/stderr" | "/dev/fd/1" | "/dev/fd/2" => {
                opens && touch != Touch::Read
            }
            crate::expand::PROCESS_PATH => opens,
            _ => false,
        };
        if is_stream {
            self.loop_input_taken |= touch == Touch::Read;
            self.history.names_descriptor = Some(self.span.clone());
            return true;
        }
        let plain = collapse(path);
        let shown = excerpt(&written);
        if plain.starts_with("/dev/tcp") || plain.starts_with("/dev/udp") {
            self.undetermined(format!("`{shown}` opens a network connection; use `curl`"));
        } else if ["/dev/fd/", "/dev/std", "/proc/self", "/proc/thread-self"]
            .iter()
            .any(|own| written.starts_with(own) || plain.to_string_lossy().starts_with(own))
        {
            self.undetermined(format!(
                "where `{shown}` leads depends on the process; name the file itself"
            ));
        }
        false
    }

    /// For an opaque program's word: reads it if it is plainly a path.
    pub fn guess_path(&mut self, word: &Argument, world: &World) {
        let text = word.text.as_str();
        match word.certainty {
            Certainty::Known | Certainty::Maybe => {}
            Certainty::Numbered if !text.contains('/') && !text.starts_with('.') => return,
            _ => return drop(self.touch(word, Touch::Read, None, world)),
        }
        // `@arguments`, `name=path`, `tests/a.py::test_b` and `file:///path` each hold a path.
        let inner = text.strip_prefix('@').or_else(|| text.strip_prefix("file://"));
        let inner = inner
            .or_else(|| Some(text.split_once("::")?.0))
            .or_else(|| Some(text.split_once('=')?.1));
        for text in [text].into_iter().chain(inner.map(|inner| inner.trim_start_matches('@'))) {
            if self.is_plainly_path(text, world) {
                self.touch(&Argument::known(text), Touch::Read, None, world);
            }
        }
        self.guess_pieces(text, world);
    }

    /// The paths in `../a.py:3`, `html:../out` and `a.txt,b.txt`.
    fn guess_pieces(&mut self, text: &str, world: &World) {
        const SEPARATORS: [char; 3] = [':', ',', '='];
        let is_prose = text.len() > 4096 || text.contains([' ', '\n']) || text.contains("://");
        if is_prose || !text.contains(SEPARATORS) {
            return;
        }
        for (at, piece) in text.split(SEPARATORS).enumerate() {
            // In `./data:/data`, the later path is on another machine.
            let is_local = !matches!(piece, "" | ".") && (at == 0 || !piece.starts_with('/'));
            let exists = || world.absolute(piece).is_some_and(|p| self.kind(&p, false).is_some());
            if (piece.contains("../") || (is_local && exists())) && self.spend(0) {
                self.touch(&Argument::known(piece), Touch::Read, None, world);
            }
        }
    }

    pub fn is_plainly_path(&self, text: &str, world: &World) -> bool {
        if text.is_empty() || text.len() > 4096 || text == "." {
            return false;
        }
        let has_shape = text == ".." || (text.contains('/') && !text.contains(['\n', ':', '=']));
        let starts_as_path =
            text.starts_with('/') || text.starts_with("./") || text.starts_with("../");
        let exists =
            |path: PathBuf| self.context.disk.entry(&path).is_ok_and(|e| e != Entry::Missing);
        (has_shape && (!text.contains(' ') || starts_as_path))
            || world.absolute(text).is_some_and(exists)
            || (self.history.has_alterations() && !text.contains([' ', '\n']))
    }
}
