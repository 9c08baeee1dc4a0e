//! `read_file` and `write_file`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use leastwise::Permit;
use leastwise_core::text::{quote, visible};
use rustix::fs::{self, Access, AtFlags, Dir, FileType, Mode, Stat};

use super::folder::{Folder, Missing};
use super::{Failure, blocking, text};

const MAX_READ_BYTES: u64 = 16 << 20;
const MAX_NAMES: usize = 100_000;

/// Package managers and build tools fill these with hard links.
const HARD_LINK_FOLDERS: [&str; 3] = ["node_modules", "site-packages", "target"];

pub async fn read(permit: &Permit) -> Result<String, Failure> {
    let path = text(permit, "path")?.to_owned();
    let hard_links_expected = expects_hard_links(path.as_ref(), permit.policy().root());
    blocking(move || {
        read_path(path.as_ref(), hard_links_expected)
            .map_err(|error| format!("cannot read {}: {error}", quote(&path)))
    })
    .await
}

pub async fn write(permit: &Permit) -> Result<String, Failure> {
    let (path, content) = (text(permit, "path")?.to_owned(), text(permit, "content")?.to_owned());
    let draft = OsString::from(format!(".leastwise-{}.tmp", permit.id()));
    blocking(move || match replace(path.as_ref(), &draft, content.as_bytes()) {
        Ok(()) => Ok(format!("wrote {} bytes to {}", content.len(), quote(&path))),
        Err(error) => Err(format!("cannot write {}: {error}", quote(&path))),
    })
    .await
}

/// A project that itself lies beneath a folder called `target` gains nothing by it.
fn expects_hard_links(path: &Path, root: &Path) -> bool {
    let (folders, shared) = (path.parent().unwrap_or(path), common_depth(path, root));
    folders.iter().skip(shared).any(|name| HARD_LINK_FOLDERS.iter().any(|known| name == *known))
}

fn common_depth(one: &Path, other: &Path) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

fn read_path(path: &Path, hard_links_expected: bool) -> io::Result<String> {
    let (folder, name) = Folder::holding(path, Missing::Fail)?;
    // Merely opening a device or a pipe can have effects. The handle is checked again below.
    let kind = FileType::from_raw_mode(folder.inspect(name)?.st_mode);
    if !matches!(kind, FileType::RegularFile | FileType::Directory) {
        return Err(not_regular());
    }
    let file = folder.open(name)?;
    let opened = file.metadata()?;
    if opened.is_dir() {
        return list(file);
    }
    if !opened.is_file() {
        return Err(not_regular());
    }
    if opened.nlink() > 1 && !hard_links_expected {
        let cause = "it has other names (hard links), which the policy may deny";
        return Err(io::Error::other(cause));
    }
    let mut bytes = Vec::new();
    if opened.len() > MAX_READ_BYTES
        || file.take(MAX_READ_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_READ_BYTES
    {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_READ_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|error| {
        let offset = error.utf8_error().valid_up_to();
        io::Error::other(format!(
            "it is not UTF-8 text (at byte {offset}): it is binary, or in another encoding"
        ))
    })
}

fn list(folder: File) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in Dir::new(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy();
        if name == "." || name == ".." {
            continue;
        }
        if names.len() == MAX_NAMES {
            return Err(io::Error::other(format!("it holds more than {MAX_NAMES} names")));
        }
        let slash = if entry.file_type() == FileType::Directory { "/" } else { "" };
        names.push(format!("{}{slash}\n", visible(&name)));
    }
    names.sort();
    Ok(names.concat())
}

/// Renames a new file over the old, so readers see one or the other, and so the old file's other
/// names (hard links) keep their content.
fn replace(path: &Path, draft: &OsStr, content: &[u8]) -> io::Result<()> {
    let (folder, name) = Folder::holding(path, Missing::Create)?;
    let old = match folder.inspect(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        found => Some(found?),
    };
    if let Some(old) = &old {
        match FileType::from_raw_mode(old.st_mode) {
            FileType::RegularFile => {}
            FileType::Directory => return Err(io::Error::other("it is a folder")),
            _ => return Err(not_regular()),
        }
        // A rename would go through even where the owner made the file read-only.
        fs::accessat(&folder.0, name, Access::WRITE_OK, AtFlags::empty())?;
    }
    let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
    let file = folder.create_new(draft, mode)?;
    fill(file, content, old.as_ref())
        .and_then(|()| Ok(fs::renameat(&folder.0, draft, &folder.0, name)?))
        .inspect_err(|_| {
            let _ = fs::unlinkat(&folder.0, draft, AtFlags::empty());
        })
}

fn fill(mut file: File, content: &[u8], old: Option<&Stat>) -> io::Result<()> {
    file.write_all(content)?;
    if let Some(old) = old {
        // Only root may give a file away, and only a member may keep its group.
        let _ = fchown(&file, Some(old.st_uid), Some(old.st_gid))
            .or_else(|_| fchown(&file, None, Some(old.st_gid)));
        // New content does not inherit set-user-id.
        fs::fchmod(&file, Mode::from_raw_mode(old.st_mode & 0o777))?;
    }
    file.sync_all()
}

fn not_regular() -> io::Error {
    io::Error::other("it is not a regular file")
}
