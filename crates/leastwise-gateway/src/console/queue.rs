//! The requests that wait for a person.

use std::collections::{BTreeMap, HashSet};

use askama::Template;
use askama::filters::HtmlSafe;
use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Response;
use http::StatusCode;
use jiff::Timestamp;
use leastwise::approvals::{MAX_NOTE_CHARS, Undo};
use leastwise::{Answer, ApprovalError, Request, Status};
use leastwise_core::text::visible;
use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Hints};
use super::call::{self, Effects, Rule, Who};
use super::page::Frame;
use super::session::Viewer;
use super::text::{self, Shown};
use super::{api, blocking, read};
use crate::http::{Problem, json};

/// The queue shows this many waiting requests at once.
const MAX_CARDS: usize = 20;
/// A request with more is read, and answered, on its own page.
const MAX_CARD_BYTES: usize = 32 << 10;

/// An id that is not even text is as unknown as any other.
pub(super) type Id = Result<Path<String>, PathRejection>;

#[derive(Template)]
#[template(path = "queue.html")]
struct Queue {
    frame: Frame,
    cards: Vec<Card>,
}

#[derive(Template)]
#[template(path = "request.html")]
struct One {
    frame: Frame,
    card: Card,
}

#[derive(Template)]
#[template(path = "card.html")]
struct Card {
    id: String,
    tool: Shown,
    who: Who,
    reason: Shown,
    rule: Option<Rule>,
    /// `None` if the request is too large for the queue.
    details: Option<Details>,
    kibibytes: String,
    created: Timestamp,
    expires: Timestamp,
    is_pending: bool,
    standing: Standing,
    note: Option<Shown>,
    may_answer: bool,
    approver: Option<Shown>,
}

struct Details {
    arguments: Arguments,
    sent: Arguments,
    effects: Effects,
    is_final: bool,
    undo: Option<Shown>,
}

#[derive(Serialize)]
struct Standing {
    status: Status,
    words: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Showing {
    /// The requests that the page shows as waiting.
    shown: Vec<String>,
    /// Whether it has room for others.
    more: bool,
}

#[derive(Serialize)]
struct News {
    waiting: usize,
    settled: BTreeMap<String, Standing>,
    /// In HTML.
    cards: String,
}

pub(super) async fn list(viewer: Viewer) -> Response {
    let make = |viewer: &Viewer, frame| {
        let pending = viewer.gate().approvals().pending(&viewer.answerer())?;
        Ok(Queue { frame, cards: cards(viewer, pending.iter(), MAX_CARDS) })
    };
    viewer.page("/", make).await
}

pub(super) async fn one(viewer: Viewer, id: Id) -> Response {
    let make = |viewer: &Viewer, frame| {
        let request = viewer.gate().approvals().get(&viewer.answerer(), &api::id(id))?;
        Ok(One { frame, card: Card::new(viewer, &request, usize::MAX) })
    };
    viewer.page("/", make).await
}

pub(super) async fn live(viewer: Viewer, body: Body) -> Result<Response, Problem> {
    let Showing { shown, more } = read(body).await?;
    if shown.len() > MAX_CARDS {
        return Err(Problem::bad_request(format!("a page shows at most {MAX_CARDS} requests")));
    }
    blocking(move || {
        let (approvals, who) = (viewer.gate().approvals(), viewer.answerer());
        let pending = approvals.pending(&who)?;
        let waiting: HashSet<&String> = pending.iter().map(|request| &request.id).collect();
        let mut settled = BTreeMap::new();
        for id in shown.iter().filter(|id| !waiting.contains(id)) {
            let standing = match approvals.get(&who, id) {
                Err(ApprovalError::NotFound) => Standing::gone(),
                found => Standing::of(&found?),
            };
            settled.insert(id.clone(), standing);
        }
        let room = if more { MAX_CARDS - shown.len() + settled.len() } else { 0 };
        let fresh = pending.iter().filter(|request| !shown.contains(&request.id));
        let cards = cards(&viewer, fresh, room).iter().map(Card::to_string).collect();
        Ok(json(StatusCode::OK, &News { waiting: pending.len(), settled, cards }))
    })
    .await
}

pub(super) async fn approve(viewer: Viewer, id: Id) -> Result<Response, Problem> {
    Ok(json(StatusCode::OK, &Standing::of(&api::answer(viewer, id, Answer::Approve).await?)))
}

pub(super) async fn reject(viewer: Viewer, id: Id, body: Body) -> Result<Response, Problem> {
    let request = api::answer(viewer, id, api::rejection(body).await?).await?;
    Ok(json(StatusCode::OK, &Standing::of(&request)))
}

/// Those that the viewer can answer come first, so that others cannot crowd them out.
fn cards<'a>(
    viewer: &Viewer,
    requests: impl Iterator<Item = &'a Request>,
    room: usize,
) -> Vec<Card> {
    let (mut requests, who): (Vec<_>, _) = (requests.collect(), viewer.answerer());
    requests.sort_by_key(|request| !request.may_answer(&who));
    requests.iter().take(room).map(|request| Card::new(viewer, request, MAX_CARD_BYTES)).collect()
}

