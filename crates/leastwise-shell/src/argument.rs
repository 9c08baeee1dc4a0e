//! A word after expansion, and how much is known of it.

use std::rc::Rc;

use crate::Filter;

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub text: String,
    pub certainty: Certainty,
    /// It belongs to a run of words that is never empty.
    pub never_none: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Certainty {
    Known,
    /// One of a run of words, such as a glob's matches, that may be absent or in another order.
    Maybe,
    /// Each `0` in the text may stand for any whole number.
    Numbered,
    /// Any number of paths beneath the text, too many to list.
    Beneath(Rc<Filter>),
    /// The text is only how it starts. If it `splits`, it may be any number of words.
    Unknown {
        splits: bool,
        source: Rc<str>,
    },
}

impl Argument {
    pub fn new(text: impl Into<String>, certainty: Certainty) -> Self {
        Self { text: text.into(), certainty, never_none: false }
    }

    pub fn known(text: impl Into<String>) -> Self {
        Self::new(text, Certainty::Known)
    }

    pub fn maybe(text: impl Into<String>) -> Self {
        Self::new(text, Certainty::Maybe)
    }

    /// `source` names what is not known.
    pub fn unknown(source: &str, splits: bool) -> Self {
        Self::new("", Certainty::Unknown { splits, source: source.into() })
    }

    /// Whether some word is sure to stand here, so that a program's default does not apply.
    pub fn is_present(&self) -> bool {
        self.never_none || self.is_single()
    }

    /// The whole text, if that is known.
    pub fn value(&self) -> Option<&str> {
        matches!(self.certainty, Certainty::Known | Certainty::Maybe).then_some(&self.text)
    }

    /// Whether this is exactly one word, whatever its text.
    pub fn is_single(&self) -> bool {
        use Certainty::{Known, Numbered, Unknown};
        matches!(self.certainty, Known | Numbered | Unknown { splits: false, .. })
    }

    pub fn splits(&self) -> bool {
        matches!(self.certainty, Certainty::Unknown { splits: true, .. })
    }

    /// A piece of this word, known as well as the word is.
    pub fn with_text(&self, text: impl Into<String>) -> Self {
        Self { text: text.into(), certainty: self.certainty.clone(), never_none: self.never_none }
    }

    /// As shell text, with a variable that is never known for the part that is not.
    pub fn as_script(&self) -> String {
        self.value().map_or_else(|| format!("{}${{_}}", self.text), str::to_owned)
    }

    /// Why this cannot stand where `role` does, and what to do.
    pub fn doubt(&self, role: &str) -> String {
        let source = match &self.certainty {
            Certainty::Unknown { source, .. } => source,
            Certainty::Numbered => "a computed number",
            _ => "a list of matching files",
        };
        format!("{source} is not known until the command runs and could be {role}; write it out")
    }
}
