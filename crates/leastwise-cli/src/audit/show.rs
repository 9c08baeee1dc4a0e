//! A line of the log, for a person. Nothing in it can act on the terminal or pose as another line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use leastwise::audit::{Record, Replica};
use leastwise_core::text::{quote, visible};
use serde_json::value::RawValue;

/// A longer value is cut; `--json` has all of it.
const VALUE_CHARS: usize = 400;

/// Lines up notes beneath the first line's third column.
const NOTE_INDENT: usize = "2030-01-31T09:00:00Z  succeeded  ".len();

/// Every line has these, so an event that is not known here shows only its others.
const FRAME: [&str; 6] = ["v", "seq", "prev", "timestamp", "event", "hash"];

struct Fields<'a>(BTreeMap<String, &'a RawValue>);

pub fn line(
    record: &Record,
    stored: &[u8],
    replica: Option<Replica>,
    out: &mut impl Write,
) -> io::Result<()> {
    let fields = Fields(serde_json::from_slice(stored).unwrap_or_default());
    let tool = record.tool.as_deref().map_or("(no tool)".into(), |tool| word(tool).into_owned());
    let labelled = |label: &str, key| fields.text(key).map(|text| format!("{label} {text}"));
    let (label, parts, notes): (_, Vec<Option<String>>, &[&str]) = match record.event.as_str() {
        "decision" | "hop" | "check" => (
            record.decision.clone(),
            vec![
                fields.text("waived").map(|_| "(OBSERVED ONLY: NOT STOPPED)".into()),
                fields
                    .text("observe")
                    .filter(|_| !fields.0.contains_key("waived"))
                    .map(|_| "(OBSERVING)".into()),
                (record.event == "check").then(|| "(check only)".into()),
                Some(tool),
                who(record),
                labelled("in", "host"),
                labelled("as", "profile"),
                labelled("->", "url"),
                labelled("at", "address"),
                fields.text("args"),
            ],
            if record.decision.as_deref() == Some("allow") { &[] } else { &["reason", "detail"] },
        ),
        "outcome" => (
            fields.text("outcome"),
            vec![
                Some(tool),
                fields.text("ms").map(|ms| format!("in {ms} ms")),
                labelled("- rows dropped:", "dropped"),
            ],
            &["error"],
        ),
        "policy" => (None, vec![fields.text("status"), fields.text("file")], &["error"]),
        "approval" => (
            fields.text("status"),
            vec![Some(tool), who(record), labelled("request", "request"), labelled("by", "by")],
            &["note"],
        ),
        "pin" => (
            None,
            vec![
                fields.text("status"),
                record.tool.is_some().then_some(tool),
                fields.text("count").map(|count| format!("{count} tools")),
                labelled("of the server", "server"),
                who(record),
                labelled("- change", "change"),
            ],
            &[],
        ),
        _ => {
            let own = fields.0.keys().filter(|key| !FRAME.contains(&key.as_str()));
            (None, own.map(|key| labelled(&format!("{}:", word(key)), key)).collect(), &[])
        }
    };
    let label = word(label.as_deref().unwrap_or(&record.event));
    let replica = replica.map(|replica| format!("[{replica}]"));
    let parts: Vec<String> = replica.into_iter().chain(parts.into_iter().flatten()).collect();
    writeln!(out, "{:.0}  {label:9}  {}", record.timestamp, parts.join(" "))?;
    for note in notes.iter().filter_map(|key| fields.text(key)) {
        writeln!(out, "{:NOTE_INDENT$}{note}", "")?;
    }
    Ok(())
}

fn who(record: &Record) -> Option<String> {
    let who = record.principal.as_ref()?;
    match (who.user.as_deref().map(word), who.tenant.as_deref().map(word)) {
        (Some(user), Some(tenant)) => Some(format!("for {user} of {tenant}")),
        (Some(user), None) => Some(format!("for {user}")),
        (None, tenant) => tenant.map(|tenant| format!("for tenant {tenant}")),
    }
}

/// Bare if it is plainly one word, so that a name cannot pass for the columns after it.
pub fn word(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:/@".contains(&byte);
    match (1..=100).contains(&text.len()) && text.bytes().all(is_plain) {
        true => text.into(),
        false => quote(text).into(),
    }
}

impl Fields<'_> {
    /// A string's content, or any other value's JSON.
    fn text(&self, key: &str) -> Option<String> {
        let json = self.0.get(key).map(|value| value.get()).filter(|json| *json != "null")?;
        let text = serde_json::from_str(json).map_or(Cow::Borrowed(json), Cow::<str>::Owned);
        Some(match text.char_indices().nth(VALUE_CHARS) {
            Some((cut, _)) => {
                format!("{}… ({} more bytes)", visible(text.split_at(cut).0), text.len() - cut)
            }
            None => visible(&text).into_owned(),
        })
    }
}
