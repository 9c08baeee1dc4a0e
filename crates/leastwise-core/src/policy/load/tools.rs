//! Reads `tools` tables, and lays them over packs.

use std::collections::HashMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::reader::{Document, suggest};
use super::{Context, Node, args, flow, rules, secrets, serving};
use crate::budget::Budget;
use crate::flow::Marked;
use crate::json::Json;
use crate::policy::api::Route;
use crate::policy::{Builtin, Host, Returns, Template, Tool, Undo};

pub(super) const KEYS: [&str; 17] = [
    "args",
    "scopes",
    "confirm",
    "approver",
    "limit",
    "use",
    "returns",
    "allow",
    "ask",
    "deny",
    "undo",
    "description",
    "http",
    "does",
    "untrusted",
    "private",
    "vouches",
];
pub(super) const RETURNS_KEYS: [&str; 2] = ["record", "id"];

pub(super) const PACKS: [(&str, &str); 3] = [
    ("fetch", include_str!("../../../packs/fetch.toml")),
    ("filesystem", include_str!("../../../packs/filesystem.toml")),
    ("git", include_str!("../../../packs/git.toml")),
];
const BUILTIN_PACK: &str = include_str!("../../../packs/builtin.toml");

/// Tools by their own names, before any prefix.
pub(super) type Described = Vec<(String, Tool)>;

/// Every tool in the policy, by the name that clients see.
#[derive(Default)]
pub(super) struct Catalogue {
    pub exact: HashMap<String, Tool>,
    pub globs: Vec<(WildMatch, Tool)>,
}

impl Catalogue {
    /// `owner` is blamed for a clash.
    pub fn add(&mut self, tools: Described, server: Option<&str>, prefix: &str, owner: Node) {
        self.exact.reserve(tools.len());
        for (name, tool) in tools {
            let name = [prefix, &name].concat();
            let tool = Tool { server: server.map(Into::into), ..tool };
            if is_glob(&name) {
                self.globs.push((WildMatch::new(&name), tool));
            } else if let Some(other) = self.exact.insert(name.clone(), tool) {
                let other = match (other.server, other.builtin) {
                    (Some(server), _) => format!("the server `{server}`"),
                    (None, Some(_)) => "`builtin`".into(),
                    (None, None) => "`[tools]`".into(),
                };
                let hint = format!("set `prefix = \"{}_\"` on this server", owner.key);
                owner.key_error(format!("the tool `{name}` is also in {other}"), hint);
            }
        }
        self.globs.sort_by_cached_key(|(glob, tool)| {
            let literal = glob.pattern_chars().iter().filter(|c| !matches!(c, '*' | '?')).count();
            (std::cmp::Reverse(literal), glob.pattern(), tool.server.clone())
        });
    }

    /// Whether a name or glob in a profile could match a declared tool.
    pub fn could_match(&self, pattern: &str) -> bool {
        let glob = WildMatch::new(pattern);
        self.exact.contains_key(pattern)
            || self.globs.iter().any(|(declared, _)| declared.matches(pattern) || is_glob(pattern))
            || self.exact.keys().any(|name| glob.matches(name))
    }

    pub fn suggest(&self, name: &str) -> String {
        let mut names: Vec<&str> = self.exact.keys().map(String::as_str).collect();
        names.sort_unstable();
        suggest(name, &names)
    }
}

fn is_glob(name: &str) -> bool {
    name.contains(['*', '?'])
}

pub(super) fn builtins(enabled: &[Builtin], context: Context) -> Described {
    if enabled.is_empty() {
        return Vec::new();
    }
    let mark = |(name, tool): (String, Tool)| {
        let builtin = *enabled.iter().find(|builtin| builtin.name() == name)?;
        Some((name, Tool { builtin: Some(builtin), ..tool }))
    };
    pack("builtin", BUILTIN_PACK, context).into_iter().filter_map(mark).collect()
}

