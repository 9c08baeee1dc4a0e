//! What every page has around it.

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;

use super::session::Viewer;
use super::text::{self, Shown};
use super::threats;
use crate::http::Problem;

/// Each tab's path and name, and the scope that it needs, if any.
pub(super) const TABS: &[(&str, &str, Option<&str>)] = &[
    ("/", "Queue", None),
    ("/activity", "Activity", None),
    (threats::PATH, "Threats", Some(threats::SCOPE)),
];

/// A template that extends `layout.html` has this as its field `frame`.
#[derive(Clone, Default)]
pub(super) struct Frame {
    /// `None` before logging in.
    pub viewer: Option<Shown>,
    pub tabs: Vec<Tab>,
}

#[derive(Clone)]
pub(super) struct Tab {
    pub path: &'static str,
    pub name: &'static str,
    pub is_current: bool,
}

/// What a browser gets first, at any address. Its script fetches the page itself.
#[derive(Template)]
#[template(path = "shell.html")]
struct Shell {
    frame: Frame,
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct Refusal {
    frame: Frame,
    heading: Shown,
    is_missing: bool,
}

impl Frame {
    pub fn new(viewer: &Viewer, current: &str) -> Self {
        let name = viewer.pass.person.as_ref().map_or("Owner".into(), |person| {
            person.tenant.iter().fold(person.user.clone(), |user, of| format!("{user} · {of}"))
        });
        let open = TABS.iter().filter(|(.., scope)| scope.is_none_or(|it| viewer.holds(it)));
        let tabs = open.map(|&(path, name, _)| Tab { path, name, is_current: path == current });
        Self { viewer: Some(text::line(&name)), tabs: tabs.collect() }
    }
}

pub(super) fn shell() -> Response {
    render(StatusCode::OK, &Shell { frame: Frame::default() })
}

pub(super) fn refusal(frame: Frame, problem: &Problem) -> Response {
    let heading = text::line(&text::sentence(&problem.message));
    let is_missing = problem.status == StatusCode::NOT_FOUND;
    render(problem.status, &Refusal { frame, heading, is_missing })
}

pub(super) fn render(status: StatusCode, page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => (status, Html(html)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
