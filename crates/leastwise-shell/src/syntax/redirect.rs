//! Redirections, and the bodies of heredocs.

use std::cell::OnceCell;
use std::rc::Rc;

use super::cursor::{Parse, Parser};
use super::{Part, Redirect, Target, Word};

pub(super) struct PendingHeredoc {
    delimiter: String,
    quoted: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word>>,
}

impl Parser<'_> {
    /// Adds the redirection that starts here, if one does.
    pub fn redirect(&mut self, redirects: &mut Vec<Redirect>) -> Parse<bool> {
        if !matches!(self.peek(), Some(b'0'..=b'9' | b'<' | b'>' | b'&')) {
            return Ok(false);
        }
        let start = self.at;
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        let both = digits.is_empty() && self.sees("&>") && self.eat("&");
        if !matches!(self.peek(), Some(b'<' | b'>')) || self.sees_process_substitution() {
            self.at = start;
            return Ok(false);
        }
        if both || digits.len() > 1 {
            self.bash_only(if both { "&>" } else { "10>" })?;
        }
        if digits.len() > 4 {
            return Err(self.refuse("a descriptor's number is too large; put a blank before `>`"));
        }
        let target = self.target()?;
        let span = self.span(start);
        redirects.push(Redirect { descriptor: digits.parse().ok(), target, span: span.clone() });
        if both {
            let target = Target::CopyOutput(vec![Part::Bare("1".to_owned())]);
            redirects.push(Redirect { descriptor: Some(2), target, span });
        }
        Ok(true)
    }

    fn target(&mut self) -> Parse<Target> {
        Ok(if self.eat("<<<") {
            self.bash_only("<<<")?;
            Target::HereString(self.required_word()?)
        } else if self.eat("<<") {
            self.heredoc()?
        } else if self.eat("<&") {
            Target::CopyInput(self.descriptor_word()?)
        } else if self.eat(">&") {
            Target::CopyOutput(self.descriptor_word()?)
        } else if self.eat("<>") {
            Target::ReadWrite(self.required_word()?)
        } else if self.eat("<") {
            Target::Read(self.required_word()?)
        } else {
            let appends = self.eat(">>");
            if !appends && !self.eat(">|") {
                self.expect(">")?;
            }
            Target::Write { file: self.required_word()?, appends }
        })
    }

    /// Here a `-` is a whole token: `>&-x` closes the descriptor and passes `x`.
    fn descriptor_word(&mut self) -> Parse<Word> {
        self.skip_blanks();
        if self.eat("-") { Ok(vec![Part::Bare("-".to_owned())]) } else { self.required_word() }
    }

    fn heredoc(&mut self) -> Parse<Target> {
        let strips_tabs = self.eat("-");
        self.skip_blanks();
        let written = self.rest();
        let start = self.at;
        let word = self.required_word()?;
        let mut plain = !written.bytes().take(self.at - start).any(|byte| b"$`\n".contains(&byte));
        let (mut delimiter, mut quoted) = (String::new(), false);
        for part in &word {
            match part {
                Part::Bare(text) | Part::Quoted(text) => delimiter.push_str(text),
                _ => plain = false,
            }
            quoted |= matches!(part, Part::Quoted(_));
        }
        if !plain {
            let cause = if written.contains('\r') { " and Unix line endings" } else { "" };
            return Err(self.refuse(format!("a heredoc needs a plain word as delimiter{cause}")));
        }
        let body = Rc::new(OnceCell::new());
        self.heredocs.push(PendingHeredoc { delimiter, quoted, strips_tabs, body: body.clone() });
        Ok(Target::Heredoc(body))
    }

    /// Reads the bodies that start after the newline just consumed.
    pub fn heredoc_bodies(&mut self) -> Parse<()> {
        if self.substitution == Some(true) {
            return Err(
                self.refuse("a substitution spans lines before a heredoc's body; join them")
            );
        }
        let is_alone = self.heredocs.len() == 1;
        for heredoc in std::mem::take(&mut self.heredocs) {
            let start = self.at;
            let text = self.heredoc_text(&heredoc, is_alone)?;
            let word = if heredoc.quoted {
                vec![Part::Quoted(text)]
            } else {
                self.inner(&text, start).heredoc_word()?
            };
            heredoc.body.get_or_init(|| word);
        }
        Ok(())
    }

    fn heredoc_text(&mut self, heredoc: &PendingHeredoc, is_alone: bool) -> Parse<String> {
        let mut text = String::new();
        while !self.rest().is_empty() {
            let start = self.at;
            let (whole, joined) = self.heredoc_line(!heredoc.quoted);
            let line = if heredoc.strips_tabs { whole.trim_start_matches('\t') } else { &whole };
            if line == heredoc.delimiter || whole == heredoc.delimiter {
                if joined {
                    self.bash_only("a delimiter split over lines")?;
                }
                break;
            }
            // Inside a substitution, bash also ends the body at such a line.
            let closes = line.strip_prefix(&heredoc.delimiter).is_some_and(|s| s.contains(')'));
            if closes && self.substitution.is_some() {
                let after = line.get(heredoc.delimiter.len()..).unwrap_or_default();
                if is_alone && !joined && after.starts_with(")\"") {
                    self.bash_only("a delimiter joined to `)`")?;
                    self.at = start + whole.len() - after.len();
                    break;
                }
                return Err(self.refuse("put a heredoc's delimiter and `)` on separate lines"));
            }
            text.push_str(line);
            text.push('\n');
        }
        Ok(text)
    }

    /// One line, and whether it was joined from several.
    fn heredoc_line(&mut self, joins: bool) -> (String, bool) {
        let (mut line, mut joined) = (String::new(), false);
        loop {
            let piece = self.raw_until(|byte| byte == b'\n');
            line.push_str(piece);
            let backslashes = piece.bytes().rev().take_while(|&byte| byte == b'\\').count();
            if self.raw_char().is_none() || !joins || backslashes % 2 == 0 {
                return (line, joined);
            }
            line.pop();
            joined = true;
        }
    }
}
