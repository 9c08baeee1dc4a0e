//! Reads a tool's `args`.

use std::cmp::Ordering;
use std::mem::discriminant;

use leastwise_shell::Filter;

use super::{Context, Node, flow, secrets, tools};
use crate::call::Claim;
use crate::policy::{Arg, Bound, Limit, Role};
use crate::rules::TextPattern;
use crate::sql::Dialect;

pub(super) const KEYS: [&str; 17] = [
    "type",
    "dialect",
    "record",
    "bind",
    "target",
    "default",
    "optional",
    "min",
    "max",
    "ask_above",
    "limit",
    "one_of",
    "matches",
    "recursive",
    "files",
    "ripgrep",
    "description",
];

/// `sql` stands here with any dialect; the argument's own replaces it.
pub(super) const TYPES: [(&str, Option<Role>); 19] = [
    ("read", Some(Role::Read)),
    ("write", Some(Role::Write)),
    ("edit", Some(Role::Edit)),
    ("search", Some(Role::Search)),
    ("glob", Some(Role::Glob)),
    ("listing", Some(Role::Listing)),
    ("patch", Some(Role::Patch)),
    ("shell", Some(Role::Shell)),
    ("cwd", Some(Role::Cwd)),
    ("branch", Some(Role::Branch)),
    ("email", Some(Role::Email)),
    ("url", Some(Role::Url)),
    ("links", Some(Role::Links)),
    ("sql", Some(Role::Sql(Dialect::Postgres))),
    ("line", Some(Role::Line)),
    ("text", Some(Role::Text)),
    ("number", Some(Role::Number)),
    ("boolean", Some(Role::Boolean)),
    ("any", None),
];

const DIALECTS: [(&str, Dialect); 3] =
    [("postgres", Dialect::Postgres), ("mysql", Dialect::Mysql), ("sqlite", Dialect::Sqlite)];
pub(super) const RIPGREP_OPTIONS: [&str; 3] = ["--glob", "--type", "--no-ignore"];
const CLAIMS: [(&str, Claim); 3] =
    [("user", Claim::User), ("tenant", Claim::Tenant), ("agent", Claim::Agent)];

impl Role {
    /// As a policy spells it.
    pub(crate) fn name(self) -> &'static str {
        let is_same = |role: Role| discriminant(&role) == discriminant(&self);
        TYPES.iter().find(|(_, role)| role.is_some_and(is_same)).map_or("any", |(name, _)| name)
    }
}

/// Lays the entries of `table` over `args`, which may hold a pack's.
pub(super) fn read(table: Node, args: &mut Vec<Arg>, is_builtin: bool, context: Context) {
    for entry in table.entries() {
        let path: Vec<String> = entry.key.split('.').map(Into::into).collect();
        if path.iter().any(String::is_empty) {
            entry.key_error("invalid argument name", "write `name`, or `\"outer.inner\"`");
        }
        let inherited =
            args.iter().position(|arg| arg.path == path).map(|index| args.remove(index));
        let before = inherited.as_ref().map(|arg| arg.roles.clone());
        let arg = read_one(entry, Arg { path, ..inherited.unwrap_or_default() }, context);
        if is_builtin && before.as_ref() != Some(&arg.roles) {
            let message = "a built-in tool's arguments and their types are fixed";
            entry.key_error(message, "add only constraints, such as `matches`");
        }
        args.push(arg);
    }
}

fn read_one(entry: Node, mut arg: Arg, context: Context) -> Arg {
    arg.origin = entry.origin();
    let types = if entry.is_table() { entry.get("type") } else { Some(entry) };
    if entry.is_table() {
        reject_unquoted_dots(entry);
    }
    if let Some(types) = types {
        arg.roles = roles(types, entry);
    }
    if let Some(record) = entry.get("record") {
        arg.record = context.record(record);
    }
    arg.bind = entry.get("bind").and_then(|claim| claim.choice("claim", &CLAIMS)).or(arg.bind);
    arg.default = entry.get("default").and_then(Node::json).or(arg.default);
    arg.optional = entry.get("optional").and_then(Node::boolean).unwrap_or(arg.optional);
    if let Some(description) = entry.get("description") {
        arg.description = description.string().map(Into::into);
    }
    if let Some((node, default)) = entry.get("default").zip(arg.default.as_ref()) {
        secrets::forbid(node, &default.to_string(), "an argument");
    }
    read_reach(entry, &mut arg);
    flow::aim(entry, &mut arg);
    if let Some(limit) = entry.get("limit") {
        arg.budgets = tools::budgets(limit, false);
        if types.is_none() && arg.roles.is_empty() {
            arg.roles.push(Role::Number);
        }
    }
    if !arg.budgets.is_empty() && arg.roles != [Role::Number] {
        entry.get("limit").unwrap_or(entry).key_error("`limit` goes with `type = \"number\"`", "");
    }
    read_limits(entry, &mut arg, types.is_none());

    if let Some(default) = entry.get("default").filter(|_| arg.bind.is_some()) {
        default.key_error("a bound argument cannot have a default", "the gate always fills it in");
    }
    check_values(entry, &arg);
    let is_sql = arg.roles.iter().any(|role| matches!(role, Role::Sql(_)));
    if let Some(dialect) = entry.get("dialect").filter(|_| !is_sql || types.is_none()) {
        dialect.key_error("`dialect` goes with `type = \"sql\"`", "");
    }
    arg
}

