//! A sandboxed program's only way out: an HTTP proxy that asks the gate about each request and
//! tunnel, and connects only to the addresses that were judged.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use http::header::{CONNECTION, HOST};
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use leastwise::{Decision, Gate, Permit};
use leastwise_core::sandbox::Passage;
use tokio::net::{TcpListener, TcpStream};
use url::{Host, Position, Url};

/// Further connections wait their turn.
const MAX_CONNECTIONS: usize = 256;
const MAX_REFUSALS_KEPT: usize = 5;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

type Answer = Response<Either<Incoming, String>>;
type Tunnel = (hyper::upgrade::OnUpgrade, TcpStream);

pub struct Proxy<'a> {
    gate: &'a Gate,
    permit: &'a Permit,
    refusals: Mutex<Vec<String>>,
}

enum Fault {
    Denied(Box<Decision>),
    Failed(String),
}

impl<'a> Proxy<'a> {
    pub fn new(gate: &'a Gate, permit: &'a Permit) -> Self {
        Self { gate, permit, refusals: Mutex::default() }
    }

    /// The first few reasons.
    pub fn refusals(&self) -> Vec<String> {
        self.refusals.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Runs until it is dropped, which closes every connection.
    pub async fn serve(&self, listener: Option<std::net::TcpListener>) -> io::Error {
        let Some(listener) = listener else { return std::future::pending().await };
        let listener =
            match listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)) {
                Ok(listener) => listener,
                Err(error) => return error,
            };
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((client, _)) => connections.push(self.connection(client)),
                    // Out of descriptors, most likely, which passes.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
                Some(()) = connections.next() => {}
            }
        }
    }

    async fn connection(&self, client: TcpStream) {
        let _ = client.set_nodelay(true);
        let tunnel = Mutex::new(None);
        let service = service_fn(|request| async {
            let answer = self.answer(request, &tunnel).await;
            Ok::<_, Infallible>(answer.unwrap_or_else(|fault| self.refuse(fault)))
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.half_close(true).preserve_header_case(true);
        let _ = server.serve_connection(TokioIo::new(client), service).with_upgrades().await;
        if let Ok(Some((upgrade, mut server))) = tunnel.into_inner()
            && let Ok(client) = upgrade.await
        {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        tunnel: &Mutex<Option<Tunnel>>,
    ) -> Result<Answer, Fault> {
        let target = request.uri().to_string();
        if request.method() == Method::CONNECT {
            let server =
                self.connect(&self.gate.pass(self.permit, Passage::Tunnel(&target))?).await?;
            *tunnel.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((hyper::upgrade::on(request), server));
            return Ok(Response::new(Either::Right(String::new())));
        }
        let url = self.gate.pass(self.permit, Passage::Request(&target))?;
        if url.scheme() != "http" {
            return Err(Fault::Failed("only http is relayed; use CONNECT for the rest".into()));
        }
        // The server gets the URL that was judged, whatever the program's own Host header said.
        *request.uri_mut() =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(failed)?;
        strip_hop_by_hop(request.headers_mut());
        let host = url[Position::BeforeHost..Position::AfterPort].parse().map_err(failed)?;
        request.headers_mut().insert(HOST, host);

        let server = TokioIo::new(self.connect(&url).await?);
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, driver) =
            client.preserve_header_case(true).handshake(server).await.map_err(failed)?;
        tokio::spawn(driver);
        let mut response = sender.send_request(request).await.map_err(failed)?;
        strip_hop_by_hop(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    async fn connect(&self, url: &Url) -> Result<TcpStream, Fault> {
        let attempt = async {
            let addresses: Vec<SocketAddr> = match url.host().zip(url.port_or_known_default()) {
                Some((Host::Ipv4(address), port)) => vec![(address, port).into()],
                Some((Host::Ipv6(address), port)) => vec![(address, port).into()],
                Some((Host::Domain(name), port)) => {
                    tokio::net::lookup_host((name, port)).await.map_err(failed)?.collect()
                }
                None => Vec::new(),
            };
            for address in &addresses {
                self.gate.pass_to(self.permit, url, address.ip())?;
            }
            let server = TcpStream::connect(&*addresses).await.map_err(failed)?;
            let _ = server.set_nodelay(true);
            Ok(server)
        };
        tokio::time::timeout(CONNECT_LIMIT, attempt).await.map_err(failed)?
    }

    fn refuse(&self, fault: Fault) -> Answer {
        let (status, text) = match fault {
            Fault::Failed(cause) => (StatusCode::BAD_GATEWAY, format!("leastwise: {cause}\n")),
            Fault::Denied(decision) => {
                let text = format!("DENIED: {}\n", decision.reason);
                let mut kept = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
                if kept.len() < MAX_REFUSALS_KEPT && !kept.contains(&decision.reason) {
                    kept.push(decision.reason);
                }
                (StatusCode::FORBIDDEN, text)
            }
        };
        let mut response = Response::new(Either::Right(text));
        *response.status_mut() = status;
        response
    }
}

impl From<Decision> for Fault {
    fn from(decision: Decision) -> Self {
        Self::Denied(decision.into())
    }
}

fn failed(error: impl std::fmt::Display) -> Fault {
    Fault::Failed(error.to_string())
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().into()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
