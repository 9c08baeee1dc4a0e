//! The OpenID AuthZEN Authorization API 1.0, over the same decisions as `/v1/check`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use leastwise::{Call, Caller, Decision, Json, Policy, Verdict};
use leastwise_core::text::quote;
use serde::Serialize;
use serde_json::json;

use super::check::{answer, off_thread};
use super::{Authenticated, Front, Problem, problem};

pub(super) const SINGLE: &str = "/access/v1/evaluation";
pub(super) const BATCH: &str = "/access/v1/evaluations";

const MAX_EVALUATIONS: usize = 1000;

#[derive(Serialize)]
struct Evaluation {
    decision: bool,
    context: Context,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Context {
    Decided(Decision),
    Failed { error: serde_json::Value },
}

/// One evaluation of a request, whose own keys replace the request's whole.
#[derive(Clone, Copy)]
struct Question<'a> {
    own: &'a Json,
    defaults: &'a Json,
}

pub(super) async fn single(
    State(front): State<Arc<Front>>,
    Extension(asker): Extension<Authenticated>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    off_thread(move || one(&front, &asker, &parse(&headers, &body)?)).await
}

pub(super) async fn batch(
    State(front): State<Arc<Front>>,
    Extension(asker): Extension<Authenticated>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Problem> {
    off_thread(move || {
        let request = parse(&headers, &body)?;
        match present(&request, "evaluations").map(Json::as_array) {
            None | Some(Some([])) => one(&front, &asker, &request),
            Some(Some(entries)) => many(&front, &asker, &request, entries),
            Some(None) => Err(Problem::bad_request("'evaluations' must be a list")),
        }
    })
    .await
}

/// The specification's errors are a bare message.
pub(super) fn as_text(problem: Problem, response: &mut Response) {
    let kind = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, kind);
    response.headers_mut().remove(CONTENT_LENGTH);
    *response.body_mut() = problem.message.into();
}

fn parse(headers: &HeaderMap, body: &[u8]) -> Result<Json, Problem> {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Problem::bad_request("the Content-Type must be application/json"));
    }
    Json::parse(body).map_err(|error| Problem::bad_request(error.to_string()))
}

fn one(front: &Front, asker: &Authenticated, request: &Json) -> Result<Response, Problem> {
    let line = Question { own: request, defaults: &Json::Null }.call_line(&asker.policy)?;
    Ok(problem::json(StatusCode::OK, &evaluate(front, asker, &line)?))
}

fn many(
    front: &Front,
    asker: &Authenticated,
    request: &Json,
    entries: &[Json],
) -> Result<Response, Problem> {
    let stop_at = stopping_decision(request)?;
    if entries.len() > MAX_EVALUATIONS {
        return Err(Problem::too_large(format!(
            "a batch holds at most {MAX_EVALUATIONS} evaluations"
        )));
    }
    let limits = asker.policy.limits();
    // Large defaults, repeated for each entry, must not multiply what one request may cost.
    let (mut lines, mut bytes) = (Vec::new(), 0);
    let default_bytes = ["subject", "action", "resource", "context"]
        .map(|key| (key, request.get(key).map_or(0, |value| value.to_string().len())));
    for own in entries {
        let inherited = default_bytes.iter().filter(|(key, _)| present(own, key).is_none());
        bytes += inherited.map(|(_, bytes)| *bytes as u64).sum::<u64>();
        if bytes > limits.request_bytes {
            return Err(Problem::too_large(
                "the batch is too large once its defaults are filled in",
            ));
        }
        lines.push(Question { own, defaults: request }.call_line(&asker.policy));
    }
    front.users.charge(&asker.caller.principal, limits.calls, entries.len() as u32 - 1)?;

    let mut evaluations = Vec::new();
    for line in lines {
        let evaluation =
            line.and_then(|line| evaluate(front, asker, &line)).unwrap_or_else(|fault| {
                let error = json!({"status": fault.status.as_u16(), "message": fault.message});
                Evaluation { decision: false, context: Context::Failed { error } }
            });
        let stops = stop_at == Some(evaluation.decision);
        evaluations.push(evaluation);
        if stops {
            break;
        }
    }
    Ok(problem::json(StatusCode::OK, &BTreeMap::from([("evaluations", evaluations)])))
}