/// A value that the policy itself gives must be one that the argument takes.
fn check_values(entry: Node, arg: &Arg) {
    let given = ["default", "one_of"].into_iter().filter_map(|key| entry.get(key));
    for (node, value) in
        given.flat_map(Node::one_or_more).filter_map(|node| Some((node, node.json()?)))
    {
        let denies = |limit: &Limit| {
            !matches!(limit.bound, Bound::AskAbove(_)) && !limit.bound.holds(&value)
        };
        if let Some(expected) = arg.expects_instead(&value) {
            node.error("this value is of the wrong type", format!("the argument takes {expected}"));
        } else if !value.is_absent() && arg.limits.iter().any(denies) {
            node.error("this value would be denied", "it breaks one of the argument's constraints");
        }
    }
}

/// `args.attachments.path = "read"` is a table in TOML, and an easy slip for the quoted key.
fn reject_unquoted_dots(entry: Node) {
    for key in entry.entries().into_iter().filter(|key| !KEYS.contains(&key.key)) {
        let hint = match crate::text::nearest(key.key, KEYS) {
            Some(_) => super::reader::suggest(key.key, &KEYS),
            None => format!(
                "expected one of: {}; to reach inside, quote the name: \"{}.{}\"",
                KEYS.join(", "),
                entry.key,
                key.key
            ),
        };
        key.key_error(format!("unknown key `{}`", key.key), hint);
    }
}

fn roles(types: Node, entry: Node) -> Vec<Role> {
    if let Some(vague) =
        types.one_or_more().into_iter().find(|node| matches!(node.text(), Some("path" | "file")))
    {
        vague.error(
            "say what the tool does with this path",
            "write `read`, `write`, `edit` or `search`",
        );
        return Vec::new();
    }
    let role = |node: Node| match node.choice("type", &TYPES)?? {
        Role::Sql(_) => {
            let dialect = entry.get("dialect");
            if dialect.is_none() {
                node.error(
                    "`sql` needs a dialect",
                    "write `{ type = \"sql\", dialect = \"postgres\" }`",
                );
            }
            dialect?.choice("dialect", &DIALECTS).map(Role::Sql)
        }
        role => Some(role),
    };
    let mut roles: Vec<Role> = types.one_or_more().into_iter().filter_map(role).collect();
    roles.sort();
    if roles.len() > 1 && roles.iter().any(|role| *role > Role::Write) {
        types.error("only path types can be combined", "write `[\"cwd\", \"write\"]` or the like");
    }
    roles
}

fn read_reach(entry: Node, arg: &mut Arg) {
    if let Some(recursive) = entry.get("recursive") {
        if !arg.roles.iter().any(|role| matches!(role, Role::Write | Role::Edit)) {
            recursive.key_error(
                "`recursive` goes with `write` or `edit`",
                "a recursive read is `search`",
            );
        }
        arg.shallow = recursive.boolean() == Some(false);
    }
    if let Some(options) = entry.get("ripgrep") {
        if !arg.roles.contains(&Role::Search) {
            options.key_error("`ripgrep` goes with `type = \"search\"`", "");
        }
        let named = options.expect_keys(&RIPGREP_OPTIONS).entries().into_iter();
        arg.ripgrep = named.map(|node| Some((node.key.into(), node.string()?.into()))).collect();
    }
    if let Some(files) = entry.get("files") {
        if !arg.roles.contains(&Role::Search) {
            files.key_error("`files` goes with `type = \"search\"`", "");
        }
        let filters: [(_, fn() -> Filter); 4] = [
            ("no-links", Filter::default),
            ("all", Filter::following_links),
            ("tracked", Filter::git_tracked),
            ("unignored", Filter::git_unignored),
        ];
        arg.files = files.choice("set of files", &filters).map(|filter| filter());
    }
}

fn read_limits(entry: Node, arg: &mut Arg, may_infer_type: bool) {
    for node in entry.is_table().then(|| entry.entries()).into_iter().flatten() {
        let bound = match node.key {
            "min" => node.number().map(Bound::Min),
            "max" => node.number().map(Bound::Max),
            "ask_above" => node.number().map(Bound::AskAbove),
            "one_of" => {
                Some(Bound::OneOf(node.list().into_iter().filter_map(Node::json).collect()))
            }
            "matches" => node.parsed("regular expression", |text| {
                Ok(Bound::Matches(TextPattern::whole(text)?, text.into()))
            }),
            _ => None,
        };
        let Some(bound) = bound else { continue };
        let is_numeric = matches!(bound, Bound::Min(_) | Bound::Max(_) | Bound::AskAbove(_));
        if is_numeric && may_infer_type && arg.roles.is_empty() {
            arg.roles.push(Role::Number);
        }
        let takes_text = !matches!(arg.roles.as_slice(), [Role::Number | Role::Boolean]);
        match &bound {
            _ if is_numeric && arg.roles != [Role::Number] => {
                node.key_error(format!("`{}` goes with `type = \"number\"`", node.key), "");
            }
            Bound::Matches(..) if !takes_text => node.key_error("`matches` goes with text", ""),
            Bound::OneOf(values) if values.is_empty() => node.error("no value can pass this", ""),
            _ => {}
        }
        arg.limits.retain(|limit| discriminant(&limit.bound) != discriminant(&bound));
        arg.limits.push(Limit { bound, origin: node.origin() });
    }
    let ends = |key| entry.get(key).and_then(|node| Some((node, node.number()?)));
    if let Some(((_, min), (node, max))) = ends("min").zip(ends("max"))
        && min.compare(&max) == Ordering::Greater
    {
        node.error("no value can pass this", "`max` is less than `min`");
    }
}
