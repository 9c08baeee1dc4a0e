//! `$name` and `${...}`.

use super::Tildes;
use super::fields::Fields;
use crate::argument::Argument;
use crate::eval::{Evaluator, POSITIONAL, Value, World, excerpt};
use crate::pattern::Pattern;
use crate::syntax::{Index, Operation, Parameter, Part, Word};

/// Trimming tries every cut, so it is worked out only for values the size of a path.
const LONGEST_TRIMMED: usize = 512;

impl Evaluator<'_> {
    pub(super) fn add_parameter(
        &mut self,
        parameter: &Parameter,
        quoted: bool,
        fields: &mut Fields,
        world: &mut World,
    ) {
        let source = format!("the value of `${}`", excerpt(&parameter.name));
        let each = parameter.name == "@" || parameter.index == Some(Index::Each);
        self.note_expansion(&parameter.name, world);
        let value = self.parameter_value(parameter, world);
        let value = self.deeper(|this| Some(this.operate(&parameter.operation, value, world)));
        match value.unwrap_or(Value::Unknown) {
            Value::Array(items) if each && fields.splits() => {
                if self.spend(items.iter().map(|item| 1 + item.text.len() / 2).sum()) {
                    fields.add_each(&items, quoted, &source);
                }
            }
            // Even in quotes, it is any number of words.
            // Digits or nothing: as a word of its own it could vanish, so it counts only in quotes.
            Value::Unknown
                if quoted
                    && parameter.name == "PIPESTATUS"
                    && !each
                    && matches!(parameter.operation, Operation::Value)
                    && world.get("PIPESTATUS").is_none() =>
            {
                self.add_value(&Value::Number, quoted, &source, fields);
            }
            Value::Unknown if each => fields.add_unknown(&source, false),
            value => self.add_value(&value, quoted, &source, fields),
        }
    }

    fn parameter_value(&self, parameter: &Parameter, world: &World) -> Value {
        let position = parameter.name.parse::<usize>().ok().filter(|&position| position > 0);
        let (name, index) = match (parameter.name.as_str(), position) {
            (_, Some(position)) => (POSITIONAL, Index::At(position - 1)),
            ("@", _) => (POSITIONAL, Index::Each),
            ("*", _) => (POSITIONAL, Index::Joined),
            (name, _) => (name, parameter.index.unwrap_or(Index::At(0))),
        };
        match (self.lookup(name, world), index) {
            (Value::Array(items), Index::At(at))
                if items.iter().take(at + 1).all(Argument::is_single) =>
            {
                items.get(at).cloned().map_or(Value::Unknown, Value::of)
            }
            (Value::Array(items), Index::Each) => Value::Array(items),
            (Value::Array(_), _) => Value::Unknown,
            (value, Index::At(0)) if parameter.index.is_none() => value,
            _ => Value::Unknown,
        }
    }

    fn operate(&mut self, operation: &Operation, mut value: Value, world: &mut World) -> Value {
        if matches!(operation, Operation::Trim { .. } | Operation::Replace { .. })
            && matches!(&value, Value::Text(text) if self.history.is_stand_in(text))
        {
            value = Value::Unknown;
        }
        let text = match &value {
            Value::Text(text) if text.len() <= LONGEST_TRIMMED && text.is_ascii() => {
                Some(text.clone())
            }
            _ => None,
        };
        let known = |text: Option<String>| text.map_or(Value::Unknown, |t| Value::Text(t.into()));
        match operation {
            Operation::Value => value,
            Operation::Length => Value::Number,
            Operation::Require(word) => {
                self.expand_single(word, world);
                if text.is_some_and(|text| text.is_empty()) { Value::Unknown } else { value }
            }
            Operation::Other(word) => {
                self.expand_single(word, world);
                Value::Unknown
            }
            Operation::Default { word, if_empty } => {
                self.expand_single(word, world);
                match (&value, word.as_slice()) {
                    (Value::Text(text), _) if !(text.is_empty() && *if_empty) => value,
                    (Value::Text(_), [Part::Bare(text)]) if !text.contains('~') => {
                        known(Some(text.clone()))
                    }
                    _ => Value::Unknown,
                }
            }
            Operation::Trim { pattern, from_end, longest } => {
                let pattern = self.pattern(pattern, world);
                let whole = if let Value::Text(text) = &value { Some(text.clone()) } else { None };
                let whole = whole.filter(|text| {
                    text.len() <= LONGEST_TRIMMED && self.spend(text.len() * text.len() / 8)
                });
                known(whole.zip(pattern).and_then(|(text, p)| trim(&text, &p, *from_end, *longest)))
            }
            Operation::Replace { pattern, with, all } => {
                let from = self.pattern(pattern, world).and_then(|pattern| pattern.literal());
                let from = from.filter(|from| !from.is_empty() && !from.starts_with(['#', '%']));
                let with = self.expand_single(with, world);
                // From bash 5.2 on, `&` stands for the match.
                let with = with
                    .value()
                    .filter(|with| with.len() <= LONGEST_TRIMMED && !with.contains(['&', '\\']));
                let count = if *all { usize::MAX } else { 1 };
                known(
                    text.zip(from)
                        .zip(with)
                        .map(|((text, from), with)| text.replacen(&from, with, count)),
                )
            }
        }
    }

    fn pattern(&mut self, word: &Word, world: &mut World) -> Option<Pattern> {
        let field = self.unsplit(word, Tildes::Start, world);
        let text = field.argument.value().filter(|text| !self.history.is_stand_in(text));
        text.filter(|text| text.len() <= 64).map(|_| Pattern::new(&field.pattern))
    }
}

/// `None` if the answer depends on the locale.
fn trim(text: &str, pattern: &Pattern, from_end: bool, longest: bool) -> Option<String> {
    let mut cuts: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    if from_end != longest {
        cuts.reverse();
    }
    for (start, end) in cuts.into_iter().map(|cut| text.split_at(cut)) {
        let (removed, kept) = if from_end { (end, start) } else { (start, end) };
        match (pattern.matches(removed), pattern.could_match(removed)) {
            (true, _) => return Some(kept.to_owned()),
            (false, true) => return None,
            (false, false) => {}
        }
    }
    Some(text.to_owned())
}
