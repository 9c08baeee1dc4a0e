//! Accepting connections, and letting them end.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use http::{Request, Version};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use leastwise::Gate;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::lingering::{self, Handover, Lingering};
use super::patience::{Phase, Socket};
use super::site::Site;
use super::{Front, Settings, provider, routes, sharing, tls};

/// Longer than load balancers keep an idle connection, so that they are the ones to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_HEAD_BYTES: usize = 64 << 10;
const BACKLOG: u32 = 4096;
const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\n\
    connection: close\r\nretry-after: 1\r\ncontent-length: 0\r\n\r\n";

/// A gate that is bound to its address and not yet serving.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    front: Arc<Front>,
    max_connections: usize,
    drain_timeout: Duration,
}

impl Server {
    pub async fn bind(gate: Gate, settings: &Settings) -> io::Result<Self> {
        let tls = settings.tls.as_ref().map(tls::acceptor).transpose()?;
        let listener = listen(&settings.listen).await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {}: {error}", settings.listen))
        })?;
        let address = listener.local_addr()?;
        let front = Front::new(gate, Site::new(settings, address)?, settings.client_timeout)?;
        front
            .metrics
            .store_up
            .set(sharing::fetch(&front.gate, &front.verifier, false).await.into());
        Ok(Self {
            listener,
            address,
            tls,
            max_connections: affordable_connections(settings.max_connections, &front.gate),
            front: Arc::new(front),
            drain_timeout: settings.drain_timeout,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        self.front.site.url()
    }

    /// Serves until `stop` completes, then lets open requests finish. Those are cut short when
    /// the drain times out or `stop` completes again.
    pub async fn run(self, mut stop: impl AsyncFnMut()) {
        let Self { listener, tls, front, max_connections, drain_timeout, .. } = self;
        let router = routes::router(&front);
        let keys = tokio::spawn(provider::keep_fresh(front.clone()));
        let store_up = front.metrics.store_up.clone();
        let observe = move |is_up: bool| _ = store_up.set(is_up.into());
        let shared =
            tokio::spawn(sharing::follow(front.gate.clone(), front.verifier.clone(), observe));
        let copying = super::copying::Copying::start(front.gate.clone());
        let keeper = front.clone();
        let housekeeping = tokio::spawn(async move { keeper.mcp.keep_house().await });
        let mut connections = JoinSet::new();
        {
            let mut stopped = pin!(stop());
            loop {
                let accepted = tokio::select! {
                    biased;
                    () = &mut stopped => break,
                    Some(_) = connections.join_next() => None,
                    accepted = listener.accept() => Some(accepted),
                };
                match accepted {
                    Some(Ok((stream, _))) if connections.len() < max_connections => {
                        let (front, router) = (front.clone(), router.clone());
                        connections.spawn(connection(stream, tls.clone(), front, router));
                    }
                    Some(Ok((stream, _))) => turn_away(stream, tls.is_some(), &front),
                    // Descriptors or memory have run out, or the client left already.
                    Some(Err(_)) => sleep(Duration::from_millis(20)).await,
                    None => {}
                }
                front.metrics.connections.set(connections.len() as i64);
            }
        }
        drop(listener);
        front.draining.send_replace(true);
        front.mcp.hang_up();
        let finished = async {
            while connections.join_next().await.is_some() {}
            front.mcp.drain().await;
        };
        tokio::select! {
            _ = timeout(drain_timeout, finished) => {}
            () = stop() => {}
        }
        connections.shutdown().await;
        keys.abort();
        shared.abort();
        housekeeping.abort();
        front.mcp.close().await;
        copying.finish().await;
    }
}

async fn listen(address: &str) -> io::Result<TcpListener> {
    // Clients that are given `localhost` all try IPv4, and not all try IPv6.
    let address = tokio::net::lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Clients get at most half of the descriptors, so that the log and the servers never lack one.
fn affordable_connections(wanted: u32, gate: &Gate) -> usize {
    let needed = 2 * u64::from(wanted) + 64;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < needed) {
        let current = Some(limit.maximum.map_or(needed, |maximum| maximum.min(needed)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
    let affordable = getrlimit(Resource::Nofile).current.unwrap_or(needed) / 2;
    if affordable < wanted.into() {
        gate.report(&format!("the limit on open files allows only {affordable} connections"));
    }
    affordable.min(wanted.into()) as usize
}

fn turn_away(stream: TcpStream, is_tls: bool, front: &Front) {
    front.metrics.connections_refused.inc();
    if !is_tls && let Ok(mut stream) = stream.into_std() {
        let _ = stream.write(FULL);
    }
}

async fn connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    front: Arc<Front>,
    router: Router,
) {
    let _ = stream.set_nodelay(true);
    let (socket, phase) = Socket::new(stream, front.client_timeout);
    match tls {
        None => converse(socket, phase, front, router).await,
        // Boxed, so that a plain connection's task does not carry TLS's buffers.
        Some(tls) => {
            Box::pin(async {
                if let Ok(socket) = tls.accept(socket).await {
                    converse(socket, phase, front, router).await;
                }
            })
            .await;
        }
    }
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    phase: Phase,
    front: Arc<Front>,
    router: Router,
) {
    // Boxed, so that its memory is given back before a stream lingers.
    if let Some((socket, response)) = Box::pin(serve(socket, phase, front, router)).await {
        let _ = lingering::send(socket, *response).await;
    }
}

/// Serves requests until the connection ends, or until one's answer is a lingering stream.
async fn serve<S: AsyncRead + AsyncWrite + Unpin>(
    socket: S,
    phase: Phase,
    front: Arc<Front>,
    router: Router,
) -> Option<(S, Box<Response>)> {
    let handover = Handover::default();
    let service = service_fn(|request: Request<Incoming>| {
        phase.handling();
        let takes_chunks = request.version() == Version::HTTP_11;
        let answer = routes::answer(&front, router.clone(), request);
        let (phase, handover) = (&phase, &handover);
        async move {
            let response = answer.await;
            phase.answered();
            if takes_chunks && response.extensions().get::<Lingering>().is_some() {
                handover.give(response);
                return pending().await;
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(2 * MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let mut is_draining = false;
    let response = loop {
        // An error here is the client's own, and hyper has told it what it could.
        tokio::select! {
            biased;
            _ = &mut connection => return None,
            response = handover.take() => break response,
            () = front.draining(), if !is_draining => {
                is_draining = true;
                Pin::new(&mut connection).graceful_shutdown();
            }
        }
    };
    Some((connection.into_parts().io.into_inner(), response))
}
