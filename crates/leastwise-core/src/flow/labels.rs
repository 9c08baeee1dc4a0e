//! What a policy says of a tool's result, and what a result then adds to a memory.

use std::borrow::Cow;

use super::memory::{MAX_SIGHTINGS, MAX_VALUES, Notes};
use super::unmask::unmask;
use super::value::{self, digest};
use super::{Act, scan};
use crate::Policy;
use crate::json::Json;
use crate::policy::ToolView;
use crate::text::quote;

/// Of one result. Only the question's account of where a value was seen depends on the rest.
const MAX_SCANNED_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 80;

/// The keys that lead into a result, through any lists. `*` is every key, and none is the whole.
pub(crate) type Field = Vec<String>;

#[derive(Clone, Debug)]
pub(crate) enum Marked {
    Whole,
    Fields(Vec<Field>),
}

/// One entry's keys about data flow.
#[derive(Clone, Debug, Default)]
pub(crate) struct Marks {
    pub does: Option<Act>,
    pub untrusted: Option<Marked>,
    pub private: Option<Marked>,
    /// Each with its kind of value.
    pub vouches: Vec<(String, Field)>,
}

/// All that the policy says of one tool's result.
#[derive(Clone, Debug)]
pub struct Labels {
    tool: String,
    is_labelled: bool,
    untrusted: Marked,
    private: Marked,
    vouches: Vec<(String, Field)>,
}

impl Marks {
    pub fn label_result(&self) -> bool {
        self.untrusted.is_some() || self.private.is_some() || !self.vouches.is_empty()
    }
}

impl Marked {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fields(some), Self::Fields(more)) => Self::Fields([some, more].concat()),
            _ => Self::Whole,
        }
    }

    fn fields(&self) -> &[Field] {
        const WHOLE: &[Field] = &[Vec::new()];
        match self {
            Self::Whole => WHOLE,
            Self::Fields(fields) => fields,
        }
    }
}

impl Policy {
    /// `None` without `[flow]`.
    pub fn labels(&self, server: Option<&str>, tool: &str) -> Option<Labels> {
        self.flow().map(|_| Labels::of(&self.tool(server, tool)))
    }
}

impl Labels {
    pub(crate) fn of(tool: &ToolView) -> Self {
        let all = || tool.entries.iter().map(|entry| &entry.marks);
        let untrusted = all().filter_map(|marks| marks.untrusted.clone()).reduce(Marked::and);
        let private = all().filter_map(|marks| marks.private.clone()).reduce(Marked::and);
        Self {
            tool: quote(tool.name),
            is_labelled: all().any(Marks::label_result),
            untrusted: untrusted.unwrap_or(Marked::Whole),
            private: private.unwrap_or(Marked::Fields(Vec::new())),
            vouches: all().flat_map(|marks| marks.vouches.clone()).collect(),
        }
    }

    /// `documents` are the parts of the result, with plain text as a string. With none, the
    /// result was not seen.
    pub fn read(&self, documents: &[Json], has_failed: bool) -> Notes {
        let mut notes = Notes::default();
        let (untrusted, private) = (self.untrusted.fields(), self.private.fields());
        let vouching = self.vouches.iter().map(|(_, field)| field);
        let mut fields = untrusted.iter().chain(private).chain(vouching);
        let names_fields = fields.any(|field| !field.is_empty());
        let documents: Vec<_> = documents.iter().map(|one| opened(one, names_fields)).collect();
        let is_text = documents.is_empty() || documents.iter().any(|one| one.as_str().is_some());
        // An outsider's error is no worse than an outsider's result.
        let is_covered = matches!(self.untrusted, Marked::Whole) && !names_fields;
        let untraceable = match () {
            () if !self.is_labelled => Some("an unlabelled result of"),
            () if has_failed && !is_covered => Some("an error from"),
            () if is_text && names_fields => Some("an unstructured result of"),
            () => None,
        };
        notes.tainted = untraceable.map(|what| format!("{what} {}", self.tool));
        if untraceable.is_some() || has_failed || documents.is_empty() {
            let whole = || self.source(&[]);
            notes.untrusted = (untraceable.is_some() || !untrusted.is_empty()).then(whole);
            notes.private = (!private.is_empty()).then(whole);
            documents.iter().for_each(|one| self.sight(one, &mut Vec::new(), &mut notes));
            return notes;
        }
        documents.iter().for_each(|document| self.read_fields(document, &mut notes));
        notes
    }

