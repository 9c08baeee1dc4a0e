//! Arithmetic. Bash evaluates a variable's text as an expression, and a subscript in it can run
//! commands, so every variable must be known to hold a number.

use std::iter::Peekable;
use std::slice::Iter;

use crate::argument::Certainty;
use crate::eval::{Evaluator, Value, World};
use crate::syntax::{Word, bare, is_name, is_name_byte};

/// Longer expressions are checked but not computed, which bounds the recursion.
const MOST_TOKENS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Number(Option<i64>),
    Symbol(u8),
}

impl Evaluator<'_> {
    /// `((...))`, or the header of a counting loop, which may start by setting its counter.
    pub fn arithmetic_command(&mut self, word: &Word, world: &mut World) {
        let first = match word.first() {
            Some(part) => bare(std::slice::from_ref(part)).unwrap_or_default(),
            None => "",
        };
        let (start, is_whole) =
            first.split_once(';').map_or((first, word.len() == 1), |s| (s.0, true));
        if let Some((name, value)) = start.split_once('=')
            && is_whole
            && is_name(name.trim())
            && decimal(value.trim()).is_some()
        {
            self.store(name.trim(), Value::Number, false, world);
        }
        self.arithmetic(word, world);
    }

    /// The value, if it is known.
    pub fn arithmetic(&mut self, word: &Word, world: &mut World) -> Option<i64> {
        let expression = self.comparing(true, |this| this.expand_single(word, world));
        let text = expression.text.as_str();
        let is_exact = expression.certainty == Certainty::Known;
        let mut is_safe = is_exact || expression.certainty == Certainty::Numbered;
        let assigns = text.contains(['=']) || text.contains("++") || text.contains("--");
        let mut tokens = Vec::new();
        for run in text.as_bytes().chunk_by(|a, b| is_name_byte(*a) && is_name_byte(*b)) {
            let run_text = str::from_utf8(run).unwrap_or_default();
            match *run {
                [b' ' | b'\t' | b'\n'] => {}
                [b'0'..=b'9', ..] => {
                    tokens.push(Token::Number(decimal(run_text).filter(|_| is_exact)))
                }
                _ if is_name(run_text) => {
                    let value = self.lookup(run_text, world);
                    is_safe &= value.is_number() && (is_exact || !run.contains(&b'0'));
                    tokens.push(Token::Number(match value {
                        Value::Text(text) => decimal(&text),
                        _ => None,
                    }));
                    if assigns && world.get(run_text).is_some() {
                        self.store(run_text, Value::Number, false, world);
                    }
                }
                [symbol] if b"+-*/%()<>=!&|^~?:,;".contains(&symbol) => {
                    tokens.push(Token::Symbol(symbol))
                }
                _ => is_safe = false,
            }
        }
        if !self.spend(tokens.len()) || !is_safe {
            self.undetermined(
                "arithmetic on a value that may not be a number can run commands; use `expr`",
            );
            return None;
        }
        let mut rest = tokens.iter().peekable();
        let value = (!assigns && tokens.len() <= MOST_TOKENS).then(|| sum(&mut rest))?;
        value.filter(|_| rest.next().is_none())
    }
}

/// A leading zero would make it octal.
fn decimal(text: &str) -> Option<i64> {
    text.parse::<i64>().ok().filter(|number| number.to_string() == text)
}

type Tokens<'t> = Peekable<Iter<'t, Token>>;

fn sum(tokens: &mut Tokens) -> Option<i64> {
    let mut value = product(tokens)?;
    while let Some(sign) = tokens.next_if(|token| matches!(token, Token::Symbol(b'+' | b'-'))) {
        let term = product(tokens)?;
        value = if *sign == Token::Symbol(b'+') {
            value.checked_add(term)
        } else {
            value.checked_sub(term)
        }?;
    }
    Some(value)
}

fn product(tokens: &mut Tokens) -> Option<i64> {
    let mut value = factor(tokens)?;
    while let Some(sign) =
        tokens.next_if(|token| matches!(token, Token::Symbol(b'*' | b'/' | b'%')))
    {
        let operand = factor(tokens)?;
        value = match sign {
            Token::Symbol(b'*') => value.checked_mul(operand),
            Token::Symbol(b'/') => value.checked_div(operand),
            _ => value.checked_rem(operand),
        }?;
    }
    Some(value)
}

fn factor(tokens: &mut Tokens) -> Option<i64> {
    match *tokens.next()? {
        Token::Number(number) => number,
        Token::Symbol(b'-') => factor(tokens)?.checked_neg(),
        Token::Symbol(b'(') => sum(tokens).filter(|_| tokens.next() == Some(&Token::Symbol(b')'))),
        Token::Symbol(_) => None,
    }
}
