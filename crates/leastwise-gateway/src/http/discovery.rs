//! Documents that tell a client how to log in and what it can call.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::get;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, StatusCode, Uri};
use serde_json::json;

use super::routes::Area;
use super::{Front, authzen, problem};

/// RFC 9728 puts this before a resource's own path.
const RESOURCE: &str = "/.well-known/oauth-protected-resource";
const OPENAPI: &str = include_str!("openapi.json");

pub(super) fn routes() -> Router<Arc<Front>> {
    Router::new()
        .route(RESOURCE, get(resource))
        .route(&format!("{RESOURCE}/mcp"), get(resource))
        .route(&format!("{RESOURCE}/mcp/"), get(resource))
        .route(&format!("{RESOURCE}/mcp/{{profile}}"), get(resource))
        .route("/.well-known/authzen-configuration", get(decision_point))
        .route("/openapi.json", get(async || ([(CONTENT_TYPE, "application/json")], OPENAPI)))
}

/// Where the metadata is for the resource that `path` belongs to.
pub(super) fn metadata_url(base: &str, path: &str) -> String {
    let resource = if Area::of(path) == Area::Mcp { path } else { "" };
    format!("{base}{RESOURCE}{}", resource.replace('"', "%22").replace('\\', "%5C"))
}

async fn resource(
    State(front): State<Arc<Front>>,
    profile: Option<Path<String>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let path = uri.path().strip_prefix(RESOURCE).unwrap_or_default();
    let mut document = serde_json::Map::new();
    let mut add = |name: &str, value| document.insert(name.into(), value);
    add("resource", json!(front.site.base(headers.get(HOST)) + path));
    add("resource_name", json!("Leastwise"));
    add("bearer_methods_supported", json!(["header"]));
    let policy = front.gate.policy();
    if let Some(identity) = policy.identity() {
        add("authorization_servers", json!([identity.issuer]));
        let scopes = match &identity.scopes {
            Some(chosen) => chosen.iter().map(String::as_str).collect(),
            None => policy.scopes_needed(profile.as_ref().map(|name| name.as_str())),
        };
        if !scopes.is_empty() {
            add("scopes_supported", json!(scopes));
        }
    }
    problem::json(StatusCode::OK, &document)
}

async fn decision_point(State(front): State<Arc<Front>>, headers: HeaderMap) -> Response {
    let base = front.site.base(headers.get(HOST));
    let document = json!({
        "policy_decision_point": base,
        "access_evaluation_endpoint": format!("{base}{}", authzen::SINGLE),
        "access_evaluations_endpoint": format!("{base}{}", authzen::BATCH),
    });
    problem::json(StatusCode::OK, &document)
}
