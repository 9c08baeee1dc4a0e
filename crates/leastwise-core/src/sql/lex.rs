//! Splits SQL into tokens by the server's rules.
//!
//! sqlparser's own lexer ends some strings and comments elsewhere than the servers do, which
//! would hide text that runs.

use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::Dialect::{self, Mysql, Postgres, Sqlite};
use super::limits;
use crate::text::quote;

pub struct Lexed {
    /// The statements before any error. None is empty or holds a semicolon.
    pub statements: Vec<Vec<TokenWithSpan>>,
    /// What stopped the lexer, as a noun phrase.
    pub error: Option<String>,
}

/// An error is the reason to refuse the query.
pub fn split(query: &str, dialect: Dialect) -> Result<Lexed, String> {
    if query.contains('\0') {
        return Err("the SQL holds a NUL character; remove it".to_owned());
    }
    let query = query.strip_prefix('\u{feff}').unwrap_or(query);
    // The quotes inside which a backslash escapes: by default, and under other server settings.
    let (usual, others): (&str, &[&str]) = match dialect {
        Postgres => ("", &["'"]),
        Mysql => ("'\"", &["'", ""]),
        Sqlite => ("", &[]),
    };
    let lexed = Lexer::new(query, dialect, usual).run()?;
    for escaping in others.iter().filter(|_| query.contains('\\')) {
        let other = Lexer::new(query, dialect, escaping).run()?;
        // A statement with an open string runs nothing, so only whole statements must agree.
        let agree = other.statements.iter().enumerate().all(|(index, theirs)| {
            lexed.statements.get(index).is_some_and(|ours| spans(ours).eq(spans(theirs)))
        });
        if !agree
            || other.error.is_some_and(|error| error != UNCLOSED_QUOTE) && lexed.error.is_none()
        {
            return Err(
                "where a string ends in this SQL depends on server settings, because of a \
                        backslash before a quote; write a quote inside a string by doubling it"
                    .to_owned(),
            );
        }
    }
    Ok(lexed)
}

fn spans(tokens: &[TokenWithSpan]) -> impl Iterator<Item = Span> {
    tokens.iter().map(|token| token.span)
}

const UNCLOSED_QUOTE: &str = "a quote that is never closed";
const SPACE: [char; 6] = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];
const POSTGRES_OPERATOR: &str = "+-*/<>=~!@#%^&|`?";
/// Longest first.
const FIXED_OPERATORS: [&str; 24] = [
    "<=>", "->>", "->", "<=", ">=", "<>", "!=", "==", "<<", ">>", "||", "&&", "+", "-", "*", "/",
    "%", "<", ">", "=", "~", "&", "|", "^",
];

enum Stop {
    Refused(String),
    Malformed(String),
}

struct Lexer<'a> {
    rest: &'a str,
    at: Location,
    dialect: Dialect,
    escaping: &'a str,
    /// The last character taken was part of a name, or the dot straight after one.
    in_name: bool,
}

impl<'a> Lexer<'a> {
    fn new(query: &'a str, dialect: Dialect, escaping: &'a str) -> Self {
        Self { rest: query, at: Location::new(1, 1), dialect, escaping, in_name: false }
    }

    fn run(mut self) -> Result<Lexed, String> {
        let (mut statements, mut tokens, mut count) = (Vec::new(), Vec::new(), 0);
        loop {
            let token = match self.next() {
                Ok(token) => token,
                Err(Stop::Refused(reason)) => return Err(reason),
                Err(Stop::Malformed(error)) => return Ok(Lexed { statements, error: Some(error) }),
            };
            count += usize::from(token.token != Token::EOF);
            limits::check_tokens(count)?;
            if !matches!(token.token, Token::SemiColon | Token::EOF) {
                tokens.push(token);
                continue;
            }
            if !tokens.is_empty() {
                statements.push(std::mem::take(&mut tokens));
            }
            if token.token == Token::EOF {
                return Ok(Lexed { statements, error: None });
            }
        }
    }

