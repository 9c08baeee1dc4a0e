//! The schema of the requests that a policy's tools give rise to.

use std::collections::{BTreeMap, BTreeSet};

use leastwise_core::engine::{ArgKind, Signature};
use leastwise_core::{Disk, Policy};

use super::request::RESOURCES;

/// Stands for the tools that have no name until they are called.
const OTHERS: &str = "*";
/// What the log calls a request for a server's resource or prompt.
const ITEMS: [&str; 2] = ["resources/read", "prompts/get"];

/// Those declared by name, and those of `named` that a glob or a coding agent declares.
pub(super) fn tools(
    policy: &Policy,
    named: &BTreeSet<String>,
    disk: &dyn Disk,
) -> BTreeMap<String, Signature> {
    let described = |name: &str| {
        let is_item = ITEMS.contains(&name) && !policy.servers().is_empty();
        let item = || is_item.then(Signature::default);
        let found = policy.signature(None, name).or_else(item);
        Some((name.into(), found.or_else(|| policy.host_signature(name, disk))?))
    };
    let names = policy.tool_names().chain(named.iter().map(String::as_str));
    let mut tools: BTreeMap<_, _> = names.filter_map(described).collect();
    if tools.is_empty() || policy.has_unnamed_tools() {
        tools.insert(OTHERS.into(), Signature::default());
    }
    tools
}

pub(super) fn text(tools: &BTreeMap<String, Signature>) -> String {
    let resources = RESOURCES.join(", ");
    let mut schema = format!(
        "entity User {{ user: String, tenant: String, agent: String, scopes: Set<String> }};\n\
         entity {resources} {{\n  verb: String, target: String, relative: String, host: String,\n  \
         program: String, operands: String, arguments: Set<String>\n}};\n\
         type Owned = {{ record: String, id: String, tenant: String, user: String }};\n"
    );
    for (name, signature) in tools {
        let parameters = signature.parameters.iter().map(|(name, parameter)| {
            let kind = match parameter.kind {
                ArgKind::Text => "String",
                ArgKind::Number => "Long",
                ArgKind::Boolean => "Bool",
            };
            let mark = if parameter.is_required { "" } else { "?" };
            format!(" \"{}\"{mark}: {kind}", name.escape_debug())
        });
        let args = parameters.collect::<Vec<_>>().join(",");
        let note = if signature.is_closed { "" } else { " // and others, which have no type" };
        schema += &format!(
            "\naction \"{}\" appliesTo {{\n  principal: User,\n  resource: [{resources}],\n  \
             context: {{\n    tool: String, server: String, profile: String, undetermined: Bool,\n    \
             now: datetime, records: Set<Owned>,\n    args: {{{args} }},{note}\n  }},\n}};\n",
            name.escape_debug()
        );
    }
    schema
}
