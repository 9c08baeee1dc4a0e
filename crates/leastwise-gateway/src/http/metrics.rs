//! Prometheus metrics. Every label comes from a closed set, never from a request.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use leastwise::{Code, Decision, Verdict};
use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::Front;
use super::routes::Area;

type Label = [(&'static str, &'static str); 1];

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<RequestLabels, Counter>,
    durations: Family<Label, Histogram, fn() -> Histogram>,
    decisions: Family<DecisionLabels, Counter>,
    key_fetches: Family<Label, Counter>,
    sessions: Gauge,
    running: Gauge,
    held: Gauge,
    pub(super) store_up: Gauge,
    pub(super) connections: Gauge,
    pub(super) connections_refused: Counter,
}

#[derive(Clone, Debug, EncodeLabelSet, Eq, Hash, PartialEq)]
struct RequestLabels {
    route: &'static str,
    status: u16,
}

#[derive(Clone, Debug, EncodeLabelSet, Eq, Hash, PartialEq)]
struct DecisionLabels {
    decision: Named<Verdict>,
    code: Named<Code>,
}

/// An enum, spelled as it is in JSON.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Named<T>(T);

impl Metrics {
    pub(super) fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_125, 4.0, 10));
        let mut all = Registry::with_prefix("leastwise");
        Self {
            requests: add(&mut all, "http_requests", "Requests answered", Family::default()),
            durations: add(
                &mut all,
                "http_request_duration_seconds",
                "Time until an answer's headers",
                Family::new_with_constructor(seconds),
            ),
            decisions: add(&mut all, "decisions", "Decisions on calls", Family::default()),
            key_fetches: add(
                &mut all,
                "key_fetches",
                "Fetches of the provider's keys",
                Family::default(),
            ),
            sessions: add(&mut all, "mcp_sessions", "Open sessions", Gauge::default()),
            running: add(&mut all, "mcp_requests_running", "Relayed requests", Gauge::default()),
            held: add(&mut all, "mcp_calls_held", "Calls waiting for a person", Gauge::default()),
            store_up: add(
                &mut all,
                "store_up",
                "Whether the store, if it is shared, can be followed",
                Gauge::default(),
            ),
            connections: add(&mut all, "connections", "Open connections", Gauge::default()),
            connections_refused: add(
                &mut all,
                "connections_refused",
                "Connections over the cap",
                Counter::default(),
            ),
            registry: all,
        }
    }

    pub(super) fn answered(&self, area: Area, status: StatusCode, took: Duration) {
        let route = area.name();
        self.requests.get_or_create(&RequestLabels { route, status: status.as_u16() }).inc();
        self.durations.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }

    pub(super) fn fetched_keys(&self, succeeded: bool) {
        self.key_fetches
            .get_or_create(&[("result", if succeeded { "ok" } else { "failed" })])
            .inc();
    }

    pub(super) fn decision_counter(&self) -> impl Fn(&Decision) + Send + Sync + 'static {
        let decisions = self.decisions.clone();
        move |made| {
            let labels = DecisionLabels { decision: Named(made.verdict), code: Named(made.code) };
            decisions.get_or_create(&labels).inc();
        }
    }
}

impl<T: serde::Serialize> EncodeLabelValue for Named<T> {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> std::fmt::Result {
        let name = serde_json::to_string(&self.0).map_err(|_| std::fmt::Error)?;
        EncodeLabelValue::encode(&name.trim_matches('"'), encoder)
    }
}

pub(super) async fn page(State(front): State<Arc<Front>>) -> Response {
    front.metrics.sessions.set(front.mcp.open_sessions() as i64);
    front.metrics.running.set(front.mcp.running_requests() as i64);
    front.metrics.held.set(front.mcp.held_calls() as i64);
    let mut page = String::new();
    let kind = [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    match text::encode(&mut page, &front.metrics.registry) {
        Ok(()) => (kind, page).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
