//! One line of the log: as a row, and opened to show why.

use std::path::Path;

use askama::Template;
use axum::response::Response;
use http::StatusCode;
use jiff::Timestamp;
use leastwise::audit::search::{self, Entry, Kind, Place, shared};
use leastwise::{Call, Effect, Json, Object, Principal, Verb, Verdict};
use leastwise_core::text::shortened;

use super::arguments::{Arguments, Hints};
use super::call::{self, Effects, Rule, Who};
use super::page::Frame;
use super::queue::{self, Id};
use super::session::Viewer;
use super::text::{self, Shown};
use super::{activity, api};
use crate::http::Problem;

/// As in the decision API, it shows where links lead.
const EXPLAIN: &str = "leastwise:explain";
const LOOKUP: &str = "The gate looked up who owns this; the agent saw none of it";
const BRIEF_CHARS: usize = 160;

pub(super) struct Summary {
    pub place: Place,
    pub time: Timestamp,
    pub class: &'static str,
    pub label: &'static str,
    pub tool: Shown,
    pub gist: Shown,
    /// Why it was not simply allowed, or who answered.
    pub remark: Option<Shown>,
    pub user: Option<Shown>,
    pub is_observed: bool,
    /// It went ahead although the policy asked or denied.
    is_waived: bool,
    pub is_check: bool,
}

