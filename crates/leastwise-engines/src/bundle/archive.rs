//! A gzipped tar to its files.

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use leastwise_core::text::quote;
use tar::{Archive, EntryType};

const MAX_UNPACKED_BYTES: u64 = 32 << 20;
const MAX_FOLDER_DEPTH: usize = 24;

/// By name, with no leading `/` or `./`.
pub(super) type Files = BTreeMap<String, Vec<u8>>;

pub(super) fn unpack(bytes: &[u8]) -> Result<Files, String> {
    let broken = |error: io::Error| format!("it is not a whole .tar.gz ({error})");
    let mut tar = Vec::new();
    MultiGzDecoder::new(bytes)
        .take(MAX_UNPACKED_BYTES + 1)
        .read_to_end(&mut tar)
        .map_err(broken)?;
    if tar.len() as u64 > MAX_UNPACKED_BYTES {
        return Err(format!("it unpacks to over {} MiB", MAX_UNPACKED_BYTES >> 20));
    }
    let mut files = Files::new();
    for entry in Archive::new(&*tar).entries().map_err(broken)? {
        let mut entry = entry.map_err(broken)?;
        let name = clean(&String::from_utf8_lossy(&entry.path_bytes()))?;
        match entry.header().entry_type() {
            EntryType::Regular => {}
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ => return Err(format!("{} is a link or a device, not a file", quote(&name))),
        }
        let mut contents = Vec::new();
        if entry.read_to_end(&mut contents).map_err(broken)? as u64 != entry.size() {
            return Err(broken(io::ErrorKind::UnexpectedEof.into()));
        }
        if files.insert(name.clone(), contents).is_some() {
            return Err(format!("it holds {} twice", quote(&name)));
        }
    }
    Ok(files)
}

/// OPA writes its names with a leading `/`, which stands for the bundle's top.
pub(super) fn clean(name: &str) -> Result<String, String> {
    let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if name.split(['/', '\\']).any(|part| part == "..") {
        Err(format!("{} leads out of its folder", quote(name)))
    } else if parts.len() > MAX_FOLDER_DEPTH {
        Err(format!("{} is over {MAX_FOLDER_DEPTH} folders deep", quote(name)))
    } else {
        Ok(parts.join("/"))
    }
}
