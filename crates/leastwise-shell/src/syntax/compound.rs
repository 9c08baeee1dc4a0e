//! Commands that hold other commands, and `[[ ... ]]`.

use super::cursor::{Parse, Parser};
use super::{Arm, Form, Index, List, Operation, Parameter, Part, Word, bare, is_name};

const FUNCTION: &str = "a function is not followed; write its commands where they are used";
const COPROCESS: &str = "`coproc` is not supported; use a pipeline";

impl Parser<'_> {
    pub fn compound(&mut self) -> Parse<Option<Form>> {
        Ok(Some(match self.peek() {
            Some(b'(') if self.eat("((") => {
                self.bash_only("((")?;
                Form::Arithmetic(self.arithmetic()?)
            }
            Some(b'(') if self.eat("(") => {
                let list = self.body()?;
                self.expect(")")?;
                Form::Subshell(list)
            }
            Some(b'{') if self.keyword("{") => Form::Group(self.body_until("}")?),
            Some(b'[') if self.keyword("[[") => self.test()?,
            Some(b'i') if self.keyword("if") => self.conditional()?,
            Some(b'w') if self.keyword("while") => self.repetition(false)?,
            Some(b'u') if self.keyword("until") => self.repetition(true)?,
            Some(b'f') if self.keyword("for") => self.iteration()?,
            Some(b'c') if self.keyword("case") => self.selection()?,
            Some(b'f') if self.keyword("function") => {
                self.skip_blanks();
                self.word()?;
                self.skip_blanks();
                self.function_body()?
            }
            Some(b'c') if self.keyword("coproc") => {
                self.skip_blanks();
                Form::Unsupported(COPROCESS, Box::new(self.nested(Self::command)?))
            }
            Some(b's') if self.keyword("select") => {
                return Err(self.refuse("`select` is not supported; use `for`"));
            }
            _ => return Ok(None),
        }))
    }

    pub fn function_body(&mut self) -> Parse<Form> {
        if self.eat("(") {
            self.skip_blanks();
            self.expect(")")?;
        }
        self.skip_lines()?;
        Ok(Form::Unsupported(FUNCTION, Box::new(self.nested(Self::command)?)))
    }

    fn body_until(&mut self, closer: &str) -> Parse<List> {
        let list = self.body()?;
        self.expect_keyword(closer)?;
        Ok(list)
    }

    fn conditional(&mut self) -> Parse<Form> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.body_until("then")?, self.body()?));
            if !self.keyword("elif") {
                break;
            }
        }
        let otherwise = if self.keyword("else") { self.body()? } else { Vec::new() };
        self.expect_keyword("fi")?;
        Ok(Form::If { branches, otherwise })
    }

    fn repetition(&mut self, until: bool) -> Parse<Form> {
        Ok(Form::While { until, condition: self.body_until("do")?, body: self.body_until("done")? })
    }

    fn iteration(&mut self) -> Parse<Form> {
        self.skip_blanks();
        if self.eat("((") {
            self.bash_only("for ((")?;
            return Ok(Form::CountingFor { header: self.arithmetic()?, body: self.loop_body()? });
        }
        let word = self.word()?;
        let name = bare(&word).filter(|name| is_name(name));
        let name = name.ok_or_else(|| self.expected("a variable's name"))?.to_owned();
        self.skip_lines()?;
        let mut words = Vec::new();
        if self.keyword("in") {
            self.skip_blanks();
            while self.at_word() {
                words.push(self.word()?);
                self.skip_blanks();
            }
        } else {
            let (name, index) = ("@".to_owned(), None::<Index>);
            let parameter = Parameter { name, braced: true, index, operation: Operation::Value };
            words.push(vec![Part::Parameter { parameter: Box::new(parameter), quoted: true }]);
        }
        Ok(Form::For { name, words, body: self.loop_body()? })
    }

    fn loop_body(&mut self) -> Parse<List> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        self.expect_keyword("do")?;
        self.body_until("done")
    }

    fn selection(&mut self) -> Parse<Form> {
        let subject = self.required_word()?;
        self.skip_lines()?;
        self.expect_keyword("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword("esac") {
                return Ok(Form::Case { subject, arms });
            }
            self.eat("(");
            let mut patterns = Vec::new();
            loop {
                patterns.push(self.required_word()?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")")?;
            let body = self.list()?;
            let falls_through = self.eat(";;&") || self.eat(";&");
            arms.push(Arm { patterns, body, falls_through });
            if !falls_through && !self.eat(";;") {
                self.expect_keyword("esac")?;
                return Ok(Form::Case { subject, arms });
            }
        }
    }

    pub fn required_word(&mut self) -> Parse<Word> {
        self.skip_blanks();
        if self.at_word() { self.word() } else { Err(self.expected("a word")) }
    }

    fn test(&mut self) -> Parse<Form> {
        self.bash_only("[[")?;
        let mut words: Vec<Word> = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword("]]") {
                return Ok(Form::Test(words));
            }
            let word = if words.last().and_then(|word| bare(word)) == Some("=~") {
                self.regular_expression()?
            } else if self.at_word() {
                self.word()?
            } else {
                let operator = ["&&", "||", "(", ")", "<", ">"].into_iter().find(|op| self.eat(op));
                vec![Part::Bare(operator.ok_or_else(|| self.expected("`]]`"))?.to_owned())]
            };
            words.push(word);
        }
    }

    /// After `=~`, brackets and bars belong to the word.
    fn regular_expression(&mut self) -> Parse<Word> {
        let mut word = Vec::new();
        let mut open = 0_usize;
        loop {
            word.append(&mut self.word()?);
            match self.peek() {
                Some(b'(') => open += 1,
                Some(b')') if open > 0 => open -= 1,
                Some(b'|') => {}
                Some(b' ') if open > 0 => {}
                _ if open > 0 => return Err(self.expected("`)`")),
                _ => return Ok(word),
            }
            self.at += 1;
        }
    }
}