pub(super) fn pack(name: &str, text: &str, context: Context) -> Described {
    let document = Document::parse(&format!("pack {name}"), text);
    let tools = read(document.top(), Vec::new(), Context { wants_labels: false, ..context });
    // A faulty pack describes nothing, so its tools are unknown rather than unguarded.
    if document.has_errors() { Vec::new() } else { distrusted(tools) }
}

/// An outsider may have written any file, page or output, so a pack need name only the exceptions.
fn distrusted(mut tools: Described) -> Described {
    for (_, tool) in &mut tools {
        tool.marks.untrusted.get_or_insert(Marked::Whole);
    }
    tools
}

/// A host adds arguments to its tools from one release to the next, so their lists are open.
pub(super) fn host(host: Host, context: Context) -> Described {
    let document = Document::parse(&format!("pack {host}"), host.pack());
    let (top, context) = (document.top(), Context { wants_labels: false, ..context });
    let harmless = top.get("harmless").and_then(Node::text).unwrap_or_default().split_whitespace();
    let harmless = harmless.map(|name| (name.into(), Tool::default()));
    let mut tools = read(top, Vec::new(), context);
    tools.reserve_exact(harmless.clone().count());
    tools.extend(harmless);
    tools.iter_mut().for_each(|(_, tool)| tool.is_open = true);
    if document.has_errors() { Vec::new() } else { distrusted(tools) }
}

impl Host {
    /// The first host whose pack has this tool.
    pub fn of_tool(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|host| {
            let document = Document::parse(host.name(), host.pack());
            let top = document.top();
            let harmless = top.get("harmless").and_then(Node::text).unwrap_or_default();
            harmless.split_whitespace().any(|tool| tool == name)
                || top.get("tools").into_iter().flat_map(Node::entries).any(|tool| tool.key == name)
        })
    }
}

/// One policy serves every host, so a profile may name the tools of any.
pub(super) fn any_host_has(pattern: &str, context: Context) -> bool {
    let glob = WildMatch::new(pattern);
    Host::ALL.into_iter().flat_map(|one| host(one, context)).any(|(name, _)| glob.matches(&name))
}

/// The `tools` table in `owner`, laid over `tools`.
pub(super) fn read(owner: Node, mut tools: Described, context: Context) -> Described {
    let inherited: Vec<String> = tools.iter().map(|(name, _)| name.clone()).collect();
    for entry in owner.get("tools").into_iter().flat_map(Node::entries) {
        if is_glob(entry.key) {
            let hint = "it also covers tools that are added later; name them to be exact";
            entry.key_warn(format!("`{}` describes every tool that it matches", entry.key), hint);
        }
        expect_route(entry, owner.get("api").is_some());
        match tools.iter_mut().take(inherited.len()).find(|(name, _)| name == entry.key) {
            Some((_, tool)) => read_one(entry, tool, context),
            None => {
                warn_of_slip(entry, &inherited);
                let mut tool = Tool::default();
                read_one(entry, &mut tool, context);
                if context.wants_labels
                    && !tool.marks.label_result()
                    && !any_host_has(entry.key, context)
                {
                    flow::warn_of_no_labels(entry);
                }
                tools.push((entry.key.into(), tool));
            }
        }
    }
    tools
}

/// An API has no list of tools to ask for, so each needs a name and a route.
fn expect_route(entry: Node, is_api: bool) {
    match entry.get("http") {
        Some(route) if !is_api => route.key_error("`http` goes with a server that has `api`", ""),
        Some(route) if is_glob(entry.key) => route.key_error("`http` needs one tool's name", ""),
        None if is_api && !is_glob(entry.key) => {
            entry.require("http", "\"GET /tickets/{ticket_id}\"");
        }
        _ => {}
    }
}

