//! Tools, and what their arguments mean.

use std::sync::Arc;

use leastwise_shell::Filter;

use super::api::Route;
use super::{Builtin, Server, Undo};
use crate::budget::Budget;
use crate::call::Claim;
use crate::decision::Origin;
use crate::flow::{Act, Aim, Marks};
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
    pub approver: Option<String>,
    pub undo: Option<Undo>,
    /// On the number of calls.
    pub budgets: Vec<Budget>,
    /// `None` takes any arguments.
    pub args: Option<Vec<Arg>>,
    /// It takes other arguments than `args` too.
    pub is_open: bool,
    pub uses: Vec<Template>,
    pub returns: Vec<Returns>,
    pub marks: Marks,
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
    pub aim: Option<Aim>,
    pub limits: Vec<Limit>,
    /// On the sum of its values.
    pub budgets: Vec<Budget>,
    /// Whether writing a folder changes what is in it.
    pub shallow: bool,
    /// Which files a `search` opens; by default all, and what links lead to.
    pub files: Option<Filter>,
    /// For a `search` that ripgrep carries out: its options, each with the argument that gives it.
    pub ripgrep: Option<Vec<(String, String)>>,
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
    Glob,
    Listing,
    Patch,
    Shell,
    Branch,
    Email,
    Url,
    Links,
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
#[derive(Clone, PartialEq)]
pub(crate) struct Template {
    pub parts: Vec<(String, String)>,
    pub end: String,
}

/// Rows of a result that have an owner.
#[derive(Clone, PartialEq)]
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
    pub is_declared: bool,
}

impl<'a> ToolView<'a> {
    /// The closed list of arguments in the order of judging, if any entry has one. An argument
    /// that two entries describe is here twice, and must pass both.
    pub fn args(&self) -> Option<Vec<&'a Arg>> {
        let mut lists = self.entries.iter().filter_map(|entry| entry.args.as_ref());
        let mut args: Vec<&Arg> = lists.next()?.iter().collect();
        for arg in lists.flatten() {
            let is_bound_alike = |known: &&Arg| known.path == arg.path && known.bind == arg.bind;
            if arg.bind.is_none() || !args.iter().any(is_bound_alike) {
                args.push(arg);
            }
        }
        // A value is filled in first, and constrained before a path in it is rewritten.
        args.sort_by_key(|arg| {
            (arg.bind.is_none(), arg.roles.first(), arg.default.is_none(), arg.limits.is_empty())
        });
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

impl Tool {
    /// What its other keys say that it does.
    pub fn implied_act(&self) -> Act {
        match self.route.as_ref().map(|route| route.method) {
            Some("DELETE") => Act::Guarded,
            _ if self.undo == Some(Undo::Possible(false)) => Act::Send,
            Some("GET" | "HEAD") | None => Act::Read,
            Some(_) => Act::Write,
        }
    }
}

impl Bound {
    pub fn holds(&self, value: &Json) -> bool {
        match (self, value) {
            (Self::Min(min), Json::Number(number)) => number.compare(min).is_ge(),
            (Self::Max(max) | Self::AskAbove(max), Json::Number(number)) => {
                number.compare(max).is_le()
            }
            (Self::OneOf(values), _) => values.iter().any(|allowed| match (allowed, value) {
                (Json::Number(allowed), Json::Number(number)) => allowed.compare(number).is_eq(),
                _ => allowed == value,
            }),
            (Self::Matches(pattern, _), _) => {
                value.as_word().is_some_and(|text| pattern.is_match(text))
            }
            _ => false,
        }
    }
}

impl Arg {
    /// What `value` should have been, if it is of the wrong JSON type.
    pub fn expects_instead(&self, value: &Json) -> Option<&'static str> {
        let (fits, expected) = match self.roles.first() {
            None => (self.record.is_none() || value.as_word().is_some(), "a string or a number"),
            Some(Role::Number) => (matches!(value, Json::Number(_)), "a number"),
            Some(Role::Boolean) => (matches!(value, Json::Bool(_)), "true or false"),
            Some(Role::Email) => (matches!(value, Json::String(_) | Json::Object(_)), "an address"),
            Some(_) => (value.as_str().is_some(), "a string"),
        };
        (!fits).then_some(expected)
    }

    pub fn name(&self) -> String {
        self.path.join(".")
    }

    pub fn is_required(&self) -> bool {
        !self.optional
            && (self.record.is_some() || !self.limits.is_empty() || !self.budgets.is_empty())
    }

    pub fn carries_effects(&self) -> bool {
        self.roles.iter().any(|role| (Role::Read..Role::Line).contains(role))
    }

    pub fn is_path(&self) -> bool {
        self.roles.iter().any(|role| *role <= Role::Write)
    }
}
