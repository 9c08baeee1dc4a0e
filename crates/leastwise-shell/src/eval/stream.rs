//! What is known of the bytes that pass from one command to another.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{Evaluator, Use, World};
use crate::argument::Argument;
use crate::readers::Search;
use crate::walk::Selection;
use crate::{Entry, Filter, Kind, Visit, limits, resolve, walk};

#[derive(Clone, Default)]
pub enum Stream {
    #[default]
    Unknown,
    /// Unknown, but surely a pipe.
    Pipe,
    Text(Rc<str>),
    File(Rc<Path>),
    /// What stands in for the name that `mktemp` prints if it succeeds.
    Temporary(Rc<str>),
    Number,
    /// A number, perhaps after blanks, or nothing.
    Count,
    Names(Rc<Listing>),
    /// The rest of what a `while read` loop is going through.
    Loop,
}

impl Stream {
    /// What is known of it if the command might also fail and print nothing.
    pub fn or_nothing(self) -> Self {
        if matches!(self, Self::Names(_)) { self } else { Self::Unknown }
    }
}

/// Some of the names that the sources give, in any order. The disk is read only if they are used.
pub struct Listing {
    pub sources: Vec<Source>,
    /// What ends each name.
    pub separator: char,
    pub world: World,
}

pub enum Source {
    Name(String),
    /// The names in a folder that are not hidden.
    Children(PathBuf),
    Find(Search),
    /// The files beneath `root`, each shown after `prefix`.
    Walk {
        root: PathBuf,
        prefix: String,
        filter: Filter,
    },
}

impl Evaluator<'_> {
    /// The stream's records, if it can be cut at `separator` into known ones.
    pub fn records(&mut self, stream: &Stream, separator: char) -> Option<Vec<Argument>> {
        let cut = |text: &str| text.split_terminator(separator).map(Argument::known).collect();
        let listing = match stream {
            Stream::Text(text) => return self.spend(text.len() / 2).then(|| cut(text)),
            Stream::Names(listing) if listing.separator == separator => listing,
            _ => return None,
        };
        let mut records = Vec::new();
        for source in &listing.sources {
            match source {
                Source::Name(name) => records.push(Argument::maybe(name)),
                Source::Children(folder) => {
                    self.record(Use::Listing, folder, &folder.file_name()?.to_string_lossy());
                    let names = self.children(folder)?.into_iter().map(|(name, _)| name);
                    records
                        .extend(names.filter(|name| !name.starts_with('.')).map(Argument::maybe));
                }
                Source::Find(search) => {
                    records.append(&mut self.found(search, &listing.world, separator)?)
                }
                Source::Walk { root, prefix, filter } => {
                    self.walked(root, prefix, filter, &mut records)?
                }
            }
        }
        let pieces = |record: &Argument| {
            record.text.split(separator).map(|piece| record.with_text(piece)).collect::<Vec<_>>()
        };
        self.spend(records.len()).then(|| records.iter().flat_map(pieces).collect())
    }

    fn walked(
        &mut self,
        root: &Path,
        prefix: &str,
        filter: &Filter,
        records: &mut Vec<Argument>,
    ) -> Option<()> {
        self.record(Use::DeepListing, root, prefix);
        let real = resolve(self.context.disk, root, true).ok()?;
        let mut names: Vec<PathBuf> = self.written_beneath(root).into_iter().map(|w| w.0).collect();
        let mut complete = !self.history.changed_ignore_files();
        let mut visit = |path: &Path, kind| {
            self.entries_left = self.entries_left.saturating_sub(1);
            // Git lists links, and a search passes over them.
            if kind == Kind::File || (kind == Kind::Link && filter.selection == Selection::Tracked)
            {
                names.extend(path.strip_prefix(&real.real).map(Path::to_owned));
            }
            complete &= self.entries_left > 0
                && names.len() < limits::FOUND_NAMES
                && !(kind == Kind::Link && filter.follows_links());
            if complete { Visit::Continue } else { Visit::Stop }
        };
        if real.entry == Entry::Folder {
            walk(self.context.disk, &real.real, filter, &mut visit).ok()?;
        } else if !prefix.is_empty() {
            records.push(Argument::maybe(prefix.trim_end_matches('/')));
        }
        for name in names.iter().filter(|name| !name.as_os_str().is_empty()) {
            records.push(Argument::maybe(format!("{prefix}{}", name.to_str()?)));
        }
        complete.then_some(())
    }

    /// Each text that the stream could carry.
    pub fn texts(&mut self, stream: &Stream) -> Option<Vec<Rc<str>>> {
        match stream {
            Stream::Text(text) => Some(vec![text.clone()]),
            Stream::File(path) => self.contents(path, &path.file_name()?.to_string_lossy()),
            _ => None,
        }
    }
}
