//! Reads `[records.NAME]`.

use leastwise_shell::Entry;

use super::tools::Catalogue;
use super::{Context, Node};
use crate::policy::{Record, RecordSource};

pub(super) const KEYS: [&str; 4] = ["file", "lookup", "tenant", "user"];

pub(super) fn read(entry: Node, catalogue: &Catalogue, context: Context) -> Option<Record> {
    entry.expect_keys(&KEYS);
    let field = |key| entry.get(key).and_then(Node::string).map(Into::into);
    if entry.get("tenant").or(entry.get("user")).is_none() {
        let hint = "add `tenant = \"FIELD\"` or `user = \"FIELD\"`";
        entry.key_error(format!("the record `{}` names no owner", entry.key), hint);
    }
    let source = match (entry.get("file"), entry.get("lookup")) {
        (Some(file), None) => self::file(file, context),
        (None, Some(tool)) => lookup(tool, entry.key, catalogue),
        _ => {
            entry.key_error(
                format!("the record `{}` needs either `file` or `lookup`", entry.key),
                "",
            );
            None
        }
    };
    let (tenant, user) = (field("tenant"), field("user"));
    Some(Record { source: source?, tenant, user })
}

fn file(node: Node, context: Context) -> Option<RecordSource> {
    let path = context.file(node.string()?);
    if matches!(context.anchors.disk.entry(&path), Ok(Entry::Missing)) {
        node.warn(
            "this file does not exist",
            "until it does, calls that name these records are denied",
        );
    }
    Some(RecordSource::File(path))
}

fn lookup(node: Node, kind: &str, catalogue: &Catalogue) -> Option<RecordSource> {
    let name = node.string()?;
    let Some(tool) = catalogue.exact.get(name) else {
        node.error(format!("unknown tool `{name}`"), catalogue.suggest(name));
        return None;
    };
    let ids = tool.args.iter().flatten().filter(|arg| arg.record.as_deref() == Some(kind));
    if !matches!(ids.collect::<Vec<_>>().as_slice(), [id] if id.path.len() == 1) {
        let hint = format!("give it exactly one top-level argument with `record = \"{kind}\"`");
        node.error(format!("the gate cannot tell how to call `{name}`"), hint);
    }
    if tool.confirm.is_some() {
        node.error(
            format!("`{name}` needs confirmation"),
            "a lookup runs unasked; name a tool that only reads",
        );
    }
    Some(RecordSource::Lookup(name.into()))
}
