//! Entries for undeclared tools, with each argument's type guessed from its name.

use std::collections::BTreeMap;
use std::io;

use leastwise_core::json::Json;
use leastwise_core::{Call, Policy};

use super::need::is_literal;
use super::{Count, Grant, edit};

const READING: [&str; 10] =
    ["cat", "describe", "get", "head", "list", "ls", "read", "show", "stat", "view"];
const SEARCHING: [&str; 4] = ["find", "grep", "search", "tree"];
const OWNED: [&str; 6] = ["account", "customer", "org", "organization", "tenant", "user"];

/// A tool as its server lists it.
pub struct Listed {
    pub server: String,
    /// The server's own name for it.
    pub name: String,
    pub schema: Json,
}

pub(super) struct Entry {
    server: Option<String>,
    name: String,
    /// Each with its type, in TOML.
    args: Vec<(String, &'static str)>,
    /// Nobody has seen it called.
    confirm: bool,
    /// What a reviewer should look at.
    notes: Vec<String>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Shape<'a> {
    /// With the schema's `format`.
    Text(&'a str),
    Number,
    Boolean,
    Other,
}

impl Entry {
    pub fn listed(policy: &Policy, Listed { server, name, schema }: &Listed) -> Option<Self> {
        let prefix = &policy.servers().iter().find(|known| known.name == *server)?.prefix;
        if policy.declares(Some(server), &format!("{prefix}{name}")) {
            return None;
        }
        let properties = schema.get("properties").and_then(Json::as_object);
        let shapes = properties.into_iter().flat_map(|all| all.iter());
        Self::new(Some(server), name, shapes.map(|(name, one)| (name, Shape::of_schema(one))), true)
    }

    /// The calls are all of one tool.
    pub fn called(policy: &Policy, calls: &[&Call]) -> Option<Self> {
        let Call { tool, server, .. } = calls.first()?;
        let known = policy.servers().iter().find(|known| Some(&known.name) == server.as_ref());
        let name = tool.strip_prefix(known.map_or("", |server| &server.prefix))?;
        let mut shapes = BTreeMap::new();
        let supplied = calls.iter().flat_map(|call| call.args.iter());
        for (name, value) in supplied.filter(|(_, value)| !value.is_absent()) {
            let shape = Shape::of_value(value);
            let known = shapes.entry(name).or_insert(shape);
            *known = if *known == shape { shape } else { Shape::Other };
        }
        Self::new(server.as_ref(), name, shapes.into_iter(), false)
    }

    fn new<'a>(
        server: Option<&String>,
        name: &str,
        shapes: impl Iterator<Item = (&'a str, Shape<'a>)>,
        confirm: bool,
    ) -> Option<Self> {
        let (mut args, mut notes, tool) = (Vec::new(), Vec::new(), words(name));
        // A dot would reach inside another argument.
        for (arg, shape) in shapes.filter(|(arg, _)| is_literal(arg) && !arg.contains('.')) {
            let (words, kind) = (words(arg), guess(&tool, &words(arg), shape));
            if kind == "\"any\"" {
                notes.push(format!("nothing inside `{arg}` is judged"));
            } else if words.first().is_some_and(|word| OWNED.contains(&&**word)) {
                notes.push(format!("`{arg}` may need `bind`"));
            } else if words.last().is_some_and(|word| word == "id") {
                notes.push(format!("`{arg}` may need `record`"));
            }
            args.push((arg.into(), kind));
        }
        let server = server.cloned();
        is_literal(name).then(|| Self { server, name: name.into(), args, confirm, notes })
    }

    pub fn grant(&self, count: Count) -> Grant {
        let warning = ["its argument types are guesses".to_owned()].into_iter();
        Grant {
            verb: "tool",
            pattern: self.name.clone(),
            except: Vec::new(),
            count,
            distinct: 1,
            examples: Vec::new(),
            warning: Some(warning.chain(self.notes.clone()).collect::<Vec<_>>().join("; ")),
        }
    }
}

pub(super) fn declare<'a>(
    text: &str,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> io::Result<String> {
    entries.into_iter().try_fold(text.to_owned(), |text, entry| {
        let owner = entry.server.iter().flat_map(|server| ["servers", server]);
        let path: Vec<&str> = owner.chain(["tools", &entry.name]).collect();
        let mut members = Vec::from_iter(entry.confirm.then(|| "confirm = true".to_owned()));
        let arg = |(name, kind): &(String, &str)| format!("args.{} = {kind}", edit::key(name));
        members.extend(entry.args.iter().map(arg));
        members.extend(entry.args.is_empty().then(|| "args = {}".into()));
        let then = if entry.confirm { ", then remove `confirm`" } else { "" };
        let mut comments = vec![format!("REVIEW: check these guessed types{then}.")];
        comments.extend(entry.notes.iter().map(|note| format!("REVIEW: {note}.")));
        edit::insert(&text, &path, &members, &comments)
    })
}

impl<'a> Shape<'a> {
    /// A list has the shape of its items, if those are text.
    fn of_schema(schema: &'a Json) -> Self {
        let is_some = |name: &&Json| name.as_str() != Some("null");
        let choices = schema.get("anyOf").or(schema.get("oneOf")).into_iter().flat_map(Json::items);
        let choices: Vec<_> =
            choices.filter(|one| one.get("type").is_none_or(|t| is_some(&t))).collect();
        if let [only] = choices.as_slice() {
            return Self::of_schema(only);
        }
        let types = schema.get("type").into_iter().flat_map(Json::items).filter(is_some);
        match types.filter_map(Json::as_str).collect::<Vec<_>>().as_slice() {
            ["string"] => {
                Self::Text(schema.get("format").and_then(Json::as_str).unwrap_or_default())
            }
            ["number" | "integer"] => Self::Number,
            ["boolean"] => Self::Boolean,
            ["array"] => match schema.get("items").map(Self::of_schema) {
                Some(text @ Self::Text(_)) => text,
                _ => Self::Other,
            },
            _ => Self::Other,
        }
    }

