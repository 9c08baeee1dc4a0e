//! Words and their quoting.

use super::cursor::{Parse, Parser, ends_word};
use super::{List, Part, Word};

const CARRIAGE_RETURN: &str =
    "bash takes a carriage return as part of a word; use Unix line endings";
const ESCAPE: &str = "an escape in `$'...'` does not give plain text; write the characters out";

pub(super) fn push_text(word: &mut Word, text: &str, quoted: bool) {
    match (word.last_mut(), quoted) {
        (Some(Part::Bare(last)), false) | (Some(Part::Quoted(last)), true) => last.push_str(text),
        (_, false) => word.push(Part::Bare(text.to_owned())),
        (_, true) => word.push(Part::Quoted(text.to_owned())),
    }
}

impl Parser<'_> {
    /// May be empty.
    pub fn word(&mut self) -> Parse<Word> {
        let mut word = Vec::with_capacity(1);
        while let Some(byte) = self.peek() {
            if !ends_word(byte) {
                self.unquoted_piece(&mut word, ends_word)?;
            } else if self.eat("<(") || self.eat(">(") {
                self.bash_only("<(")?;
                word.push(Part::Process(self.substitution_body()?));
            } else {
                break;
            }
        }
        Ok(word)
    }

    /// One quoted string, expansion or run of plain text, which ends where `stop` says.
    pub fn unquoted_piece(&mut self, word: &mut Word, stop: impl Fn(u8) -> bool) -> Parse<()> {
        let plain = self.raw_until(|byte| stop(byte) || b"\\'\"$`\r".contains(&byte));
        if !plain.is_empty() {
            push_text(word, plain, false);
            return Ok(());
        }
        match self.raw_char() {
            Some('\\') => {
                let escaped = self.raw_char().unwrap_or('\\');
                push_text(word, escaped.encode_utf8(&mut [0; 4]), true);
            }
            Some('\'') => {
                push_text(word, self.raw_until(|byte| byte == b'\''), true);
                self.raw_char().ok_or_else(|| self.expected("the closing quote `'`"))?;
            }
            Some('"') => self.double_quoted(word)?,
            Some('$') if self.eat("'") => self.ansi_quoted(word)?,
            Some('$') if self.eat("\"") => {
                self.bash_only("$\"")?;
                self.double_quoted(word)?;
            }
            Some('$') => self.dollar(word, false)?,
            Some('`') => word.push(Part::Command { list: self.backquoted(false)?, quoted: false }),
            Some('\r') => word.push(Part::Unsupported(CARRIAGE_RETURN, Vec::new())),
            _ => return Err(self.expected("a word")),
        }
        Ok(())
    }

    pub fn double_quoted(&mut self, word: &mut Word) -> Parse<()> {
        if self.eat("\"") {
            push_text(word, "", true);
            return Ok(());
        }
        while !self.eat("\"") {
            if self.peek().is_none() {
                return Err(self.expected("the closing quote `\"`"));
            }
            self.quoted_piece(word, true)?;
        }
        Ok(())
    }

    pub fn heredoc_word(&mut self) -> Parse<Word> {
        let mut word = Vec::new();
        while self.peek().is_some() {
            self.quoted_piece(&mut word, false)?;
        }
        Ok(word)
    }

    /// A heredoc is read like double quotes, except that `"` is plain in it.
    fn quoted_piece(&mut self, word: &mut Word, in_quotes: bool) -> Parse<()> {
        let special = |byte| b"\\$`".contains(&byte) || (in_quotes && byte == b'"');
        let plain = self.raw_until(special);
        if !plain.is_empty() {
            push_text(word, plain, true);
            return Ok(());
        }
        match self.raw_char() {
            Some('$') => self.dollar(word, true)?,
            Some('`') => {
                word.push(Part::Command { list: self.backquoted(in_quotes)?, quoted: true });
            }
            _ if self.rest().bytes().next().is_some_and(special) => {
                let escaped = self.raw_char().unwrap_or('\\');
                push_text(word, escaped.encode_utf8(&mut [0; 4]), true);
            }
            _ => push_text(word, "\\", true),
        }
        Ok(())
    }

    fn backquoted(&mut self, in_quotes: bool) -> Parse<List> {
        let start = self.at;
        let mut text = String::new();
        while !self.eat("`") {
            match self.raw_char().ok_or_else(|| self.expected("the closing backquote"))? {
                '\\' => match self.raw_char() {
                    Some(escaped @ ('$' | '`' | '\\')) => text.push(escaped),
                    Some('"') if in_quotes => text.push('"'),
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                other => text.push(other),
            }
        }
        let mut list = Vec::new();
        self.inner(&text, start).nested(|parser| parser.script(&mut list))?;
        Ok(list)
    }

    /// The commands after `$(` or `<(`, and the closing bracket.
    pub fn substitution_body(&mut self) -> Parse<List> {
        let outer = std::mem::take(&mut self.heredocs);
        let waiting = !outer.is_empty() || self.substitution == Some(true);
        let enclosing = self.substitution.replace(waiting);
        let list = self.list()?;
        self.expect(")")?;
        if !self.heredocs.is_empty() {
            return Err(self.refuse("a heredoc's body must be inside its substitution"));
        }
        (self.heredocs, self.substitution) = (outer, enclosing);
        Ok(list)
    }

    fn ansi_quoted(&mut self, word: &mut Word) -> Parse<()> {
        self.bash_only("$'")?;
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.raw_until(|byte| byte == b'\'' || byte == b'\\').bytes());
            match self.raw_char() {
                Some('\\') => self.ansi_escape(&mut bytes),
                Some(_) => break,
                None => return Err(self.expected("the closing quote `'`")),
            }
        }
        match String::from_utf8(bytes) {
            // Bash's strings end at a zero byte.
            Ok(text) => push_text(word, text.split('\0').next().unwrap_or_default(), true),
            Err(_) => word.push(Part::Unsupported(ESCAPE, Vec::new())),
        }
        Ok(())
    }

    fn ansi_escape(&mut self, bytes: &mut Vec<u8>) {
        const NOT_TEXT: u8 = 0xff;
        if let Some(code) = self.digits(8, 3) {
            return bytes.push(code as u8);
        }
        let Some(letter) = self.raw_char() else { return };
        let code = match letter {
            'a' => Some(7),
            'b' => Some(8),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            'e' | 'E' => Some(27),
            '\\' | '\'' | '"' | '?' => Some(letter as u8),
            'c' => Some(NOT_TEXT),
            'x' if self.rest().starts_with('{') => Some(NOT_TEXT),
            'x' => self.digits(16, 2).map(|code| code as u8),
            // Beyond ASCII, the bytes depend on the locale.
            'u' | 'U' => self
                .digits(16, if letter == 'u' { 4 } else { 8 })
                .map(|code| if code < 128 { code as u8 } else { NOT_TEXT }),
            _ => None,
        };
        match code {
            Some(code) => bytes.push(code),
            None => bytes.extend(format!("\\{letter}").bytes()),
        }
    }

    fn digits(&mut self, radix: u32, most: usize) -> Option<u32> {
        let rest = self.rest();
        let length = rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        self.at += length;
        u32::from_str_radix(rest.get(..length)?, radix).ok()
    }
}
