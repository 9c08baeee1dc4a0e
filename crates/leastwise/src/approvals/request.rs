//! What a person is asked, and who may answer it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use leastwise_core::json::{Json, Object};
use leastwise_core::policy::Undo;
use leastwise_core::{Code, Effect, Principal};
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::store::{Row, StoreError};

/// One exact call that needs a person's confirmation. Its text is the model's: show it with care.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Request {
    pub id: String,
    #[doc(hidden)]
    pub status: Status,
    pub tool: String,
    /// As they were supplied, with secrets masked, and never cut short.
    #[serde(deserialize_with = "object")]
    pub args: Object,
    /// The arguments that the gate would add or rewrite.
    #[serde(deserialize_with = "object")]
    pub sent: Object,
    pub principal: Principal,
    pub profile: Option<String>,
    #[doc(hidden)]
    pub server: Option<String>,
    pub cwd: Option<String>,
    pub effects: Vec<Effect>,
    /// Why a person is asked.
    pub reason: String,
    pub code: Code,
    pub rule: Option<String>,
    /// The hash of the policy that `rule` is a line of.
    #[serde(default)]
    #[doc(hidden)]
    pub policy: String,
    /// The pieces of a command that are in question, as they are written.
    #[serde(default)]
    #[doc(hidden)]
    pub marks: Vec<String>,
    /// The effects may be incomplete, as part of the call could not be worked out.
    pub undetermined: bool,
    /// The scopes that an answerer must hold, with spaces between them.
    pub approver: Option<String>,
    #[doc(hidden)]
    pub undo: Option<Undo>,
    /// Each declared argument's type, such as `email`, `shell` or `edit`.
    #[doc(hidden)]
    pub roles: BTreeMap<String, String>,
    #[doc(hidden)]
    pub created: Timestamp,
    /// When the request lapses or, once it is answered, the answer does.
    #[doc(hidden)]
    pub expires: Timestamp,
    /// `owner`, `user:NAME`, or `form`.
    #[doc(hidden)]
    pub answered_by: Option<String>,
    #[doc(hidden)]
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pending,
    /// The identical call may run, once.
    Approved,
    Rejected,
    /// The call was cancelled.
    Withdrawn,
    /// The approval has been used.
    Spent,
    /// It was not answered in time, or its approval was not used in time.
    Expired,
}

/// Never made from a credential that an agent holds.
#[derive(Clone, Debug)]
pub enum Answerer {
    /// Of the state folder.
    Owner,
    Person(Principal),
    /// An MCP client's form. It can approve only where the policy opts in.
    Form(Principal),
}

/// What a person says to a [`Request`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Answer {
    Approve,
    Reject { note: Option<String> },
}

/// An answer as it is stored.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Answered {
    pub by: Option<String>,
    pub note: Option<String>,
}

/// A request as it is stored, with how long each answer to it holds. Those are fixed when it is
/// made, as whoever answers may have loaded another policy.
#[derive(Deserialize, Serialize)]
pub(crate) struct Body {
    pub request: Request,
    pub approval_lasts: std::time::Duration,
    pub rejection_lasts: std::time::Duration,
}

impl Request {
    /// Whether `who` is entitled to answer, whatever the status.
    #[doc(hidden)]
    pub fn may_answer(&self, who: &Answerer) -> bool {
        match (who, &self.approver) {
            (Answerer::Owner, approver) => approver.is_none(),
            (Answerer::Form(user), approver) => approver.is_none() && self.is_for(user),
            (Answerer::Person(person), _) if !is_present(person) => false,
            (Answerer::Person(person), None) => self.is_for(person),
            (Answerer::Person(person), Some(scopes)) => {
                named(&person.tenant) == named(&self.principal.tenant)
                    && !self.is_for(person)
                    && scopes.split(' ').all(|scope| person.scopes.iter().any(|held| held == scope))
            }
        }
    }

    pub(super) fn may_see(&self, who: &Answerer) -> bool {
        match who {
            Answerer::Owner => true,
            Answerer::Form(user) => self.is_for(user),
            Answerer::Person(person) => {
                is_present(person) && (self.is_for(person) || self.may_answer(who))
            }
        }
    }

    fn is_for(&self, who: &Principal) -> bool {
        let own = &self.principal;
        (named(&who.user), named(&who.tenant)) == (named(&own.user), named(&own.tenant))
    }
}

/// A person has a name, and a login that still holds.
fn is_present(person: &Principal) -> bool {
    named(&person.user).is_some() && person.valid_until.is_none_or(|end| end > Timestamp::now())
}

pub(crate) fn named(claim: &Option<String>) -> Option<&str> {
    claim.as_deref().filter(|claim| !claim.is_empty())
}

impl Body {
    pub fn of(row: &Row) -> Result<Self, StoreError> {
        let mut body: Self = serde_json::from_str(&row.body)
            .map_err(|_| StoreError(format!("the stored request {} cannot be read", row.id)))?;
        let (request, answered) = (&mut body.request, Answered::of(row));
        (request.status, request.created, request.expires) = (row.status, row.created, row.expires);
        (request.answered_by, request.note) = (answered.by, answered.note);
        Ok(body)
    }
}

impl Answered {
    pub fn of(row: &Row) -> Self {
        serde_json::from_str(&row.answer).unwrap_or_default()
    }
}

fn object<'de, D: Deserializer<'de>>(source: D) -> Result<Object, D::Error> {
    match Json::parse(Box::<RawValue>::deserialize(source)?.get()) {
        Ok(Json::Object(object)) => Ok(object),
        _ => Err(D::Error::custom("expected an object")),
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Withdrawn => "withdrawn",
            Self::Spent => "spent",
            Self::Expired => "expired",
        }
    }

    /// Expiry need not be written down, so it needs no process to be running.
    pub(crate) fn at(self, expires: Timestamp, now: Timestamp) -> Self {
        match self {
            Self::Pending | Self::Approved if expires <= now => Self::Expired,
            other => other,
        }
    }
}

impl FromStr for Status {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