    fn next(&mut self) -> Result<TokenWithSpan, Stop> {
        while self.space()? {
            self.in_name = false;
        }
        let start = self.at;
        let token = self.token()?;
        self.in_name = matches!(token, Token::Word(_)) || self.in_name && token == Token::Period;
        Ok(TokenWithSpan::new(token, Span::new(start, self.at)))
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        for character in taken.chars() {
            self.at = match character {
                '\n' => Location::new(self.at.line + 1, 1),
                _ => Location::new(self.at.line, self.at.column + 1),
            };
        }
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|character| !keep(character)).unwrap_or(self.rest.len()))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found =
            self.rest.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        if found {
            self.take(prefix.len());
        }
        found
    }

    fn unexpected(&self) -> Stop {
        let text: String = self.rest.chars().take(12).collect();
        Stop::Malformed(format!("unexpected text at {} on line {}", quote(&text), self.at.line))
    }

    /// Skips one run of white space or one comment.
    fn space(&mut self) -> Result<bool, Stop> {
        let dashes = self.rest.strip_prefix("--").is_some_and(|after| {
            self.dialect != Mysql || !after.starts_with(|c: char| c != ' ' && !c.is_ascii_control())
        });
        if dashes || self.dialect == Mysql && self.rest.starts_with('#') {
            let ends_at_return = self.dialect == Postgres;
            let comment = self.take_while(|c| c != '\n' && !(c == '\r' && ends_at_return));
            if comment.trim_end().contains('\r') {
                let reason = "an SQL comment holds a carriage return, which only some programs \
                              take as its end; end lines with a line feed";
                return Err(Stop::Refused(reason.to_owned()));
            }
        } else if self.eat("/*") {
            self.block_comment()?;
        } else if !(self.dialect == Sqlite && self.eat("\u{feff}")) {
            return Ok(!self.take_while(|c| SPACE.contains(&c)).is_empty());
        }
        Ok(true)
    }

    fn block_comment(&mut self) -> Result<(), Stop> {
        let body = self.rest;
        if self.dialect == Mysql && ["!", "M!", "T!"].iter().any(|mark| self.eat(mark)) {
            let reason = "MySQL runs the text of a /*! comment; write it as plain SQL";
            return Err(Stop::Refused(reason.to_owned()));
        }
        let mut depth = 1;
        while depth > 0 {
            self.take_while(|c| c != '*' && c != '/');
            if self.eat("*/") {
                depth -= 1;
            } else if self.dialect == Postgres && self.eat("/*") {
                depth += 1;
            } else if self.take(1).is_empty() {
                return match self.dialect {
                    Sqlite => Ok(()),
                    _ => Err(Stop::Malformed("a comment that is never closed".to_owned())),
                };
            }
        }
        // MySQL lexes a hint, so quotes could carry it past this end.
        if self.dialect == Mysql && body.starts_with('+') {
            let hint = body.split_at(body.len() - self.rest.len()).0.to_ascii_lowercase();
            if hint.contains(['\'', '"', '`']) || hint.contains("set_var") {
                let reason = "an optimizer hint holds quotes or changes a setting; remove the hint";
                return Err(Stop::Refused(reason.to_owned()));
            }
        }
        Ok(())
    }

    fn token(&mut self) -> Result<Token, Stop> {
        let mut ahead = self.rest.chars();
        let Some(first) = ahead.next() else { return Ok(Token::EOF) };
        let digit_follows = ahead.next().is_some_and(|c| c.is_ascii_digit());
        match (first, self.dialect) {
            ('\'', _) => self.string(self.escaping.contains('\'')),
            ('"', Mysql) => {
                self.quoted('"', self.escaping.contains('"')).map(Token::DoubleQuotedString)
            }
            ('"', _) | ('`', Mysql | Sqlite) => {
                Ok(Token::make_word(&self.quoted(first, false)?, Some(first)))
            }
            ('[', Sqlite) => {
                let end = self.rest.find(']').ok_or_else(unclosed)?;
                self.take(1);
                let name = self.take(end - 1);
                self.take(1);
                Ok(Token::make_word(name, Some('[')))
            }
            ('0'..='9', Mysql) if self.in_name => Ok(self.word()),
            ('0'..='9', _) => self.number(),
            ('.', _) if digit_follows && !(self.in_name && self.dialect == Mysql) => self.number(),
            ('$', Postgres) if !digit_follows => self.dollar_quoted(),
            ('$', Postgres | Sqlite) | ('?', Mysql | Sqlite) | (':' | '@', Sqlite) => {
                self.parameter()
            }
            ('@', Mysql) => {
                let marks = self.take_while(|c| c == '@');
                let name = self.take_while(|c| is_name_part(c) || c == '.');
                Ok(Token::make_word(&format!("{marks}{name}"), None))
            }
            _ if is_name_start(first) => self.word_or_prefixed_string(),
            _ => self.punctuation(),
        }
    }

    fn word(&mut self) -> Token {
        Token::make_word(self.take_while(is_name_part), None)
    }

    fn word_or_prefixed_string(&mut self) -> Result<Token, Stop> {
        if self.dialect == Postgres && self.eat("u&\"") {
            let reason = "a U&\"…\" name hides its spelling; write the name itself";
            return Err(Stop::Refused(reason.to_owned()));
        }
        let prefix = self.rest.bytes().take(3).position(|byte| byte == b'\'');
        let prefix = prefix.and_then(|end| self.rest.get(..end)).unwrap_or_default();
        let escapes = match (prefix.to_ascii_lowercase().as_str(), self.dialect) {
            // In `t.x'a'`, MySQL takes `x` as a column.
            (_, Mysql) if self.in_name => return Ok(self.word()),
            ("e", Postgres) => true,
            ("n", Postgres | Mysql) => self.escaping.contains('\''),
            ("x", _) | ("b", Postgres | Mysql) | ("u&", Postgres) => false,
            _ => return Ok(self.word()),
        };
        self.take(prefix.len());
        self.string(escapes)
    }

    fn string(&mut self, escapes: bool) -> Result<Token, Stop> {
        let mut text = self.quoted('\'', escapes)?;
        while self.dialect == Postgres && self.continues_string()? {
            text += &self.quoted('\'', escapes)?;
        }
        Ok(Token::SingleQuotedString(text))
    }

    /// PostgreSQL joins strings across a line break, and the second keeps the first's `E`.
    fn continues_string(&mut self) -> Result<bool, Stop> {
        let (before, at) = (self.rest, self.at);
        while !self.rest.starts_with("/*") && self.space()? {}
        let gap = before.split_at(before.len() - self.rest.len()).0;
        let continues = self.rest.starts_with('\'') && gap.contains(['\n', '\r']);
        if !continues {
            (self.rest, self.at) = (before, at);
        }
        Ok(continues)
    }

    /// The text between `mark`s, where a doubled mark stands for one. Escapes stay as written.
    fn quoted(&mut self, mark: char, escapes: bool) -> Result<String, Stop> {
        self.take(1);
        let mut text = String::new();
        loop {
            text += self.take_while(|c| c != mark && !(escapes && c == '\\'));
            match self.take(1) {
                "" => return Err(unclosed()),
                "\\" => text.push('\\'),
                _ if !self.rest.starts_with(mark) => return Ok(text),
                _ => {}
            }
            text += self.take(self.rest.chars().next().map_or(0, char::len_utf8));
        }
    }

    fn dollar_quoted(&mut self) -> Result<Token, Stop> {
        let after = self.rest.split_at(1).1;
        let tag = after.find(|c| c == '$' || !is_name_part(c)).unwrap_or(after.len());
        if !after.split_at(tag).1.starts_with('$') {
            return Err(self.unexpected());
        }
        let delimiter = self.take(tag + 2);
        let text = self.take(self.rest.find(delimiter).ok_or_else(unclosed)?);
        self.take(delimiter.len());
        Ok(Token::SingleQuotedString(text.to_owned()))
    }

    fn parameter(&mut self) -> Result<Token, Stop> {
        let mark = self.take(1);
        let named = self.dialect == Sqlite && mark != "?";
        let name = self.take_while(|c| c.is_ascii_digit() || named && is_name_part(c));
        // SQLite's `$name(…)` swallows anything up to the bracket, quotes included.
        if self.rest.starts_with(is_name_part) || named && self.rest.starts_with(['(', ':']) {
            return Err(self.unexpected());
        }
        Ok(Token::Placeholder(format!("{mark}{name}")))
    }

    fn number(&mut self) -> Result<Token, Stop> {
        let (start, at) = (self.rest, self.at);
        let separators = self.dialect != Mysql;
        let digit = |c: char| c.is_ascii_digit() || c == '_' && separators;
        let mut whole = true;
        if self.eat("0x") || self.eat("0b") {
            self.take_while(|c| c.is_ascii_hexdigit());
        } else {
            self.take_while(digit);
            whole = !self.eat(".");
            self.take_while(digit);
            let exponent = self.rest.strip_prefix(['e', 'E']);
            let exponent = exponent.map(|after| after.strip_prefix(['+', '-']).unwrap_or(after));
            if let Some(digits) = exponent.filter(|e| e.starts_with(|c: char| c.is_ascii_digit())) {
                self.take(self.rest.len() - digits.len());
                self.take_while(digit);
                whole = false;
            }
        }
        if !self.rest.starts_with(is_name_part) {
            let text = start.split_at(start.len() - self.rest.len()).0;
            return Ok(Token::Number(text.to_owned(), false));
        }
        // `2024_sales` is a MySQL name. Servers and their versions split `1.e` or `1from` differently.
        (self.rest, self.at) = (start, at);
        if self.dialect == Mysql && whole { Ok(self.word()) } else { Err(self.unexpected()) }
    }

    fn punctuation(&mut self) -> Result<Token, Stop> {
        let marks = [
            ("(", Token::LParen, true),
            (")", Token::RParen, true),
            (",", Token::Comma, true),
            (";", Token::SemiColon, true),
            (".", Token::Period, true),
            (":=", Token::Assignment, true),
            ("::", Token::DoubleColon, self.dialect == Postgres),
            (":", Token::Colon, true),
            ("[", Token::LBracket, self.dialect == Postgres),
            ("]", Token::RBracket, self.dialect == Postgres),
        ];
        if let Some((_, token, _)) = marks.into_iter().find(|(text, _, on)| *on && self.eat(text)) {
            return Ok(token);
        }
        let length = match self.dialect {
            Postgres => postgres_operator(self.rest).len(),
            _ => FIXED_OPERATORS
                .iter()
                .find(|op| self.rest.starts_with(**op))
                .map_or(0, |op| op.len()),
        };
        if length == 0 {
            let negation = self.dialect == Mysql && self.eat("!");
            return if negation { Ok(Token::make_keyword("NOT")) } else { Err(self.unexpected()) };
        }
        let operator = self.take(length);
        Ok(match Tokenizer::new(self.dialect.grammar(), operator).tokenize().as_deref() {
            Ok([token]) => token.clone(),
            _ => Token::CustomBinaryOperator(operator.to_owned()),
        })
    }
}

/// The operator that `text` starts with: it stops at a comment, and `=-` is two operators.
fn postgres_operator(text: &str) -> &str {
    let end = text.char_indices().take(limits::POSTGRES_NAME_BYTES).take_while(|&(index, c)| {
        let rest = text.split_at(index).1;
        POSTGRES_OPERATOR.contains(c) && !rest.starts_with("--") && !rest.starts_with("/*")
    });
    let run = text.split_at(end.count()).0;
    if run.contains(|c| "~!@#%^&|`?".contains(c)) {
        return run;
    }
    run.split_at(run.trim_end_matches(['+', '-']).len().max(run.len().min(1))).0
}

fn unclosed() -> Stop {
    Stop::Malformed(UNCLOSED_QUOTE.to_owned())
}

fn is_name_start(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '_' || !character.is_ascii()
}

fn is_name_part(character: char) -> bool {
    is_name_start(character) || character.is_ascii_digit() || character == '$'
}
