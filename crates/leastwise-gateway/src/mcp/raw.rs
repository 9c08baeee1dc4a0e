//! JSON objects opened one level at a time, so that whatever is not looked at passes as written.

use std::fmt;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

pub type Raw = Box<RawValue>;

/// An object's members in order, each value still its original text.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Members(IndexMap<CompactString, Raw, RandomState>);

impl Members {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.get())
    }

    /// `None` if the member is missing or is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.text(key)?).ok()
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        self.0.values().map(|value| value.get().len()).sum()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(CompactString::as_str)
    }

    pub fn has(&self, key: &str, text: &str) -> bool {
        self.get::<String>(key).is_some_and(|value| value == text)
    }

    /// Replaces a member in its place, or adds one at the end.
    pub fn set(&mut self, key: &str, value: impl Serialize) {
        // Only a map with keys that are not strings fails to serialise, and none is used.
        self.0.insert(key.into(), to_raw_value(&value).unwrap_or_default());
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.set(key, value);
        self
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn remove(&mut self, key: &str) -> Option<Raw> {
        self.0.shift_remove(key)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|key, _| keep(key));
    }
}

/// Equal when spelled alike.
impl PartialEq for Members {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.keys().all(|key| self.text(key) == other.text(key))
    }
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.to_json())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_the_other_members_as_written() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        let text = |id| format!(r#"{{"z":"\ud800","id":{id},"n":[1.10, 1e999],"deep":{deep}}}"#);
        assert_eq!(Members::parse(&text(1)).unwrap().with("id", 2).to_string(), text(2));
    }
}
