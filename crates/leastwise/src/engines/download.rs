//! One conditional GET. It follows no redirect and uses no proxy, so its headers reach only the
//! server that they were meant for.

use std::time::Duration;

use leastwise_core::engine::MAX_BUNDLE_BYTES;
use leastwise_core::text::cause;
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use reqwest::{Client, StatusCode, redirect};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

/// A hook that has no copy yet must still answer before its host gives up.
const PATIENCE: Duration = Duration::from_secs(10);

/// The bytes with their ETag, or `None` if they are those of the ETag that was sent.
type Fetched = Option<(Vec<u8>, Option<String>)>;

pub(super) fn download(
    url: &Url,
    headers: &[(String, SecretString)],
    etag: Option<&str>,
) -> Result<Fetched, String> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(cause)?;
        let fetched = runtime.block_on(get(url, headers, etag));
        // A name look-up may still hang.
        runtime.shutdown_background();
        fetched
    };
    // The caller's thread may belong to another runtime.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run).map_err(cause)?;
        thread.join().map_err(|_| "the download panicked")?
    })
}

async fn get(
    url: &Url,
    headers: &[(String, SecretString)],
    etag: Option<&str>,
) -> Result<Fetched, String> {
    let mut client = Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .timeout(PATIENCE)
        .user_agent(concat!("leastwise/", env!("CARGO_PKG_VERSION")));
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    let mut request = client.build().map_err(cause)?.get(url.clone());
    for (name, value) in headers {
        let mut value = HeaderValue::from_str(value.expose_secret()).map_err(cause)?;
        value.set_sensitive(true);
        request = request.header(name, value);
    }
    if let Some(etag) = etag {
        request = request.header(IF_NONE_MATCH, etag);
    }
    let mut response = request.send().await.map_err(cause)?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::NOT_MODIFIED if etag.is_some() => return Ok(None),
        status => return Err(format!("the server answered {status}")),
    }
    let etag = response.headers().get(ETAG).and_then(|tag| tag.to_str().ok()).map(Into::into);
    let (mut bytes, announced) = (Vec::new(), response.content_length().unwrap_or(0));
    while announced.max(bytes.len() as u64) <= MAX_BUNDLE_BYTES {
        match response.chunk().await.map_err(cause)? {
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => return Ok(Some((bytes, etag))),
        }
    }
    Err(format!("it is larger than {} MiB", MAX_BUNDLE_BYTES >> 20))
}
