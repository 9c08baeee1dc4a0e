//! Faults in a policy, shown as rustc shows them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;

use crate::text::visible;

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub hint: Option<String>,
    /// The line's text, and the part of it at fault.
    #[serde(skip)]
    pub(super) excerpt: (Arc<str>, Range<usize>),
}

/// In the order of the file.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let reports: Vec<String> = self.0.iter().map(|fault| fault.render(&renderer)).collect();
        reports.join("\n\n")
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(fault: Diagnostic) -> Self {
        Self(vec![fault])
    }
}

impl Diagnostic {
    /// An error in a file of any language, at a span of its bytes.
    pub fn within(file: &str, text: &str, span: Range<usize>, message: &str) -> Self {
        let (before, rest) = text.split_at(text.floor_char_boundary(span.start));
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let rest = rest.lines().next().unwrap_or_default();
        let marked = lead.len()..lead.len() + rest.ceil_char_boundary(span.len());
        Self {
            line: before.matches('\n').count() + 1,
            column: lead.chars().count() + 1,
            excerpt: ([lead, rest].concat().into(), marked),
            ..Self::of_file(file, message.into())
        }
    }

    /// Another error at the same place.
    pub(crate) fn saying(&self, message: &str, hint: &str) -> Diagnostics {
        let hint = Some(hint.to_owned()).filter(|hint| !hint.is_empty());
        Self { message: message.into(), hint, ..self.clone() }.into()
    }

    /// A fault of a file that could not be read at all.
    pub(super) fn of_file(file: &str, message: String) -> Self {
        let (severity, excerpt) = (Severity::Error, ("".into(), 0..0));
        Self { severity, file: file.into(), line: 1, column: 1, message, hint: None, excerpt }
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let (text, span) = &self.excerpt;
        let snippet = Snippet::source(&**text)
            .path(visible(&self.file))
            .line_start(self.line)
            .annotation(AnnotationKind::Primary.span(span.clone()));
        let hint = self.hint.as_deref().map(visible);
        let hint = hint.map(|hint| Level::HELP.with_name("hint").message(hint));
        renderer
            .render(&[level.primary_title(visible(&self.message)).element(snippet).elements(hint)])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}
