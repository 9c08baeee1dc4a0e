//! What a request passes before a protected route sees it: its token, its user's limits, and the
//! reading of its body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, CONNECTION};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use leastwise::identity::{Rejection, Serial, Verified};
use leastwise::{Caller, Policy};
use leastwise_core::text::quote;
use tokio::time::{Instant, timeout, timeout_at};

use super::routes::Area;
use super::usage::Ticket;
use super::{Front, Problem};

/// Each this many bytes of a body earn its sender another second.
const SLOWEST_BYTES_PER_SECOND: f64 = 16_384.0;
/// Reading this much of a refused request keeps its connection usable.
const DISCARD_BYTES: usize = 64 << 10;
const DISCARD_TIME: Duration = Duration::from_millis(50);

/// In the extensions of every request that reaches a protected route. Its body is in memory.
#[derive(Clone)]
pub(crate) struct Authenticated {
    /// Its profile is the token's pin, if there is one.
    pub caller: Caller,
    /// Of one of the gate's own tokens.
    pub serial: Option<Serial>,
    /// In force when the request arrived.
    pub policy: Arc<Policy>,
    /// The request counts against its user for as long as any copy lives.
    pub ticket: Arc<Ticket>,
}

impl Authenticated {
    /// The profile to use when the client asks for `wanted`.
    pub fn profile(&self, wanted: Option<String>) -> Result<Option<String>, Problem> {
        match (&self.caller.profile, wanted) {
            (Some(pin), Some(wanted)) if *pin != wanted => Err(Problem::forbidden(format!(
                "this token is pinned to the profile {}, so it cannot use {}",
                quote(pin),
                quote(&wanted)
            ))),
            (pin, wanted) => Ok(wanted.or_else(|| pin.clone())),
        }
    }
}

pub(super) async fn admit(
    State(front): State<Arc<Front>>,
    request: Request,
    next: Next,
) -> Response {
    let route = |asker, mut parts: Parts, bytes: Bytes| {
        parts.extensions.insert::<Authenticated>(asker);
        next.run(Request::from_parts(parts, bytes.into()))
    };
    admit_to(&front, request, route).await
}

pub(super) async fn admit_to<F: Future<Output: IntoResponse>>(
    front: &Arc<Front>,
    request: Request,
    handler: impl FnOnce(Authenticated, Parts, Bytes) -> F,
) -> Response {
    let (mut parts, mut body) = request.into_parts();
    let (asker, bytes) = match enter(front, &mut parts, &mut body).await {
        Ok(entered) => entered,
        Err(problem) => return refuse(problem, body).await,
    };
    let ticket = Arc::clone(&asker.ticket);
    let response = handler(asker, parts, bytes).await.into_response();
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    // A stream counts against its user for as long as it is open.
    response.map(|stream| {
        Body::new(stream.map_frame(move |frame| {
            let _held = &ticket;
            frame
        }))
    })
}

pub(super) async fn refuse(problem: Problem, body: Body) -> Response {
    let reusable = body.size_hint().lower() <= DISCARD_BYTES as u64
        && matches!(
            timeout(DISCARD_TIME, Limited::new(body, DISCARD_BYTES).collect()).await,
            Ok(Ok(_))
        );
    let mut response = problem.into_response();
    if !reusable {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn enter(
    front: &Arc<Front>,
    parts: &mut Parts,
    body: &mut Body,
) -> Result<(Authenticated, Bytes), Problem> {
    let policy = front.gate.policy();
    let Verified { caller, serial, .. } = authenticate(front, bearer(parts)?, &policy).await?;
    let mut ticket = front.users.admit(&caller.principal, policy.limits())?;
    let bytes = read(body, policy.limits().request_bytes, front.client_timeout, &mut ticket).await;
    if let Err(problem) = &bytes
        && problem.status == StatusCode::PAYLOAD_TOO_LARGE
        && Area::of(parts.uri.path()) == Area::Mcp
    {
        let (gate, caller, cause) = (front.gate.clone(), caller.clone(), problem.message.clone());
        let _ = tokio::task::spawn_blocking(move || gate.refuse(&caller, None, &cause)).await;
    }
    // Nothing further on can pass along a header that it never sees.
    parts.headers.remove(AUTHORIZATION);
    Ok((Authenticated { caller, serial, policy, ticket: Arc::new(ticket) }, bytes?))
}

pub(crate) fn bearer(parts: &Parts) -> Result<&str, Problem> {
    let mut query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    if query.any(|(name, _)| name == "access_token") {
        return Err(Problem::no_token(
            "a token is never accepted in a URL; use the Authorization header",
        ));
    }
    let mut headers = parts.headers.get_all(AUTHORIZATION).iter();
    let credentials = headers.next().filter(|_| headers.next().is_none());
    match credentials.and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Problem::no_token("send one header of the form `Authorization: Bearer TOKEN`")),
    }
}

async fn authenticate(
    front: &Arc<Front>,
    token: &str,
    policy: &Policy,
) -> Result<Verified, Problem> {
    let verify = || front.verifier.verify(token, policy.identity(), Timestamp::now());
    let mut verified = verify();
    if let (Err(Rejection::UnknownKey), Some(identity)) = (&verified, policy.identity()) {
        let reachable = front.provider.catch_up(front, identity).await;
        verified = verify();
        if !reachable && matches!(verified, Err(Rejection::UnknownKey)) {
            let cause =
                "the token cannot be checked, as the identity provider's keys cannot be fetched";
            return Err(Problem::invalid_token(cause.into()));
        }
    }
    verified.map_err(|rejection| Problem::invalid_token(rejection.to_string()))
}

/// Memory is taken as bytes arrive, not on a client's word.
async fn read(
    body: &mut Body,
    limit: u64,
    patience: Duration,
    ticket: &mut Ticket,
) -> Result<Bytes, Problem> {
    let (started, mut bytes) = (Instant::now(), Vec::new());
    while !body.is_end_stream() || bytes.len() as u64 > limit {
        if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > limit {
            let size = limit >> 10;
            return Err(Problem::too_large(format!("the request is larger than {size} KiB")));
        }
        let earned = Duration::from_secs_f64(bytes.len() as f64 / SLOWEST_BYTES_PER_SECOND);
        let deadline = (started + earned).min(Instant::now()) + patience;
        let Ok(frame) = timeout_at(deadline, body.frame()).await else {
            let cause = "the request's body arrived too slowly";
            return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", cause));
        };
        let Some(frame) = frame else { break };
        let frame = frame.map_err(|_| Problem::bad_request("the request's body is cut short"))?;
        if let Some(data) = frame.data_ref() {
            ticket.hold(data.len() as u64)?;
            bytes.extend_from_slice(data);
        }
    }
    Ok(bytes.into())
}
