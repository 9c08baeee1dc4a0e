//! Fetching the identity provider's keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leastwise::Json;
use leastwise::identity::ProviderKeys;
use leastwise_core::policy::{Identity, Rate};
use leastwise_core::text::quote;
use reqwest::StatusCode;
use tokio::sync::Mutex;
use url::Url;

use super::Front;
use super::usage::Bucket;
use crate::outbound;

/// How long a key may be trusted after a reachable provider has withdrawn it.
const REFRESH: Duration = Duration::from_secs(300);
/// Anyone can send a token that names an unknown key.
const REFETCHES: Rate = Rate { count: 3, per: Duration::from_secs(15) };
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// The lock is held through a fetch, so that there is one at a time.
#[derive(Default)]
pub(super) struct Provider(Arc<Mutex<History>>);

#[derive(Default)]
struct History {
    refetches: Bucket,
    ended: Option<Instant>,
    /// Why the last fetch failed.
    fault: Option<String>,
}

pub(super) async fn keep_fresh(front: Arc<Front>) {
    loop {
        if let Some(identity) = front.gate.policy().identity() {
            front.provider.0.lock().await.refresh(&front, identity).await;
        }
        tokio::time::sleep(REFRESH).await;
    }
}

impl Provider {
    /// Fetches the keys again, unless that was just done or has been done too often. Says whether
    /// the last fetch succeeded.
    pub async fn catch_up(&self, front: &Arc<Front>, identity: &Identity) -> bool {
        let asked = Instant::now();
        let mut history = self.0.clone().lock_owned().await;
        if history.ended.is_none_or(|ended| ended < asked)
            && history.refetches.take(REFETCHES, Instant::now()).is_ok()
        {
            // In a task, so that a client cannot spend a fetch and then cancel it by leaving.
            let (front, identity) = (front.clone(), identity.clone());
            let fetch = tokio::spawn(async move {
                history.refresh(&front, &identity).await;
                history.fault.is_none()
            });
            return fetch.await.unwrap_or(false);
        }
        history.fault.is_none()
    }
}

impl History {
    async fn refresh(&mut self, front: &Front, identity: &Identity) {
        let fetched = tokio::time::timeout(TIMEOUT, keys(&identity.issuer)).await;
        let fetched = fetched.unwrap_or_else(|_| Err("it did not answer in time".into()));
        let fault = fetched.map(|keys| front.verifier.trust(keys)).err();
        front.metrics.fetched_keys(fault.is_none());
        if let Some(cause) = fault.as_ref().filter(|_| fault != self.fault) {
            let issuer = &identity.issuer;
            front.gate.report(&format!(
                "cannot fetch the keys of {issuer}, so only those already known are used: {cause}"
            ));
        }
        (self.ended, self.fault) = (Some(Instant::now()), fault);
    }
}

pub(crate) async fn keys(issuer: &str) -> Result<ProviderKeys, String> {
    let address = endpoint(issuer, &metadata(issuer).await?, "jwks_uri")?;
    let document = get(&address).await?.ok_or_else(|| format!("{address} is not found"))?;
    ProviderKeys::parse(issuer, document.as_bytes()).map_err(|cause| format!("{address}: {cause}"))
}

pub(crate) async fn metadata(issuer: &str) -> Result<Json, String> {
    let metadata = discover(&Url::parse(issuer).map_err(|error| error.to_string())?).await?;
    match metadata.get("issuer").and_then(Json::as_str).unwrap_or_default() {
        own if own == issuer => Ok(metadata),
        own => Err(format!("it calls itself {}; `issuer` must be exactly that", quote(own))),
    }
}

/// One of the addresses in a provider's metadata, if it is safe to use.
pub(crate) fn endpoint(issuer: &str, metadata: &Json, name: &str) -> Result<Url, String> {
    let is_local = Url::parse(issuer).is_ok_and(|home| Identity::is_loopback(&home));
    let is_safe = |url: &Url| Identity::is_secure(url) && (url.scheme() == "https" || is_local);
    let text = metadata.get(name).and_then(Json::as_str).unwrap_or_default();
    let address = Url::parse(text).ok().filter(is_safe);
    address.ok_or_else(|| format!("its {name}, {}, is not an https URL", quote(text)))
}

/// OpenID Connect Discovery, then RFC 8414.
async fn discover(issuer: &Url) -> Result<Json, String> {
    let path = issuer.path().trim_end_matches('/');
    let paths = [
        format!("{path}/.well-known/openid-configuration"),
        format!("/.well-known/oauth-authorization-server{path}"),
    ];
    for path in paths {
        let mut address = issuer.clone();
        address.set_path(&path);
        if let Some(document) = get(&address).await? {
            return Json::parse(document).map_err(|error| format!("{address}: {error}"));
        }
    }
    Err("it publishes no /.well-known/openid-configuration".into())
}

/// `None` if there is no such document.
async fn get(address: &Url) -> Result<Option<String>, String> {
    let client = outbound::build(outbound::builder(address)).await?;
    let response = client.get(address.clone()).send().await.map_err(outbound::cause)?;
    let document = match response.status() {
        StatusCode::OK => outbound::text(response, MAX_DOCUMENT_BYTES).await,
        StatusCode::NOT_FOUND => return Ok(None),
        status => return Err(format!("{address} answered {status}")),
    };
    document.map(Some).map_err(|cause| format!("{address}: {cause}"))
}
