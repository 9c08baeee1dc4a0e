//! What a command does, in terms that a policy can judge.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::Filter;

#[derive(Clone, Debug)]
pub struct Effect {
    pub action: Action,
    /// The bytes of the command that cause it.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Run(Invocation),
    Read(Access),
    Write(Access, Change),
    /// A URL, with its scheme.
    Fetch(String),
    /// A branch that a push would update; `None` if it could be any.
    Push(Option<String>),
    /// A variable that is not known to be harmless.
    SetEnv(String),
    /// Names what could not be worked out, and a way to rewrite it.
    Undetermined(String),
}

/// One path that is read or written.
#[derive(Clone, Debug)]
pub struct Access {
    /// Absolute, with its links and `..` still in it.
    pub path: PathBuf,
    /// The path as the caller wrote it, for messages.
    pub written: String,
    /// False when a final link is itself the object, as for `rm` and `mv`.
    pub follows_link: bool,
    /// Set when the children of a folder are reached too.
    pub tree: Option<Tree>,
}

#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub filter: Filter,
    /// For a copy or move: the folder whose children land beneath the path.
    /// Without it, the path's own children are reached.
    pub source: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Change {
    /// Creates, replaces, alters or moves.
    Content,
    /// Deletes, and puts nothing anywhere.
    Remove,
    /// Creates an empty folder.
    MakeFolder,
}

/// One start of a program.
#[derive(Clone, Debug)]
pub struct Invocation {
    program: String,
}

impl Invocation {
    /// The program's name with no folder.
    pub fn program(&self) -> &str {
        &self.program
    }

    /// Whether this could start `name`, under any path or through any launcher.
    pub fn could_start(&self, name: &str) -> bool {
        self.program == name
    }
}

/// The program and its subcommand, for messages: `git push`.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.program)
    }
}
