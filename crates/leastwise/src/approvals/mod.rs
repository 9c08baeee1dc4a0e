//! The queue of calls that wait for a person.

pub(crate) mod binding;
mod request;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leastwise_core::Policy;
pub use leastwise_core::policy::Undo;

pub use request::{Answer, Answerer, Request, Status};
pub(crate) use request::{Answered, Body};

use crate::Gate;
use crate::events::ApprovalEvent;
use crate::store::{Row, Ruling, Store, StoreError};

pub const MAX_NOTE_CHARS: usize = 2000;

const POLL: Duration = Duration::from_millis(25);

/// A gate's queue. Every method may block on the database, for a few seconds at most.
pub struct Approvals<'a> {
    gate: &'a Gate,
    policy: Arc<Policy>,
}

/// Worded for the person who asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApprovalError {
    /// Also for one that this person may not see.
    #[error("there is no such request")]
    NotFound,
    #[error("this request {}", ended(*.0))]
    Settled(Status),
    /// The person may see the request, but not answer it.
    #[error("{0}")]
    Forbidden(String),
    #[error("a note can have at most {MAX_NOTE_CHARS} characters")]
    NoteTooLong,
    /// The cause has gone to [`Gate::on_problem`], and is this error's source.
    #[error("the queue cannot be reached; try again later")]
    Unavailable(#[source] StoreError),
}

impl Gate {
    #[doc(hidden)]
    pub fn approvals(&self) -> Approvals<'_> {
        Approvals { gate: self, policy: self.policy() }
    }
}

