//! The gate's answer.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

/// Ordered, so that the strictest is the greatest.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

/// Which check settled a decision.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    Allowed,
    /// The call could not be read.
    Malformed,
    Expired,
    UnknownTool,
    /// A server's tool differs from its pinned definition.
    ToolChanged,
    Profile,
    Scope,
    /// A record is missing or belongs to someone else.
    NotFound,
    /// An argument is missing, undeclared, bound, of the wrong type or out of bounds.
    Argument,
    /// An `ask` or `deny` rule matched.
    Rule,
    /// No `allow` rule matched.
    Unlisted,
    Protected,
    Undetermined,
    /// An outsider could have steered the call.
    Flow,
    /// A Cedar or Rego rule, or its failure.
    Engine,
    Confirm,
    /// A person approved this call.
    Approved,
    /// A person rejected this call a short while ago.
    Rejected,
    /// The user has too many requests waiting.
    QueueFull,
    /// A `limit` would be passed.
    Budget,
    /// Something that the gate depends on failed.
    Unavailable,
}

/// The kind of an [`Effect`].
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verb {
    Read,
    Write,
    Run,
    Push,
    Env,
    Email,
    Fetch,
    Query,
    Modify,
    Use,
    Text,
}

/// Where a rule stands, as `file:line`.
pub type Origin = Arc<str>;

/// One thing that a call would do.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Effect {
    pub verb: Verb,
    pub target: String,
    #[serde(rename = "decision")]
    pub verdict: Verdict,
    /// `None` when no rule matched.
    pub rule: Option<Origin>,
}

/// The gate's answer to one call.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Decision {
    #[serde(rename = "decision")]
    pub verdict: Verdict,
    pub code: Code,
    /// All that the agent may see.
    pub reason: String,
    pub effects: Vec<Effect>,
    /// The line that settled an `ask` or `deny`, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Origin>,
    /// Part of the call could not be worked out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub undetermined: bool,
    /// The fuller cause, for the log alone.
    #[serde(skip)]
    pub detail: Option<String>,
    /// The pieces of a command that a person would be asked about, as they are written.
    #[serde(skip)]
    #[doc(hidden)]
    pub marks: Vec<String>,
}

impl Decision {
    #[doc(hidden)]
    pub fn new(verdict: Verdict, code: Code, reason: impl Into<String>) -> Self {
        let (reason, effects, marks) = (reason.into(), Vec::new(), Vec::new());
        Self {
            verdict,
            code,
            reason,
            effects,
            rule: None,
            undetermined: false,
            detail: None,
            marks,
        }
    }

    #[doc(hidden)]
    pub fn deny(code: Code, reason: impl Into<String>) -> Self {
        Self::new(Verdict::Deny, code, reason)
    }

    #[doc(hidden)]
    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub(crate) fn at(self, rule: &Origin) -> Self {
        Self { rule: Some(rule.clone()), ..self }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}

impl Verb {
    /// Its key in a policy.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// How a sentence about it begins.
    #[doc(hidden)]
    pub fn doing(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Read => ("read", "reading"),
            Self::Write => ("write", "writing"),
            Self::Run => ("run", "running"),
            Self::Push => ("push", "pushing to"),
            Self::Env => ("env", "setting the variable"),
            Self::Email => ("email", "sending mail to"),
            Self::Fetch => ("fetch", "fetching"),
            Self::Query => ("query", "querying the table"),
            Self::Modify => ("modify", "changing the table"),
            Self::Use => ("use", "using"),
            Self::Text => ("text", "the text in"),
        }
    }
}

impl Serialize for Verb {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
