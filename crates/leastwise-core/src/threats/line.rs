//! One statement of a report, with the lines that it cites and the call that shows it.

use serde::Serialize;

use crate::decision::Origin;
use crate::json::Json;
use crate::text::visible;
use crate::{Call, Principal};

/// One statement.
#[derive(Clone, Serialize)]
pub struct Line {
    pub text: String,
    /// Each is `file:line`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub at: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    /// A call that does this, and is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness: Option<Witness>,
    /// Why there is none, though it claims that something is possible.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_witness: Option<&'static str>,
}

/// A line for `check`.
#[derive(Clone, Serialize)]
pub struct Witness {
    tool: String,
    args: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<String>,
    principal: Principal,
}

impl Line {
    pub(super) fn new(text: impl AsRef<str>) -> Self {
        let text = visible(text.as_ref()).into();
        Self { text, at: Vec::new(), unknown: false, witness: None, no_witness: None }
    }

    pub(super) fn unknown(text: impl AsRef<str>) -> Self {
        Self { unknown: true, ..Self::new(text) }
    }

    /// A pack's lines are left out, as the reader has no such file.
    pub(super) fn at<'a>(mut self, origins: impl IntoIterator<Item = &'a Origin>) -> Self {
        for origin in origins.into_iter().filter(|at| !at.is_empty() && !at.starts_with("pack ")) {
            let origin = visible(origin).into_owned();
            if !self.at.contains(&origin) {
                self.at.push(origin);
            }
        }
        self
    }

    /// For a clause that comes to stand alone.
    pub(super) fn capitalised(mut self) -> Self {
        if let Some(first) = self.text.get_mut(..1).filter(|_| !self.unknown) {
            first.make_ascii_uppercase();
        }
        self
    }

    pub(super) fn shown_by(self, found: Result<Witness, &'static str>) -> Self {
        Self { no_witness: found.as_ref().err().copied(), witness: found.ok(), ..self }
    }

    /// `file:4, 5`
    fn cited(&self) -> String {
        let mut places: Vec<(&str, &str)> =
            self.at.iter().map(|at| at.rsplit_once(':').unwrap_or((at, ""))).collect();
        places.sort_by_key(|(file, line)| (*file, line.len(), *line));
        let in_file = |same: &[(&str, &str)]| {
            let lines: Vec<&str> = same.iter().map(|(_, line)| *line).collect();
            format!("{}:{}", same.first().map_or("", |(file, _)| file), lines.join(", "))
        };
        places.chunk_by(|a, b| a.0 == b.0).map(in_file).collect::<Vec<_>>().join("; ")
    }

    /// The text, marked if it is unknown, with the lines that it cites.
    pub fn sentence(&self) -> String {
        let mark = if self.unknown { "Unknown: " } else { "" };
        let cited = if self.at.is_empty() { String::new() } else { format!(" ({})", self.cited()) };
        format!("{mark}{}{cited}", self.text)
    }
}

impl Witness {
    pub(super) fn of(call: &Call) -> Self {
        let (tool, args) = (call.tool.clone(), call.args.clone().into());
        Self {
            tool,
            args,
            profile: call.caller.profile.clone(),
            principal: call.caller.principal.clone(),
        }
    }

    /// As JSON, in which nothing is invisible.
    pub fn line(&self) -> String {
        escaped(&serde_json::to_string(self).unwrap_or_default())
    }
}

/// One line of JSON, with invisible characters as escapes.
pub fn escaped(json: &str) -> String {
    let spell = |character: char| {
        let plain = character.to_string();
        if visible(&plain) == plain {
            return plain;
        }
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    json.chars().map(spell).collect()
}

/// The parts of a line's text, each with whether it is set as code.
pub fn spans(text: &str) -> impl Iterator<Item = (bool, &str)> {
    [false, true].into_iter().cycle().zip(text.split('`')).filter(|(_, part)| !part.is_empty())
}

/// `a, b and c`, with a long list cut short.
pub(super) fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut seen = std::collections::HashSet::new();
    let items = items.into_iter().map(|item| item.as_ref().to_owned());
    let mut items: Vec<String> = items.filter(|item| seen.insert(item.clone())).collect();
    if items.len() > SHOWN + 1 {
        let rest = items.split_off(SHOWN).len();
        items.push(format!("{rest} more"));
    }
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}