impl Approvals<'_> {
    /// Those that `who` may see, oldest first.
    pub fn pending(&self, who: &Answerer) -> Result<Vec<Request>, ApprovalError> {
        let name = self.gate.name(&self.policy);
        let holders = match who {
            _ if self.spans_policies(who) => String::new(),
            Answerer::Owner => binding::gate(&name),
            Answerer::Person(person) => binding::tenant(&name, person),
            Answerer::Form(user) => binding::holder(&name, user),
        };
        let rows = self.reported(self.store().pending(&holders, Timestamp::now()))?;
        // One that cannot be read must not hide the rest.
        let requests = rows.into_iter().filter_map(|row| self.reported(Body::of(&row)).ok());
        Ok(requests.map(|body| body.request).filter(|request| request.may_see(who)).collect())
    }

    /// A request of any status, until a day after it lapsed.
    pub fn get(&self, who: &Answerer, id: &str) -> Result<Request, ApprovalError> {
        self.find(who, id).map(|(_, body)| body.request)
    }

    /// For a notification, which outsiders may read: what looks like a credential is masked.
    #[doc(hidden)]
    pub fn masked(&self, id: &str) -> Result<Request, ApprovalError> {
        let (mut request, mask) = (self.get(&Answerer::Owner, id)?, self.gate.mask().uncut());
        [&mut request.args, &mut request.sent].into_iter().for_each(|args| mask.object(args));
        let targets = request.effects.iter_mut().map(|effect| &mut effect.target);
        let texts = targets.chain(&mut request.marks).chain([&mut request.reason]);
        texts.for_each(|text| mask.string(text));
        Ok(request)
    }

    /// The answer is in the log, and on disk, before any call can act on it.
    pub fn answer(
        &self,
        who: &Answerer,
        id: &str,
        answer: Answer,
    ) -> Result<Request, ApprovalError> {
        let (row, Body { mut request, approval_lasts, rejection_lasts }) = self.find(who, id)?;
        if request.status != Status::Pending {
            return Err(ApprovalError::Settled(request.status));
        }
        self.entitle(who, &request, &answer)?;
        let (status, lasts, note) = match answer {
            Answer::Approve => (Status::Approved, approval_lasts, None),
            Answer::Reject { note } => (Status::Rejected, rejection_lasts, note),
        };
        let note = note.as_deref().map(str::trim).filter(|note| !note.is_empty());
        if note.is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) {
            return Err(ApprovalError::NoteTooLong);
        }
        let by = match who {
            Answerer::Owner => "owner".into(),
            Answerer::Person(person) => format!("user:{}", person.user.as_deref().unwrap_or("")),
            Answerer::Form(_) => "form".into(),
        };
        let note = note.map(|note| self.gate.mask().text(note).into_owned());
        let answered = Answered { by: Some(by), note };
        let event = ApprovalEvent::new(&row.id, status.name(), &request.tool, &request.principal);
        let record = || self.gate.record_approval(&event.answered(&answered), &self.policy);
        let answer = serde_json::to_string(&answered).unwrap_or_default();
        let ruling = Ruling { status, answer, lasts };
        match self.reported(self.store().answer(&row, &ruling, Timestamp::now, record))? {
            Status::Pending => {}
            other => return Err(ApprovalError::Settled(other)),
        }
        (request.status, request.answered_by, request.note) = (status, answered.by, answered.note);
        request.expires = Timestamp::now().checked_add(lasts).unwrap_or(Timestamp::MAX);
        Ok(request)
    }

    /// Says that one call which was held for this request has been cancelled. Once all have been,
    /// the request ends, even if it was approved meanwhile.
    pub fn withdraw(&self, id: &str) -> Result<(), ApprovalError> {
        let (row, Body { request, .. }) = self.find(&Answerer::Owner, id)?;
        // It ends even if the log cannot say so.
        if self.reported(self.store().withdraw(&row, Timestamp::now()))? {
            let event = ApprovalEvent::new(&row.id, "withdrawn", &request.tool, &request.principal);
            self.reported(self.gate.record_approval(&event, &self.policy))?;
        }
        Ok(())
    }

    /// Which of these are no longer pending. It is one short read, made for polling.
    pub fn settled(&self, ids: &[String]) -> Result<Vec<String>, ApprovalError> {
        let pending = self.store().still_pending(ids, Timestamp::now());
        let pending = pending.map_err(ApprovalError::Unavailable)?;
        Ok(ids.iter().filter(|id| !pending.contains(*id)).cloned().collect())
    }

    /// Blocks until the request is no longer pending, which gives `true`, or the time is up.
    pub fn wait(&self, id: &str, at_most: Duration) -> Result<bool, ApprovalError> {
        let (start, ids) = (Instant::now(), [id.to_owned()]);
        while self.settled(&ids)?.is_empty() {
            let Some(left) = at_most.checked_sub(start.elapsed()) else { return Ok(false) };
            std::thread::sleep(left.min(POLL));
        }
        Ok(true)
    }

    fn find(&self, who: &Answerer, id: &str) -> Result<(Row, Body), ApprovalError> {
        let found = self.store().request(&id.trim().to_ascii_lowercase(), Timestamp::now());
        let is_ours =
            |row: &Row| self.spans_policies(who) || row.gate == self.gate.name(&self.policy);
        let row = self.reported(found)?.filter(is_ours).ok_or(ApprovalError::NotFound)?;
        let body = self.reported(Body::of(&row))?;
        if body.request.may_see(who) { Ok((row, body)) } else { Err(ApprovalError::NotFound) }
    }

    /// A state folder's owner answers for every policy that keeps its requests there. So do the
    /// people whom the owner names, at a gate that stands for no project.
    fn spans_policies(&self, who: &Answerer) -> bool {
        self.policy.database().is_none()
            && match who {
                Answerer::Owner => true,
                Answerer::Person(_) => {
                    self.policy.identity().is_none() && self.gate.has_no_project()
                }
                Answerer::Form(_) => false,
            }
    }

    fn entitle(
        &self,
        who: &Answerer,
        request: &Request,
        answer: &Answer,
    ) -> Result<(), ApprovalError> {
        if !request.may_answer(who) {
            let scope = leastwise_core::text::quote(request.approver.as_deref().unwrap_or(""));
            return Err(ApprovalError::Forbidden(format!(
                "only a holder of the scope {scope} in the same tenant can answer this request, and never the requester"
            )));
        }
        if matches!((who, answer), (Answerer::Form(_), Answer::Approve))
            && !self.policy.approvals().forms
        {
            let reason = "a form approves a call only with `[approvals] forms = true`";
            return Err(ApprovalError::Forbidden(reason.into()));
        }
        Ok(())
    }

    fn store(&self) -> Arc<Store> {
        self.gate.store(&self.policy)
    }

    fn reported<T>(&self, done: Result<T, StoreError>) -> Result<T, ApprovalError> {
        done.map_err(|error| {
            self.gate.report(&format!("cannot use the queue: {error}"));
            ApprovalError::Unavailable(error)
        })
    }
}

fn ended(status: Status) -> &'static str {
    match status {
        Status::Pending => "is still waiting",
        Status::Approved | Status::Spent => "has already been approved",
        Status::Rejected => "has already been rejected",
        Status::Withdrawn => "was withdrawn, as its call was cancelled",
        Status::Expired => "has expired",
    }
}
