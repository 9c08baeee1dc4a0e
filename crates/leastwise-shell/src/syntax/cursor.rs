//! The parser's position, and tokens. A backslash and newline vanish wherever bash drops them,
//! even inside an operator.

use super::redirect::PendingHeredoc;
use super::{Dialect, Span, SyntaxError};
use crate::limits;

pub(super) type Parse<T> = Result<T, SyntaxError>;

pub(super) struct Parser<'a> {
    text: &'a str,
    pub at: usize,
    dialect: Dialect,
    depth: usize,
    pin: Option<Span>,
    pub heredocs: Vec<PendingHeredoc>,
    /// Inside `$(...)`: whether a heredoc outside it still waits for its body.
    pub substitution: Option<bool>,
}

pub(super) fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, dialect: Dialect, depth: usize, pin: Option<Span>) -> Self {
        Self { text, at: 0, dialect, depth, pin, heredocs: Vec::new(), substitution: None }
    }

    /// A parser for text that was cut out of this one, from `start` to here.
    pub fn inner<'b>(&self, text: &'b str, start: usize) -> Parser<'b> {
        Parser::new(text, self.dialect, self.depth + 1, Some(self.span(start)))
    }

    pub fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at..)? {
                [b'\\', b'\n', ..] => self.at += 2,
                rest => return rest.first().copied(),
            }
        }
    }

    /// The next character exactly as written.
    pub fn raw_char(&mut self) -> Option<char> {
        let next = self.rest().chars().next()?;
        self.at += next.len_utf8();
        Some(next)
    }

    /// The text as written, up to a byte that `stop` accepts. It must accept only ASCII.
    pub fn raw_until(&mut self, stop: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(stop).unwrap_or(rest.len());
        self.at += length;
        rest.get(..length).unwrap_or_default()
    }

    /// `accept` must accept only ASCII.
    pub fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> String {
        let mut taken = String::new();
        while let Some(byte) = self.peek().filter(|&byte| accept(byte)) {
            taken.push(char::from(byte));
            self.at += 1;
        }
        taken
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let start = self.at;
        for byte in token.bytes() {
            if self.peek() != Some(byte) {
                self.at = start;
                return false;
            }
            self.at += 1;
        }
        true
    }

    pub fn sees(&mut self, token: &str) -> bool {
        self.looking(|parser| parser.eat(token))
    }

    /// Answers a question about what comes next, and consumes nothing.
    pub fn looking(&mut self, question: impl FnOnce(&mut Self) -> bool) -> bool {
        self.peek();
        let start = self.at;
        let answer = question(self);
        self.at = start;
        answer
    }

    pub fn sees_process_substitution(&mut self) -> bool {
        self.sees("<(") || self.sees(">(")
    }

    pub fn keyword(&mut self, word: &str) -> bool {
        self.peek();
        let start = self.at;
        if self.eat(word) && self.peek().is_none_or(ends_word) && !self.sees_process_substitution()
        {
            return true;
        }
        self.at = start;
        false
    }

    pub fn expect_keyword(&mut self, word: &str) -> Parse<()> {
        if self.keyword(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    pub fn expect(&mut self, token: &str) -> Parse<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Skips blanks and a comment.
    pub fn skip_blanks(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t')) {
            self.at += 1;
        }
        if self.peek() == Some(b'#') {
            self.raw_until(|byte| byte == b'\n');
        }
    }

    pub fn skip_lines(&mut self) -> Parse<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.heredoc_bodies()?;
            self.skip_blanks();
        }
        Ok(())
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parse<T>) -> Parse<T> {
        if self.depth >= limits::DEPTH {
            let limit = limits::DEPTH;
            return Err(self.refuse(format!("nesting is deeper than {limit} levels; flatten it")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub fn bash_only(&self, construct: &str) -> Parse<()> {
        match self.dialect {
            Dialect::Bash => Ok(()),
            Dialect::Posix => {
                Err(self.refuse(format!("`sh` may read `{construct}` another way; use `bash -c`")))
            }
        }
    }

    pub fn span(&self, start: usize) -> Span {
        self.pin.clone().unwrap_or(start..self.at)
    }

    pub fn refuse(&self, message: impl Into<String>) -> SyntaxError {
        let span = self.pin.clone().unwrap_or(self.at..self.text.len());
        SyntaxError { message: message.into(), span }
    }

    pub fn expected(&self, what: &str) -> SyntaxError {
        let found: String = self.rest().chars().take_while(|&c| c != '\n').take(16).collect();
        self.refuse(match (found.as_str(), self.rest()) {
            (_, "") => format!("syntax error: the command ends where {what} is expected"),
            ("", _) => format!("syntax error: the line ends where {what} is expected"),
            _ => format!("syntax error: expected {what} at `{found}`; quote it if it is text"),
        })
    }
}
