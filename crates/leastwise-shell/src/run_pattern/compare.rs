//! Comparing `run` patterns with each other, and spelling commands that they match.

use super::RunPattern;
use crate::Programs;
use crate::invocation::Flag;

impl RunPattern {
    /// Whether it is `*`.
    pub fn is_any(&self) -> bool {
        self.wanted.name == "*" && self.wanted.operands.is_empty() && self.wanted.flags.is_empty()
    }

    /// Whether it surely matches all that `other` does, at either breadth.
    pub fn covers(&self, other: &Self) -> bool {
        match (&self.group, &other.group) {
            _ if self.is_any() => true,
            (Some(own), Some(inner)) if own.members == inner.members => true,
            (_, Some(_)) => other.members(None).all(|member| self.covers(&member)),
            (Some(_), None) => {
                self.members(Some(other.wanted.program())).any(|own| own.covers(other))
            }
            (None, None) => {
                let (own, inner) = (&self.wanted, &other.wanted);
                let is_asked_too = |flag: &Flag| flag.inferred || inner.flags.contains(flag);
                (&own.name, &own.file) == (&inner.name, &inner.file)
                    && inner.operands.starts_with(&own.operands)
                    && own.flags.iter().all(is_asked_too)
            }
        }
    }

    /// The shortest command that it matches; for a group, one for each member.
    pub fn commands(&self) -> Vec<String> {
        if self.group.is_some() {
            return self.members(None).flat_map(|member| member.commands()).collect();
        }
        let fill = |word: &str| match word.strip_suffix('*') {
            Some(start) if start.ends_with(char::is_alphanumeric) => start.replace('*', "example"),
            _ => word.replace('*', "example"),
        };
        let name = if self.wanted.name == "*" { "python3".into() } else { fill(&self.wanted.name) };
        let operands = self.wanted.operands.iter().filter_map(|word| word.text.as_deref());
        let flags = self.wanted.flags.iter().filter(|flag| !flag.inferred).flat_map(|flag| {
            flag.names.rsplit('|').next().into_iter().chain(flag.value.as_deref())
        });
        let words: Vec<String> =
            std::iter::once(name).chain(operands.chain(flags).map(fill)).collect();
        vec![words.join(" ")]
    }

    /// A group's members, or only those of one program.
    fn members(&self, program: Option<&str>) -> impl Iterator<Item = Self> {
        let members = self.group.iter().flat_map(|group| group.members);
        members
            .filter(move |(family, _)| program.is_none_or(|program| *family == program))
            .filter_map(|(_, text)| Self::single(text, &Programs::default()).ok())
    }
}
