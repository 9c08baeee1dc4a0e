//! Checks the examples in a description, in a small tree that exists only in memory.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use crate::{Context, Disk, Entry, Kind, Programs, analyse, collapse};

const TREE: [(&str, Kind); 7] = [
    ("/top", Kind::Folder),
    ("/top/work", Kind::Folder),
    ("/top/work/.git", Kind::Folder),
    ("/top/work/a.txt", Kind::File),
    ("/top/work/b.txt", Kind::File),
    ("/top/work/src", Kind::Folder),
    ("/top/work/src/app.py", Kind::File),
];

/// The first `run`, which is the program itself, is left out of `expected`.
pub(super) fn check(command: &str, expected: &str, programs: &Programs) -> Result<(), String> {
    let cwd = Path::new("/top/work");
    let context = Context { cwd, home: Some(Path::new("/home/me")), disk: &Sample, programs };
    let effects = analyse(command, &context);
    let found: Vec<String> = effects.iter().skip(1).map(|e| e.action.summary(cwd)).collect();
    let found = found.join("; ");
    if found == expected {
        return Ok(());
    }
    Err(format!("the example `{command}` expects \"{expected}\" but gives \"{found}\""))
}

struct Sample;

impl Disk for Sample {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        Ok(match TREE.iter().find(|(name, _)| Path::new(name) == collapse(path)) {
            Some((_, Kind::Folder)) => Entry::Folder,
            Some(_) => Entry::File,
            None => Entry::Missing,
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        let child = |(name, kind): &(&str, Kind)| {
            let path = Path::new(name);
            (path.parent()? == collapse(folder)).then_some((path.file_name()?.to_owned(), *kind))
        };
        Ok(TREE.iter().filter_map(child).collect())
    }

    fn read(&self, _: &Path, _: u64) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn ignores_case(&self, _: &Path) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;

    use super::super::{FILES, description::File};
    use super::*;

    #[derive(serde::Deserialize)]
    struct Examples {
        examples: BTreeMap<String, String>,
    }

    #[test]
    fn every_shipped_file_parses_and_its_examples_hold() {
        let mut faults: Vec<String> =
            FILES.iter().filter_map(|text| File::shipped(text).err()).collect();
        for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/programs")).unwrap() {
            let text = fs::read_to_string(file.unwrap().path()).unwrap();
            for (command, expected) in toml::from_str::<Examples>(&text).unwrap().examples {
                faults.extend(check(&command, &expected, &Programs::default()).err());
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
