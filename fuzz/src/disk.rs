//! A small tree that exists only in memory.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use leastwise_shell::{Disk, Entry, Kind, collapse};

const FOLDERS: [&str; 6] = ["/", "/home", "/tmp", "/work", "/work/.git", "/work/src"];
const FILES: [&str; 6] = [
    "/work/.env",
    "/work/.git/HEAD",
    "/work/.gitignore",
    "/work/a.txt",
    "/work/input",
    "/work/src/é b.py",
];
const LINKS: [(&str, &str); 3] =
    [("/work/loop", "loop"), ("/work/out", "/home"), ("/work/up", ".")];

/// Every file holds `content`.
pub struct Tree<'a> {
    pub content: &'a str,
}

impl Disk for Tree<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let path = collapse(path);
        let name = path.to_str().unwrap_or_default();
        Ok(match LINKS.iter().find(|(link, _)| *link == name) {
            Some((_, target)) => Entry::Link(target.into()),
            None if FOLDERS.contains(&name) => Entry::Folder,
            None if FILES.contains(&name) => Entry::File,
            None => Entry::Missing,
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        if self.entry(folder)? != Entry::Folder {
            return Err(io::ErrorKind::NotFound.into());
        }
        let folder = collapse(folder);
        let child = |(name, kind): (&str, Kind)| {
            let path = Path::new(name);
            (path.parent()? == folder).then_some((path.file_name()?.to_owned(), kind))
        };
        let all = (FOLDERS.map(|name| (name, Kind::Folder)).into_iter())
            .chain(FILES.map(|name| (name, Kind::File)))
            .chain(LINKS.map(|(name, _)| (name, Kind::Link)));
        Ok(all.filter_map(child).collect())
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        match self.entry(file)? {
            Entry::File if self.content.len() as u64 <= limit => Ok(self.content.into()),
            Entry::File => Err(io::ErrorKind::FileTooLarge.into()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn ignores_case(&self, _: &Path) -> bool {
        false
    }
}
