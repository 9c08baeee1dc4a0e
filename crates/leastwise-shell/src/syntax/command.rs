//! Lists, pipelines and simple commands.

use super::cursor::{Parse, Parser, ends_word};
use super::{
    Assigned, Assignment, Command, Form, Item, Join, List, Part, Pipeline, Redirect, Target, Word,
    bare, is_name, is_name_byte,
};

const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];

impl Parser<'_> {
    pub fn script(&mut self, list: &mut List) -> Parse<()> {
        let parsed = self.items(list);
        // A heredoc that is never closed runs to the end of the text.
        parsed.and_then(|()| match self.peek() {
            None => self.heredoc_bodies(),
            Some(_) => Err(self.expected("a command")),
        })
    }

    /// Commands up to a closing keyword or bracket, which is left in place.
    pub fn list(&mut self) -> Parse<List> {
        let mut list = Vec::new();
        self.nested(|parser| parser.items(&mut list))?;
        Ok(list)
    }

    pub fn body(&mut self) -> Parse<List> {
        let list = self.list()?;
        if list.is_empty() { Err(self.expected("a command")) } else { Ok(list) }
    }

    fn items(&mut self, list: &mut List) -> Parse<()> {
        loop {
            self.skip_lines()?;
            if self.at_list_end() {
                return Ok(());
            }
            let mut item = self.item()?;
            item.background = self.eat("&");
            let separated = item.background
                || (!self.sees(";;") && !self.sees(";&") && self.eat(";"))
                || self.peek() == Some(b'\n');
            list.push(item);
            if !separated {
                return Ok(());
            }
        }
    }

    fn at_list_end(&mut self) -> bool {
        matches!(self.peek(), None | Some(b')' | b';')) || self.at_closer()
    }

    fn at_closer(&mut self) -> bool {
        matches!(self.peek(), Some(b'}' | b't' | b'e' | b'f' | b'd'))
            && self.looking(|parser| CLOSERS.iter().any(|word| parser.keyword(word)))
    }

    fn item(&mut self) -> Parse<Item> {
        let first = self.pipeline()?;
        let mut rest = Vec::new();
        loop {
            let join = if self.eat("&&") {
                Join::And
            } else if self.eat("||") {
                Join::Or
            } else {
                return Ok(Item { first, rest, background: false });
            };
            self.skip_lines()?;
            rest.push((join, self.pipeline()?));
        }
    }

    fn pipeline(&mut self) -> Parse<Pipeline> {
        let mut negated = false;
        loop {
            if self.keyword("!") {
                negated = !negated;
            } else if !self.time_keyword() {
                break;
            }
            self.skip_blanks();
        }
        let mut commands = Vec::new();
        loop {
            let mut command = self.command()?;
            let continues = !self.sees("||") && self.eat("|");
            if continues && self.eat("&") {
                self.bash_only("|&")?;
                let target = Target::CopyOutput(vec![Part::Bare("1".to_owned())]);
                let span = command.span.clone();
                command.redirects.push(Redirect { descriptor: Some(2), target, span });
            }
            commands.push(command);
            if !continues {
                return Ok(Pipeline { negated, commands });
            }
            self.skip_lines()?;
        }
    }

    /// In `sh`, or with options other than `-p`, `time` is the program of that name.
    fn time_keyword(&mut self) -> bool {
        let start = self.at;
        if self.keyword("time") && self.bash_only("time").is_ok() {
            self.skip_blanks();
            self.keyword("-p");
            self.skip_blanks();
            if !matches!(self.peek(), None | Some(b'-' | b'\n' | b';')) {
                return true;
            }
        }
        self.at = start;
        false
    }

    pub fn command(&mut self) -> Parse<Command> {
        let start = self.at;
        if self.at_closer() {
            return Err(self.expected("a command"));
        }
        let Some(form) = self.compound()? else { return self.simple() };
        let span = self.span(start);
        let mut redirects = Vec::new();
        self.skip_blanks();
        while self.redirect(&mut redirects)? {
            self.skip_blanks();
        }
        Ok(Command { form, redirects, span })
    }

    fn simple(&mut self) -> Parse<Command> {
        let start = self.at;
        let mut span = self.span(start);
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            if !self.redirect(&mut redirects)? {
                if !self.at_word() {
                    break;
                }
                if assignments.is_empty() && declares_array(&words) && self.sees_array() {
                    assignments.extend(self.assignment()?);
                    words.clear();
                    self.skip_blanks();
                    if self.at_word() {
                        return Err(self.refuse("declare one array at a time"));
                    }
                    span = self.span(start);
                    continue;
                }
                match if words.is_empty() { self.assignment()? } else { None } {
                    Some(assignment) => assignments.push(assignment),
                    None => words.push(self.argument()?),
                }
            }
            span = self.span(start);
            self.skip_blanks();
        }
        if assignments.is_empty() && redirects.is_empty() {
            if words.is_empty() {
                return Err(self.expected("a command"));
            }
            if words.len() == 1 && self.sees("(") {
                return Ok(Command { form: self.function_body()?, redirects, span });
            }
        }
        Ok(Command { form: Form::Simple { assignments, words }, redirects, span })
    }

    fn sees_array(&mut self) -> bool {
        let start = self.at;
        let found = is_name(&self.take_while(is_name_byte)) && self.eat("=") && self.sees("(");
        self.at = start;
        found
    }

    pub fn at_word(&mut self) -> bool {
        self.peek().is_some_and(|byte| !ends_word(byte)) || self.sees_process_substitution()
    }

    fn argument(&mut self) -> Parse<Word> {
        let word = self.word()?;
        let names_descriptor = matches!(self.peek(), Some(b'<' | b'>'))
            && matches!(word.first(), Some(Part::Bare(text)) if text.starts_with('{'))
            && matches!(word.last(), Some(Part::Bare(text)) if text.ends_with('}'))
            && bare(&word) != Some("{}");
        if names_descriptor {
            let reason = "`{name}>` is not supported; use a numbered descriptor";
            return Ok(vec![Part::Unsupported(reason, word)]);
        }
        Ok(word)
    }

    fn assignment(&mut self) -> Parse<Option<Assignment>> {
        let start = self.at;
        let name = self.take_while(is_name_byte);
        if is_name(&name) && self.sees("[") {
            return Err(self.refuse("`name[...]` is not supported; assign the whole array"));
        }
        let appends = self.eat("+");
        if !is_name(&name) || !self.eat("=") {
            self.at = start;
            return Ok(None);
        }
        if appends {
            self.bash_only("+=")?;
        }
        let value = if self.eat("(") { self.array()? } else { Assigned::Scalar(self.word()?) };
        Ok(Some(Assignment { name, appends, value }))
    }

    fn array(&mut self) -> Parse<Assigned> {
        self.bash_only("=(")?;
        let mut words = Vec::new();
        self.skip_lines()?;
        while self.at_word() {
            if self.sees("[") {
                return Err(self.refuse("`[index]=` is not supported; list the values in order"));
            }
            words.push(self.word()?);
            self.skip_lines()?;
        }
        self.expect(")")?;
        if self.at_word() {
            return Err(self.expected("a blank"));
        }
        Ok(Assigned::Array(words))
    }
}

/// Outside a function, `declare -a name=(...)` is the plain assignment.
fn declares_array(words: &[Word]) -> bool {
    let is = |word: &Word, text| bare(word) == Some(text);
    match words {
        [name] => is(name, "declare"),
        [name, option] => is(name, "declare") && is(option, "-a"),
        _ => false,
    }
}
