//! Turns words into arguments: braces, tilde, parameters, substitutions, splitting and globs.

mod arithmetic;
mod braces;
mod fields;
mod glob;
mod parameter;

use fields::Fields;

use crate::argument::Argument;
use crate::eval::{Evaluator, Stream, Value, World};
use crate::syntax::{self, Part, Word, is_name};

/// What a process substitution expands to.
pub const PROCESS_PATH: &str = "/dev/fd/63";

/// A word after its braces are expanded.
#[derive(Clone)]
enum Piece<'w> {
    Bare(std::borrow::Cow<'w, str>),
    Other(&'w Part),
}

fn pieces(word: &[Part]) -> Vec<Piece<'_>> {
    let text = |part| syntax::bare(std::slice::from_ref(part));
    word.iter()
        .map(|part| text(part).map_or(Piece::Other(part), |text| Piece::Bare(text.into())))
        .collect()
}

/// zsh expands `=program` to a path, and `$=name` and `$~name` to a variable's words.
fn is_for_zsh(word: &[Part]) -> bool {
    let starts_name = |text: &str| text.starts_with(|c: char| c.is_ascii_alphabetic());
    let has_flag = |text: &str| {
        text.split('$')
            .skip(1)
            .any(|rest| rest.strip_prefix(['=', '~', '^']).is_some_and(starts_name))
    };
    matches!(word.first(), Some(Part::Bare(text)) if text.strip_prefix('=').is_some_and(starts_name))
        || word.iter().any(|part| matches!(part, Part::Bare(text) if has_flag(text)))
}

/// Where a `~` stands for a home folder, besides the start of the word.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Tildes {
    /// After each `=` or `:` if the word looks like an assignment.
    Word,
    /// After each `:`.
    Value,
    /// Nowhere else.
    Start,
}

