//! Walks a TOML document, noting each fault with its place and carrying on.

use std::cell::RefCell;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::decision::Origin;
use crate::json::{Json, Number};
use crate::policy::{Diagnostic, Diagnostics, Severity};
use crate::text::nearest;

const MAX_FAULTS: usize = 100;

pub(crate) struct Document<'t> {
    path: String,
    /// What a rule's origin calls the file.
    label: String,
    text: &'t str,
    line_starts: Vec<usize>,
    top: Spanned<DeValue<'t>>,
    faults: RefCell<Vec<Diagnostic>>,
}

/// One value, with the key that it stands under.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    document: &'a Document<'a>,
    pub key: &'a str,
    key_span: (usize, usize),
    value: &'a Spanned<DeValue<'a>>,
}

impl<'t> Document<'t> {
    pub fn parse(path: &str, text: &'t str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let (top, errors) = DeTable::parse_recoverable(text);
        let breaks = text.match_indices('\n').map(|(index, _)| index + 1);
        let document = Self {
            path: path.into(),
            label: path.rsplit('/').next().unwrap_or_default().into(),
            text,
            line_starts: std::iter::once(0).chain(breaks).collect(),
            top: Spanned::new(top.span(), DeValue::Table(top.into_inner())),
            faults: RefCell::default(),
        };
        // One slip makes the parser stumble several times; its first complaint is the useful one.
        let mut last_line = None;
        for error in errors {
            let span = error.span().unwrap_or_default();
            if last_line.replace(document.line(span.start)) != last_line {
                let hint = document.syntax_hint(span.start);
                document.report(Severity::Error, span, error.message(), hint);
            }
        }
        document
    }

    /// Tells this file's rules from those of another with the same name.
    pub fn labelled(self, prefix: &str) -> Self {
        Self { label: format!("{prefix} {}", self.label), ..self }
    }

    pub fn top(&self) -> Node<'_> {
        Node { document: self, key: "", key_span: (0, 0), value: &self.top }
    }

    pub fn has_errors(&self) -> bool {
        self.faults.borrow().iter().any(|fault| fault.severity == Severity::Error)
    }

    pub fn diagnostics(&self) -> Diagnostics {
        let mut faults = self.faults.take();
        faults.sort_by_key(|fault| (fault.line, fault.column));
        faults.dedup_by(|a, b| (a.line, a.column, &a.message) == (b.line, b.column, &b.message));
        Diagnostics(faults)
    }

    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// The line around `offset`, and where it starts.
    fn line_text(&self, offset: usize) -> (usize, &str) {
        let start = self.line_starts.get(self.line(offset) - 1).copied().unwrap_or(0);
        (start, self.text.get(start..).and_then(|rest| rest.lines().next()).unwrap_or_default())
    }

    fn syntax_hint(&self, offset: usize) -> Option<String> {
        let (_, line) = self.line_text(offset);
        let hint = if line.contains(['“', '”', '‘', '’']) {
            "use straight quotes"
        } else if line.contains('\u{a0}') {
            "this line holds a no-break space; use a plain one"
        } else if line.contains('\\') {
            "in 'single quotes' a backslash stands for itself"
        } else {
            return None;
        };
        Some(hint.into())
    }

    fn report(&self, severity: Severity, span: Range<usize>, message: &str, hint: Option<String>) {
        let mut faults = self.faults.borrow_mut();
        if faults.iter().filter(|fault| fault.severity == severity).count() == MAX_FAULTS {
            return;
        }
        let (start, line) = self.line_text(span.start);
        let within = |offset: usize| line.floor_char_boundary(offset.saturating_sub(start));
        let marked = within(span.start)..within(span.end.max(span.start));
        faults.push(Diagnostic {
            severity,
            file: self.path.clone(),
            line: self.line(span.start),
            column: line.split_at(marked.start).0.chars().count() + 1,
            message: message.into(),
            hint,
            excerpt: (line.into(), marked),
        });
    }
}

impl<'a> Node<'a> {
    pub fn origin(self) -> Origin {
        let file = &self.document.label;
        format!("{file}:{}", self.document.line(self.value.span().start)).into()
    }

    /// For a fault that is found after loading.
    pub fn place(self) -> Diagnostic {
        let Document { path, text, .. } = self.document;
        Diagnostic::within(path, text, self.key_span.0..self.key_span.1, "")
    }

    pub fn error(self, message: impl AsRef<str>, hint: impl Into<String>) {
        self.report(Severity::Error, self.value.span(), message.as_ref(), hint.into());
    }

    pub fn warn(self, message: impl AsRef<str>, hint: impl Into<String>) {
        self.report(Severity::Warning, self.value.span(), message.as_ref(), hint.into());
    }

    pub fn key_error(self, message: impl AsRef<str>, hint: impl Into<String>) {
        self.report(
            Severity::Error,
            self.key_span.0..self.key_span.1,
            message.as_ref(),
            hint.into(),
        );
    }

    pub fn key_warn(self, message: impl AsRef<str>, hint: impl Into<String>) {
        self.report(
            Severity::Warning,
            self.key_span.0..self.key_span.1,
            message.as_ref(),
            hint.into(),
        );
    }

    fn report(self, severity: Severity, span: Range<usize>, message: &str, hint: String) {
        self.document.report(severity, span, message, Some(hint).filter(|hint| !hint.is_empty()));
    }

    fn mismatch<T>(self, expected: &str, hint: impl Into<String>) -> Option<T> {
        let found = match self.value.get_ref() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) | DeValue::Float(_) => "a number",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.error(format!("`{}` needs {expected} here, not {found}", self.key), hint);
        None
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn is_list(self) -> bool {
        self.value.get_ref().is_array()
    }

