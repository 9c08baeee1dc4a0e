//! Cedar and Rego, behind [`leastwise_core::engine::Engine`]. Nothing here uses the network,
//! and no answer can widen a decision.

#![cfg(any(feature = "cedar", feature = "rego"))]

#[cfg(feature = "rego")]
pub mod bundle;
#[cfg(feature = "cedar")]
pub mod cedar;
#[cfg(feature = "rego")]
pub mod rego;

use std::panic::{AssertUnwindSafe, catch_unwind};

use leastwise_core::Verdict;
use leastwise_core::engine::{Answer, Engine};
use leastwise_core::policy::{Diagnostic, Diagnostics, Part, Severity};

/// Both libraries limit how deep they recurse. This holds that depth in an unoptimised build.
const STACK_BYTES: usize = 32 << 20;
/// With this much left, an evaluation stays on its caller's stack.
const AMPLE_STACK_BYTES: usize = if cfg!(debug_assertions) { STACK_BYTES / 2 } else { 1 << 20 };

pub struct Compiled {
    pub engine: Box<dyn Engine>,
    pub warnings: Vec<Diagnostic>,
}

/// One file of rules.
#[derive(Clone)]
pub struct Source {
    /// As a fault names it.
    path: String,
    text: String,
}

impl Source {
    fn new(path: String, text: &str) -> Self {
        Self { path, text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n") }
    }

    /// As a decision names it.
    fn name(&self) -> &str {
        file_name(&self.path)
    }
}

impl From<&Part> for Source {
    fn from(part: &Part) -> Self {
        Self::new(part.path.to_string_lossy().into(), &part.text)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether a text has words enough to name a program and an operand.
fn is_phrase(text: &impl AsRef<str>) -> bool {
    text.as_ref().trim_end_matches(['*', ' ']).contains(' ')
}

/// The warnings, unless there is an error among them.
fn sift(mut faults: Vec<Diagnostic>) -> Result<Vec<Diagnostic>, Diagnostics> {
    faults.sort_by_cached_key(|f| (f.file.clone(), f.line, f.column, f.severity as u8));
    faults.dedup_by(|a, b| (&a.file, a.line, a.column) == (&b.file, b.line, b.column));
    if faults.iter().any(|fault| fault.severity == Severity::Error) {
        return Err(Diagnostics(faults));
    }
    Ok(faults)
}

/// Runs a library's code with enough stack. `None` if it panicked.
fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    stacker::maybe_grow(AMPLE_STACK_BYTES, STACK_BYTES, || {
        catch_unwind(AssertUnwindSafe(work)).ok()
    })
}

/// The cause may quote a link's target or the rules' data, so the agent does not hear it.
fn failure(language: &str, rule: &str, cause: impl Into<String>) -> Answer {
    let reason = format!("the {language} rules failed on this call at {rule}; tell the user");
    let (rule, detail) = (Some(rule.into()), Some(cause.into()));
    Answer { rule, detail, ..Answer::new(Verdict::Deny, reason) }
}

fn overrun(language: &str, rule: &str, what: &str) -> Answer {
    let reason = format!("the {language} rules ran out of {what} on this call; try a smaller one");
    Answer { rule: Some(rule.into()), ..Answer::new(Verdict::Deny, reason) }
}
