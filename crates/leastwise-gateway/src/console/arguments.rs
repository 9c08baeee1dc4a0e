//! A call's arguments, each in the shape that reads best. Every one is shown, whole.

use std::collections::BTreeMap;

use askama::Template;
use askama::filters::HtmlSafe;
use leastwise::{Json, Object};
use leastwise_core::text::quote;

use super::diff::{self, Row};
use super::text::{self, Shown};

/// What editing tools call the text before and after.
const EDITS: [(&str, &str); 4] = [
    ("oldText", "newText"),
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("old_text", "new_text"),
];
/// Longer lists of edits are shown as JSON, as each diff may take its time.
const MAX_EDITS: usize = 100;
/// Indenting deep JSON multiplies its size.
const MAX_INDENTED_BYTES: usize = 64 << 10;
const MAX_INLINE_BYTES: usize = 160;

#[derive(Default, Template)]
#[template(path = "arguments.html")]
pub(super) struct Arguments {
    fields: Vec<Field>,
    envelope: Vec<(Shown, Shown)>,
    letter: Option<Shown>,
}

struct Field {
    name: Shown,
    value: Value,
}

enum Value {
    Text(Shown),
    /// Not a string, or an empty one.
    Literal(Shown),
    Block(Shown),
    Command(Shown),
    Diff(Vec<Row>),
    Patch(Vec<Row>),
}

/// What is known about a call, beyond its arguments.
#[derive(Default)]
pub(super) struct Hints<'a> {
    pub tool: &'a str,
    /// Each declared argument's type.
    pub roles: BTreeMap<String, String>,
    pub reason: &'a str,
    /// The pieces of text that are in question.
    pub marks: Vec<&'a str>,
}

impl Arguments {
    pub fn new(args: &Object, hints: &Hints) -> Self {
        let is_mail = args.iter().any(|(name, _)| hints.role(name) == "email")
            || (hints.tool.contains("mail") && args.get("body").is_some());
        let (mut shown, mut rest) = (Self::default(), Vec::new());
        for (name, value) in args.iter() {
            let is_header = name == "subject" || hints.role(name) == "email";
            let words: Option<Vec<&str>> = value.items().iter().map(Json::as_str).collect();
            match (words, value.as_str()) {
                (Some(words), _) if is_mail && is_header => {
                    let value = text::marked_line(&words.join(", "), &hints.marks);
                    shown.envelope.push((text::line(name), value));
                }
                (_, Some(body)) if is_mail && name == "body" => {
                    shown.letter = Some(text::block(body));
                }
                _ => rest.push((name, value)),
            }
        }
        shown.add_all("", &rest, hints);
        shown
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && !self.is_mail()
    }

    fn is_mail(&self) -> bool {
        self.letter.is_some() || !self.envelope.is_empty()
    }

    fn add_all(&mut self, prefix: &str, members: &[(&str, &Json)], hints: &Hints) {
        let get = |wanted| members.iter().find(|(name, _)| *name == wanted)?.1.as_str();
        let edit = EDITS.into_iter().find_map(|(old, new)| Some((old, new, get(old)?, get(new)?)));
        for &(name, value) in members {
            match (edit, value) {
                (Some((old, ..)), _) if name == old => {}
                (Some((old, new, before, after)), _) if name == new => {
                    let name = text::line(&format!("{prefix}{old} → {new}"));
                    self.fields
                        .push(Field { name, value: Value::Diff(diff::between(before, after)) });
                }
                (_, Json::Array(items)) if prefix.is_empty() && are_edits(name, items) => {
                    for (index, item) in items.iter().filter_map(Json::as_object).enumerate() {
                        let members: Vec<_> = item.iter().collect();
                        self.add_all(&format!("{name}[{index}]."), &members, hints);
                    }
                }
                _ => {
                    let name = format!("{prefix}{name}");
                    let value = Value::new(&name, value, hints);
                    self.fields.push(Field { name: text::line(&name), value });
                }
            }
        }
    }
}

fn are_edits(name: &str, items: &[Json]) -> bool {
    let is_edit =
        |item: &Json| EDITS.iter().any(|(old, new)| item.get(old).and(item.get(new)).is_some());
    name.len() <= MAX_INLINE_BYTES
        && (1..=MAX_EDITS).contains(&items.len())
        && items.iter().all(is_edit)
}

impl Value {
    fn new(name: &str, value: &Json, hints: &Hints) -> Self {
        let role = hints.role(name);
        let show = |text: &str| {
            let is_named = |it: &str| it.len() <= 1024 && hints.reason.contains(&quote(it));
            match role {
                "shell" => text::marked(text, &hints.marks),
                _ if hints.reason.starts_with(&quote(name)) => text::marked(text, &[text]),
                "text" | "line" | "number" | "boolean" => text::block(text),
                _ if is_named(text) => text::marked(text, &[text]),
                _ => text::marked(text, &hints.marks),
            }
        };
        let is_short = |text: &str| text.len() <= MAX_INLINE_BYTES && !text.contains('\n');
        match value.as_str().filter(|text| !text.is_empty()) {
            Some(text) if role == "shell" => Self::Command(show(text)),
            Some(text) if role == "patch" => Self::Patch(diff::patch(text)),
            Some(text) if name == "content" && hints.roles.values().any(|role| role == "write") => {
                Self::Diff(diff::between("", text.strip_suffix('\n').unwrap_or(text)))
            }
            Some(text) if is_short(text) && role != "sql" => Self::Text(show(text)),
            Some(text) => Self::Block(show(text)),
            None => match value.to_string() {
                json if is_short(&json) => Self::Literal(show(&json)),
                json if json.len() > MAX_INDENTED_BYTES => Self::Block(show(&json)),
                json => Self::Block(show(&serde_json::to_string_pretty(value).unwrap_or(json))),
            },
        }
    }
}

impl Hints<'_> {
    fn role(&self, name: &str) -> &str {
        let guess = if name == "command" { "shell" } else { "" };
        self.roles.get(name).map_or(guess, String::as_str)
    }
}

impl HtmlSafe for Arguments {}
