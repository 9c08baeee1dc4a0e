//! The patterns of `run` rules.

use crate::{Invocation, Programs};

/// A rule that grants matches narrowly; one that restricts matches whatever it could mean.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Breadth {
    Narrow,
    Broad,
}

#[derive(Clone, Debug)]
pub struct RunPattern {
    program: Option<String>,
}

impl RunPattern {
    /// A group such as `@readers` gives several. The error is a sentence for the policy's author.
    pub fn parse(text: &str, _programs: &Programs) -> Result<Vec<Self>, String> {
        let program = text.split_whitespace().next().ok_or("a `run` pattern needs a program")?;
        Ok(vec![Self { program: (program != "*").then(|| program.to_owned()) }])
    }

    /// The only [`Invocation::program`] that this can match, if there is just one.
    pub fn program(&self) -> Option<&str> {
        self.program.as_deref()
    }

    pub fn matches(&self, invocation: &Invocation, _breadth: Breadth) -> bool {
        self.program().is_none_or(|program| program == invocation.program())
    }
}
