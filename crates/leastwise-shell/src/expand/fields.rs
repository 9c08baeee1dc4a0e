//! Builds the fields of one word, splitting unquoted values at blanks.

use crate::argument::{Argument, Certainty};
use crate::eval::Value;
use crate::pattern::{has_wildcard, push_literal};

pub struct Field {
    pub argument: Argument,
    /// The same text, with what was quoted escaped.
    pub pattern: String,
    pub has_wildcard: bool,
}

impl Default for Field {
    fn default() -> Self {
        Self { argument: Argument::known(""), pattern: String::new(), has_wildcard: false }
    }
}

pub struct Fields {
    done: Vec<Field>,
    current: Option<Field>,
    splits: bool,
    /// `IFS` is as bash starts with it.
    plain_separators: bool,
    /// The word so far is a run of `Maybe` fields, to which nothing can be joined.
    is_run: bool,
}

impl Fields {
    pub fn new(splits: bool, plain_separators: bool) -> Self {
        Self { done: Vec::new(), current: None, splits, plain_separators, is_run: false }
    }

    pub fn finish(mut self) -> Vec<Field> {
        self.end_field();
        self.done
    }

    pub fn splits(&self) -> bool {
        self.splits
    }

    fn end_field(&mut self) {
        self.done.extend(self.current.take());
    }

    fn field(&mut self) -> &mut Field {
        if std::mem::take(&mut self.is_run) {
            self.add_unknown("a list of names joined to other text", false);
        }
        let field = self.current.get_or_insert_default();
        if matches!(field.argument.certainty, Certainty::Beneath(_)) {
            field.argument = Argument::unknown("a found path joined to other text", false);
        }
        field
    }

    fn add_text(&mut self, text: &str, quoted: bool) {
        let field = self.field();
        field.has_wildcard |= !quoted && has_wildcard(text);
        if matches!(field.argument.certainty, Certainty::Unknown { .. }) {
            return;
        }
        field.argument.text.push_str(text);
        if quoted { push_literal(&mut field.pattern, text) } else { field.pattern.push_str(text) }
    }

    pub fn add_bare(&mut self, text: &str) {
        self.add_text(text, false);
    }

    pub fn add_quoted(&mut self, text: &str) {
        self.add_text(text, true);
    }

    pub fn add_unknown(&mut self, source: &str, quoted: bool) {
        let splits = self.splits && !quoted;
        let argument = &mut self.field().argument;
        match &mut argument.certainty {
            Certainty::Unknown { splits: already, .. } => *already |= splits,
            known => {
                if *known == Certainty::Numbered {
                    argument.text.truncate(argument.text.find('0').unwrap_or_default());
                }
                *known = Certainty::Unknown { splits, source: source.into() };
            }
        }
    }

    pub fn add_value(&mut self, value: &Value, quoted: bool, source: &str) {
        let splits = self.splits && !quoted;
        match value {
            _ if splits && !self.plain_separators => self.add_unknown("splitting by `IFS`", false),
            Value::Text(text) if splits => self.add_split(text),
            Value::Text(text) => self.add_text(text, quoted),
            Value::Number => self.add_numbered("0"),
            Value::Partial(partial) if !splits => self.add_partial(partial, source),
            Value::Lines(lines) if splits && self.current.is_none() => {
                for line in lines.iter() {
                    let first = self.done.len();
                    self.add_split(&line.text);
                    self.end_field();
                    let fields = self.done.iter_mut().skip(first);
                    fields.for_each(|field| field.argument.certainty = Certainty::Maybe);
                }
                self.is_run = true;
            }
            _ => self.add_unknown(source, quoted),
        }
    }

    /// `"$@"` and `"${array[@]}"`.
    pub fn add_each(&mut self, items: &[Argument], quoted: bool, source: &str) {
        let is_run = !items.iter().all(Argument::is_single);
        if is_run && (self.current.is_some() || !quoted) {
            return self.add_unknown(source, false);
        }
        if is_run {
            self.done.extend(
                items.iter().map(|item| Field { argument: item.clone(), ..Field::default() }),
            );
            self.is_run = true;
            return;
        }
        for (at, item) in items.iter().enumerate() {
            if at > 0 {
                self.end_field();
            }
            self.add_value(&Value::of(item.clone()), quoted, source);
        }
    }

    fn add_partial(&mut self, partial: &Argument, source: &str) {
        match partial.certainty {
            Certainty::Numbered => self.add_numbered(&partial.text),
            Certainty::Beneath(_) if self.current.is_none() => {
                self.field().argument = partial.clone()
            }
            _ => {
                self.add_quoted(&partial.text);
                self.add_unknown(source, true);
            }
        }
    }

    fn add_numbered(&mut self, text: &str) {
        self.add_quoted(text);
        let certainty = &mut self.field().argument.certainty;
        if *certainty == Certainty::Known {
            *certainty = Certainty::Numbered;
        }
    }

    fn add_split(&mut self, text: &str) {
        // Versions of bash disagree on whether such a backslash escapes.
        if text.contains('\\') && has_wildcard(text) {
            return self.add_unknown("an unquoted value with `\\` and a wildcard", false);
        }
        for (at, piece) in text.split([' ', '\t', '\n']).enumerate() {
            if at > 0 {
                self.end_field();
            }
            if !piece.is_empty() {
                self.add_text(piece, false);
            }
        }
    }
}
