//! What a git repository says about itself: its index, its branch and its settings.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Restored;
use crate::{Disk, Entry, Kind, limits};

/// Is given the name, kind and hash of each entry of the index.
type Keep<'a> = dyn FnMut(&[u8], Kind, &[u8]) + 'a;

pub(crate) struct Repository {
    /// The top of the working tree.
    pub top: PathBuf,
    git_folder: PathBuf,
}

impl Repository {
    pub fn enclosing(disk: &dyn Disk, path: &Path) -> Option<Self> {
        path.ancestors().find_map(|folder| Self::at(disk, folder))
    }

    pub fn at(disk: &dyn Disk, top: &Path) -> Option<Self> {
        let marker = top.join(".git");
        let git_folder = match disk.entry(&marker).ok()? {
            Entry::Missing => return None,
            Entry::Folder | Entry::Link(_) => marker,
            Entry::File => top.join(text(disk, &marker)?.strip_prefix("gitdir:")?.trim()),
        };
        let repository = Self { top: top.to_owned(), git_folder };
        // Anyone can make a folder named `.git`, but its settings are protected.
        let settings = disk.entry(&repository.shared_file(disk, "config")).ok()?;
        (settings != Entry::Missing).then_some(repository)
    }

    pub fn is_whole(&self, disk: &dyn Disk) -> bool {
        let has = |name| {
            disk.entry(&self.shared_file(disk, name)).is_ok_and(|entry| entry == Entry::Folder)
        };
        text(disk, &self.head()).is_some_and(|head| head.starts_with("ref: refs/"))
            && has("objects")
            && has("refs")
    }

    /// A file that all working trees of the repository share.
    pub fn shared_file(&self, disk: &dyn Disk, name: &str) -> PathBuf {
        match text(disk, &self.git_folder.join("commondir")) {
            Some(common) => self.git_folder.join(common.trim()).join(name),
            None => self.git_folder.join(name),
        }
    }

    pub fn head(&self) -> PathBuf {
        self.git_folder.join("HEAD")
    }

    /// Whether a setting could send a push to a branch of another name.
    pub fn redirects_pushes(&self, disk: &dyn Disk, home: Option<&Path>) -> bool {
        let personal = [".gitconfig", ".config/git/config"].map(|name| Some(home?.join(name)));
        let own = [self.shared_file(disk, "config"), self.git_folder.join("config.worktree")];
        let files = own.into_iter().chain(personal.into_iter().flatten());
        files.filter_map(|file| text(disk, &file)).any(|settings| {
            settings.to_ascii_lowercase().lines().any(|line| {
                let line = line.trim_start();
                let line =
                    line.split_once(']').filter(|_| line.starts_with('[')).map_or(line, |l| l.1);
                let (key, value) = line.split_once('=').unwrap_or((line, ""));
                match key.trim() {
                    "push" => value.contains([':', '*', '/']) || !value.contains("head"),
                    "mirror" => true,
                    "default" => {
                        ["upstream", "tracking", "matching"].iter().any(|v| value.contains(v))
                    }
                    _ => false,
                }
            })
        })
    }

    /// The tracked files beneath `root`, relative to it and sorted.
    pub fn tracked(&self, disk: &dyn Disk, root: &Path) -> io::Result<Vec<(PathBuf, Kind)>> {
        let beneath = root.strip_prefix(&self.top).unwrap_or(root);
        let mut tracked = Vec::new();
        let mut keep = |name: &[u8], kind, _: &[u8]| {
            let relative = Path::new(OsStr::from_bytes(name)).strip_prefix(beneath);
            if let Some(relative) = relative.ok().filter(|path| !path.as_os_str().is_empty()) {
                tracked.push((relative.to_owned(), kind));
            }
        };
        self.index(disk, &mut keep)?;
        tracked.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(tracked)
    }

    /// The hash that each plain file would be restored to. The index stands in for the last commit
    /// while nothing is staged.
    pub fn hashes(&self, disk: &dyn Disk, from: Restored) -> Option<HashMap<PathBuf, Vec<u8>>> {
        let mut hashes = HashMap::new();
        let mut keep = |name: &[u8], kind, hash: &[u8]| {
            // A conflict gives one name several entries.
            let entry = hashes.entry(self.top.join(OsStr::from_bytes(name)));
            let hash = if kind == Kind::File { hash.to_vec() } else { Vec::new() };
            entry.and_modify(Vec::clear).or_insert(hash);
        };
        let is_committed = self.index(disk, &mut keep).ok()?;
        (is_committed || from == Restored::FromIndex).then_some(hashes)
    }

    /// Whether nothing has been staged since the index was last made into a tree or read from one.
    fn index(&self, disk: &dyn Disk, keep: &mut Keep) -> io::Result<bool> {
        let index = match disk.read(&self.git_folder.join("index"), limits::GIT_INDEX_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            read => read?,
        };
        let settings = text(disk, &self.shared_file(disk, "config")).unwrap_or_default();
        let is_sha256 = |line: &str| line.contains("objectformat") && line.contains("sha256");
        let hash_bytes = if settings.to_ascii_lowercase().lines().any(is_sha256) { 32 } else { 20 };
        read_index(&index, hash_bytes, keep)
            .ok_or_else(|| io::Error::other("git's index is damaged, split or of a later format"))
    }
}

fn text(disk: &dyn Disk, file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&disk.read(file, limits::FILE_BYTES).ok()?).into_owned())
}

/// Versions 2 to 4 of gitformat-index(5).
fn read_index(mut bytes: &[u8], hash_bytes: usize, keep: &mut Keep) -> Option<bool> {
    let number = |field: &[u8]| field.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let signature = bytes.split_off(..4)?;
    let (version, count) = (number(bytes.split_off(..4)?), number(bytes.split_off(..4)?));
    if signature != b"DIRC" || !(2..=4).contains(&version) {
        return None;
    }
    let mut name = Vec::new();
    for _ in 0..count {
        let before = bytes.len();
        let mode = number(bytes.split_off(..40)?.get(24..28)?);
        let hash = bytes.split_off(..hash_bytes)?;
        if number(bytes.split_off(..2)?) & 0x4000 != 0 {
            bytes.split_off(..2)?;
        }
        let dropped = if version == 4 { offset(&mut bytes)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        name.extend(bytes.split_off(..bytes.iter().position(|&byte| byte == 0)?)?);
        let padding = if version == 4 { 1 } else { 8 - (before - bytes.len()) % 8 };
        bytes.split_off(..padding)?;
        if name.len() > 4096 {
            return None;
        }
        keep(&name, if mode >> 12 == 0o12 { Kind::Link } else { Kind::File }, hash);
    }
    let mut has_tree = false;
    while bytes.len() > hash_bytes {
        let (signature, length) = (bytes.split_off(..4)?, number(bytes.split_off(..4)?));
        let extension = bytes.split_off(..length)?;
        match signature {
            // A split index keeps most of its entries in another file.
            b"link" => return None,
            // The top folder comes first, with a count of -1 once anything is staged.
            b"TREE" => has_tree = matches!(extension, [0, b'0'..=b'9', ..]),
            _ => {}
        }
    }
    Some(has_tree)
}

fn offset(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
