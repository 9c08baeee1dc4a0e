//! What a command does, in terms that a policy can judge.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::{Filter, Invocation, collapse};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Effect {
    pub action: Action,
    /// The bytes of the command that cause it.
    pub span: Range<usize>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Action {
    Run(Invocation),
    Read(Access),
    /// Shows no more of a name than a long listing of its folder would.
    Look(Access),
    Write(Access, Change),
    /// A new name in the shared temporary folder. It is the command's own, with all that is
    /// beneath it or that starts with it.
    Scratch(PathBuf),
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
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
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

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Tree {
    pub filter: Filter,
    /// For a copy or move: the folder whose children land beneath the path.
    /// Without it, the path's own children are reached.
    pub source: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Change {
    /// Creates, replaces, alters or moves.
    Content,
    /// Deletes, and puts nothing anywhere.
    Remove,
    /// Creates an empty folder.
    MakeFolder,
}

impl Action {
    /// The notation of a description's examples, with paths relative to `cwd`: `read src/**`.
    pub fn summary(&self, cwd: &Path) -> String {
        let show = |verb: &str, access: &Access| {
            let path = collapse(&access.path);
            let shared = cwd.ancestors().take(2).enumerate().find_map(|(up, base)| {
                Some(Path::new(&"../".repeat(up)).join(path.strip_prefix(base).ok()?))
            });
            let shown = shared.as_ref().unwrap_or(&path).to_string_lossy();
            let shown = if shown.is_empty() { "." } else { shown.trim_end_matches('/') };
            format!("{verb} {shown}{}", if access.tree.is_some() { "/**" } else { "" })
        };
        match self {
            Self::Run(run) if run.is_implied() => format!("starts {run}"),
            Self::Run(run) => format!("run {run}"),
            Self::Read(access) => show("read", access),
            Self::Look(access) => show("look", access),
            Self::Scratch(path) => format!("scratch {}", path.display()),
            Self::Write(access, Change::Content) => show("write", access),
            Self::Write(access, Change::Remove) => show("remove", access),
            Self::Write(access, Change::MakeFolder) => show("mkdir", access),
            Self::Fetch(url) => format!("fetch {url}"),
            Self::Push(branch) => format!("push {}", branch.as_deref().unwrap_or("*")),
            Self::SetEnv(name) => format!("env {name}"),
            Self::Undetermined(_) => "?".to_owned(),
        }
    }
}
