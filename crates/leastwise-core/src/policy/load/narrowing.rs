//! A project's own policy, which nobody has vouched for.
//!
//! Only its rules and what it demands of a tool are read. They are judged as further levels, of
//! which the strictest wins, and no other key is given to any reader.

use std::path::Path;
use std::sync::Arc;

use leastwise_shell::Entry;
use wildmatch::WildMatch;

use super::reader::Document;
use super::{Context, KEYS, Node, rules, tools};
use crate::Verdict;
use crate::policy::{Diagnostic, Diagnostics, Narrowing, Tool};
use crate::rules::Anchors;

const MAX_BYTES: u64 = 1 << 20;

pub(super) fn read(path: &Path, context: Context) -> Result<Narrowing, Diagnostics> {
    let name = path.to_string_lossy();
    let text = match context.anchors.disk.entry(path) {
        // A link could lead to a secret, which would then be quoted in a fault.
        Ok(Entry::Link(_)) => Err("a project's policy cannot be a link".into()),
        _ => context.files.read(path.into(), MAX_BYTES).map(|part| part.text),
    };
    let text = text.map_err(|fault| Diagnostics(vec![Diagnostic::of_file(&name, fault)]))?;
    let document = Document::parse(&name, &text).labelled("project");
    if document.has_errors() {
        return Err(document.diagnostics());
    }
    let top = document.top().expect_keys(&KEYS);
    let anchors = Anchors { root: path.parent().unwrap_or(path), ..context.anchors };
    let context = Context { anchors, secrets: &[], record_kinds: &[], ..context };
    let entries = top.get("tools").into_iter().flat_map(Node::entries);
    let narrowing = Narrowing {
        denies_the_rest: top.get("otherwise").is_some() && super::otherwise(top) == Verdict::Deny,
        rules: rules::read(top, context),
        tools: entries.map(|entry| (WildMatch::new(entry.key), demands(entry, context))).collect(),
    };
    if document.has_errors() { Err(document.diagnostics()) } else { Ok(narrowing) }
}

/// Whether a policy has rules and demands alone, and so no tool of its own for them to judge.
pub fn only_narrows(text: &str) -> bool {
    let is_rule = |node: &Node| ["allow", "ask", "deny"].contains(&node.key);
    let is_demand = |node: &Node| is_rule(node) || ["confirm", "scopes"].contains(&node.key);
    let has_only = |table: &Node, test: &dyn Fn(&Node) -> bool| {
        !table.entries().is_empty() && table.entries().iter().all(test)
    };
    has_only(&Document::parse("", text).top(), &|node| match node.key {
        "tools" => has_only(node, &|tool| has_only(tool, &is_demand)),
        key => is_rule(node) || key == "otherwise",
    })
}

fn demands(entry: Node, context: Context) -> Tool {
    let confirm = entry.expect_keys(&tools::KEYS).get("confirm");
    Tool {
        origin: entry.origin(),
        scopes: entry.get("scopes").into_iter().flat_map(Node::strings).map(Into::into).collect(),
        confirm: confirm.filter(|node| node.boolean() == Some(true)).map(Node::origin),
        rules: rules::has_rules(entry).then(|| Arc::new(rules::read(entry, context))),
        ..Tool::default()
    }
}
