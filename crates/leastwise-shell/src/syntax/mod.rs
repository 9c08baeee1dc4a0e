//! A parser for a closed subset of bash. It never backtracks over more than one token.

mod command;
mod compound;
mod cursor;
mod dollar;
mod redirect;
mod word;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use cursor::Parser;

pub type Span = Range<usize>;
pub type List = Vec<Item>;

/// `sh` may be dash, which reads bash's own syntax another way.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Dialect {
    Bash,
    Posix,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub message: String,
    pub span: Span,
}

/// The commands before the first error, which bash would still run, and that error.
/// Text that is not part of the original command is given the span `pin` throughout.
pub fn parse(
    text: &str,
    dialect: Dialect,
    depth: usize,
    pin: Option<Span>,
) -> (List, Option<SyntaxError>) {
    let mut list = Vec::new();
    let error = Parser::new(text, dialect, depth, pin).script(&mut list).err();
    (list, error)
}

pub fn is_name(text: &str) -> bool {
    text.bytes().next().is_some_and(|first| !first.is_ascii_digit())
        && text.bytes().all(is_name_byte)
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Pipelines joined by `&&` and `||`.
#[derive(Debug)]
pub struct Item {
    pub first: Pipeline,
    pub rest: Vec<(Join, Pipeline)>,
    pub background: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Join {
    And,
    Or,
}

#[derive(Debug)]
pub struct Pipeline {
    pub negated: bool,
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Command {
    pub form: Form,
    pub redirects: Vec<Redirect>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Form {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    Group(List),
    Subshell(List),
    If {
        branches: Vec<(List, List)>,
        otherwise: List,
    },
    While {
        until: bool,
        condition: List,
        body: List,
    },
    For {
        name: String,
        words: Vec<Word>,
        body: List,
    },
    CountingFor {
        header: Word,
        body: List,
    },
    Case {
        subject: Word,
        arms: Vec<Arm>,
    },
    /// `[[ ... ]]`, with its operators as words.
    Test(Vec<Word>),
    Arithmetic(Word),
    /// Outside the subset, with the commands found inside it.
    Unsupported(&'static str, Box<Command>),
}

#[derive(Debug)]
pub struct Arm {
    pub patterns: Vec<Word>,
    pub body: List,
    pub falls_through: bool,
}

#[derive(Debug)]
pub struct Assignment {
    pub name: String,
    pub appends: bool,
    pub value: Assigned,
}

#[derive(Debug)]
pub enum Assigned {
    Scalar(Word),
    Array(Vec<Word>),
}

#[derive(Debug)]
pub struct Redirect {
    pub descriptor: Option<u32>,
    pub target: Target,
    pub span: Span,
}

#[derive(Debug)]
pub enum Target {
    Read(Word),
    Write {
        file: Word,
        appends: bool,
    },
    ReadWrite(Word),
    /// `<&`
    CopyInput(Word),
    /// `>&`, which names a descriptor or a file.
    CopyOutput(Word),
    HereString(Word),
    /// Filled in when the parser reaches the end of the line.
    Heredoc(Rc<OnceCell<Word>>),
}

pub type Word = Vec<Part>;

#[derive(Debug)]
pub enum Part {
    Bare(String),
    Quoted(String),
    Parameter {
        parameter: Box<Parameter>,
        quoted: bool,
    },
    Command {
        list: List,
        quoted: bool,
    },
    Process(List),
    Arithmetic(Word),
    /// Outside the subset, with the expansions found inside it.
    Unsupported(&'static str, Word),
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub braced: bool,
    pub index: Option<Index>,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Index {
    /// `[@]`
    Each,
    /// `[*]`
    Joined,
    At(usize),
}

#[derive(Debug)]
pub enum Operation {
    Value,
    Length,
    /// `-` and `:-`
    Default {
        word: Word,
        if_empty: bool,
    },
    /// `#`, `##`, `%` and `%%`
    Trim {
        pattern: Word,
        from_end: bool,
        longest: bool,
    },
    /// `/` and `//`
    Replace {
        pattern: Word,
        with: Word,
        all: bool,
    },
    /// `?` and `:?`
    Require(Word),
    /// Changes nothing and runs nothing, but its result is not worked out.
    Other(Word),
}

/// The text of a word that is written with no quotes and no expansions.
pub fn bare(word: &[Part]) -> Option<&str> {
    match word {
        [Part::Bare(text)] => Some(text),
        _ => None,
    }
}
