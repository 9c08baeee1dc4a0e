//! Showing a draft, with no credential in it.

use std::io::{self, Write};

use leastwise::mask_credentials;
use leastwise::secrets::{REDACTED, Secrets};
use leastwise_core::text::visible;
use similar::TextDiff;

use super::credentials;
use super::document::Document;
use super::draft::{Change, Draft, Kind};

pub fn show(draft: &Draft, out: &mut impl Write) -> io::Result<()> {
    let colour = crate::wants_colour(&io::stdout());
    for change in draft.changes() {
        let path = change.path.to_string_lossy();
        let path = visible(&path);
        if change.kind == Kind::Secret {
            let verb = if change.after.is_some() { "new" } else { "delete" };
            writeln!(out, "{verb} secret file {path}")?;
            continue;
        }
        let name = |text: &Option<_>| if text.is_some() { &*path } else { "/dev/null" };
        writeln!(out, "\n--- {}\n+++ {}", name(&change.before), name(&change.after))?;
        let [before, after] = hide_credentials(change);
        let diff = TextDiff::from_lines(&before, &after);
        let hunks = diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string();
        for line in hunks.lines() {
            let (start, end) = match line.chars().next().filter(|_| colour) {
                Some('+') => ("\x1b[32m", "\x1b[0m"),
                Some('-') => ("\x1b[31m", "\x1b[0m"),
                _ => ("", ""),
            };
            let line = masked(line).replace('\t', "    ").replace('\u{feff}', "");
            writeln!(out, "{start}{}{end}", visible(&line))?;
        }
    }
    writeln!(out)
}

/// By shape, which also finds one that has been commented out.
fn masked(line: &str) -> String {
    let is_comment = line.trim_start_matches(['+', '-', ' ', '\t']).starts_with('#');
    let tight = line.replace(" = ", "=");
    let hides_more = is_comment && mask_credentials(&tight) != tight;
    mask_credentials(if hides_more { &tight } else { line }).into()
}

/// Those that stay are hidden too, since they may stand beside a change.
fn hide_credentials(change: &Change) -> [String; 2] {
    let texts = [&change.before, &change.after].map(|text| text.as_deref().unwrap_or_default());
    let parse = |text| Document::parse(&change.path, text).map(|document| document.value());
    let values = texts.map(|text| parse(text).unwrap_or_default());
    let mut found: Vec<_> =
        values.iter().flat_map(|value| credentials::within("", value)).collect();
    found.retain(|value| !value.contains("{secrets."));
    let known = Secrets::default();
    found.iter().for_each(|value| known.remember(value, None));
    // Any other is too short to be told from ordinary text, except where it ends a string.
    found.retain(|value| known.redact(value) == *value);
    texts.map(|text| {
        let mut text = known.redact(text).into_owned();
        for (value, quote) in found.iter().flat_map(|value| [(value, '"'), (value, '\'')]) {
            for start in [quote, '=', ' '] {
                text = text.replace(
                    &format!("{start}{value}{quote}"),
                    &format!("{start}{REDACTED}{quote}"),
                );
            }
        }
        text
    })
}