/// A misspelt override would leave the real tool as the pack has it.
fn warn_of_slip(entry: Node, inherited: &[String]) {
    let is_slip = |name: &&String| strsim::osa_distance(name, entry.key) == 1;
    if let Some(near) = inherited.iter().find(is_slip).filter(|_| !is_glob(entry.key)) {
        entry.key_warn(format!("`{}` is a new tool", entry.key), format!("did you mean `{near}`?"));
    }
}

fn read_one(entry: Node, tool: &mut Tool, context: Context) {
    entry.expect_keys(&KEYS);
    tool.origin = entry.origin();
    if let Some(scopes) = entry.get("scopes") {
        tool.scopes = scopes.strings().into_iter().map(Into::into).collect();
    }
    if let Some(confirm) = entry.get("confirm") {
        tool.confirm = (confirm.boolean() == Some(true)).then(|| confirm.origin());
    }
    if let Some(approver) = entry.get("approver") {
        tool.approver = approver.parsed("scope", serving::scope);
    }
    if let Some(limit) = entry.get("limit") {
        tool.budgets = budgets(limit, true);
    }
    if let Some(table) = entry.get("args") {
        args::read(table, tool.args.get_or_insert_default(), tool.builtin.is_some(), context);
    }
    if let Some(names) = entry.get("use") {
        let template = |node: Node| node.parsed("`use` name", |text| template(text, tool));
        tool.uses = names.one_or_more().into_iter().filter_map(template).collect();
    }
    if let Some(table) = entry.get("returns") {
        tool.returns = returns(table, context);
    }
    flow::marks(entry, &mut tool.marks);
    if rules::has_rules(entry) {
        tool.rules = Some(Arc::new(rules::read(entry, context)));
    }
    if let Some(node) = entry.get("http") {
        tool.route = node.parsed("route", |text| {
            secrets::forbid(node, text, "a URL");
            route(text, tool)
        });
    }
    if let Some(description) = entry.get("description") {
        tool.description = description.string().map(Into::into);
    }
    if let Some(undo) = entry.get("undo") {
        match undo.json() {
            Some(Json::Bool(false)) => tool.undo = Some(Undo::Possible(false)),
            Some(Json::String(how)) => tool.undo = Some(Undo::How(how)),
            _ => undo.error("invalid `undo`", "write `false`, or a sentence that says how"),
        }
    }
}

pub(super) fn budgets(limit: Node, is_count: bool) -> Vec<Budget> {
    let budget =
        |node: Node| node.parsed("limit", |text| Budget::parse(text, is_count, node.origin()));
    limit.one_or_more().into_iter().filter_map(budget).collect()
}

fn route(text: &str, tool: &Tool) -> Result<Route, String> {
    let route = Route::parse(text, |part| template(part, tool))?;
    if let Some(name) = route.url_arguments().find(|name| name.is_empty() || name.contains('.')) {
        return Err(format!("`{{{name}}}` must name a top-level argument"));
    }
    Ok(route)
}

fn template(text: &str, tool: &Tool) -> Result<Template, String> {
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').ok_or("a `{` is not closed")?;
        if let Some(args) = &tool.args {
            let names: Vec<String> = args.iter().map(|arg| arg.name()).collect();
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            if !names.contains(&name) {
                return Err(format!("`{name}` is not an argument; {}", suggest(name, &names)));
            }
        }
        parts.push((before.into(), name.into()));
        rest = after;
    }
    Ok(Template { parts, end: rest.into() })
}

fn returns(table: Node, context: Context) -> Vec<Returns> {
    let rows = |node: Node, path: Vec<String>| {
        let record =
            context.record(node.expect_keys(&RETURNS_KEYS).require("record", "\"ticket\"")?)?;
        let id = node.get("id").and_then(Node::string).unwrap_or("id").into();
        Some(Returns { path, record, id })
    };
    if table.get("record").is_some_and(|record| !record.is_table()) {
        return rows(table, Vec::new()).into_iter().collect();
    }
    let field = |node: Node| rows(node, node.key.split('.').map(Into::into).collect());
    table.entries().into_iter().filter_map(field).collect()
}