fn stopping_decision(request: &Json) -> Result<Option<bool>, Problem> {
    let options = object(present(request, "options"), "options")?;
    match present(options, "evaluations_semantic").map(Json::as_str) {
        None | Some(Some("execute_all")) => Ok(None),
        Some(Some("deny_on_first_deny")) => Ok(Some(false)),
        Some(Some("permit_on_first_permit")) => Ok(Some(true)),
        Some(_) => Err(Problem::bad_request(
            "'evaluations_semantic' must be execute_all, deny_on_first_deny or permit_on_first_permit",
        )),
    }
}

fn evaluate(front: &Front, asker: &Authenticated, line: &[u8]) -> Result<Evaluation, Problem> {
    let call = Call::parse(line, &Caller::default()).map_err(Problem::bad_request)?;
    let decision = answer(&front.gate, asker, call)?;
    Ok(Evaluation {
        decision: decision.verdict == Verdict::Allow,
        context: Context::Decided(decision),
    })
}

impl<'a> Question<'a> {
    /// The same question as the body of a `/v1/check`.
    fn call_line(self, policy: &Policy) -> Result<Vec<u8>, Problem> {
        #[derive(Serialize)]
        struct Line<'a> {
            tool: &'a str,
            args: BTreeMap<&'a str, &'a Json>,
            principal: BTreeMap<&'a str, Option<&'a Json>>,
            profile: Option<&'a Json>,
            cwd: Option<&'a Json>,
        }
        if self.own.as_object().is_none() {
            return Err(Problem::bad_request("an evaluation must be an object"));
        }
        self.text("subject", "type")?;
        let (user, action) =
            (Json::from(self.text("subject", "id")?), self.text("action", "name")?);
        let (kind, id) = (self.text("resource", "type")?, self.text("resource", "id")?);
        let (facts, context) = (self.properties("subject")?, self.entity("context")?);

        let is_tool = (action, kind) == ("tools/call", "tool");
        let (argument, value) = (policy.record_argument(action, kind), Json::from(id));
        let named = (!is_tool).then_some((argument.as_deref().unwrap_or(kind), &value));
        let properties = [self.properties("action")?, self.properties("resource")?];
        let members = properties.into_iter().filter_map(Json::as_object).flat_map(|o| o.iter());
        let mut args = BTreeMap::new();
        for (name, value) in named.into_iter().chain(members) {
            if args.insert(name, value).is_some_and(|earlier| earlier != value) {
                return Err(Problem::bad_request(format!(
                    "the argument {} has two values",
                    quote(name)
                )));
            }
        }
        let principal = BTreeMap::from([
            ("user", Some(&user)),
            ("tenant", facts.get("tenant")),
            ("scopes", facts.get("scopes")),
            ("valid_until", facts.get("valid_until")),
            ("agent", context.get("agent")),
        ]);
        let (profile, cwd) = (context.get("profile"), context.get("cwd"));
        let line = Line { tool: if is_tool { id } else { action }, args, principal, profile, cwd };
        serde_json::to_vec(&line).map_err(|error| Problem::bad_request(error.to_string()))
    }

    fn entity(self, key: &str) -> Result<&'a Json, Problem> {
        object(present(self.own, key).or_else(|| present(self.defaults, key)), key)
    }

    fn text(self, entity: &str, key: &str) -> Result<&'a str, Problem> {
        let text = self.entity(entity)?.get(key).and_then(Json::as_str);
        text.ok_or_else(|| {
            Problem::bad_request(format!("'{entity}.{key}' must be given, as a string"))
        })
    }

    fn properties(self, entity: &str) -> Result<&'a Json, Problem> {
        object(present(self.entity(entity)?, "properties"), &format!("{entity}.properties"))
    }
}

fn present<'a>(parent: &'a Json, key: &str) -> Option<&'a Json> {
    parent.get(key).filter(|value| **value != Json::Null)
}

/// One that is left out has no members.
fn object<'a>(value: Option<&'a Json>, name: &str) -> Result<&'a Json, Problem> {
    match value {
        None => Ok(&Json::Null),
        Some(object @ Json::Object(_)) => Ok(object),
        Some(other) => {
            Err(Problem::bad_request(format!("'{name}' must be an object, not {}", other.kind())))
        }
    }
}
