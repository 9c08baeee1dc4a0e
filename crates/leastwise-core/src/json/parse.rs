//! Bytes to a [`Json`] tree.

use jiter::{Jiter, JiterError, Peek};

use super::{Json, Number, Object};
use crate::text::quote;

/// How deep lists and objects may nest.
pub const MAX_DEPTH: usize = 100;

/// A Rust server would read a member with this key as something else entirely.
const SERDE_PRIVATE_PREFIX: &str = "$serde_json::private::";

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("invalid JSON: {0}")]
    Syntax(String),
    #[error("duplicate key {}", quote(.0))]
    DuplicateKey(String),
    #[error("reserved key {}", quote(.0))]
    ReservedKey(String),
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

impl From<JiterError> for ParseError {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error.to_string())
    }
}

pub(super) fn document(bytes: &[u8]) -> Result<Json, ParseError> {
    let mut reader = Jiter::new(bytes);
    let first = reader.peek()?;
    let document = value(&mut reader, first, 0)?;
    reader.finish()?;
    Ok(document)
}

fn value(reader: &mut Jiter, first: Peek, depth: usize) -> Result<Json, ParseError> {
    Ok(match first {
        Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(ParseError::TooDeep),
        Peek::Array => Json::Array(array(reader, depth + 1)?),
        Peek::Object => Json::Object(object(reader, depth + 1)?),
        Peek::String => reader.known_str()?.into(),
        Peek::True | Peek::False => reader.known_bool(first)?.into(),
        Peek::Null => reader.known_null().map(|()| Json::Null)?,
        _ => {
            Json::Number(Number(String::from_utf8_lossy(reader.known_number_bytes(first)?).into()))
        }
    })
}

fn array(reader: &mut Jiter, depth: usize) -> Result<Vec<Json>, ParseError> {
    let mut items = Vec::new();
    let mut next = reader.known_array()?;
    while let Some(first) = next {
        items.push(value(reader, first, depth)?);
        next = reader.array_step()?;
    }
    Ok(items)
}

fn object(reader: &mut Jiter, depth: usize) -> Result<Object, ParseError> {
    let mut members = Vec::new();
    let mut next = reader.known_object()?.map(str::to_owned);
    while let Some(key) = next {
        if key.starts_with(SERDE_PRIVATE_PREFIX) {
            return Err(ParseError::ReservedKey(key));
        }
        let first = reader.peek()?;
        members.push((key, value(reader, first, depth)?));
        next = reader.next_key()?.map(str::to_owned);
    }
    let mut keys: Vec<&String> = members.iter().map(|(key, _)| key).collect();
    keys.sort_unstable();
    if let Some([key, _]) = keys.array_windows().find(|[a, b]| a == b) {
        return Err(ParseError::DuplicateKey((*key).clone()));
    }
    Ok(Object(members))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_number_text_and_key_order() {
        let text = r#"{"z":12345678901234567890123,"a":[1.10,-0,1E+400],"é":null}"#;
        assert_eq!(Json::parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn rejects_a_duplicate_however_it_is_spelled() {
        let error = Json::parse(r#"{"a":{"path":1,"x":2,"p\u0061th":3}}"#).unwrap_err();
        assert_eq!(error, ParseError::DuplicateKey("path".into()));
    }

    #[test]
    fn rejects_what_other_parsers_would_read_differently() {
        let reserved = r#"{"$serde_json::private::RawValue":"1"}"#;
        for text in [reserved, "NaN", "01", "1 2", r#""\ud800""#, "[1,]", "{'a':1}", "1.", ""] {
            assert!(Json::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn bounds_nesting() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Json::parse(nested(MAX_DEPTH)).is_ok());
        assert_eq!(Json::parse(nested(100_000)), Err(ParseError::TooDeep));
    }
}
