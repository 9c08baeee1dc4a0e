//! The patterns of `push`, `env` and `use` rules.

use leastwise_shell::Breadth;
use wildmatch::WildMatch;

use super::extent::{Extent, glob_covers, globs_are_apart, sample};
use super::segments::{Comparison, Segments, is_literal};
use super::{Pattern, Scene, Spelling};

/// A branch or a variable. A `*` matches any text, slashes included.
#[derive(Clone)]
pub(crate) struct NamePattern(WildMatch);

/// Slash-separated names. A final `*` covers all beneath it, as does every restriction.
#[derive(Clone)]
pub(crate) struct UsePattern(Segments);

impl NamePattern {
    pub fn branch(text: &str) -> Result<Self, String> {
        if text.contains([' ', ':', '~', '^', '[', '\\', '{', '}']) || text.starts_with(['-', '+'])
        {
            return Err("write a branch name, such as `main` or `feature/*`".into());
        }
        Ok(Self(WildMatch::new(text.strip_prefix("refs/heads/").unwrap_or(text))))
    }

    pub fn variable(text: &str) -> Result<Self, String> {
        if !text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '*' | '?')) {
            return Err("write the variable's name alone, such as `PYTHONPATH`".into());
        }
        Ok(Self(WildMatch::new(text)))
    }
}

impl Pattern for NamePattern {
    type Target = str;

    fn key(&self) -> Option<String> {
        Some(self.0.pattern()).filter(|name| is_literal(name))
    }

    fn keys(name: &str, each: &mut dyn FnMut(&str)) {
        each(name);
    }

    fn matches(&self, name: &str, _: Breadth, _: Scene) -> bool {
        self.0.matches(name)
    }
}

impl UsePattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let segments = Segments::default().then(text)?;
        if segments.is_empty() {
            return Err("write a name, such as `github/acme/*`".into());
        }
        Ok(Self(segments))
    }
}

impl Pattern for UsePattern {
    type Target = Spelling;
    const ASK_OPENS: Breadth = Breadth::Narrow;

    fn key(&self) -> Option<String> {
        self.0.key()
    }

    fn keys(name: &Spelling, each: &mut dyn FnMut(&str)) {
        name.keys(each);
    }

    fn matches(&self, name: &Spelling, breadth: Breadth, scene: Scene) -> bool {
        let beneath = breadth == Breadth::Broad || self.0.ends_in_wildcard();
        self.0.matches(name, beneath, Comparison::cautious(breadth, scene.principal))
    }
}

impl Extent for NamePattern {
    fn covers(&self, other: &Self, _: Breadth) -> bool {
        glob_covers(&self.0, &other.0)
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        globs_are_apart(&self.0, &other.0)
    }

    fn is_everything(&self) -> bool {
        self.0.pattern() == "*"
    }

    fn examples(&self) -> Vec<String> {
        match self.is_everything() {
            true => vec!["main".into(), "EXAMPLE".into()],
            false => vec![sample(&self.0.pattern())],
        }
    }
}

impl Extent for UsePattern {
    fn covers(&self, other: &Self, breadth: Breadth) -> bool {
        self.0.cover(&other.0)
            && (breadth == Breadth::Broad || self.0.ends_in_wildcard() || self.0 == other.0)
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        self.0.are_apart_from(&other.0)
    }

    fn is_everything(&self) -> bool {
        self.0.count_fixed() < 2 && self.0.ends_in_wildcard()
    }

    fn examples(&self) -> Vec<String> {
        vec![self.0.example()]
    }
}