    fn of_value(value: &Json) -> Self {
        match value {
            Json::Number(_) => Self::Number,
            Json::Bool(_) => Self::Boolean,
            _ if value.items().iter().all(|item| item.as_str().is_some()) => Self::Text(""),
            _ => Self::Other,
        }
    }
}

/// In doubt, the type that is judged more strictly.
fn guess(tool: &[String], arg: &[String], shape: Shape) -> &'static str {
    let tool_has = |known: &[&str]| tool.iter().any(|word| known.contains(&&**word));
    let format = match shape {
        Shape::Number => return r#""number""#,
        Shape::Boolean => return r#""boolean""#,
        Shape::Text(format) => format,
        Shape::Other => "",
    };
    let last = arg.last().map_or("", |word| word.strip_suffix('s').unwrap_or(word));
    match last {
        _ if matches!(format, "uri" | "url") => r#""url""#,
        _ if format == "email" => r#""email""#,
        "cwd" | "workdir" => r#""cwd""#,
        "command" | "cmd" | "script" => r#""shell""#,
        "url" | "uri" | "link" | "endpoint" | "webhook" => r#""url""#,
        "cc" | "bcc" | "recipient" | "email" => r#""email""#,
        "to" if tool_has(&["mail", "email", "send"]) => r#""email""#,
        "subject" => r#""line""#,
        "patch" | "diff" => r#""patch""#,
        "branch" if tool_has(&["push"]) => r#""branch""#,
        "sql" | "query" | "statement"
            if last == "sql" || tool_has(&["sql", "query", "execute"]) =>
        {
            r#"{ type = "sql", dialect = "postgres" }"#
        }
        "attachment" => r#""read""#,
        "path" | "file" | "filename" | "filepath" | "dir" | "directory" | "folder" | "source"
        | "destination" | "src" | "dest" => match () {
            () if tool_has(&SEARCHING) && !tool_has(&["replace", "delete"]) => r#""search""#,
            () if tool.first().is_some_and(|verb| READING.contains(&&**verb)) => r#""read""#,
            () => r#""edit""#,
        },
        _ if shape == Shape::Other => r#""any""#,
        _ => r#""text""#,
    }
}

/// `filePath` and `file_path` alike. A host puts `mcp__SERVER__` before a tool's own name.
fn words(name: &str) -> Vec<String> {
    leastwise_core::text::words(name.rsplit("__").next().unwrap_or(name))
}
