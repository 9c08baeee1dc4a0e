//! The console by itself, on loopback, for someone who runs no `serve`. It starts no MCP server.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use leastwise::Gate;
use leastwise::identity::Verifier;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tower_service::Service;

use crate::http::{Site, sharing};

const MAX_CONNECTIONS: usize = 256;

pub struct Alone {
    listener: TcpListener,
    site: Arc<Site>,
    gate: Arc<Gate>,
    verifier: Arc<Verifier>,
    router: Router,
}

impl Alone {
    /// Port 0 takes any free one.
    pub async fn bind(gate: Arc<Gate>, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let site = Arc::new(Site::local(listener.local_addr()?));
        // Its sessions end with it: whatever takes the port next would be sent both halves.
        let realm = super::random().map_err(|problem| io::Error::other(problem.message))?;
        let verifier = Arc::new(gate.verifier()?);
        sharing::fetch(&gate, &verifier, false).await;
        let router = super::routes(Arc::clone(&gate), Arc::clone(&verifier), realm);
        Ok(Self { listener, site, gate, verifier, router })
    }

    pub fn url(&self) -> String {
        self.site.url()
    }

    /// Never returns.
    pub async fn run(self) {
        static CONNECTIONS: Semaphore = Semaphore::const_new(MAX_CONNECTIONS);
        tokio::spawn(sharing::follow(self.gate, self.verifier, drop));
        loop {
            let room = CONNECTIONS.acquire().await;
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let conversation = converse(stream, self.site.clone(), self.router.clone());
                    tokio::spawn(async move {
                        let _held = room;
                        conversation.await;
                    });
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }
}

async fn converse(stream: TcpStream, site: Arc<Site>, router: Router) {
    let service = service_fn(|request| {
        let (admitted, mut router) = (site.admit(&request), router.clone());
        async move {
            Ok::<_, Infallible>(match admitted {
                Ok(_) => router.call(request).await.into_response(),
                Err(problem) => problem.into_response(),
            })
        }
    });
    // With a timer, hyper drops a client that is slow with its headers.
    let mut builder = http1::Builder::new();
    let _ = builder.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await;
}
