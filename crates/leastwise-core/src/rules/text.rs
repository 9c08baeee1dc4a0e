//! The patterns of `text` rules.

use leastwise_shell::Breadth;
use regex::Regex;

use super::{Extent, Pattern, Scene};

#[derive(Clone)]
pub(crate) struct TextPattern(Regex);

impl TextPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        // The error's other lines repeat the pattern.
        let cause = |error: regex::Error| {
            error.to_string().lines().last().unwrap_or_default().replace("error: ", "")
        };
        Regex::new(text).map(Self).map_err(cause)
    }

    /// A pattern that must match a value from end to end.
    pub fn whole(text: &str) -> Result<Self, String> {
        // Checked alone first, so that a stray `)` cannot escape the anchors.
        Self::parse(text).and_then(|_| Self::parse(&format!(r"\A(?:{text})\z")))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl Pattern for TextPattern {
    type Target = str;

    fn key(&self) -> Option<String> {
        None
    }

    fn keys(_: &str, _: &mut dyn FnMut(&str)) {}

    fn matches(&self, text: &str, _: Breadth, _: Scene) -> bool {
        self.is_match(text)
    }
}

impl Extent for TextPattern {
    fn covers(&self, other: &Self, _: Breadth) -> bool {
        self.0.as_str() == other.0.as_str()
    }

    fn is_apart_from(&self, _: &Self) -> bool {
        false
    }

    fn is_everything(&self) -> bool {
        false
    }

    /// Only an expression that is plain words matches its own text.
    fn examples(&self) -> Vec<String> {
        vec![self.0.as_str().replace("(?i)", "").replace(r"\b", "").replace('\\', "")]
    }
}
