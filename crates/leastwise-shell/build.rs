//! Indexes `programs/*.toml` by name, and cuts them into one piece of JSON for each description,
//! so that a short process parses only what it uses, and quickly.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::{env, fs};

use serde_json::json;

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
        let mut pieces = Vec::new();
        for (key, description) in &table {
            if !continues {
                pieces.push((programs(key, description), json!(with_models(key, &table))));
                continue;
            }
            let commands = description.get("commands").and_then(toml::Value::as_table);
            let commands = commands.ok_or(format!("{}: no commands", path.display()))?;
            for (name, command) in commands {
                let own = programs(name, command).into_iter();
                let own = own.map(|(name, _)| (format!("{key}/{name}"), key.clone())).collect();
                pieces.push((own, json!({key: {"commands": with_models(name, commands)}})));
            }
        }
        for (entries, piece) in pieces {
            for (name, family) in entries {
                if names.insert(name.clone(), (family, files.len())).is_some() {
                    return Err(format!("{}: `{name}` is described twice", path.display()).into());
                }
            }
            files.push(piece.to_string());
        }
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

/// One description, and those beside it whose options it shares.
fn with_models<'a>(mut key: &'a str, siblings: &'a toml::Table) -> toml::Table {
    let mut piece = toml::Table::new();
    while let Some(description) = siblings.get(key).filter(|_| !piece.contains_key(key)) {
        piece.insert(key.into(), description.clone());
        let like = description.get("like").and_then(toml::Value::as_str);
        let is_model = |key: &&String| key.split_whitespace().any(|name| Some(name) == like);
        key = siblings.keys().find(is_model).map_or(key, String::as_str);
    }
    piece
}