    fn read_fields(&self, document: &Json, notes: &mut Notes) {
        let mut is_shaped_as_said =
            self.untrusted.fields().is_empty() || is_blank(wrapped(document).unwrap_or(document));
        for field in self.untrusted.fields() {
            for found in at(document, field) {
                is_shaped_as_said = true;
                if !is_blank(found) {
                    notes.untrusted.get_or_insert_with(|| self.source(field));
                    self.sight(found, &mut field.clone(), notes);
                }
            }
        }
        // A renamed field must not pass for a trusted one.
        if !is_shaped_as_said {
            notes.untrusted.get_or_insert_with(|| self.source(&[]));
        }
        for field in self.private.fields() {
            if !at(document, field).into_iter().all(is_blank) {
                notes.private.get_or_insert_with(|| self.source(field));
            }
        }
        for (kind, field) in &self.vouches {
            let found = at(document, field).into_iter().flat_map(Json::items);
            // One more than fits, so that the memory knows that it is full.
            for text in found.filter_map(Json::as_word).take(MAX_VALUES + 1) {
                let digest = digest(kind, &value::canonical(kind, text));
                notes.vouched.push((digest, self.source(field)));
            }
        }
    }

    /// Notes where each value in untrusted content stands.
    fn sight(&self, found: &Json, path: &mut Field, notes: &mut Notes) {
        match found {
            _ if notes.seen.len() >= MAX_SIGHTINGS || notes.scanned >= MAX_SCANNED_BYTES => {}
            Json::Array(items) => items.iter().for_each(|item| self.sight(item, path, notes)),
            Json::Object(object) => object.iter().for_each(|(key, inner)| {
                // A key may be an outsider's words, which have no place in a question.
                let is_plain = key.len() <= 24
                    && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                path.push(if is_plain { key } else { "*" }.into());
                self.sight(inner, path, notes);
                path.pop();
            }),
            Json::String(text) => {
                let text = text.split_at(text.floor_char_boundary(MAX_SCANNED_BYTES)).0;
                notes.scanned += text.len();
                let plain = unmask(text);
                let typed = scan::values(&plain).map(|(kind, text)| value::canonical(kind, text));
                // Ids and dates would soon fill the memory.
                let is_name = text.len() <= MAX_NAME_BYTES && !text.starts_with(char::is_numeric);
                let name = is_name.then(|| text.trim().to_lowercase());
                for text in typed.take(MAX_SIGHTINGS).chain(name) {
                    notes.seen.push((digest("seen", &text), self.source(path)));
                }
            }
            _ => {}
        }
    }

    fn source(&self, field: &[String]) -> String {
        match field.get(..4).unwrap_or(field) {
            [] => format!("a result of {}", self.tool),
            field => format!("{} in a result of {}", quote(&field.join(".")), self.tool),
        }
    }
}

/// A tool may return its JSON as text.
fn opened(document: &Json, names_fields: bool) -> Cow<'_, Json> {
    let text = document.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    let parsed = text.filter(|_| names_fields).and_then(|text| Json::parse(text).ok());
    parsed.map_or(Cow::Borrowed(document), Cow::Owned)
}

fn at<'a>(document: &'a Json, field: &[String]) -> Vec<&'a Json> {
    let names_wrapper = field.first().is_some_and(|name| name == "result");
    reach(wrapped(document).filter(|_| !names_wrapper).unwrap_or(document), field)
}

/// MCP's SDKs wrap whatever is not an object.
fn wrapped(document: &Json) -> Option<&Json> {
    document.get("result").filter(|_| document.as_object().is_some_and(|o| o.iter().count() == 1))
}

fn reach<'a>(value: &'a Json, field: &[String]) -> Vec<&'a Json> {
    let Some((name, rest)) = field.split_first() else { return vec![value] };
    match value {
        Json::Array(items) => items.iter().flat_map(|item| reach(item, field)).collect(),
        Json::Object(object) => {
            let members = object.iter().filter(|(key, _)| name == "*" || *key == name.as_str());
            members.flat_map(|(_, inner)| reach(inner, rest)).collect()
        }
        _ => Vec::new(),
    }
}

fn is_blank(value: &Json) -> bool {
    value.is_absent() || value.as_object().is_some_and(|object| object.is_empty())
}

/// The documents of an MCP tool's result, or of a list of content blocks.
pub fn mcp_documents(result: &Json) -> Vec<Json> {
    if let Some(structured) = result.get("structuredContent").filter(|one| **one != Json::Null) {
        let text = wrapped(structured).filter(|inner| inner.as_str().is_some());
        return vec![text.unwrap_or(structured).clone()];
    }
    let blocks = result.get("content").unwrap_or(result).as_array();
    let text = |block: &Json| match block.get("type")?.as_str()? {
        "text" => block.get("text").cloned(),
        "image" | "audio" | "resource" | "resource_link" => Some("".into()),
        _ => None,
    };
    match blocks.and_then(|blocks| blocks.iter().map(text).collect::<Option<Vec<Json>>>()) {
        Some(texts) if texts.is_empty() => vec![Json::Null],
        Some(texts) => texts,
        None => vec![result.clone()],
    }
}