impl Evaluator<'_> {
    pub fn expand_words(&mut self, words: &[Word], world: &mut World) -> Vec<Argument> {
        let mut arguments = Vec::with_capacity(words.len());
        for word in words {
            if is_for_zsh(word) {
                self.undetermined(
                    "zsh expands `=name` and `$=name`, and bash does not; quote the word",
                );
            }
            match word.as_slice() {
                [Part::Quoted(text)] => arguments.push(Argument::known(text)),
                [Part::Bare(text)] if !text.contains(['*', '?', '[', '{', '~']) => {
                    arguments.push(Argument::known(text));
                }
                _ => self.expand_word(word, world, &mut arguments),
            }
        }
        self.spend(arguments.iter().map(|argument| argument.text.len() / 16).sum());
        arguments
    }

    fn expand_word(&mut self, word: &Word, world: &mut World, arguments: &mut Vec<Argument>) {
        let plain = pieces(word);
        let (variants, tildes) = match self.expand_braces(&plain) {
            Ok(Some(variants)) => (variants, Tildes::Start),
            Ok(None) => (vec![plain], Tildes::Word),
            Err(reason) => {
                self.undetermined(reason);
                self.expand_single(word, world);
                return arguments.push(Argument::unknown("a brace expansion", true));
            }
        };
        for variant in variants {
            let mut fields = Fields::new(true, world.get("IFS").is_none());
            self.add_pieces(&variant, tildes, &mut fields, world);
            for field in fields.finish() {
                self.glob(field, world, arguments);
            }
        }
    }

    /// Sets whether the words that `expand` meets are only compared or computed with.
    pub fn comparing<T>(&mut self, compares: bool, expand: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.compares, compares);
        let result = expand(self);
        self.compares = outer;
        result
    }

    /// Expands a word where bash neither splits it nor matches it against files.
    pub fn expand_single(&mut self, word: &[Part], world: &mut World) -> Argument {
        self.unsplit(word, Tildes::Word, world).argument
    }

    pub fn expand_assigned(&mut self, word: &Word, world: &mut World) -> Value {
        match word.as_slice() {
            [Part::Command { list, .. }] => {
                let output = self.substitution(list, world);
                self.captured(&output)
            }
            _ => Value::of(self.unsplit(word, Tildes::Value, world).argument),
        }
    }

    fn unsplit(&mut self, word: &[Part], tildes: Tildes, world: &mut World) -> fields::Field {
        let mut fields = Fields::new(false, world.get("IFS").is_none());
        self.add_pieces(&pieces(word), tildes, &mut fields, world);
        fields.finish().pop().unwrap_or_default()
    }

    fn add_pieces(
        &mut self,
        pieces: &[Piece],
        mut tildes: Tildes,
        fields: &mut Fields,
        world: &mut World,
    ) {
        for (at, piece) in pieces.iter().enumerate() {
            if !self.spend(0) {
                return fields.add_unknown("a long word", false);
            }
            match piece {
                Piece::Bare(text) => {
                    let mut rest: &str = text;
                    if at == 0 && tildes == Tildes::Word {
                        let name = text
                            .split_once('=')
                            .filter(|(name, _)| is_name(name.trim_end_matches('+')));
                        tildes = if name.is_some() { Tildes::Value } else { Tildes::Start };
                        if let Some((name, value)) = name {
                            fields.add_bare(name);
                            fields.add_bare("=");
                            rest = value;
                        }
                    }
                    self.add_bare(rest, at == 0, at + 1 == pieces.len(), tildes, fields, world);
                }
                Piece::Other(part) => self.add_part(part, fields, world),
            }
        }
    }

    fn add_bare(
        &mut self,
        text: &str,
        is_first: bool,
        is_last: bool,
        tildes: Tildes,
        fields: &mut Fields,
        world: &World,
    ) {
        let segments = text.split_inclusive(|c| c == ':' && tildes == Tildes::Value);
        for (at, segment) in segments.enumerate() {
            let end = segment.find(['/', ':']);
            let (prefix, rest) = segment.split_at(end.unwrap_or(segment.len()));
            // Quotes or an expansion before the first `/` make it plain text.
            if !prefix.starts_with('~') || (at == 0 && !is_first) || (end.is_none() && !is_last) {
                fields.add_bare(segment);
                continue;
            }
            let home = match prefix {
                // In `~:...` too, later quotes make it plain text, but a later expansion does not.
                _ if !is_last && tildes != Tildes::Value && !rest.contains('/') => Value::Unknown,
                "~" => self.lookup("HOME", world),
                "~+" => self.lookup("PWD", world),
                _ => Value::Unknown,
            };
            match home {
                Value::Text(home) => fields.add_quoted(&home),
                _ => fields.add_unknown(&format!("`{}`", crate::eval::excerpt(prefix)), true),
            }
            fields.add_bare(rest);
        }
    }

    fn add_part(&mut self, part: &Part, fields: &mut Fields, world: &mut World) {
        match part {
            Part::Bare(text) => fields.add_bare(text),
            Part::Quoted(text) => {
                self.spend(text.len() / 16);
                fields.add_quoted(text);
            }
            Part::Parameter { parameter, quoted } => {
                self.add_parameter(parameter, *quoted, fields, world)
            }
            Part::Command { list, quoted } => {
                let output = self.substitution(list, world);
                let value = if *quoted && matches!(output, Stream::Names(_)) {
                    Value::Unknown
                } else {
                    self.captured(&output)
                };
                self.add_value(&value, *quoted, "the output of `$(...)`", fields);
            }
            Part::Process(list) => {
                self.in_background(|this| this.substitution(list, world));
                fields.add_quoted(PROCESS_PATH);
            }
            Part::Arithmetic(word) => {
                let value = self.deeper(|this| this.arithmetic(word, world));
                let value =
                    value.map_or(Value::Number, |number| Value::Text(number.to_string().into()));
                self.add_value(&value, false, "`$((...))`", fields);
            }
            Part::Unsupported(reason, inner) => {
                self.undetermined(*reason);
                self.deeper(|this| drop(this.expand_single(inner, world)));
                fields.add_unknown("this word", false);
            }
        }
    }

    fn add_value(&mut self, value: &Value, quoted: bool, source: &str, fields: &mut Fields) {
        let size = match value {
            Value::Text(text) => text.len() / if quoted { 16 } else { 2 },
            Value::Array(items) | Value::Lines(items) => {
                items.iter().map(|i| 1 + i.text.len() / 16).sum()
            }
            Value::Partial(partial) => partial.text.len() / 16,
            Value::Number | Value::Count | Value::Unknown => 0,
        };
        let value = if self.compares && *value == Value::Count { &Value::Number } else { value };
        fields.add_value(if self.spend(size) { value } else { &Value::Unknown }, quoted, source);
    }

    /// The value of a substitution that printed `output`.
    fn captured(&mut self, output: &Stream) -> Value {
        match output {
            Stream::Text(text) if !text.contains('\0') => {
                Value::Text(text.trim_end_matches('\n').into())
            }
            Stream::Number => Value::Number,
            Stream::Count => Value::Count,
            Stream::Names(_) => {
                self.records(output, '\n').map_or(Value::Unknown, |n| Value::Lines(n.into()))
            }
            _ => Value::Unknown,
        }
    }
}
