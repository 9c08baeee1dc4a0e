//! Indexes `programs/*.toml` by name, so that a process parses only the files it uses.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=programs");
    let mut paths = fs::read_dir("programs")?
        .map(|file| Ok(file?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));

    // `git.diff.toml` continues `git.toml`.
    let mut joined: BTreeMap<String, String> = BTreeMap::new();
    for path in paths {
        let text = fs::read_to_string(&path)?;
        let stem = path.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
        let descriptions = text.split("\n[examples]\n").next().unwrap_or_default();
        joined.entry(stem).or_default().push_str(descriptions);
    }

    let mut files = Vec::new();
    let mut names = BTreeMap::new();
    for (stem, descriptions) in joined {
        let table: toml::Table =
            descriptions.parse().map_err(|error| format!("{stem}: {error}"))?;
        for (key, description) in &table {
            let also = description.get("also").and_then(toml::Value::as_str).unwrap_or_default();
            let own = key.split_whitespace().map(|name| (name, name));
            for (name, family) in own.chain(also.split_whitespace().map(|name| (name, &**key))) {
                if names.insert(name.to_owned(), (family.to_owned(), files.len())).is_some() {
                    return Err(format!("{stem}: `{name}` is described twice").into());
                }
            }
        }
        files.push(descriptions);
    }

    let names: Vec<_> = names.iter().map(|(name, (family, file))| (name, family, file)).collect();
    let index = format!(
        "const FILE_COUNT: usize = {};\n\
         static FILES: [&str; FILE_COUNT] = {files:?};\n\
         static NAMES: [(&str, &str, usize); {}] = {names:?};\n",
        files.len(),
        names.len(),
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("shipped.rs"), index)?)
}
