//! What follows a `$`.

use super::cursor::{Parse, Parser};
use super::word::push_text;
use super::{Index, Operation, Parameter, Part, Word, bare, is_name_byte};

const EXPANSION: &str =
    "this form of `${...}` can run commands or assign; use `$name` or write the value out";

impl Parser<'_> {
    pub fn dollar(&mut self, word: &mut Word, quoted: bool) -> Parse<()> {
        let part = if self.eat("((") {
            Part::Arithmetic(self.arithmetic()?)
        } else if self.eat("(") {
            Part::Command { list: self.substitution_body()?, quoted }
        } else if self.eat("{") {
            self.nested(|parser| parser.braced(quoted))?
        } else if self.sees("[") {
            return Err(self.refuse("`$[...]` is not supported; use `$((...))`"));
        } else if let Some(name) = self.parameter_name(false) {
            let operation = Operation::Value;
            let parameter = Box::new(Parameter { name, braced: false, index: None, operation });
            Part::Parameter { parameter, quoted }
        } else {
            push_text(word, "$", quoted);
            return Ok(());
        };
        word.push(part);
        Ok(())
    }

    fn parameter_name(&mut self, braced: bool) -> Option<String> {
        match self.peek()? {
            b'0'..=b'9' if braced => Some(self.take_while(|byte| byte.is_ascii_digit())),
            b'0'..=b'9' | b'?' | b'$' | b'!' | b'#' | b'@' | b'*' | b'-' => {
                self.raw_char().map(String::from)
            }
            byte if is_name_byte(byte) => Some(self.take_while(is_name_byte)),
            _ => None,
        }
    }

    fn braced(&mut self, quoted: bool) -> Parse<Part> {
        let measures = !self.sees("#}") && self.eat("#");
        // A `$` here could start a substitution that hides the closing brace.
        let name =
            if self.sees("$") && !self.sees("$}") { None } else { self.parameter_name(true) };
        let index = self.index();
        let operation = match (&name, measures) {
            (None, _) => None,
            (Some(_), true) => self.sees("}").then_some(Operation::Length),
            (Some(name), false) if name == "!" && !self.sees("}") => None,
            (Some(_), false) => self.operation(quoted)?,
        };
        let part = match (name, operation) {
            (Some(name), Some(operation)) => {
                let parameter = Box::new(Parameter { name, braced: true, index, operation });
                Part::Parameter { parameter, quoted }
            }
            _ => Part::Unsupported(EXPANSION, self.operand(quoted, b'}')?),
        };
        self.expect("}")?;
        Ok(part)
    }

    fn index(&mut self) -> Option<Index> {
        if self.eat("[@]") {
            return Some(Index::Each);
        }
        if self.eat("[*]") {
            return Some(Index::Joined);
        }
        let start = self.at;
        if self.eat("[") {
            let digits = self.take_while(|byte| byte.is_ascii_digit());
            let decimal = digits == "0" || !digits.starts_with('0');
            if let (Ok(index), true) = (digits.parse(), decimal && self.eat("]")) {
                return Some(Index::At(index));
            }
        }
        self.at = start;
        None
    }

    fn operation(&mut self, quoted: bool) -> Parse<Option<Operation>> {
        const OPERATORS: [&str; 14] =
            [":-", "-", ":?", "?", ":+", "+", "##", "#", "%%", "%", "//", "/", "^", ","];
        if self.sees("}") {
            return Ok(Some(Operation::Value));
        }
        let Some(operator) = OPERATORS.into_iter().find(|operator| self.eat(operator)) else {
            // Offsets are arithmetic, so only plain numbers are safe.
            let offsets = self.take_while(|byte| b"0123456789: -".contains(&byte));
            let plain = offsets.starts_with(':') && self.sees("}");
            return Ok(plain.then(|| Operation::Other(Vec::new())));
        };
        let (doubled, replaces) = (operator.len() == 2, operator.starts_with('/'));
        let mut word = self.operand(quoted, if replaces { b'/' } else { b'}' })?;
        Ok(Some(match operator {
            ":-" | "-" => Operation::Default { word, if_empty: doubled },
            ":?" | "?" => Operation::Require(word),
            "#" | "##" | "%" | "%%" => Operation::Trim {
                pattern: word,
                from_end: operator.contains('%'),
                longest: doubled,
            },
            "/" | "//" => {
                self.eat("/");
                let mut with = self.operand(quoted, b'}')?;
                if word.is_empty() || bare(&word).is_some_and(|text| text.starts_with(['#', '%'])) {
                    word.append(&mut with);
                    Operation::Other(word)
                } else {
                    Operation::Replace { pattern: word, with, all: doubled }
                }
            }
            _ => Operation::Other(word),
        }))
    }

    /// The word inside `${...}`, up to `end` or the closing brace.
    fn operand(&mut self, quoted: bool, end: u8) -> Parse<Word> {
        let mut word = Vec::new();
        while let Some(byte) = self.peek().filter(|&byte| byte != end && byte != b'}') {
            // What these mean here depends on the operator and on bash's version.
            let unclear = quoted && (b"'`".contains(&byte) || self.sees("$'") || self.sees("$\""));
            if unclear || self.sees_process_substitution() {
                return Err(self.refuse("quoting inside `${...}` is unclear; use a variable"));
            }
            if matches!(byte, b'<' | b'>') {
                self.at += 1;
                push_text(&mut word, if byte == b'<' { "<" } else { ">" }, false);
            } else {
                self.unquoted_piece(&mut word, |byte| byte == end || b"}<>".contains(&byte))?;
            }
        }
        Ok(word)
    }

    /// The expression after `((`, and the closing brackets.
    pub fn arithmetic(&mut self) -> Parse<Word> {
        self.nested(|parser| {
            let mut word = Vec::new();
            let mut open = 0_usize;
            loop {
                match parser.peek() {
                    Some(b')') if open == 0 && parser.eat("))") => return Ok(word),
                    Some(b')') if open == 0 => {
                        return Err(parser.refuse("`((` starts arithmetic; write `( (` for groups"));
                    }
                    Some(bracket @ (b'(' | b')')) => {
                        parser.at += 1;
                        open = if bracket == b'(' { open + 1 } else { open - 1 };
                        push_text(&mut word, if bracket == b'(' { "(" } else { ")" }, false);
                    }
                    None | Some(b'\'' | b'\\') => return Err(parser.expected("`))`")),
                    Some(b'$') if parser.eat("$") => parser.dollar(&mut word, true)?,
                    Some(_) => parser.unquoted_piece(&mut word, |byte| b"()".contains(&byte))?,
                }
            }
        })
    }
}
