//! HTTP requests that the gateway makes. None follows a redirect or goes through a proxy, so a
//! credential reaches only the address that it was meant for.

use std::error::Error;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes};
pub use leastwise_core::text::cause;
use reqwest::{Client, ClientBuilder, Response, redirect};
use tokio::sync::OnceCell;
use url::Url;

/// Shorter than common servers keep a connection, so that none is closed under a request.
pub const IDLE: Duration = Duration::from_secs(4);

pub const AGENT: &str = concat!("leastwise/", env!("CARGO_PKG_VERSION"));

/// Whether a connection may serve a later request, which could be another user's.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Freely,
    Never,
}

/// Each is made on first use.
#[derive(Default)]
pub struct Clients {
    plain: Pair,
    secure: Pair,
}

#[derive(Default)]
struct Pair {
    pooled: OnceCell<Client>,
    unpooled: OnceCell<Client>,
}

impl Clients {
    pub async fn get(&self, url: &Url, reuse: Reuse) -> Result<&Client, String> {
        let pair = if url.scheme() == "http" { &self.plain } else { &self.secure };
        let cell = if reuse == Reuse::Freely { &pair.pooled } else { &pair.unpooled };
        cell.get_or_try_init(|| {
            let builder = builder(url).http1_only().pool_idle_timeout(IDLE);
            build(if reuse == Reuse::Never { builder.pool_max_idle_per_host(0) } else { builder })
        })
        .await
    }
}

/// For URLs with the scheme of `url`.
pub fn builder(url: &Url) -> ClientBuilder {
    let builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).user_agent(AGENT);
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

/// Building reads the system's certificates from disk.
pub async fn build(builder: ClientBuilder) -> Result<Client, String> {
    tokio::task::spawn_blocking(|| builder.build().map_err(cause)).await.map_err(cause)?
}

/// A body of at most `limit` bytes.
pub async fn bytes<B>(body: &mut B, limit: usize) -> Result<Vec<u8>, String>
where
    B: Body<Data = Bytes, Error: Error> + Unpin,
{
    let too_large = || match limit >> 20 {
        0 => format!("it is larger than {} KiB", limit >> 10),
        mebibytes => format!("it is larger than {mebibytes} MiB"),
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| format!("it broke off ({})", cause(error)))?;
        let chunk = frame.into_data().unwrap_or_default();
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The same, decoded by its declared charset.
pub async fn text(response: Response, limit: usize) -> Result<String, String> {
    // `text` has no size limit, so it gets the bounded copy.
    let (head, mut body) = http::Response::from(response).into_parts();
    let bounded = http::Response::from_parts(head, bytes(&mut body, limit).await?);
    match Response::from(bounded).text().await.map_err(cause)? {
        text if text.contains('\0') => Err("it is binary, not text".into()),
        text => Ok(text),
    }
}