    /// A table's members, whatever their keys.
    pub fn entries(self) -> Vec<Node<'a>> {
        let table = self.value.get_ref().as_table().or_else(|| self.mismatch("a table", ""));
        table.into_iter().flatten().map(|(key, value)| self.child(key, value)).collect()
    }

    pub fn get(self, key: &str) -> Option<Node<'a>> {
        let (key, value) = self.value.get_ref().as_table()?.get_key_value(key)?;
        Some(self.child(key, value))
    }

    fn child(self, key: &'a Spanned<toml::de::DeString>, value: &'a Spanned<DeValue>) -> Node<'a> {
        Node { key: key.get_ref(), key_span: (key.span().start, key.span().end), value, ..self }
    }

    /// Reports a value that is not a table, and each key that is not `known`.
    pub fn expect_keys(self, known: &[&str]) -> Self {
        for entry in self.entries().into_iter().filter(|entry| !known.contains(&entry.key)) {
            entry.key_error(format!("unknown key `{}`", entry.key), suggest(entry.key, known));
        }
        self
    }

    pub fn require(self, key: &str, example: &str) -> Option<Node<'a>> {
        let found = self.get(key);
        if found.is_none() && self.is_table() {
            let message = format!("`{}` needs `{key}`", self.key);
            self.error(message, format!("add `{key} = {example}`"));
        }
        found
    }

    pub fn list(self) -> Vec<Node<'a>> {
        let items = self.value.get_ref().as_array().or_else(|| {
            let written = self.document.text.get(self.value.span()).filter(|_| !self.is_table());
            self.mismatch(
                "a list",
                written.map(|text| format!("write `[{text}]`")).unwrap_or_default(),
            )
        });
        items.into_iter().flatten().map(|value| Node { value, ..self }).collect()
    }

    /// A list, or one value that stands for a list of itself.
    pub fn one_or_more(self) -> Vec<Node<'a>> {
        if self.value.get_ref().is_array() { self.list() } else { vec![self] }
    }

    /// Any string, even an empty one.
    pub fn text(self) -> Option<&'a str> {
        self.value.get_ref().as_str().or_else(|| self.mismatch("a string", ""))
    }

    pub fn string(self) -> Option<&'a str> {
        let text = self.text()?;
        if text.trim().is_empty() {
            self.error(format!("`{}` cannot hold an empty string", self.key), "");
            return None;
        }
        Some(text)
    }

    pub fn strings(self) -> Vec<&'a str> {
        self.list().into_iter().filter_map(Node::string).collect()
    }

    pub fn boolean(self) -> Option<bool> {
        let hint = "write `true` or `false`, with no quotes";
        self.value.get_ref().as_bool().or_else(|| self.mismatch("a boolean", hint))
    }

    pub fn choice<T: Copy>(self, what: &str, choices: &[(&str, T)]) -> Option<T> {
        let word = self.string()?;
        let found = choices.iter().find(|(name, _)| *name == word).map(|(_, choice)| *choice);
        if found.is_none() {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.error(format!("unknown {what} `{word}`"), suggest(word, &names));
        }
        found
    }

    /// A string that `parse` accepts; its error becomes the hint.
    pub fn parsed<T>(self, what: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        parse(self.string()?).map_err(|hint| self.error(format!("invalid {what}"), hint)).ok()
    }

    pub fn duration(self) -> Option<std::time::Duration> {
        self.parsed("duration", |text| {
            let in_days = |_| {
                text.parse::<jiff::Span>()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
            };
            let duration = text.parse::<jiff::SignedDuration>().or_else(in_days);
            let duration = duration.ok().filter(|d| d.is_positive());
            duration.map(|d| d.unsigned_abs()).ok_or_else(|| "write `30s`, `5m` or `2h`".into())
        })
    }

    /// A number of bytes, written as `"64 MiB"`.
    pub fn size(self) -> Option<u64> {
        self.parsed("size", |text| {
            let units = [("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];
            let bytes = units.into_iter().find_map(|(unit, bytes): (_, u64)| {
                text.strip_suffix(unit)?.trim().parse::<u64>().ok()?.checked_mul(bytes)
            });
            bytes
                .filter(|bytes| *bytes > 0)
                .ok_or_else(|| "write `512 KiB`, `64 MiB` or `1 GiB`".into())
        })
    }

    pub fn number(self) -> Option<Number> {
        let text = match self.value.get_ref() {
            DeValue::Integer(integer) => {
                i128::from_str_radix(integer.as_str(), integer.radix()).ok().map(|n| n.to_string())
            }
            DeValue::Float(float) => Some(float.as_str().trim_start_matches('+').to_owned()),
            _ => return self.mismatch("a number", "write it with no quotes"),
        };
        if let Some(Json::Number(number)) = text.and_then(|text| Json::parse(text).ok()) {
            return Some(number);
        }
        self.error("this number is out of range", "");
        None
    }

    pub fn json(self) -> Option<Json> {
        Some(match self.value.get_ref() {
            DeValue::String(text) => Json::String(text.to_string()),
            DeValue::Boolean(value) => Json::Bool(*value),
            DeValue::Integer(_) | DeValue::Float(_) => Json::Number(self.number()?),
            DeValue::Array(_) => {
                Json::Array(self.list().into_iter().filter_map(Node::json).collect())
            }
            DeValue::Table(_) => {
                let mut object = crate::json::Object::default();
                for entry in self.entries() {
                    object.insert(entry.key, entry.json()?);
                }
                object.into()
            }
            DeValue::Datetime(_) => return self.mismatch("a JSON value", "put the date in quotes"),
        })
    }
}

/// The likely word, or else the choice.
pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "the policy declares none".into(),
        None => format!("expected one of: {}", known.join(", ")),
    }
}
