//! The names that the gate answers to, and the web pages that may call it.

use std::io;
use std::net::{IpAddr, SocketAddr};

use http::header::{self, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Request};
use leastwise_core::policy::Identity;
use leastwise_core::text::quote;
use url::Url;

use super::{Problem, Settings};

pub(crate) struct Site {
    scheme: &'static str,
    address: SocketAddr,
    /// The origin of the public URL.
    public: Option<String>,
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Site {
    pub fn new(settings: &Settings, address: SocketAddr) -> io::Result<Self> {
        let public_host = settings.public_url.as_ref().and_then(Url::host_str);
        let hosts = settings.hosts.iter().map(String::as_str).chain(public_host);
        Ok(Self {
            scheme: if settings.tls.is_some() { "https" } else { "http" },
            address,
            public: settings.public_url.as_ref().map(origin).transpose()?,
            hosts: hosts.map(host_name).collect::<io::Result<_>>()?,
            origins: settings.origins.iter().map(origin).collect::<io::Result<_>>()?,
        })
    }

    /// Plain HTTP, with no other name and no guest.
    pub fn local(address: SocketAddr) -> Self {
        Self { scheme: "http", address, public: None, hosts: Vec::new(), origins: Vec::new() }
    }

    /// Where the gate listens.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// What a link to the gate starts with. An address such as `0.0.0.0` does not say.
    pub fn reachable_at(&self) -> Option<String> {
        self.public.clone().or_else(|| (!self.address.ip().is_unspecified()).then(|| self.url()))
    }

    /// What the gate's URLs start with, for a client that was admitted with this `Host`.
    pub fn base(&self, host: Option<&HeaderValue>) -> String {
        match (&self.public, host.and_then(|host| host.to_str().ok())) {
            (Some(public), _) => public.clone(),
            (None, Some(host)) => format!("{}://{host}", self.scheme),
            (None, None) => self.url(),
        }
    }

    /// Gives the request's origin if it is another site that may call the gate.
    pub fn admit<B>(&self, request: &Request<B>) -> Result<Option<HeaderValue>, Problem> {
        let mut hosts = request.headers().get_all(HOST).iter();
        let (Some(host), None) = (hosts.next(), hosts.next()) else {
            return Err(Problem::bad_request("a request needs exactly one Host header"));
        };
        let named = Authority::try_from(host.as_bytes()).ok();
        if !named.is_some_and(|named| self.answers_to(&named))
            || request.uri().authority().is_some_and(|target| !self.answers_to(target))
        {
            return Err(Problem::forbidden(format!(
                "this gate does not answer to the host {}; see --public-url and --allow-host",
                shown(host)
            )));
        }
        let mut guest = None;
        for origin in request.headers().get_all(ORIGIN) {
            if self.origins.iter().any(|allowed| allowed == origin) {
                guest = Some(origin.clone());
            } else if !self.is_own(origin, host) {
                let origin = shown(origin);
                let message =
                    format!("pages from {origin} may not call this gate; see --allow-origin");
                return Err(Problem::forbidden(message));
            }
        }
        Ok(guest)
    }

    /// A page can point its own name at this machine, which an address or `localhost` rules out.
    fn answers_to(&self, authority: &Authority) -> bool {
        let name = authority.host();
        let is_plain = authority.as_str() == name || authority.port_u16().is_some();
        if !is_plain || authority.as_str().contains('@') {
            return false;
        }
        let is_address =
            |address: IpAddr| address.is_loopback() || !self.address.ip().is_loopback();
        name.trim_matches(['[', ']']).parse().is_ok_and(is_address)
            || name.eq_ignore_ascii_case("localhost")
            || self.hosts.iter().any(|host| host.eq_ignore_ascii_case(name))
    }

    fn is_own(&self, origin: &HeaderValue, host: &HeaderValue) -> bool {
        let is_this_listener = |url: Url| {
            self.address.ip().is_loopback()
                && Identity::is_loopback(&url)
                && url.scheme() == self.scheme
                && url.port_or_known_default() == Some(self.address.port())
        };
        *origin == self.base(Some(host))
            || origin.to_str().ok().and_then(|text| text.parse().ok()).is_some_and(is_this_listener)
    }
}

/// Lets a page from `origin` read the answer. No cookie is ever sent along.
pub(super) fn share(origin: HeaderValue, asked: Option<HeaderValue>, answer: &mut HeaderMap) {
    let exposed = "Mcp-Session-Id, Retry-After, WWW-Authenticate, X-Request-ID";
    answer.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    answer.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("GET, POST, DELETE"),
    );
    answer.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
    answer.append(header::VARY, ORIGIN.into());
    answer.extend(asked.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
}

fn shown(value: &HeaderValue) -> String {
    quote(&String::from_utf8_lossy(value.as_bytes()))
}

fn origin(url: &Url) -> io::Result<String> {
    let origin = url.origin().ascii_serialization();
    if !matches!(url.scheme(), "http" | "https") || url.as_str() != format!("{origin}/") {
        let url = quote(url.as_str());
        let cause = format!("{url} must be only a scheme and a host, such as https://gate.example");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    Ok(origin)
}

fn host_name(text: &str) -> io::Result<String> {
    let name = url::Host::parse(text).ok().filter(|_| !text.contains('*'));
    name.map(|name| name.to_string()).ok_or_else(|| {
        let cause = format!("{} must be one host name, with no scheme or port", quote(text));
        io::Error::new(io::ErrorKind::InvalidInput, cause)
    })
}
