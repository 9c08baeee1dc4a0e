//! A settings file, edited so that all else in it stays as it was written.

mod json;
mod toml;

use std::path::Path;

use anyhow::anyhow;
use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

const BOM: &str = "\u{feff}";

pub struct Document {
    original: String,
    tree: Tree,
}

enum Tree {
    Json(json::Tree),
    Toml(Box<toml::Tree>),
}

/// What is wrong, and at which byte.
struct Fault(String, usize);

impl Document {
    pub fn parse(path: &Path, text: &str) -> anyhow::Result<Self> {
        let body = text.strip_prefix(BOM).unwrap_or(text);
        let tree = match path.extension().is_some_and(|ending| ending == "toml") {
            true => toml::Tree::parse(body).map(|tree| Tree::Toml(tree.into())),
            // The other agents reject such a file, and would not see what is added to it.
            false => {
                let allow_trailing_commas = path.parent().is_some_and(|up| up.ends_with(".cursor"));
                json::Tree::parse(body, allow_trailing_commas).map(Tree::Json)
            }
        };
        let tree = tree.map_err(|Fault(cause, offset)| {
            let before = body.get(..offset).unwrap_or(body);
            let line = before.split('\n').count();
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
            anyhow!("{}:{line}:{column}: {cause}", path.display())
        })?;
        Ok(Self { original: text.into(), tree })
    }

    pub fn value(&self) -> Value {
        match &self.tree {
            Tree::Json(tree) => tree.value(),
            Tree::Toml(tree) => tree.value(),
        }
    }

    /// Sets a member of the object at `path`, or with `None` removes it. A step of the path may be
    /// a list's index. The answer is `None` if there is no such object.
    pub fn set(&mut self, path: &[&str], key: &str, value: Option<&Value>) -> Option<()> {
        match &mut self.tree {
            Tree::Json(tree) => tree.set(path, key, value),
            Tree::Toml(tree) => tree.set(path, key, value),
        }
    }

    /// Makes the members of the object at `path` those of `new`, touching only those that differ.
    pub fn update(&mut self, path: &[&str], old: &Value, new: &Value) -> Option<()> {
        let (old, new) = (old.as_object()?, new.as_object()?);
        for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
            match old.get(key) {
                Some(was) if was.is_object() && value.is_object() => {
                    self.update(&[path, &[key]].concat(), was, value)?;
                }
                _ => self.set(path, key, Some(value))?,
            }
        }
        let mut gone = old.keys().filter(|key| !new.contains_key(*key));
        gone.try_for_each(|key| self.set(path, key, None))
    }

    /// For lists in JSON only, as is [`Self::remove_item`].
    pub fn push_item(&mut self, path: &[&str], value: &Value) -> Option<()> {
        let Tree::Json(tree) = &self.tree else { return None };
        tree.push_item(path, value)
    }

    pub fn remove_item(&mut self, path: &[&str], index: usize) -> Option<()> {
        let Tree::Json(tree) = &self.tree else { return None };
        tree.remove_item(path, index)
    }

    pub fn text(&self) -> String {
        let (edited, comment) = match &self.tree {
            Tree::Json(tree) => (tree.text(), "//"),
            Tree::Toml(tree) => (tree.text(), "#"),
        };
        let body = self.original.strip_prefix(BOM);
        let bom = if body.is_some() { BOM } else { "" };
        format!("{bom}{}", in_the_manner_of(body.unwrap_or(&self.original), &edited, comment))
    }
}

pub fn line_ending(text: &str) -> &'static str {
    if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" }
}

/// Lines that were there keep their own ending, and new ones get the usual one. A line of
/// comment stays even if the setting beneath it goes.
fn in_the_manner_of(original: &str, edited: &str, comment: &str) -> String {
    let (old, new): (Vec<_>, Vec<_>) = (original.lines().collect(), edited.lines().collect());
    let ended: Vec<_> = original.split_inclusive('\n').collect();
    let usual = line_ending(original);
    let mut text = String::new();
    for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let is_equal = step.tag() == DiffTag::Equal;
        let is_kept = |line: &&&str| {
            is_equal || (line.trim_start().starts_with(comment) && !edited.contains(line.trim()))
        };
        let kept = ended.get(step.old_range()).into_iter().flatten().filter(is_kept);
        let added = new.get(step.new_range()).filter(|_| !is_equal).into_iter().flatten();
        for line in kept.chain(added) {
            text.extend([*line, if line.ends_with('\n') { "" } else { usual }]);
        }
    }
    if !original.is_empty() && !original.ends_with('\n') {
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
    }
    text
}