#[derive(Template)]
#[template(path = "record.html")]
struct Record {
    frame: Frame,
    summary: Summary,
    who: Who,
    why: Shown,
    rule: Option<Rule>,
    detail: Option<Shown>,
    arguments: Arguments,
    sent: Arguments,
    effects: Effects,
    facts: Vec<(&'static str, Shown)>,
    request: Option<String>,
}

pub(super) async fn one(viewer: Viewer, place: Id) -> Response {
    let make = |viewer: &Viewer, frame| {
        let missing =
            || Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such record");
        let place = api::id(place).parse().map_err(|()| missing())?;
        let entry = entry(viewer, place, true)?;
        entry.and_then(|entry| Record::new(viewer, frame, place, &entry)).ok_or_else(missing)
    };
    viewer.page(activity::PATH, make).await
}

/// `None` unless there is a record there that the viewer may see.
pub(super) fn entry(
    viewer: &Viewer,
    place: Place,
    with_outcome: bool,
) -> Result<Option<Entry>, Problem> {
    let (gate, sight) = (viewer.gate(), viewer.sight());
    let entry = match (place, gate.log_copies(&gate.policy())) {
        (Place::Copy(spot), Some(copies)) => shared::entry(&copies, &sight, spot, with_outcome),
        _ => search::entry(gate.state_dir(), &sight, place, with_outcome),
    };
    entry.map_err(|cause| viewer.console.trouble("the log cannot be read", cause))
}

impl Summary {
    pub fn new(place: Place, line: &Json) -> Option<Self> {
        let (event, status) = (word(line, "event")?, word(line, "status"));
        let kind = Kind::of(event, word(line, "decision"), status)?;
        let (class, label) = match kind {
            Kind::Allow => ("allow", "allowed"),
            Kind::Ask => ("ask", "asked"),
            Kind::Deny => ("deny", "denied"),
            Kind::Answer if status == Some("approved") => ("approved", "approved"),
            Kind::Answer => ("rejected", "rejected"),
        };
        let is_observed = line.get("observe") == Some(&Json::Bool(true));
        let is_waived = line.get("waived") == Some(&Json::Bool(true));
        let values = object(line, "args").iter().map(|(_, value)| value).chain(line.get("url"));
        let plain = |value: &Json| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let gist = values.take(8).map(plain).collect::<Vec<_>>().join(" · ");
        Some(Self {
            place,
            time: word(line, "timestamp")?.parse().ok()?,
            class,
            label: if is_waived { "waived" } else { label },
            tool: brief(word(line, "tool").filter(|it| !it.is_empty()).unwrap_or("(no tool)")),
            gist: brief(&gist),
            remark: match (kind, word(line, "parent")) {
                (Kind::Allow, Some(_)) => Some(brief(LOOKUP)),
                (Kind::Allow, None) => None,
                _ => Some(brief(&why(line))),
            },
            user: word(line, "principal.user").map(brief),
            is_observed,
            is_waived,
            is_check: event == "check",
        })
    }
}

impl Record {
    /// What the agent was not told is for the owner alone: it can name another tenant's record,
    /// or where a link leads.
    fn new(viewer: &Viewer, frame: Frame, place: Place, entry: &Entry) -> Option<Self> {
        let (line, gate, is_owner) = (&entry.line, viewer.gate(), viewer.is_owner());
        let (field, args) = (|name| word(line, name), object(line, "args"));
        let principal: Principal = parsed(line, "principal");
        let effects: Vec<Effect> = parsed(line, "effects");
        let (policy, reason) = (gate.policy(), field("reason").unwrap_or_default());
        let root = field("root").map_or(policy.root(), Path::new);
        let folder = root.join(field("cwd").unwrap_or_default());
        let as_written = call::subject(reason).map(|path| folder.join(path));
        let shows = |effect: &Effect| {
            !matches!(effect.verb, Verb::Read | Verb::Write)
                || effect.verdict == Verdict::Allow
                || field("decision") != Some("deny")
                || viewer.holds(EXPLAIN)
                || as_written.as_deref() == Some(Path::new(&effect.target))
        };
        // The rule's pattern could name the place as well.
        let betrays = |at| effects.iter().any(|it| it.rule.as_deref() == Some(at) && !shows(it));
        let rule = field("rule").map(|at| match betrays(at) {
            true => Rule::quoting(at, None),
            false if entry.rule.is_some() => Rule::quoting(at, entry.rule.as_deref()),
            false => Rule::new(gate, field("policy").unwrap_or_default(), at),
        });
        let tool = field("tool").unwrap_or_default();
        let call =
            Call { tool: tool.into(), server: field("server").map(Into::into), ..Call::default() };
        let roles = policy.briefing(&call).roles;
        let hints = Hints {
            tool,
            roles: roles.into_iter().map(|(name, role)| (name, role.into())).collect(),
            reason,
            marks: call::marks(reason, effects.iter().filter(|effect| shows(effect))),
        };
        // How the gate's own lookup ended says whether a record exists.
        let outcome = entry.outcome.as_ref().filter(|_| is_owner || field("parent").is_none());
        let replica = match place {
            Place::Copy(spot) => Some(spot.replica.to_string()),
            Place::Own(_) => None,
        };
        let facts = [
            ("Outcome", outcome.and_then(|outcome| word(outcome, "outcome"))),
            ("Error", outcome.and_then(|outcome| word(outcome, "error")).filter(|_| is_owner)),
            ("URL", field("url")),
            ("Code", field("code")),
            ("Call", field("id")),
            ("Replica", replica.as_deref()),
        ];
        let setting = [
            ("· profile", field("profile")),
            ("· server", field("server")),
            ("· host", field("host")),
            ("· in", field("cwd")),
        ];
        let is_id = |id: &&str| id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_undetermined = line.get("undetermined") == Some(&Json::Bool(true));
        Some(Self {
            frame,
            summary: Summary::new(place, line)?,
            who: Who::new(&principal, &setting),
            why: text::block(&why(line)),
            rule,
            detail: field("detail").filter(|_| is_owner).map(text::block),
            arguments: Arguments::new(args, &hints),
            sent: match is_owner {
                true => Arguments::new(object(line, "sent"), &Hints::default()),
                false => Arguments::default(),
            },
            effects: Effects::new(&effects, is_undetermined, shows),
            facts: facts
                .into_iter()
                .filter_map(|(name, it)| Some((name, text::line(it?))))
                .collect(),
            request: field("request").filter(is_id).map(Into::into),
        })
    }
}

fn why(line: &Json) -> String {
    let Some(by) = word(line, "by").map(queue::answerer) else {
        return text::sentence(word(line, "reason").unwrap_or_default());
    };
    let note = word(line, "note").map(|note| format!(": {note}")).unwrap_or_default();
    text::sentence(&format!("{} by {by}{note}", word(line, "status").unwrap_or_default()))
}

/// A row is only a way to its record, which shows everything.
fn brief(text: &str) -> Shown {
    text::line(&shortened(text, BRIEF_CHARS))
}

fn word<'a>(line: &'a Json, name: &str) -> Option<&'a str> {
    line.reach(name)?.as_str()
}

fn object<'a>(line: &'a Json, name: &str) -> &'a Object {
    static EMPTY: std::sync::LazyLock<Object> = std::sync::LazyLock::new(Object::default);
    line.get(name).and_then(Json::as_object).unwrap_or(&EMPTY)
}

fn parsed<T: Default + serde::de::DeserializeOwned>(line: &Json, name: &str) -> T {
    line.get(name).and_then(|it| serde_json::from_str(&it.to_string()).ok()).unwrap_or_default()
}
