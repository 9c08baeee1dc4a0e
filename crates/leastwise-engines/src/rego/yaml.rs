//! YAML as OPA reads it, which is mostly version 1.1: `yes` and `off` are booleans, and `<<`
//! merges. The parser here reads 1.2. What could still differ is refused.

use std::collections::BTreeMap;
use std::fmt;

use regorus::Value;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

const TRUE: [&str; 8] = ["y", "Y", "yes", "Yes", "YES", "on", "On", "ON"];
const FALSE: [&str; 8] = ["n", "N", "no", "No", "NO", "off", "Off", "OFF"];
/// No other key can be this.
const MERGE: Value = Value::Undefined;

pub(crate) fn read(text: &str) -> anyhow::Result<Value> {
    // The parser does not say which values have a tag.
    let mut words = text.split(|letter: char| letter.is_whitespace() || "[{,".contains(letter));
    let is_tag = |word: &str| {
        let name = word.strip_prefix("!!").or(word.strip_prefix("!<"));
        name.is_some_and(|name| name.starts_with(char::is_alphabetic))
    };
    if let Some(tag) = words.find(|word| is_tag(word)) {
        anyhow::bail!("tags such as `{tag}` are not read; quote the value, or use JSON");
    }
    let read = Reader { text, is_key: false }.deserialize(yaml_serde::Deserializer::from_str(text));
    read.map_err(|error| anyhow::anyhow!("{error}"))
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    text: &'a str,
    is_key: bool,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold, with no tag")
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        if self.is_key || !number.is_finite() {
            return Err(E::custom(format!("put {number} in quotes")));
        }
        Ok(number.to_string().parse::<i64>().map_or(number.into(), Value::from))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    /// A scalar on one line is a slice of the document, which shows whether it is quoted.
    fn visit_borrowed_str<E: Error>(self, word: &'de str) -> Result<Value, E> {
        let offset = word.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        let is_plain = self.text.get(..offset).is_some_and(|before| !before.ends_with(['"', '\'']));
        match word {
            _ if !is_plain => Ok(word.into()),
            "<<" if self.is_key => Ok(MERGE),
            _ if TRUE.contains(&word) => Ok(true.into()),
            _ if FALSE.contains(&word) => Ok(false.into()),
            _ if is_number_to_opa(word) => Err(E::custom(format!(
                "OPA may read `{word}` as a number; quote it, or write it in plain decimal"
            ))),
            _ => Ok(word.into()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(Self { is_key: false, ..self })? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (keys, values) = (Self { is_key: true, ..self }, Self { is_key: false, ..self });
        let mut members = BTreeMap::<Value, Value>::new();
        while let Some((key, value)) = map.next_entry_seed(keys, values)? {
            match key {
                // A merge replaces the keys before it, and of several the first wins.
                Value::Undefined => {
                    let merged = value.as_array().map_or(vec![&value], |all| all.iter().collect());
                    for one in merged.into_iter().rev() {
                        let one =
                            one.as_object().map_err(|_| A::Error::custom("`<<` needs a map"))?;
                        members.extend(one.iter().map(|(key, value)| (key.clone(), value.clone())));
                    }
                }
                Value::String(_) => drop(members.insert(key, value)),
                Value::Bool(_) | Value::Number(_) => {
                    drop(members.insert(key.to_string().into(), value));
                }
                _ => return Err(Error::custom("a key must be text")),
            }
        }
        Ok(members.into())
    }
}

/// Such as `010`, `1_000` and `0X1F`.
fn is_number_to_opa(word: &str) -> bool {
    let bare = word.replace('_', "").to_ascii_lowercase();
    let bare = bare.strip_prefix(['+', '-']).unwrap_or(&bare);
    let has_radix = |(prefix, radix): (&str, u32)| {
        bare.strip_prefix(prefix).is_some_and(|digits| u64::from_str_radix(digits, radix).is_ok())
    };
    word.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        && (bare.parse::<f64>().is_ok_and(f64::is_finite)
            || [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().any(has_radix))
}
