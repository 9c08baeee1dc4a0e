//! Reads `[servers.NAME]`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use super::tools::{self, Catalogue, PACKS};
use super::{Context, Node, rules};
use crate::policy::{Launch, Server};

pub(super) const KEYS: [&str; 11] = [
    "command",
    "env",
    "timeout",
    "pack",
    "prefix",
    "tools",
    "resources",
    "prompts",
    "allow",
    "ask",
    "deny",
];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) fn read(entry: Node, catalogue: &mut Catalogue, context: Context) -> Server {
    entry.expect_keys(&KEYS);
    let prefix =
        entry.get("prefix").and_then(|node| node.parsed("prefix", prefix)).unwrap_or_default();
    let pack = entry
        .get("pack")
        .and_then(|node| Some(tools::pack(node.string()?, node.choice("pack", &PACKS)?, context)));
    if entry.is_table()
        && ["pack", "tools", "resources", "prompts"].iter().all(|k| entry.get(k).is_none())
    {
        let hint = format!("set `pack`, or add `[servers.{}.tools.NAME]`", entry.key);
        entry.key_warn("no tool of this server is declared, so none is allowed", hint);
    }
    let described = tools::read(entry, pack.unwrap_or_default(), context);
    catalogue.add(described, Some(entry.key), &prefix, entry);

    let globs =
        |key| entry.get(key).into_iter().flat_map(Node::strings).map(WildMatch::new).collect();
    Server {
        name: entry.key.into(),
        prefix,
        launch: Launch {
            command: command(entry),
            env: entry.get("env").map(env).unwrap_or_default(),
            cwd: context.anchors.root.to_owned(),
            timeout: entry.get("timeout").and_then(Node::duration).unwrap_or(DEFAULT_TIMEOUT),
        },
        rules: Arc::new(rules::read(entry, context)),
        resources: globs("resources"),
        prompts: globs("prompts"),
    }
}

fn prefix(text: &str) -> Result<String, String> {
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
        return Err("a tool's name holds only letters, digits, `_`, `-` and `.`".into());
    }
    Ok(text.into())
}

fn command(entry: Node) -> Vec<String> {
    let Some(node) = entry.require("command", r#"["program", "argument"]"#) else {
        return Vec::new();
    };
    let words: Vec<String> =
        node.list().into_iter().filter_map(Node::text).map(Into::into).collect();
    if node.one_or_more().is_empty() || words.first().is_some_and(String::is_empty) {
        node.error("`command` needs a program", "");
    }
    words
}

fn env(table: Node) -> BTreeMap<String, String> {
    let variable = |entry: Node| {
        if entry.key.is_empty() || entry.key.contains(['=', '\0']) {
            entry.key_error("invalid variable name", "");
        }
        Some((entry.key.into(), entry.text()?.into()))
    };
    table.entries().into_iter().filter_map(variable).collect()
}
