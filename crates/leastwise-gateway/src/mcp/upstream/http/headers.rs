//! The headers in which a modern request repeats its body, for proxies to route by.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use leastwise_core::json::{Json, Object};

use crate::mcp::protocol::MODERN;
use crate::mcp::raw::Members;
use crate::mcp::upstream::entry::Entry;

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

const MARK: &str = "x-mcp-header";
const MAX_MIRRORS: usize = 100;

/// By tool: the way to each argument that its schema marks, and the header for it.
#[derive(Default)]
pub struct Mirrors(HashMap<String, Vec<Mirror>>);

pub type Mirror = (Vec<String>, HeaderName);

impl Mirrors {
    pub fn of(tools: &[Entry]) -> Self {
        let marks = |tool: &Entry| Some((tool.key.clone(), mirrors(&tool.definition).ok()?));
        Self(tools.iter().filter_map(marks).filter(|(_, marks)| !marks.is_empty()).collect())
    }

    pub fn labels(&self, method: &str, params: &Object) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(VERSION, HeaderValue::from_static(MODERN));
        let mut add = |name: HeaderName, text: &str| {
            if let Ok(value) = encode(text) {
                headers.insert(name, value);
            }
        };
        add(METHOD, method);
        let name = match method {
            "tools/call" | "prompts/get" => params.get("name"),
            "resources/read" => params.get("uri"),
            _ => None,
        };
        let Some(name) = name.and_then(Json::as_str) else { return headers };
        add(NAME, name);
        for (path, header) in
            self.0.get(name).filter(|_| method == "tools/call").into_iter().flatten()
        {
            match path.iter().fold(params.get("arguments"), |value, key| value?.get(key)) {
                Some(Json::String(text)) => add(header.clone(), text),
                Some(Json::Number(number)) => add(header.clone(), &decimal(number.as_str())),
                Some(Json::Bool(flag)) => add(header.clone(), &flag.to_string()),
                _ => {}
            }
        }
        headers
    }
}

/// The arguments that the tool's schema marks. An error says which of MCP's rules a mark breaks.
pub fn mirrors(tool: &Members) -> Result<Vec<Mirror>, &'static str> {
    let mut mirrors = Vec::new();
    if let Some(schema) = tool.text("inputSchema").filter(|text| text.contains(MARK)) {
        let schema = Json::parse(schema).map_err(|_| "is in a schema that cannot be read")?;
        collect(&schema, Some(&[]), &mut mirrors)?;
    }
    Ok(mirrors)
}

/// `path` is `None` beneath any keyword other than `properties`.
fn collect(
    schema: &Json,
    path: Option<&[String]>,
    mirrors: &mut Vec<Mirror>,
) -> Result<(), &'static str> {
    for (keyword, value) in schema.as_object().into_iter().flat_map(Object::iter) {
        match keyword {
            MARK => {
                let path = path.filter(|path| !path.is_empty()).ok_or("is not on a property")?;
                mirrors.push((path.into(), header_for(schema, value, mirrors)?));
            }
            "const" | "default" | "enum" | "examples" => {}
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (key, inner) in value.as_object().into_iter().flat_map(Object::iter) {
                    let path = path.filter(|_| keyword == "properties");
                    let path = path.map(|path| [path, &[key.into()]].concat());
                    collect(inner, path.as_deref(), mirrors)?;
                }
            }
            _ => value.items().iter().try_for_each(|inner| collect(inner, None, mirrors))?,
        }
    }
    Ok(())
}

fn header_for(property: &Json, name: &Json, taken: &[Mirror]) -> Result<HeaderName, &'static str> {
    let name = name.as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    let header = header.ok_or("is not a header's name")?;
    let is_primitive =
        |kind: &Json| matches!(kind.as_str(), Some("string" | "integer" | "boolean" | "null"));
    if !property.get("type").is_none_or(|kinds| kinds.items().iter().all(is_primitive)) {
        Err("is on something other than a string, an integer or a boolean")
    } else if taken.iter().any(|(_, other)| *other == header) {
        Err("repeats another")
    } else if taken.len() == MAX_MIRRORS {
        Err("is one of too many")
    } else {
        Ok(header)
    }
}

/// JSON may spell an integer as `7.0` or `7e0`, and a header may not.
fn decimal(number: &str) -> String {
    let is_safe_integer = |value: &f64| value.fract() == 0.0 && value.abs() < 2_f64.powi(53);
    let value = number.parse().ok().filter(is_safe_integer);
    value.map_or_else(|| number.into(), |value| (value as i64).to_string())
}

/// Text that a header would alter, or that looks encoded already, travels as base64.
fn encode(text: &str) -> Result<HeaderValue, http::header::InvalidHeaderValue> {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    match is_plain {
        true => HeaderValue::from_str(text),
        false => HeaderValue::try_from(format!("=?base64?{}?=", STANDARD.encode(text))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_never_leaves_its_header() {
        for (text, sent) in [
            ("us west", "us west"),
            ("", ""),
            ("a\r\nb: c", "=?base64?YQ0KYjogYw==?="),
            (" a", "=?base64?IGE=?="),
            ("é", "=?base64?w6k=?="),
            ("=?base64?YQ==?=", "=?base64?PT9iYXNlNjQ/WVE9PT89?="),
        ] {
            assert_eq!(encode(text).unwrap(), sent);
        }
    }
}
