//! Files of one line, `leastwise-KIND-VERSION:HEX`, that are made once and never changed.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use leastwise_core::{Disk, RealDisk};

use super::folder::{at, create_private};

const VERSION: u64 = 1;

pub fn read<const N: usize>(path: &Path, kind: &str) -> io::Result<[u8; N]> {
    let text = RealDisk.read(path, 1024).map_err(at(path))?;
    parse(&String::from_utf8_lossy(&text), kind)
        .map_err(|cause| at(path)(io::Error::new(ErrorKind::InvalidData, cause)))
}

pub fn parse<const N: usize>(text: &str, kind: &str) -> Result<[u8; N], String> {
    check_version(text, kind)?;
    let (prefix, mut bytes) = (spell(kind, &[]), [0; N]);
    hex::decode_to_slice(text.trim().strip_prefix(&prefix).unwrap_or_default(), &mut bytes)
        .map_err(|_| format!("expected `{prefix}` and {} hex digits", 2 * N))?;
    Ok(bytes)
}

/// Tells a newer format from damage, which someone might mend by deleting the file.
pub fn check_version(text: &str, kind: &str) -> Result<(), String> {
    let rest = text.trim().strip_prefix(&format!("leastwise-{kind}-"));
    match rest.and_then(|rest| rest.split_once(':')?.0.parse::<u64>().ok()) {
        Some(v) if v > VERSION => Err(format!("its version, {v}, needs a newer leastwise")),
        _ => Ok(()),
    }
}

pub fn spell(kind: &str, bytes: &[u8]) -> String {
    format!("leastwise-{kind}-{VERSION}:{}", hex::encode(bytes))
}

/// The file appears whole and private or not at all, and of several racing processes the first wins.
pub fn read_or_create<const N: usize>(
    path: &Path,
    kind: &str,
    fresh: impl FnOnce() -> io::Result<[u8; N]>,
) -> io::Result<[u8; N]> {
    match read(path, kind) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        found => return found,
    }
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    create_private(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", spell(kind, &fresh()?))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(&path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(at(&path)(lost.error)),
        _ => fs_err::File::open(folder)?.sync_all().and_then(|()| read(&path, kind)),
    }
}
