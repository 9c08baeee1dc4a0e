//! Reads `[flow]`, and the keys of tools and arguments that it goes by.

use std::time::Duration;

use super::Node;
use crate::flow::{Act, Aim, Field, Marked, Marks, Settings};
use crate::json::Json;
use crate::policy::{Arg, Role};

pub(super) const KEYS: [&str; 2] = ["strict", "forget"];
pub(super) const ACTS: [(&str, Act); 6] = [
    ("read", Act::Read),
    ("write", Act::Write),
    ("send", Act::Send),
    ("spend", Act::Spend),
    ("delete", Act::Guarded),
    ("grant", Act::Guarded),
];

const DEFAULT_FORGET: Duration = Duration::from_secs(12 * 3600);

pub(super) fn settings(table: Node) -> Settings {
    table.expect_keys(&KEYS);
    Settings {
        strict: table.get("strict").and_then(Node::boolean).unwrap_or(false),
        forget: table.get("forget").and_then(Node::duration).unwrap_or(DEFAULT_FORGET),
        origin: table.origin(),
    }
}

/// Lays an entry's keys over `marks`, which may hold a pack's.
pub(super) fn marks(entry: Node, marks: &mut Marks) {
    marks.does = entry.get("does").and_then(|node| node.choice("action", &ACTS)).or(marks.does);
    marks.untrusted = entry.get("untrusted").map(marked).or(marks.untrusted.take());
    marks.private = entry.get("private").map(marked).or(marks.private.take());
    let Some(table) = entry.get("vouches") else { return };
    marks.vouches.clear();
    for list in table.entries() {
        if let Err(hint) = kind(list.key) {
            list.key_error("invalid kind of value", hint);
        }
        for (node, field) in list.one_or_more().into_iter().filter_map(|n| Some((n, field(n)?))) {
            if matches!(&marks.untrusted, Some(Marked::Fields(all)) if all.contains(&field)) {
                let hint = "only a field that no outsider can fill may vouch";
                node.error("this field is untrusted too", hint);
            }
            marks.vouches.push((list.key.into(), field));
        }
    }
}

/// Under `[flow]`, a result that nothing is said about makes every later consequential call ask.
pub(super) fn warn_of_no_labels(entry: Node) {
    let message = format!("after `{}` has run, every consequential call will ask", entry.key);
    entry.key_warn(message, "say what its result holds: `untrusted = true`, `false` or fields");
}

pub(super) fn aim(entry: Node, arg: &mut Arg) {
    let Some(node) = entry.get("target") else { return };
    if arg.carries_effects() || arg.roles.contains(&Role::Cwd) {
        let hint = "an `email`, `url` or `branch` argument is a target already";
        node.key_error("`target` goes with `line`, `text`, `number` or `any`", hint);
    }
    arg.aim = match node.json() {
        Some(Json::Bool(false)) => Some(Aim::None),
        _ => node.parsed("kind of value", kind).map(Aim::At),
    };
}

fn kind(text: &str) -> Result<String, String> {
    let is_word = !text.is_empty() && text.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let hint = "write one lower-case word, such as `email`, `url`, `account`, `amount` or `user`";
    is_word.then(|| text.into()).ok_or_else(|| hint.into())
}

fn marked(node: Node) -> Marked {
    let fields: Vec<Field> = match node.json() {
        Some(Json::Bool(true)) => return Marked::Whole,
        Some(Json::Bool(false)) => Vec::new(),
        _ => node.one_or_more().into_iter().filter_map(field).collect(),
    };
    Marked::Fields(fields)
}

fn field(node: Node) -> Option<Field> {
    node.parsed("field", |text| match text {
        "." => Ok(Vec::new()),
        _ if text.split('.').any(|name| name.is_empty() || name.contains('[')) => {
            Err("write `body`, `messages.body` (lists need no mark), or `.` for the whole".into())
        }
        _ => Ok(text.split('.').map(Into::into).collect()),
    })
}
