//! A tool's definition in a form that does not depend on how it was spelled.

use leastwise_core::json::Json;
use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::secrets::Secrets;

#[derive(Clone, Deserialize, Serialize)]
pub struct Definition {
    pub digest: String,
    /// JSON, less known secrets. It is only shown: the digest is what is compared.
    pub text: String,
}

/// With keys in order, and the lists that JSON Schema takes as sets.
struct Sorted<'a> {
    value: &'a Json,
    is_set: bool,
}

impl Definition {
    /// JSON that cannot be read in just one way, as with a repeated key, counts as it is spelled.
    pub(crate) fn of(spelled: &str, secrets: &Secrets) -> Self {
        let sorted = Json::parse(spelled).ok().map(|value| sorted(&value));
        let text = sorted.as_deref().unwrap_or(spelled);
        Self { digest: hex::encode(Sha256::digest(text)), text: secrets.redact_json(text).into() }
    }
}

fn sorted(value: &Json) -> String {
    serde_json::to_string(&Sorted { value, is_set: false }).unwrap_or_else(|_| value.to_string())
}

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Json::Object(object) => {
                let mut members: Vec<_> = object.iter().collect();
                members.sort_by_key(|(key, _)| *key);
                serializer.collect_map(members.into_iter().map(|(key, value)| {
                    (key, Sorted { value, is_set: matches!(key, "required" | "enum") })
                }))
            }
            Json::Array(items) => {
                let mut items: Vec<_> = items.iter().collect();
                if self.is_set {
                    items.sort_by_key(|item| item.as_word());
                }
                serializer
                    .collect_seq(items.into_iter().map(|value| Sorted { value, is_set: false }))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(one: &str, other: &str) -> bool {
        let digest = |text| Definition::of(text, &Secrets::default()).digest;
        digest(one) == digest(other)
    }

    #[test]
    fn spelling_is_no_change_and_everything_else_is() {
        assert!(is_same(
            r#"{"a":"é","b":[{"c":1,"d":2}]}"#,
            r#"{ "b":[{"d":2,"c":1}], "a":"\u00e9"}"#
        ));
        assert!(is_same(r#"{"required":["a","b"]}"#, r#"{"required":["b","a"]}"#));
        assert!(!is_same(r#"{"default":["a","b"]}"#, r#"{"default":["b","a"]}"#));
        assert!(!is_same(r#"{"n":90071992547409930000}"#, r#"{"n":90071992547409930001}"#));
        assert!(!is_same(r#"{"a":{"b":1,"b":2}}"#, r#"{"a":{"b":2,"b":1}}"#));
        assert!(!is_same(r#"{"a":"\ud800"}"#, r#"{"a":"\ud801"}"#));
    }
}
