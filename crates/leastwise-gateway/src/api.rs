//! Runs the tools of plain HTTP APIs.

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use leastwise::Permit;
use leastwise_core::json::Json;
use leastwise_core::policy::{ApiRequest, Remote, Server};
use leastwise_core::text::{quote, visible};

use crate::credentials::Credentials;
use crate::outbound::{self, Clients, Reuse};

const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Apis(Clients);

pub struct Answer {
    pub status: StatusCode,
    pub body: String,
}

impl Apis {
    /// Sends the request once. An error says why no answer came.
    pub async fn call(
        &self,
        permit: &Permit,
        server: &Server,
        remote: &Remote,
        credentials: &Credentials,
    ) -> Result<Answer, String> {
        let blame = |fault: &str| format!("The API {} {}", quote(&server.name), visible(fault));
        let unsent = |cause: String| blame(&format!("was not called: {cause}."));
        let request = permit.policy().api_request(permit.tool(), permit.args()).map_err(unsent)?;
        let headers = credentials.headers(remote, permit.caller()).await.map_err(unsent)?;
        let reuse = if server.is_per_user() { Reuse::Never } else { Reuse::Freely };
        let client = self.0.get(&remote.url, reuse).await.map_err(unsent)?;
        let sending = prepare(client, request, headers).map_err(unsent)?.send();

        let unsure = |fault: String| {
            blame(&format!("{fault}. The call may have taken effect, and was not retried."))
        };
        let unusable = |cause: String| unsure(format!("gave no usable answer: {cause}"));
        let answering = async {
            let response = sending.await.map_err(|error| match error.is_connect() {
                true => blame(&format!("cannot be reached: {}.", outbound::cause(error))),
                false => unusable(outbound::cause(error)),
            })?;
            let status = response.status();
            if status == StatusCode::UNAUTHORIZED {
                credentials.forget(remote, permit.caller());
            }
            let body = match status.is_redirection() {
                true => "Redirects are not followed.".into(),
                false => outbound::text(response, MAX_BODY_BYTES).await.map_err(unusable)?,
            };
            Ok(Answer { status, body })
        };
        let patience = server.launch.timeout;
        let late = |_| unsure(format!("did not answer within {patience:?}"));
        tokio::time::timeout(patience, answering).await.map_err(late)?
    }
}

impl Answer {
    /// For the model.
    pub fn text(&self) -> String {
        match (self.status.is_success(), self.body.trim().is_empty()) {
            (true, false) => self.body.clone(),
            (_, true) => self.headline(),
            (false, false) => format!("{} {}", self.headline(), self.body),
        }
    }

    pub fn headline(&self) -> String {
        format!("The API answered {}.", self.status)
    }

    /// The API could not serve the request, so this says nothing about the record that it names.
    pub fn is_outage(&self) -> bool {
        !self.status.is_success() && !matches!(self.status.as_u16(), 400 | 403 | 404 | 410 | 422)
    }
}

fn prepare(
    client: &reqwest::Client,
    ApiRequest { method, url, body }: ApiRequest,
    mut headers: HeaderMap,
) -> Result<reqwest::RequestBuilder, String> {
    let json = HeaderValue::from_static("application/json");
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json, */*;q=0.8"));
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let mut request = client.request(Method::try_from(method).map_err(outbound::cause)?, url);
    if let Some(body) = body {
        headers.entry(CONTENT_TYPE).or_insert(json);
        request = request.body(Json::from(body).to_string());
    }
    Ok(request.headers(headers))
}
