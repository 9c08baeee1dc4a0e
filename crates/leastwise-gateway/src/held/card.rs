//! A request as plain text. Nothing in it can act on a terminal or pose as another row.

use std::fmt::Write;

use leastwise::approvals::Undo;
use leastwise::{Json, Object, Request, Verdict};
use leastwise_core::text::visible;
use serde::Serialize;

const LABEL: usize = 11;
/// Starts every line that only continues a row.
const GUTTER: &str = "        │ ";

struct Card {
    text: String,
    columns: usize,
}

/// Nothing is left out. Lines are broken at `columns`, so that a terminal need break none. The
/// cause of the question comes last, where no long argument can push it off the screen.
pub fn card(request: &Request, columns: usize) -> String {
    let mut card = Card { text: String::new(), columns: columns.max(2 * LABEL) };
    card.row("Tool", &request.tool);
    for (label, value) in [("Server", &request.server), ("Folder", &request.cwd)] {
        value.iter().for_each(|value| card.row(label, value));
    }
    card.arguments("Arguments", &request.args);
    card.arguments("The gate adds or rewrites", &request.sent);
    if !request.effects.is_empty() {
        card.line("  Effects");
    }
    let mut effects: Vec<_> = request.effects.iter().collect();
    effects.sort_by_key(|effect| effect.verdict);
    for effect in effects {
        let mark = if effect.verdict == Verdict::Allow { "allow" } else { "ASK" };
        card.line(&format!("    {mark:5}  {} {}", effect.verb.name(), effect.target));
    }
    card.row("For", &requester(request));
    card.row("Why", &request.reason);
    request.rule.iter().for_each(|rule| card.row("Rule", rule));
    if request.undetermined {
        card.row("Caution", "not all that this call would do could be worked out");
    }
    card.row(
        "Undo",
        match &request.undo {
            Some(Undo::How(how)) => how,
            Some(Undo::Possible(_)) => "it cannot be undone",
            None => "the policy does not say whether it can be undone",
        },
    );
    if let Some(scope) = &request.approver {
        card.row("Approver", &format!("another user of the tenant, with the scope {scope}"));
    }
    for (label, value) in [("Answerer", &request.answered_by), ("Note", &request.note)] {
        value.iter().for_each(|value| card.row(label, value));
    }
    card.text
}

/// Whom the agent acts for. It is not yet made visible.
pub fn requester(Request { principal, profile, .. }: &Request) -> String {
    let parts =
        [(" of ", &principal.tenant), (", agent ", &principal.agent), (", profile ", profile)];
    let parts = parts.into_iter().filter_map(|(word, name)| Some([word, name.as_deref()?]));
    [principal.user.as_deref().unwrap_or("an unnamed user")]
        .into_iter()
        .chain(parts.flatten())
        .collect()
}

/// JSON that is safe to print too: what a terminal would act on or hide is escaped.
pub fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    let mut line = String::with_capacity(json.len());
    for character in json.chars() {
        if visible(character.encode_utf8(&mut [0; 4])).len() == character.len_utf8() {
            line.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = write!(line, "\\u{unit:04x}");
        }
    }
    Ok(line)
}

impl Card {
    fn row(&mut self, label: &str, text: &str) {
        self.line(&format!("  {label:LABEL$}{text}"));
    }

    fn arguments(&mut self, heading: &str, args: &Object) {
        if !args.is_empty() {
            self.line(&format!("  {heading}"));
            self.members(args, 2);
        }
    }

    fn members(&mut self, object: &Object, depth: usize) {
        for (key, value) in object.iter() {
            let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let name = if is_plain { format!("{key}:") } else { format!("{}:", Json::from(key)) };
            self.value(&name, value, depth);
        }
    }

    fn value(&mut self, name: &str, value: &Json, depth: usize) {
        let name = format!("{:indent$}{name}", "", indent = 2 * depth);
        match value {
            Json::Object(object) if !object.is_empty() => {
                self.line(&name);
                self.members(object, depth + 1);
            }
            Json::Array(items) if !items.is_empty() => {
                self.line(&name);
                items.iter().for_each(|item| self.value("-", item, depth + 1));
            }
            Json::String(text) if text.contains('\n') => {
                self.line(&name);
                for (number, line) in (1..).zip(text.split('\n')) {
                    self.line(&format!("{number:7} │ {line}"));
                }
            }
            Json::String(text) => self.line(&format!("{name} \"{text}\"")),
            other => self.line(&format!("{name} {other}")),
        }
    }

    /// A long line is broken after its last space, if that is near its end.
    fn line(&mut self, text: &str) {
        let text = visible(text);
        let (mut rest, mut room) = (text.as_ref(), self.columns);
        while let Some(full) = overflow(rest, room) {
            let space = rest.split_at(full).0.rfind(' ').filter(|at| *at > full * 2 / 3);
            let (first, others) = rest.split_at(space.map_or(full, |at| at + 1));
            self.text.extend([first, "\n", GUTTER]);
            (rest, room) = (others, self.columns - GUTTER.len());
        }
        self.text.extend([rest, "\n"]);
    }
}

/// Where `text` passes `columns`. Anything beyond ASCII is taken to be wide, as it may be.
fn overflow(text: &str, columns: usize) -> Option<usize> {
    let mut used = 0;
    text.char_indices().find_map(|(at, character)| {
        used += if character.is_ascii() { 1 } else { 2 };
        (used > columns).then_some(at)
    })
}
