//! Searching the log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::RawQuery;
use axum::response::Response;
use jiff::{SignedDuration, Timestamp};
use leastwise::audit::search::{self, Kind, Matches, Place, Query, Sight, shared};
use leastwise_core::text::quote;
use tokio::sync::Semaphore;
use url::form_urlencoded::{self, Serializer};

use super::chart::Chart;
use super::page::Frame;
use super::record::{self, Summary};
use super::session::Viewer;
use super::text;
use crate::http::Problem;

pub(super) const PATH: &str = "/activity";

const PAGE: usize = 50;
const MAX_FILTER_CHARS: usize = 200;
/// A search stops after this long, and the page says how far it came.
const QUICK: Duration = Duration::from_millis(850);
const THOROUGH: Duration = Duration::from_secs(20);

/// Each choice's value, its name, and what it means. The first is the default.
type Choices<T> = [(&'static str, &'static str, T)];

const SHOWING: &Choices<Option<Kind>> = &[
    ("", "Everything", None),
    ("allow", "Allowed", Some(Kind::Allow)),
    ("ask", "Asked", Some(Kind::Ask)),
    ("deny", "Denied", Some(Kind::Deny)),
    ("answer", "Answers", Some(Kind::Answer)),
    ("observed", "Only observed", None),
];
const PERIODS: &Choices<Option<i64>> = &[
    ("", "All time", None),
    ("hour", "Last hour", Some(1)),
    ("day", "Last 24 hours", Some(24)),
    ("week", "Last 7 days", Some(7 * 24)),
    ("month", "Last 30 days", Some(30 * 24)),
];

#[derive(Template)]
#[template(path = "activity.html")]
struct Activity {
    frame: Frame,
    whose: &'static str,
    sees_others: bool,
    form: Form,
    source: Source,
    chart: Option<Chart>,
    observed: Option<String>,
    cut_short_at: Option<Timestamp>,
    rows: Vec<Summary>,
    next: Option<String>,
}

/// Which log was searched.
#[derive(PartialEq)]
enum Source {
    /// There are no replicas.
    Only,
    AllReplicas,
    ThisReplica,
    /// This replica's, since the store gave no answer.
    Fallback,
}

/// The filters, as the address gives them.
struct Form(BTreeMap<String, String>);

pub(super) async fn list(viewer: Viewer, RawQuery(query): RawQuery) -> Response {
    // Searches must leave turns for the queue.
    static SEARCHES: Semaphore = Semaphore::const_new(4);
    let turn = SEARCHES.acquire().await;
    let pairs = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
    let pairs = pairs.map(|(name, value)| (name.into_owned(), value.trim().to_owned()));
    let form = Form(pairs.filter(|(_, value)| !value.is_empty()).collect());
    let make = move |viewer: &Viewer, frame| {
        let _held = turn;
        Activity::new(viewer, frame, form)
    };
    viewer.page(PATH, make).await
}

impl Activity {
    fn new(viewer: &Viewer, frame: Frame, form: Form) -> Result<Self, Problem> {
        let (sight, now) = (viewer.sight(), Timestamp::now());
        let query = form.query(now)?;
        let (found, source) = find(viewer, &form, &query)?;
        let found = found.ok_or_else(no_such_page)?;
        let mut rows = Vec::new();
        for place in found.places {
            let entry = record::entry(viewer, place, false)?;
            rows.extend(entry.and_then(|entry| Summary::new(place, &entry.line)));
        }
        let is_first_page = query.before.is_none();
        Ok(Self {
            frame,
            whose: match sight {
                Sight::All => "Every call that the gate has judged.",
                Sight::Tenant(_) => "Calls made for anyone in your tenant.",
                Sight::Own { .. } => "Calls that agents made for you.",
            },
            sees_others: !matches!(sight, Sight::Own { .. }),
            chart: Chart::new(&found.minutes, now).filter(|_| is_first_page),
            observed: (is_first_page && found.observed > 0).then(|| text::count(found.observed)),
            cut_short_at: found.cut_short_at,
            rows,
            next: found.next.map(|place| form.link("before", &place.to_string())),
            form,
            source,
        })
    }
}

fn find(viewer: &Viewer, form: &Form, query: &Query) -> Result<(Option<Matches>, Source), Problem> {
    let (gate, sight) = (viewer.gate(), viewer.sight());
    let deadline = || Instant::now() + if form.has("thorough") { THOROUGH } else { QUICK };
    let unreadable = |cause| viewer.console.trouble("the log cannot be read", cause);
    let source = match gate.log_copies(&gate.policy()) {
        None => Source::Only,
        Some(_) if form.has("own") || matches!(query.before, Some(Place::Own(_))) => {
            Source::ThisReplica
        }
        Some(copies) => {
            let shared = copies.anchors().and_then(|anchors| match anchors.is_empty() {
                true => Ok(None),
                false => shared::search(&copies, &sight, query, deadline()),
            });
            match shared {
                Ok(None) => Source::Only,
                Ok(found) => return Ok((found, Source::AllReplicas)),
                Err(cause) if query.before.is_some() => return Err(unreadable(cause)),
                Err(cause) => {
                    gate.report(&format!("cannot search the other replicas' logs: {cause}"));
                    Source::Fallback
                }
            }
        }
    };
    Ok((search::search(gate.state_dir(), &sight, query, deadline()).map_err(unreadable)?, source))
}

impl Form {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// This page's address with one value changed. Another log has other pages.
    fn link(&self, name: &str, value: &str) -> String {
        let kept =
            self.0.iter().filter(|(key, _)| *key != name && (*key != "before" || name != "own"));
        let mut query = Serializer::new(String::new());
        query.extend_pairs(kept).extend_pairs(Some((name, value)).filter(|_| !value.is_empty()));
        format!("{PATH}?{}", query.finish())
    }

    fn choice<T: Copy>(&self, name: &str, choices: &Choices<T>) -> Result<T, Problem> {
        let value = self.get(name);
        let chosen = choices.iter().find(|(known, ..)| *known == value).map(|(.., it)| *it);
        chosen.ok_or_else(|| Problem::bad_request(format!("`{name}` cannot be {}", quote(value))))
    }

    fn query(&self, now: Timestamp) -> Result<Query, Problem> {
        if self.0.values().any(|value| value.chars().count() > MAX_FILTER_CHARS) {
            let cause = format!("a search can have at most {MAX_FILTER_CHARS} characters");
            return Err(Problem::bad_request(cause));
        }
        let before = self.0.get("before").map(|place| place.parse());
        let hours = self.choice("period", PERIODS)?;
        Ok(Query {
            text: self.get("q").into(),
            user: self.0.get("user").cloned(),
            tool: self.0.get("tool").cloned(),
            kind: self.choice("show", SHOWING)?,
            observed: self.get("show") == "observed",
            since: hours.map(|hours| now - SignedDuration::from_hours(hours)),
            before: before.transpose().map_err(|()| no_such_page())?,
            page: PAGE,
        })
    }
}

fn no_such_page() -> Problem {
    Problem::bad_request("this page is no longer in the log; search again")
}
