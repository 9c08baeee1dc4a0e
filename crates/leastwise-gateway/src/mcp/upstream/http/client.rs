//! The connections of one link.
//!
//! Every relayed call passes here, so it uses `hyper` directly: `reqwest`'s layers for redirects,
//! retries and proxies, none of which may apply, would cost more than the decision.

use std::sync::Arc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Request};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::sync::OnceCell;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use url::Url;

use crate::outbound::{AGENT, IDLE, cause};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// Finds out when a standing stream's server has vanished.
const PROBE_AFTER: Duration = Duration::from_secs(15);

pub type Response = http::Response<Incoming>;

/// Its connections and TLS sessions are its own. Only the trusted roots are shared.
pub struct Client(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Client {
    /// For URLs with the scheme of `url`.
    pub async fn new(url: &Url) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_PATIENCE));
        tcp.set_keepalive(Some(PROBE_AFTER));
        tcp.set_keepalive_interval(Some(PROBE_AFTER));
        let connector = HttpsConnector::from((tcp, tls(url).await?));
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        Ok(Self(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE).build(connector)))
    }

    pub fn send(&self, mut request: Request<Bytes>) -> ResponseFuture {
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        self.0.request(request.map(Full::new))
    }
}

async fn tls(url: &Url) -> Result<Arc<ClientConfig>, String> {
    static TRUSTING: OnceCell<ClientConfig> = OnceCell::const_new();
    if url.scheme() == "http" {
        let unused = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let unused = unused.with_safe_default_protocol_versions().map_err(cause)?;
        return Ok(unused
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth()
            .into());
    }
    let load = || async {
        let loading = tokio::task::spawn_blocking(ClientConfig::with_platform_verifier);
        loading.await.map_err(cause)?.map_err(cause)
    };
    let mut tls = TRUSTING.get_or_try_init(load).await?.clone();
    tls.resumption = Default::default();
    Ok(tls.into())
}
