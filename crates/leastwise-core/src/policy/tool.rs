//! Tools, and what their arguments mean.

use std::sync::Arc;

use leastwise_shell::Filter;

use super::api::Route;
use super::{Builtin, Server};
use crate::call::Claim;
use crate::decision::Origin;
use crate::json::{Json, Number};
use crate::rules::{Rules, TextPattern};
use crate::sql::Dialect;

/// One `[tools.NAME]` entry, laid over its pack's.
#[derive(Clone, Default)]
pub(crate) struct Tool {
    pub server: Option<String>,
    pub builtin: Option<Builtin>,
    pub origin: Origin,
    pub description: Option<String>,
    /// For a tool of a plain HTTP API.
    pub route: Option<Route>,
    pub scopes: Vec<String>,
    pub confirm: Option<Origin>,
    /// `None` takes any arguments.
    pub args: Option<Vec<Arg>>,
    pub uses: Vec<Template>,
    pub returns: Vec<Returns>,
    pub rules: Option<Arc<Rules>>,
}

#[derive(Clone, Default)]
pub(crate) struct Arg {
    /// More than one name reaches inside an object.
    pub path: Vec<String>,
    pub origin: Origin,
    pub description: Option<String>,
    /// Empty for `any`.
    pub roles: Vec<Role>,
    pub record: Option<String>,
    pub bind: Option<Claim>,
    pub default: Option<Json>,
    pub optional: bool,
    pub limits: Vec<Limit>,
    /// Whether writing a folder changes what is in it.
    pub shallow: bool,
    /// Which files a `search` opens; by default all, and what links lead to.
    pub files: Option<Filter>,
}

/// An argument's type.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Role {
    // In the order of judging: paths start from `Cwd`, and sources land in `Write`.
    Cwd,
    Read,
    Search,
    Edit,
    Write,
    Patch,
    Shell,
    Branch,
    Email,
    Url,
    Sql(Dialect),
    Line,
    Text,
    Number,
    Boolean,
}

#[derive(Clone)]
pub(crate) struct Limit {
    pub bound: Bound,
    pub origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Bound {
    Min(Number),
    Max(Number),
    AskAbove(Number),
    OneOf(Vec<Json>),
    Matches(TextPattern, String),
}

/// `github/{owner}/{repo}`: each argument's name with the text before it, then the rest.
#[derive(Clone)]
pub(crate) struct Template {
    pub parts: Vec<(String, String)>,
    pub end: String,
}

/// Rows of a result that have an owner.
#[derive(Clone)]
pub(crate) struct Returns {
    /// Empty for the result itself.
    pub path: Vec<String>,
    pub record: String,
    /// The field of a row that holds the record's id.
    pub id: String,
}

/// Who runs a permitted call.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Runner {
    Builtin(Builtin),
    /// `tool` is the server's own name for it.
    Server {
        server: String,
        tool: String,
    },
    /// A hook's host, or an embedder.
    External,
}

/// All the entries that match one tool's name, the most specific first.
pub(crate) struct ToolView<'a> {
    pub name: &'a str,
    pub server: Option<&'a Server>,
    pub entries: Vec<&'a Tool>,
}

impl<'a> ToolView<'a> {
    /// The closed list of arguments in the order of judging, if any entry has one. Where two
    /// entries describe the same argument, the more specific one counts.
    pub fn args(&self) -> Option<Vec<&'a Arg>> {
        let mut lists = self.entries.iter().filter_map(|entry| entry.args.as_ref());
        let mut args: Vec<&Arg> = lists.next()?.iter().collect();
        for arg in lists.flatten() {
            if args.iter().all(|known| known.path != arg.path) {
                args.push(arg);
            }
        }
        args.sort_by_key(|arg| arg.roles.first());
        Some(args)
    }

    pub fn runner(&self) -> Runner {
        if let Some(server) = self.server {
            let tool = self.name.strip_prefix(&server.prefix).unwrap_or(self.name).to_owned();
            return Runner::Server { server: server.name.clone(), tool };
        }
        self.entries
            .iter()
            .find_map(|entry| entry.builtin)
            .map_or(Runner::External, Runner::Builtin)
    }
}

impl Arg {
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    pub fn is_required(&self) -> bool {
        !self.optional && (self.record.is_some() || !self.limits.is_empty())
    }

    pub fn carries_effects(&self) -> bool {
        self.roles.iter().any(|role| (Role::Read..Role::Line).contains(role))
    }

    pub fn is_path(&self) -> bool {
        self.roles.iter().any(|role| *role <= Role::Write)
    }
}
