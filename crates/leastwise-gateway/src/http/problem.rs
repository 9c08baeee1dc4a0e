//! Refusals, as HTTP answers.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use leastwise::{Json, Object};

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub status: StatusCode,
    code: &'static str,
    pub message: String,
    /// The parameters of a `Bearer` challenge.
    challenge: Option<String>,
    retry_after: Option<Duration>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), challenge: None, retry_after: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }

    pub fn too_many(message: impl Into<String>, wait: Duration) -> Self {
        let problem = Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", message);
        Self { retry_after: Some(wait), ..problem }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        let problem = Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message);
        Self { retry_after: Some(Duration::from_secs(1)), ..problem }
    }

    /// RFC 6750 gives the challenge no error code when there was no token.
    pub fn no_token(message: &str) -> Self {
        let problem = Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
        Self { challenge: Some(String::new()), ..problem }
    }

    /// `message` goes into a header, so it holds no quote or backslash.
    pub fn invalid_token(message: String) -> Self {
        let challenge = format!(r#"error="invalid_token", error_description="{message}", "#);
        let problem = Self::new(StatusCode::UNAUTHORIZED, "invalid_token", message);
        Self { challenge: Some(challenge), ..problem }
    }

    /// Asks the client to come back with a token that has all of `scopes`.
    pub fn insufficient_scope(message: impl Into<String>, scopes: &[impl AsRef<str>]) -> Self {
        let quotable = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
        let scopes = scopes.iter().map(AsRef::as_ref).filter(|scope| scope.bytes().all(quotable));
        let scopes = scopes.collect::<Vec<_>>().join(" ");
        let challenge = format!(r#"error="insufficient_scope", scope="{scopes}", "#);
        let problem = Self::new(StatusCode::FORBIDDEN, "insufficient_scope", message);
        Self { challenge: Some(challenge), ..problem }
    }

    /// Adds this problem's challenge, if it has one, to the answer that was made from it.
    pub(super) fn challenge(&self, response: &mut Response, metadata: impl FnOnce() -> String) {
        let Some(parameters) = &self.challenge else { return };
        let challenge = format!(r#"Bearer {parameters}resource_metadata="{}""#, metadata());
        let challenge = challenge.try_into().unwrap_or(HeaderValue::from_static("Bearer"));
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let members =
            [("error", self.code.into()), ("error_description", self.message.as_str().into())];
        let mut response = json(self.status, &Json::from(Object::from(members)));
        if let Some(wait) = self.retry_after {
            let seconds = wait.as_millis().div_ceil(1000).max(1) as u64;
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        // The edge knows the request's URL, which a challenge needs.
        response.extensions_mut().insert(self);
        response
    }
}

pub(crate) fn json(status: StatusCode, value: &impl serde::Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(body) => {
            let kind = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
            (status, kind, body).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
