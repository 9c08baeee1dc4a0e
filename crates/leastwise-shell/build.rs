//! Indexes `programs/*.toml` by name, so that a process parses only the files it uses.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=programs");
    println!("cargo::rerun-if-changed=groups.toml");
    let mut paths = fs::read_dir("programs")?
        .map(|file| Ok(file?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();

    let mut files = Vec::new();
    let mut names = BTreeMap::new();
    for path in paths {
        let text = fs::read_to_string(&path)?;
        let descriptions = text.split("\n[examples]\n").next().unwrap_or_default();
        let table: toml::Table =
            descriptions.parse().map_err(|error| format!("{}: {error}", path.display()))?;
        // `git.diff.toml` holds only subcommands of `git`, indexed as `git/diff`.
        let continues = path.file_prefix() != path.file_stem();
        for (key, description) in &table {
            let entries =
                if continues { subcommands(key, description) } else { programs(key, description) };
            for (name, family) in entries {
                if names.insert(name.clone(), (family, files.len())).is_some() {
                    return Err(format!("{}: `{name}` is described twice", path.display()).into());
                }
            }
        }
        files.push(descriptions.to_owned());
    }

    let mut groups = String::new();
    for (group, patterns) in
        toml::from_str::<BTreeMap<String, Vec<String>>>(&fs::read_to_string("groups.toml")?)?
    {
        let family = |pattern: &str| {
            let name = pattern.split(' ').next().unwrap_or_default().trim_end_matches(".*");
            names.get(name).map_or(name, |(family, _)| family).to_ascii_lowercase()
        };
        let mut members: Vec<_> = patterns.iter().map(|text| (family(text), text)).collect();
        members.sort();
        groups += &format!("({group:?}, &{members:?}),");
    }

    let names: Vec<_> = names.iter().map(|(name, (family, file))| (name, family, file)).collect();
    let index = format!(
        "const FILE_COUNT: usize = {};\n\
         static FILES: [&str; FILE_COUNT] = {files:?};\n\
         static NAMES: [(&str, &str, usize); {}] = {names:?};\n\
         static GROUPS: &[(&str, &[Member])] = &[{groups}];\n",
        files.len(),
        names.len(),
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("shipped.rs"), index)?)
}

/// Each name, with its family.
fn programs(key: &str, description: &toml::Value) -> Vec<(String, String)> {
    let also = description.get("also").and_then(toml::Value::as_str).unwrap_or_default();
    let own = key.split_whitespace().map(|name| (name.into(), name.into()));
    own.chain(also.split_whitespace().map(|name| (name.into(), key.into()))).collect()
}

fn subcommands(program: &str, description: &toml::Value) -> Vec<(String, String)> {
    let commands = description.get("commands").and_then(toml::Value::as_table);
    let names = commands.into_iter().flatten().flat_map(|(key, command)| programs(key, command));
    names.map(|(name, _)| (format!("{program}/{name}"), program.into())).collect()
}