impl Card {
    fn new(viewer: &Viewer, request: &Request, most_bytes: usize) -> Self {
        let content = (&request.args, &request.sent, &request.effects);
        let bytes = serde_json::to_vec(&content).map_or(0, |json| json.len());
        let setting = [
            ("· profile", request.profile.as_deref()),
            ("· server", request.server.as_deref()),
            ("· in", request.cwd.as_deref()),
        ];
        Self {
            id: request.id.clone(),
            tool: text::line(&request.tool),
            who: Who::new(&request.principal, &setting),
            reason: text::line(&text::sentence(&request.reason)),
            rule: request.rule.as_ref().map(|at| Rule::new(viewer.gate(), &request.policy, at)),
            details: (bytes <= most_bytes).then(|| Details::new(request)),
            kibibytes: text::count(bytes as u64 >> 10),
            created: request.created,
            expires: request.expires,
            is_pending: request.status == Status::Pending,
            standing: Standing::of(request),
            note: request.note.as_deref().map(text::block),
            may_answer: request.may_answer(&viewer.answerer()),
            approver: request.approver.as_deref().map(text::line),
        }
    }
}

impl Details {
    fn new(request: &Request) -> Self {
        let marks = match request.marks.is_empty() {
            true => call::marks(&request.reason, request.effects.iter()),
            false => request.marks.iter().map(String::as_str).collect(),
        };
        let Request { tool, roles, reason, .. } = request;
        let hints = Hints { tool, roles: roles.clone(), reason, marks };
        Self {
            arguments: Arguments::new(&request.args, &hints),
            sent: Arguments::new(&request.sent, &Hints::default()),
            effects: Effects::new(&request.effects, request.undetermined, |_| true),
            is_final: request.undo == Some(Undo::Possible(false)),
            undo: match &request.undo {
                Some(Undo::How(how)) => Some(text::line(how)),
                _ => None,
            },
        }
    }
}

impl Standing {
    fn of(request: &Request) -> Self {
        let by = answerer(request.answered_by.as_deref().unwrap_or_default());
        let words = match request.status {
            Status::Pending => String::new(),
            Status::Approved => format!("Approved by {by}. The call may run once."),
            Status::Spent => format!("Approved by {by}, and used."),
            Status::Rejected => format!("Rejected by {by}."),
            Status::Withdrawn => "Withdrawn: the call was cancelled.".into(),
            Status::Expired => "Expired: the call did not run.".into(),
        };
        Self { status: request.status, words }
    }

    fn gone() -> Self {
        Self { status: Status::Expired, words: "There is no such request any more.".into() }
    }
}

/// An answer's `by`, in words.
pub(super) fn answerer(by: &str) -> String {
    match by.strip_prefix("user:") {
        Some(user) => visible(user).into(),
        None if by == "form" => "a client's form".into(),
        None => format!("the {}", visible(by)),
    }
}

impl HtmlSafe for Card {}
