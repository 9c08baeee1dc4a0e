//! Which handler a request reaches, and what happens around every one.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::{self, HOST};
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use tower_service::Service;

use super::{Front, Problem, admission, authzen, check, discovery, metrics, site};
use crate::mcp;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// A closed set of names for what a client asked for.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Area {
    Mcp,
    Check,
    Authzen,
    Health,
    Other,
}

pub(super) fn router(front: &Arc<Front>) -> Router {
    let authenticated = Router::new()
        .route(check::PATH, post(check::check))
        .route(authzen::SINGLE, post(authzen::single))
        .route(authzen::BATCH, post(authzen::batch))
        // Admission has applied the policy's limit.
        .layer(DefaultBodyLimit::disable())
        .route_layer(from_fn_with_state(front.clone(), admission::admit));
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::page))
        .merge(discovery::routes())
        .merge(crate::console::routes(front.gate.clone(), front.verifier.clone(), "serve".into()))
        .merge(authenticated)
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such path")
        })
        .with_state(front.clone())
}

pub(super) async fn answer(
    front: &Arc<Front>,
    mut router: Router,
    request: Request<Incoming>,
) -> Response {
    let started = Instant::now();
    let area = Area::of(request.uri().path());
    let header = |name: HeaderName| request.headers().get(name).cloned();
    let (uri, host, id) = (request.uri().clone(), header(HOST), header(REQUEST_ID));
    let asked_headers = header(header::ACCESS_CONTROL_REQUEST_HEADERS);
    // A load balancer's probe names whatever host it likes, and learns nothing.
    let admitted = if area == Area::Health { Ok(None) } else { front.site.admit(&request) };

    let mut response = match &admitted {
        Err(problem) => admission::refuse(problem.clone(), Body::new(request.into_body())).await,
        Ok(Some(_)) if request.method() == Method::OPTIONS => {
            StatusCode::NO_CONTENT.into_response()
        }
        // Nearly every request is one of these, and the router would cost it more than its token.
        Ok(_) if area == Area::Mcp => {
            let answer = |asker, parts, body| mcp::answer(Arc::clone(front), asker, parts, body);
            admission::admit_to(front, request.map(Body::new), answer).await
        }
        Ok(_) => router.call(request).await.into_response(),
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        let metadata = || discovery::metadata_url(&front.site.base(host.as_ref()), uri.path());
        problem.challenge(&mut response, metadata);
        if area == Area::Authzen {
            authzen::as_text(problem, &mut response);
        }
    }
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.extend(id.map(|id| (REQUEST_ID, id)));
    if let Ok(Some(origin)) = admitted {
        site::share(origin, asked_headers, headers);
    }
    front.metrics.answered(area, response.status(), started.elapsed());
    response
}

async fn health(State(front): State<Arc<Front>>) -> Response {
    match *front.draining.borrow() {
        true => Problem::unavailable("the gate is stopping").into_response(),
        false => "ok\n".into_response(),
    }
}

impl Area {
    pub fn of(path: &str) -> Self {
        match path {
            check::PATH => Self::Check,
            authzen::SINGLE | authzen::BATCH => Self::Authzen,
            "/healthz" => Self::Health,
            _ if mcp::is_endpoint(path) => Self::Mcp,
            _ => Self::Other,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Mcp => "mcp",
            Self::Check => "check",
            Self::Authzen => "authzen",
            Self::Health => "health",
            Self::Other => "other",
        }
    }
}
