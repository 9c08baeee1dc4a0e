//! sed scripts: the files they read and write, and the commands they run.

use super::roles::with_role;
use crate::argument::Argument;
use crate::eval::{Call, Evaluator, Touch, World};
use crate::programs::Role;
use crate::syntax::Dialect;

#[derive(PartialEq)]
enum Deed<'s> {
    File(&'s str, Touch),
    /// Empty if the command comes from the text being edited.
    Run(&'s str),
}

struct Script<'s> {
    rest: &'s str,
    /// Some versions end a pattern at a delimiter inside `[...]`, and others do not.
    honours_brackets: bool,
    deeds: Vec<Deed<'s>>,
}

impl Evaluator<'_> {
    /// The pieces from `-e` and `-f` form one script, so text may carry on from one to the next.
    pub(super) fn sed_options(&mut self, call: &Call) {
        if with_role(call, Role::Sed).chain(with_role(call, Role::SedFile)).next().is_none() {
            return;
        }
        let mut script = String::new();
        for (role, value) in call.parsed.options.iter().flat_map(|given| given.roles()) {
            match role {
                Role::Sed => {
                    script.extend([self.require(value, "any script").unwrap_or_default(), "\n"])
                }
                Role::SedFile if script.ends_with("\\\n") => self
                    .undetermined("a `sed` command carries on into a file; keep it in one piece"),
                Role::SedFile => self.apply(role, value, false, call),
                _ => {}
            }
        }
        self.sed(&script, &call.world);
    }

    pub(super) fn sed(&mut self, text: &str, world: &World) {
        let mut script = Script { rest: text, honours_brackets: true, deeds: Vec::new() };
        if script.commands().is_none() {
            let shown = crate::eval::excerpt(script.rest.lines().next().unwrap_or_default());
            let place = if shown.is_empty() { "its end".to_owned() } else { format!("`{shown}`") };
            self.undetermined(format!(
                "the `sed` script cannot be read at {place}; check its delimiters"
            ));
        }
        if text.contains('[') {
            let mut other = Script { rest: text, honours_brackets: false, deeds: Vec::new() };
            if other.commands().is_some() && other.deeds != script.deeds {
                script.deeds.append(&mut other.deeds);
            }
        }
        for deed in script.deeds {
            match deed {
                Deed::File(name, touch) => {
                    drop(self.touch(&Argument::known(name), touch, None, world))
                }
                Deed::Run(command) => {
                    self.undetermined("`e` makes `sed` run commands; run them in the shell");
                    self.child_script(command, Dialect::Posix, &[], world);
                }
            }
        }
    }
}

impl<'s> Script<'s> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next()?;
        self.rest = chars.as_str();
        Some(next)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.rest.starts_with(wanted) && self.next().is_some()
    }

    fn skip(&mut self, accept: impl Fn(char) -> bool) -> &'s str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !accept(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn blanks(&mut self) {
        self.skip(|c| c != '\n' && (c.is_ascii_whitespace() || c == '\x0b'));
    }

    fn line(&mut self) -> &'s str {
        self.blanks();
        self.skip(|c| c != '\n')
    }

    fn commands(&mut self) -> Option<()> {
        loop {
            self.skip(|c| c.is_ascii_whitespace() || c == ';');
            if self.rest.is_empty() {
                return Some(());
            }
            self.address()?;
            if self.eat(',') {
                self.address()?;
            }
            self.skip(|c| matches!(c, '!' | ' ' | '\t'));
            let at_command = self.rest;
            if self.command().is_none() {
                self.rest = at_command;
                return None;
            }
        }
    }

    fn address(&mut self) -> Option<()> {
        self.blanks();
        if self.eat('/') {
            self.delimited('/', true)?;
        } else if self.eat('\\') {
            let delimiter = self.next()?;
            self.delimited(delimiter, true)?;
        } else {
            self.skip(|c| c.is_ascii_digit() || "$~+ \t".contains(c));
            return Some(());
        }
        self.skip(|c| "IM \t".contains(c));
        Some(())
    }

    fn command(&mut self) -> Option<()> {
        match self.next()? {
            '{' => return Some(()),
            '#' => drop(self.line()),
            ':' | 'b' | 't' | 'T' | 'v' => {
                self.blanks();
                self.skip(|c| !c.is_ascii_whitespace() && c != ';' && c != '}' && c != '\x0b');
                return Some(());
            }
            'a' | 'i' | 'c' => self.text(),
            'r' | 'R' => self.file(Touch::Read),
            'w' | 'W' => self.file(Touch::Write),
            'e' => {
                let command = self.line();
                self.deeds.push(Deed::Run(command));
            }
            letter @ ('s' | 'y') => {
                let delimiter =
                    self.next().filter(|c| c.is_ascii() && !matches!(c, '\n' | '\\'))?;
                self.delimited(delimiter, letter == 's')?;
                self.delimited(delimiter, false)?;
                if self.skip(|c| c.is_ascii_digit() || "gpiImMe \t".contains(c)).contains('e') {
                    self.deeds.push(Deed::Run(""));
                }
                if self.eat('w') {
                    self.file(Touch::Write);
                }
            }
            'l' | 'L' | 'q' | 'Q' => drop(self.skip(|c| c.is_ascii_digit() || c == ' ')),
            '}' | '=' | 'd' | 'D' | 'F' | 'g' | 'G' | 'h' | 'H' | 'n' | 'N' | 'p' | 'P' | 'x'
            | 'z' => {}
            _ => return None,
        }
        self.blanks();
        (self.rest.is_empty() || self.rest.starts_with(['\n', ';', '}', '#'])).then_some(())
    }

    fn file(&mut self, touch: Touch) {
        let name = self.line();
        self.deeds.push(Deed::File(name, touch));
    }

    /// The text of `a`, `i` and `c`, up to a newline that has no backslash before it.
    fn text(&mut self) {
        self.blanks();
        // The character after an opening backslash is taken as it is, even another backslash.
        if self.eat('\\') {
            self.next();
        }
        loop {
            self.skip(|c| c != '\n' && c != '\\');
            if !self.eat('\\') {
                return;
            }
            self.next();
        }
    }

    fn delimited(&mut self, delimiter: char, is_pattern: bool) -> Option<()> {
        loop {
            match self.next()? {
                c if c == delimiter => return Some(()),
                '\\' => drop(self.next()?),
                '\n' if is_pattern => return None,
                '[' if is_pattern && self.honours_brackets => self.bracket()?,
                _ => {}
            }
        }
    }

    fn bracket(&mut self) -> Option<()> {
        self.eat('^');
        self.eat(']');
        loop {
            match self.next()? {
                ']' => return Some(()),
                '\n' => return None,
                '[' => {
                    if let Some(mark) = [':', '.', '='].into_iter().find(|&mark| self.eat(mark)) {
                        self.rest = self.rest.split_once(&format!("{mark}]"))?.1;
                    }
                }
                _ => {}
            }
        }
    }
}
