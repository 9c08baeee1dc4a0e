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
        let marked =
            tools.iter().filter_map(|tool| Some((tool.key.clone(), mirrors(&tool.definition)?)));
        Self(marked.collect())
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
                Some(value @ (Json::Number(_) | Json::Bool(_))) => {
                    add(header.clone(), &value.to_string());
                }
                _ => {}
            }
        }
        headers
    }
}

/// `None` if the tool's schema marks no argument.
pub fn mirrors(tool: &Members) -> Option<Vec<Mirror>> {
    let schema = tool.text("inputSchema").filter(|text| text.contains(MARK))?;
    let mut mirrors = Vec::new();
    collect(&Json::parse(schema).ok()?, &mut Vec::new(), &mut mirrors);
    Some(mirrors)
}

fn collect(schema: &Json, path: &mut Vec<String>, mirrors: &mut Vec<Mirror>) {
    if let Some(name) = schema.get(MARK).and_then(Json::as_str)
        && let Ok(header) = HeaderName::try_from(format!("mcp-param-{name}"))
        && mirrors.len() < MAX_MIRRORS
    {
        mirrors.push((path.clone(), header));
    }
    let properties = schema.get("properties").and_then(Json::as_object);
    for (key, property) in properties.into_iter().flat_map(Object::iter) {
        path.push(key.into());
        collect(property, path, mirrors);
        path.pop();
    }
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
