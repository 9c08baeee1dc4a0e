//! The queue and revocation over HTTP, for the holder of a person's token.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::response::Response;
use axum::routing::{get, post};
use http::StatusCode;
use http::request::Parts;
use jiff::Timestamp;
use leastwise::identity::Purpose;
use leastwise::{Answer, ApprovalError, Request, Revocation};
use serde::Deserialize;
use serde_json::json;

use super::queue::Id;
use super::session::Viewer;
use super::{Console, blocking, read};
use crate::http::{Problem, bearer, json};

/// Lets its holder revoke others' tokens.
const REVOKE: &str = "leastwise:revoke";

struct Bearer(Viewer);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Note {
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Revoking {
    /// A token, or its id.
    token: Option<String>,
    user: Option<String>,
    tenant: Option<String>,
}

pub(super) fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/v1/approvals", get(list))
        .route("/v1/approvals/{id}", get(one))
        .route("/v1/approvals/{id}/approve", post(approve))
        .route("/v1/approvals/{id}/reject", post(reject))
        .route("/v1/revocations", post(revoke))
}

impl FromRequestParts<Arc<Console>> for Bearer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, it: &Arc<Console>) -> Result<Self, Problem> {
        let token = bearer(parts)?;
        let rejection = match it.verify(Purpose::Api, token) {
            Ok(pass) => return Viewer::admit(it, pass).map(Self),
            Err(rejection) => rejection,
        };
        Err(match it.verifier.verify(token, it.gate.policy().identity(), Timestamp::now()) {
            Ok(_) => Problem::forbidden(
                "an agent's token cannot be used here; a person's comes from `leastwise token --person`",
            ),
            Err(_) => Problem::invalid_token(rejection.to_string()),
        })
    }
}

async fn list(Bearer(viewer): Bearer) -> Result<Response, Problem> {
    blocking(move || {
        let requests = viewer.gate().approvals().pending(&viewer.answerer())?;
        // `json!` would round a long number in the arguments.
        Ok(json(StatusCode::OK, &std::collections::BTreeMap::from([("requests", requests)])))
    })
    .await
}

async fn one(Bearer(viewer): Bearer, named: Id) -> Result<Response, Problem> {
    let find = move || Ok(viewer.gate().approvals().get(&viewer.answerer(), &id(named))?);
    Ok(json(StatusCode::OK, &blocking(find).await?))
}

async fn approve(Bearer(viewer): Bearer, id: Id, body: Body) -> Result<Response, Problem> {
    // Whoever sends other arguments must not think that those were approved.
    let Nothing {} = read(body).await?;
    Ok(json(StatusCode::OK, &answer(viewer, id, Answer::Approve).await?))
}

async fn reject(Bearer(viewer): Bearer, id: Id, body: Body) -> Result<Response, Problem> {
    Ok(json(StatusCode::OK, &answer(viewer, id, rejection(body).await?).await?))
}

async fn revoke(Bearer(viewer): Bearer, body: Body) -> Result<Response, Problem> {
    let asked = read(body).await?;
    blocking(move || {
        let what = revocation(&viewer, asked)?;
        let done = viewer.gate().revoke(what.clone());
        done.map_err(|cause| viewer.console.trouble("the revocation is not complete", cause))?;
        Ok(json(StatusCode::OK, &json!({"revoked": what})))
    })
    .await
}

fn revocation(viewer: &Viewer, asked: Revoking) -> Result<Revocation, Problem> {
    let lacks_scope = |what: &str| {
        Problem::insufficient_scope(format!("{what} needs the scope '{REVOKE}'"), &[REVOKE])
    };
    match asked {
        Revoking { token: Some(token), user: None, tenant: None } => {
            // Whoever has a token may end it. An id does not say whose it is.
            if let Some(id) = viewer.console.verifier.id_of(&token) {
                return Ok(Revocation::Token(id));
            }
            let is_id = token.len() == 36
                && token.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && token.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
            match (is_id, viewer.holds(REVOKE)) {
                (true, true) => Ok(Revocation::Token(token)),
                (true, false) => Err(lacks_scope("revoking a token by its id")),
                _ => Err(Problem::bad_request("`token` is not one of this gate's, nor an id")),
            }
        }
        Revoking { token: None, user: Some(user), tenant } if !user.is_empty() => {
            let Some(person) = &viewer.pass.person else {
                return Ok(Revocation::User { user, tenant });
            };
            if tenant.is_some() && tenant != person.tenant {
                return Err(Problem::forbidden("only the owner can revoke in another tenant"));
            }
            if user != person.user && !viewer.holds(REVOKE) {
                return Err(lacks_scope("revoking another user's tokens"));
            }
            // No tenant at all would mean every tenant.
            Ok(Revocation::User { user, tenant: Some(person.tenant.clone().unwrap_or_default()) })
        }
        _ => Err(Problem::bad_request("send either `token`, or `user` and perhaps `tenant`")),
    }
}

pub(super) fn id(named: Id) -> String {
    named.map(|path| path.0).unwrap_or_default()
}

pub(super) async fn rejection(body: Body) -> Result<Answer, Problem> {
    read(body).await.map(|Note { note }| Answer::Reject { note })
}

pub(super) async fn answer(viewer: Viewer, named: Id, answer: Answer) -> Result<Request, Problem> {
    blocking(move || {
        Ok(viewer.gate().approvals().answer(&viewer.answerer(), &id(named), answer)?)
    })
    .await
}

impl From<ApprovalError> for Problem {
    fn from(error: ApprovalError) -> Self {
        let message = error.to_string();
        match error {
            ApprovalError::NotFound => Self::new(StatusCode::NOT_FOUND, "not_found", message),
            ApprovalError::Settled(_) => Self::new(StatusCode::CONFLICT, "settled", message),
            ApprovalError::Forbidden(_) => Self::forbidden(message),
            ApprovalError::NoteTooLong => Self::bad_request(message),
            _ => Self::unavailable(message),
        }
    }
}
