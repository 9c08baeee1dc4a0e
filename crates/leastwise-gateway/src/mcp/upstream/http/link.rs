//! Where a server is, what has been agreed with it, and whose credentials go to it.

use std::sync::{Arc, Mutex, OnceLock};

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use hyper::body::Bytes;
use leastwise::Caller;
use leastwise_core::json::Object;
use leastwise_core::policy::Remote;
use tokio::sync::watch;

use super::client::{Client, Response};
use super::headers::{self, Mirrors};
use crate::credentials::Credentials;
use crate::mcp::protocol::MODERN;
use crate::mcp::upstream::entry::Entry;
use crate::mcp::upstream::peer::{Fault, lock};
use crate::outbound;

pub struct Link {
    /// Its connections are shared with no other link, so with no other user.
    client: Client,
    remote: Remote,
    owner: Caller,
    credentials: Arc<Credentials>,
    session: OnceLock<HeaderValue>,
    /// `None` while the era is being probed.
    revision: watch::Sender<Option<HeaderValue>>,
    mirrors: Mutex<Mirrors>,
    lapse: watch::Sender<Option<Fault>>,
}

impl Link {
    pub async fn new(
        remote: &Remote,
        owner: &Caller,
        credentials: &Arc<Credentials>,
    ) -> Result<Self, String> {
        Ok(Self {
            client: Client::new(&remote.url).await?,
            remote: remote.clone(),
            owner: owner.clone(),
            credentials: Arc::clone(credentials),
            session: OnceLock::new(),
            revision: watch::Sender::new(None),
            mirrors: Mutex::default(),
            lapse: watch::Sender::new(None),
        })
    }

    pub fn agree(&self, revision: &'static str) {
        self.revision.send_replace(Some(HeaderValue::from_static(revision)));
    }

    /// Notes which arguments of each tool are to be repeated in headers.
    pub fn learn(&self, tools: &[Entry]) {
        *lock(&self.mirrors) = Mirrors::of(tools);
    }

    pub fn has_lapsed(&self) -> bool {
        self.lapse.borrow().is_some()
    }

    pub(super) async fn lapsed(&self) -> Fault {
        let mut lapse = self.lapse.subscribe();
        let fault = lapse.wait_for(Option::is_some).await.ok().and_then(|fault| fault.clone());
        fault.unwrap_or_else(|| Fault::new("was stopped".into()))
    }

    /// What was agreed no longer holds.
    pub(super) fn lapse(&self, cause: &str) {
        if self.is_agreed() {
            self.lapse.send_replace(Some(Fault::new(cause.into())));
        }
    }

    pub(super) fn has_expired(&self) -> bool {
        self.owner.principal.valid_until.is_some_and(|end| end <= jiff::Timestamp::now())
    }

    pub(super) fn is_agreed(&self) -> bool {
        self.revision.borrow().is_some()
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision.borrow().as_ref().is_some_and(|revision| revision == MODERN)
    }

    pub(super) fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    /// Keeps the session that an answer to `initialize` names.
    pub(super) fn join(&self, welcome: &Response) {
        if let Some(mut id) = welcome.headers().get(headers::SESSION).cloned() {
            id.set_sensitive(true);
            let _ = self.session.set(id);
        }
    }

    pub(super) async fn end_session(&self) {
        if self.has_session() && !self.has_lapsed() {
            let _ = self.send(Method::DELETE, HeaderMap::new(), None).await;
        }
    }

    /// The headers that repeat a modern request's body. None is taken from the client.
    pub fn labels(&self, method: &str, params: &Object) -> HeaderMap {
        match self.is_modern() || method == "server/discover" {
            true => lock(&self.mirrors).labels(method, params),
            false => HeaderMap::new(),
        }
    }

    pub(super) async fn post(
        &self,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response, Fault> {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.send(Method::POST, headers, Some(body)).await
    }

    /// Opens a legacy server's own stream, or takes up one that broke off after an event.
    pub(super) async fn get(&self, after: Option<HeaderValue>) -> Result<Response, Fault> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if let Some(id) = after {
            headers.insert(headers::LAST_EVENT, id);
        }
        self.send(Method::GET, headers, None).await
    }

    async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<String>,
    ) -> Result<Response, Fault> {
        if let Some(revision) = self.revision.borrow().clone() {
            headers.insert(headers::VERSION, revision);
        }
        if let Some(id) = self.session.get() {
            headers.insert(headers::SESSION, id.clone());
        }
        let mut request = Request::new(body.unwrap_or_default().into());
        (*request.method_mut(), *request.uri_mut()) = (method, self.uri().await?);
        *request.headers_mut() = headers;
        let credentials = self.credentials().await?;
        let spare = (!credentials.is_empty()).then(|| request.clone());
        let response = self.execute(request, &credentials).await?;
        if let (StatusCode::UNAUTHORIZED, Some(spare)) = (response.status(), spare) {
            // The server ran nothing, and a credential that was cached may have been revoked.
            self.credentials.forget(&self.remote, &self.owner);
            let renewed = self.credentials().await?;
            if renewed != credentials {
                return self.execute(spare, &renewed).await;
            }
        }
        Ok(response)
    }

    async fn uri(&self) -> Result<Uri, Fault> {
        let url = self.credentials.url(&self.remote, &self.owner).await;
        let uri = url.and_then(|url| String::from(url).try_into().map_err(outbound::cause));
        uri.map_err(|cause| Fault::unsent(&format!("was not called: {cause}")))
    }

    async fn credentials(&self) -> Result<HeaderMap, Fault> {
        let headers = self.credentials.headers(&self.remote, &self.owner).await;
        headers.map_err(|cause| Fault::unsent(&format!("was not called: {cause}")))
    }

    async fn execute(
        &self,
        mut request: Request<Bytes>,
        credentials: &HeaderMap,
    ) -> Result<Response, Fault> {
        for (name, value) in credentials {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        self.client.send(request).await.map_err(|error| {
            if !error.is_connect() {
                return Fault::new(format!("gave no answer: {}", outbound::cause(error)));
            }
            let cause = format!("cannot be reached: {}", outbound::cause(error));
            // It may come back as another program. A session is kept, since a 404 will say so.
            if !self.has_session() {
                self.lapse(&cause);
            }
            Fault::unsent(&cause)
        })
    }
}
