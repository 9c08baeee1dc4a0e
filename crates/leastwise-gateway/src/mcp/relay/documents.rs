//! The JSON in a tool's result, for the gate to read or filter.

use leastwise_core::json::{Json, Object};

use crate::mcp::protocol::text_block;
use crate::mcp::raw::{Members, Raw};

const WITHHELD: &str = "(Part of this result cannot be filtered, so it is withheld.)";

pub struct Documents {
    pub found: Vec<Json>,
    shape: Shape,
    /// Whether some block is not JSON text.
    has_other_content: bool,
}

enum Shape {
    /// The one document is `structuredContent`, and the text is taken for a copy of it.
    Structured,
    /// `structuredContent` holds only the text, under this key, as SDKs wrap a returned string.
    Wrapped(String),
    /// Each document is a text block.
    Text,
}

impl Documents {
    pub fn of(result: &Members) -> Self {
        let blocks: Vec<Raw> = result.get("content").unwrap_or_default();
        let texts: Vec<String> = blocks.iter().filter_map(text_of).collect();
        let parsed: Vec<Json> = texts.iter().filter_map(|text| Json::parse(text).ok()).collect();
        let has_other_content = parsed.len() < blocks.len();
        let (found, shape) = match result.text("structuredContent").map(Json::parse) {
            None | Some(Ok(Json::Null)) => (parsed, Shape::Text),
            Some(Err(_)) => (Vec::new(), Shape::Structured),
            Some(Ok(structured)) => match wrapper_key(&structured, &texts) {
                Some(key) => (parsed, Shape::Wrapped(key)),
                None => (vec![structured], Shape::Structured),
            },
        };
        Self { found, shape, has_other_content }
    }

    /// A result made of the documents alone: nothing else of the original is in it.
    pub fn into_result(self) -> Members {
        let texts: Vec<String> = self.found.iter().map(Json::to_string).collect();
        let notice = self.has_other_content.then_some(WITHHELD);
        let content: Vec<_> =
            texts.iter().map(String::as_str).chain(notice).map(text_block).collect();
        let result = Members::default().with("content", content);
        match self.shape {
            Shape::Structured => result.with("structuredContent", self.found.first()),
            Shape::Wrapped(key) => {
                result.with("structuredContent", Object::from([(&*key, texts.concat().into())]))
            }
            Shape::Text => result,
        }
    }
}

fn text_of(block: &Raw) -> Option<String> {
    Members::parse(block.get()).filter(|block| block.has("type", "text"))?.get("text")
}

fn wrapper_key(structured: &Json, texts: &[String]) -> Option<String> {
    let members: Vec<_> = structured.as_object()?.iter().collect();
    match (members.as_slice(), texts) {
        ([(key, Json::String(inner))], [text]) if inner == text => Some((*key).to_owned()),
        _ => None,
    }
}
