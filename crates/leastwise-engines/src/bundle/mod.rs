//! OPA bundles. An archive is read in memory, and nothing in it is written to disk.

mod archive;
mod signature;

use std::collections::BTreeMap;
use std::time::Duration;

use leastwise_core::json::Json;
use leastwise_core::policy::Diagnostics;
use leastwise_core::text::quote;
use regorus::Value;
use wildmatch::WildMatch;

pub use signature::Key;

use crate::rego::{self, Module};
use crate::{Compiled, Source, file_name};
use archive::Files;

const MANIFEST: &str = ".manifest";
const MAX_REVISION_BYTES: usize = 256;

pub struct Opened {
    /// Empty if the bundle has none.
    pub revision: String,
    pub compiled: Compiled,
}

pub enum Refusal {
    /// Completes "the bundle is refused:".
    Archive(String),
    Rules(Diagnostics),
}

/// With a key, the bundle must be signed by it for `scope`; with none, it must not be signed.
pub fn open(
    bytes: &[u8],
    key: Option<Key>,
    scope: &str,
    timeout: Duration,
) -> Result<Opened, Refusal> {
    let mut files = archive::unpack(bytes)?;
    signature::verify(&mut files, key, scope)?;
    if files.contains_key("patch.json") {
        return Err(Refusal::Archive("it is a delta bundle; serve whole ones".into()));
    }
    let manifest = files.get(MANIFEST).map(|bytes| document(MANIFEST, bytes)).transpose()?;
    let manifest = manifest.unwrap_or_default();
    let revision = manifest.get("revision").and_then(Json::as_word).unwrap_or_default();
    if revision.len() > MAX_REVISION_BYTES {
        return Err(format!("its revision is longer than {MAX_REVISION_BYTES} bytes").into());
    }
    let compiled = rego::compile_modules(&modules(&files, &manifest)?, data(&files)?, timeout);
    Ok(Opened { revision: revision.into(), compiled: compiled.map_err(Refusal::Rules)? })
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self::Archive(cause)
    }
}

fn modules(files: &Files, manifest: &Json) -> Result<Vec<Module>, String> {
    let exceptions = manifest.get("file_rego_versions").and_then(Json::as_object);
    let module = |(name, bytes): (&String, &Vec<u8>)| {
        let is_it = |glob: &str| WildMatch::new(glob.trim_start_matches('/')).matches(name);
        let own = exceptions.and_then(|all| all.iter().find(|(glob, _)| is_it(glob)));
        let version = own.map(|(_, version)| version).or(manifest.get("rego_version"));
        let source = Source::new(format!("bundle/{name}"), text(name, bytes)?);
        Ok(Module { source, is_v0: version.and_then(Json::as_word) == Some("0") })
    };
    let modules = files.iter().filter(|(name, _)| name.ends_with(".rego")).map(module);
    let modules = modules.collect::<Result<Vec<_>, String>>()?;
    if modules.is_empty() { Err("it holds no .rego file".into()) } else { Ok(modules) }
}

/// Each data file's document, placed by its folder.
fn data(files: &Files) -> Result<Vec<Value>, String> {
    let is_data = |name: &str| matches!(file_name(name), "data.json" | "data.yaml" | "data.yml");
    let placed = |(name, bytes): (&String, &Vec<u8>)| {
        let nest = |inner, folder: &str| BTreeMap::from([(Value::from(folder), inner)]).into();
        Ok(name.rsplit('/').skip(1).fold(rego::value(&document(name, bytes)?), nest))
    };
    files.iter().filter(|(name, _)| is_data(name)).map(placed).collect()
}

/// A file of JSON or YAML.
fn document(name: &str, bytes: &[u8]) -> Result<Json, String> {
    let text = text(name, bytes)?.trim_start_matches('\u{feff}');
    let fault = |cause: String| format!("{} cannot be read: {cause}", quote(name));
    if !(name.ends_with(".yaml") || name.ends_with(".yml")) {
        return Json::parse(text).map_err(|error| fault(error.to_string()));
    }
    let json = rego::yaml::read(text).and_then(|value| value.to_json_str_compact());
    Json::parse(json.map_err(|e| fault(e.to_string()))?).map_err(|e| fault(e.to_string()))
}

fn text<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str, String> {
    str::from_utf8(bytes).map_err(|_| format!("{} is not UTF-8", quote(name)))
}
