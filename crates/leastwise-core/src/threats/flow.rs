//! What `[flow]` guards, and what it leaves open.

use super::answers::code;
use super::names::Deed;
use super::subject::Subject;
use super::{Line, listed};
use crate::flow::{Act, Marked};
use crate::policy::Tool;
use crate::{Policy, Verb};

impl Subject<'_> {
    fn is_marked(&self, pick: fn(&Tool) -> &Option<Marked>) -> bool {
        let marks = |marked: &Marked| !matches!(marked, Marked::Fields(none) if none.is_empty());
        self.tool.entries.iter().any(|entry| pick(entry).as_ref().is_some_and(marks))
    }

    pub fn is_marked_private(&self) -> bool {
        self.is_marked(|entry| &entry.marks.private)
    }

    pub fn is_marked_untrusted(&self) -> bool {
        !self.is_shipped() && self.is_marked(|entry| &entry.marks.untrusted)
    }

    /// Whether a target that an outsider chose would ask. With no `verb`, that of a send.
    pub fn is_traced(&self, verb: Option<Verb>) -> bool {
        self.policy.flow().is_some()
            && self.opaque().is_empty()
            && match verb {
                Some(Verb::Fetch) => true,
                Some(_) => Act::of(&self.tool) > Act::Read,
                None => Act::of(&self.tool) >= Act::Send,
            }
    }
}

/// A tool whose name says that it does more than data flow takes it to.
pub(super) fn unguarded(subject: &&Subject) -> Option<Line> {
    let is_open = subject.policy.flow().is_some()
        && !subject.is_shipped()
        && subject.reach(Verb::Run).is_none()
        && Act::of(&subject.tool) == Act::Read
        && matches!(subject.deed(), Some(Deed::Sends | Deed::Destroys));
    let text = format!(
        "`{}` by its name does more than read, and data flow lets it pass; say what it `does`",
        subject.title()
    );
    is_open.then(|| Line::new(text).at(subject.origins()))
}

pub(super) fn unknowns(policy: &Policy) -> Vec<String> {
    if policy.flow().is_none() {
        return Vec::new();
    }
    let vouches = |(name, server): &(String, Option<&str>)| {
        policy.tool(*server, name).entries.iter().any(|entry| !entry.marks.vouches.is_empty())
    };
    let tools = super::subject::declared(policy);
    let vouching = listed(tools.iter().filter(|tool| vouches(tool)).map(|(name, _)| code(name)));
    let text = format!("whether an outsider can fill the fields that vouch in {vouching}");
    (!vouching.is_empty()).then_some(text).into_iter().collect()
}
