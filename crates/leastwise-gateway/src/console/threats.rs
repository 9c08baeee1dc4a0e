//! The worst-case report, which shows the whole policy and so is for few.

use askama::Template;
use axum::response::Response;
use leastwise_core::threats::{Report, Status, spans};
use tokio::sync::Semaphore;

use super::page::Frame;
use super::session::Viewer;
use crate::http::Problem;

pub(super) const PATH: &str = "/threats";
pub(super) const SCOPE: &str = "leastwise:threats";

#[derive(Template)]
#[template(path = "threats.html")]
struct Threats {
    frame: Frame,
    report: Report,
}

pub(super) async fn page(viewer: Viewer) -> Response {
    // Reports must leave turns for the queue.
    static REPORTS: Semaphore = Semaphore::const_new(2);
    let turn = REPORTS.acquire().await;
    let make = move |viewer: &Viewer, frame| {
        let _held = turn;
        if !viewer.holds(SCOPE) {
            return Err(Problem::forbidden(format!("this page needs the scope {SCOPE}")));
        }
        Ok(Threats { frame, report: viewer.gate().threats(viewer.pass.principal().as_ref()) })
    };
    viewer.page(PATH, make).await
}

impl Threats {
    fn tone(&self, status: &Status) -> &'static str {
        match status {
            Status::NotReady => "deny",
            Status::Unknown => "ask",
            Status::Ready => "allow",
        }
    }

    fn spans(&self, text: &str) -> Vec<(bool, String)> {
        spans(text).map(|(is_code, part)| (is_code, part.into())).collect()
    }
}
