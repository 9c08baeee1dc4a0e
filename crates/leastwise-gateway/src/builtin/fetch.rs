//! `fetch_url`: a GET in which the gate judges every redirect and every address.

use std::net::SocketAddr;
use std::time::Duration;

use leastwise::{Gate, Permit};
use leastwise_core::text::{quote, visible};
use reqwest::Response;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT_ENCODING, LOCATION};
use url::{Host, Url};

use super::{Failure, text};
use crate::outbound;

const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_REDIRECTS: usize = 10;
/// For the whole fetch: look-ups, redirects and the body.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Answers with the addresses that were judged, so that a second look-up cannot swap them.
struct Judged(Vec<SocketAddr>);

pub async fn run(gate: &Gate, permit: &Permit) -> Result<String, Failure> {
    let url = text(permit, "url")?;
    let url = Url::parse(url).map_err(|error| format!("{} is not a URL: {error}", quote(url)))?;
    let late = |_| failed(&url, format!("no full answer in {} seconds", TIME_LIMIT.as_secs()));
    tokio::time::timeout(TIME_LIMIT, fetch(gate, permit, url.clone())).await.map_err(late)?
}

async fn fetch(gate: &Gate, permit: &Permit, mut url: Url) -> Result<String, Failure> {
    for _ in 0..=MAX_REDIRECTS {
        let response = get(gate, permit, &url, addresses(&url).await?).await?;
        let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
        let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
            return body(&url, response).await;
        };
        let location = String::from_utf8_lossy(location.as_bytes());
        let next = url.join(&location).map_err(|error| {
            failed(&url, format!("it redirects to {}: {error}", quote(&location)))
        })?;
        url = gate.follow(permit, next.as_str()).map_err(Failure::Denied)?;
    }
    Err(failed(&url, format!("more than {MAX_REDIRECTS} redirects")))
}

async fn addresses(url: &Url) -> Result<Vec<SocketAddr>, Failure> {
    match url.host().zip(url.port_or_known_default()) {
        Some((Host::Ipv4(address), port)) => Ok(vec![(address, port).into()]),
        Some((Host::Ipv6(address), port)) => Ok(vec![(address, port).into()]),
        Some((Host::Domain(name), port)) => match tokio::net::lookup_host((name, port)).await {
            Ok(found) => Ok(found.collect()),
            Err(error) => Err(failed(url, error.to_string())),
        },
        None => Err(failed(url, "it is not an http or https URL")),
    }
}

/// Each request has its own client, so no connection is reused under another call's verdict, and
/// nothing of TLS stays in memory between calls.
async fn get(
    gate: &Gate,
    permit: &Permit,
    url: &Url,
    addresses: Vec<SocketAddr>,
) -> Result<Response, Failure> {
    for address in &addresses {
        gate.connect(permit, url, address.ip()).map_err(Failure::Denied)?;
    }
    let client = outbound::build(outbound::builder(url).dns_resolver(Judged(addresses))).await?;
    let request = client.get(url.clone()).header(ACCEPT_ENCODING, "identity");
    request.send().await.map_err(|error| failed(url, outbound::cause(error)))
}

async fn body(url: &Url, response: Response) -> Result<String, Failure> {
    if !response.status().is_success() {
        return Err(failed(url, format!("the server answered {}", response.status())));
    }
    outbound::text(response, MAX_BODY_BYTES).await.map_err(|cause| failed(url, cause))
}

fn failed(url: &Url, cause: impl AsRef<str>) -> Failure {
    Failure::Failed(format!("cannot fetch {}: {}", quote(url.as_str()), visible(cause.as_ref())))
}

impl Resolve for Judged {
    fn resolve(&self, _name: Name) -> Resolving {
        let addresses: Addrs = Box::new(self.0.clone().into_iter());
        Box::pin(async { Ok(addresses) })
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use leastwise::{Call, Options, Step};

    use super::*;

    /// A name that no resolver knows stands for one that leads to `listener`.
    async fn get_by_name(listener: &TcpListener, also_allowed: &str) -> Result<Response, Failure> {
        let (scratch, address) = (tempfile::tempdir().unwrap(), listener.local_addr().unwrap());
        let url = format!("http://docs.invalid:{}/", address.port());
        let (policy, state) = (scratch.path().join("policy.toml"), scratch.path().join("state"));
        let rules = format!("builtin = ['fetch_url']\nallow.fetch = ['{url}', {also_allowed}]");
        std::fs::write(&policy, rules).unwrap();
        let gate = Gate::open(Options { policy, state, root: None }).unwrap();
        let args = [("url", url.as_str().into())].into();
        let call = Call { tool: "fetch_url".into(), args, ..Call::default() };
        let Step::Run(permit) = gate.decide(call) else { panic!("refused") };
        get(&gate, &permit, &url.parse().unwrap(), vec![address]).await
    }

    #[tokio::test]
    async fn a_name_that_leads_to_a_private_address_is_refused_before_connecting() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(matches!(get_by_name(&listener, "").await, Err(Failure::Denied(_))));
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }

    #[tokio::test]
    async fn the_connection_goes_to_the_judged_address_with_no_second_lookup() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.try_clone().unwrap();
        std::thread::spawn(move || {
            let (mut stream, _) = server.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        });
        let rule = format!("'http://{}'", listener.local_addr().unwrap());
        assert_eq!(get_by_name(&listener, &rule).await.unwrap().status(), 204);
    }
}
