//! Whose call a server's question or log message belongs to, when the message does not say.
//!
//! On a pipe, and on a legacy server's standing stream, nothing ties it to a request. Where it
//! could be another's, it reaches nobody.

use std::collections::VecDeque;

use tokio::time::Instant;

use crate::mcp::audience::{ANSWER_PATIENCE, Audience, Owner};

/// Who a message could be meant for.
#[derive(Clone, Default, PartialEq)]
enum Heirs {
    #[default]
    Nobody,
    One(Owner),
    /// Several, or a call whose messages nobody may see.
    Unknown,
}

#[derive(Default)]
pub struct Attribution {
    /// Of every call that this connection has carried.
    ever: Heirs,
    /// Calls given up before their answer, which the server may still be working on.
    abandoned: VecDeque<(i64, Instant, Heirs)>,
}

impl Heirs {
    fn of(audience: &Audience) -> Self {
        match audience.reach {
            Some(_) => Self::One(audience.owner.clone()),
            None => Self::Unknown,
        }
    }

    fn and(self, other: Self) -> Self {
        match self {
            Self::Nobody => other,
            same if same == other => same,
            _ => Self::Unknown,
        }
    }
}

impl Attribution {
    pub fn begin(&mut self, audience: &Audience) {
        self.ever = std::mem::take(&mut self.ever).and(Heirs::of(audience));
    }

    pub fn abandon(&mut self, id: i64, audience: &Audience) {
        self.expire();
        self.abandoned.push_back((id, Instant::now() + ANSWER_PATIENCE, Heirs::of(audience)));
    }

    pub fn answered_late(&mut self, id: i64) {
        self.abandoned.retain(|(abandoned, ..)| *abandoned != id);
    }

    /// A server may log about a call at any later time.
    pub fn places_logs(&self) -> bool {
        matches!(self.ever, Heirs::One(_))
    }

    /// A server may ask only on behalf of a request that it has yet to answer.
    pub fn places_questions<'a>(&mut self, open: impl Iterator<Item = &'a Audience>) -> bool {
        self.expire();
        let abandoned = self.abandoned.iter().map(|(.., heirs)| heirs.clone());
        let heirs = open.map(Heirs::of).chain(abandoned).fold(Heirs::Nobody, Heirs::and);
        matches!(heirs, Heirs::One(_))
    }

    fn expire(&mut self) {
        let now = Instant::now();
        while self.abandoned.pop_front_if(|(_, until, _)| *until <= now).is_some() {}
    }
}
