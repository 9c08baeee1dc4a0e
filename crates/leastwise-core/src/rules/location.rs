//! The patterns of `fetch` rules.

use std::net::IpAddr;

use ipnet::IpNet;
use leastwise_shell::Breadth;

use super::extent::{Extent, SAMPLE};
use super::segments::{Comparison, Segments};
use super::{Pattern, Scene, Spelling};
use crate::web::{self, Host, Location};

const EXAMPLES: &str =
    "write `docs.example`, `*.example.org`, `localhost:3000` or `https://api.example/v1`";

#[derive(Clone)]
pub(crate) struct LocationPattern {
    scheme: Option<String>,
    hosts: Hosts,
    port: Port,
    path: Segments,
}

#[derive(Clone, PartialEq)]
enum Hosts {
    Any,
    One(Host),
    /// The names that end in this, which starts with a dot.
    Beneath(String),
    Network(IpNet),
}

#[derive(Clone, Copy, PartialEq)]
enum Port {
    Default,
    Any,
    One(u16),
}

impl LocationPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains(['?', '#', '\\', ' ']) {
            return Err("a rule names a host and a path, with no query, fragment or space".into());
        }
        if let Some(network) = Self::network(text) {
            return Ok(network);
        }
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, text),
        };
        if scheme.as_deref().is_some_and(|s| !matches!(s, "http" | "https" | "ssh" | "git")) {
            return Err("the schemes are `https`, `http`, `ssh` and `git`".into());
        }
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) = split_port(authority).ok_or(EXAMPLES)?;
        let hosts = match (host, host.strip_prefix("*.").map(Host::parse)) {
            ("*", _) => Hosts::Any,
            (_, Some(Some(Host::Name(name)))) if web::is_host_name(&name) => {
                Hosts::Beneath(format!(".{name}"))
            }
            _ => match Host::parse(host).ok_or(EXAMPLES)? {
                Host::Name(name) if !web::is_host_name(&name) => return Err(EXAMPLES.into()),
                host => Hosts::One(host),
            },
        };
        Ok(Self { scheme, hosts, port, path: Segments::default().then(&web::decode(path))? })
    }

    /// `10.0.0.0/8`, with or without a port.
    fn network(text: &str) -> Option<Self> {
        let (address, rest) = text.split_once('/')?;
        let (bits, port) = split_port(rest)?;
        let network = IpNet::new(address.parse().ok()?, bits.parse().ok()?).ok()?;
        Some(Self { scheme: None, hosts: Hosts::Network(network), port, path: Segments::default() })
    }

    pub fn names_addresses(&self) -> bool {
        match &self.hosts {
            Hosts::One(host) => matches!(host, Host::Address(_)) || host.is_loopback(),
            hosts => matches!(hosts, Hosts::Network(_)),
        }
    }

    pub fn grants_host(&self, host: &Host) -> bool {
        self.hosts.include(host, Breadth::Narrow)
    }

    /// Whether it is about some paths at this origin, and not all of them.
    pub fn covers_part_of(&self, origin: &Location) -> bool {
        self.path.spelled(0, &Default::default()) != (Vec::new(), true)
            && self.hosts.include(&origin.host, Breadth::Broad)
            && self.fits_port(origin, Breadth::Broad)
    }

    fn fits_scheme(&self, scheme: &str, breadth: Breadth) -> bool {
        match (self.scheme.as_deref(), breadth) {
            (None, Breadth::Narrow) => matches!(scheme, "http" | "https"),
            // Restricting `http://host` as a whole is how one insists on TLS.
            (Some("http"), Breadth::Broad) if self.path.is_empty() => scheme == "http",
            (Some(own), Breadth::Narrow) => own == scheme,
            (_, Breadth::Broad) => true,
        }
    }

    fn fits_port(&self, location: &Location, breadth: Breadth) -> bool {
        let default = match location.scheme.as_str() {
            "http" => 80,
            "ssh" => 22,
            "git" => 9418,
            _ => 443,
        };
        let port = location.port.unwrap_or(default);
        match self.port {
            Port::Default => port == default || breadth == Breadth::Broad,
            Port::Any => true,
            Port::One(own) => own == port,
        }
    }
}

impl Hosts {
    fn include(&self, host: &Host, breadth: Breadth) -> bool {
        let broad = breadth == Breadth::Broad;
        let is = |address: &IpAddr, test: &dyn Fn(IpAddr) -> bool| {
            test(*address) || (broad && test(web::carried(*address)))
        };
        match (self, host) {
            // A private host is granted only by a rule that names it.
            (Self::Any, host) => broad || !host.is_private(),
            (Self::One(own), host) if broad && own.is_loopback() && host.is_loopback() => true,
            (Self::One(Host::Address(own)), Host::Address(address)) => is(address, &|a| a == *own),
            (Self::One(own), host) => own == host,
            (Self::Beneath(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Self::Network(net), Host::Address(address)) => is(address, &|a| net.contains(&a)),
            (Self::Network(net), host) => broad && net.addr().is_loopback() && host.is_loopback(),
            (Self::Beneath(_), Host::Address(_)) => false,
        }
    }
}

fn split_port(authority: &str) -> Option<(&str, Port)> {
    match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, "*")) => Some((host, Port::Any)),
        Some((host, port)) => Some((host, Port::One(port.parse().ok()?))),
        None => Some((authority, Port::Default)),
    }
}

impl Pattern for LocationPattern {
    type Target = Location;
    const ASK_OPENS: Breadth = Breadth::Narrow;

    fn key(&self) -> Option<String> {
        match &self.hosts {
            Hosts::One(host) if host.is_loopback() => None,
            Hosts::One(Host::Name(name)) | Hosts::Beneath(name) => Some(name.clone()),
            _ => None,
        }
    }

    fn keys(location: &Location, each: &mut dyn FnMut(&str)) {
        if let Host::Name(name) = &location.host {
            each(name);
            name.match_indices('.').for_each(|(dot, _)| each(name.split_at(dot).1));
        }
    }

    fn matches(&self, location: &Location, breadth: Breadth, scene: Scene) -> bool {
        let how = Comparison::cautious(breadth, scene.principal);
        self.hosts.include(&location.host, breadth)
            && self.fits_scheme(&location.scheme, breadth)
            && self.fits_port(location, breadth)
            && (self.path.is_empty()
                || self.path.matches(&Spelling::new(&location.path), true, how))
    }
}

impl Hosts {
    fn example(&self) -> Host {
        match self {
            Self::Any => Host::Name("attacker.example".into()),
            Self::One(host) => host.clone(),
            Self::Beneath(suffix) => Host::Name(format!("{SAMPLE}{suffix}")),
            Self::Network(network) => Host::Address(network.network()),
        }
    }

    fn cover(&self, other: &Self, breadth: Breadth) -> bool {
        let example = other.example();
        match (self, other) {
            _ if self == other => true,
            (Self::Any, _) if breadth == Breadth::Broad => true,
            // One loopback name restricts them all.
            _ if breadth == Breadth::Broad && example.is_loopback() => false,
            (Self::Network(own), Self::Network(inner)) => own.contains(inner),
            (Self::Any | Self::Beneath(_), Self::Beneath(_)) | (_, Self::One(_)) => {
                self.include(&example, Breadth::Narrow)
            }
            _ => false,
        }
    }
}

impl Extent for LocationPattern {
    fn covers(&self, other: &Self, breadth: Breadth) -> bool {
        let is_plain_http =
            |one: &Self| one.scheme.as_deref() == Some("http") && one.path.is_empty();
        let scheme = match (breadth, other.scheme.as_deref()) {
            (Breadth::Broad, _) => !is_plain_http(self) || is_plain_http(other),
            (Breadth::Narrow, Some(scheme)) => self.fits_scheme(scheme, breadth),
            (Breadth::Narrow, None) => self.scheme.is_none(),
        };
        let port = self.port == other.port
            || self.port == Port::Any
            || (self.port == Port::Default && breadth == Breadth::Broad);
        scheme && port && self.hosts.cover(&other.hosts, breadth) && self.path.cover(&other.path)
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        let is_named = |one: &Self| !one.hosts.example().is_loopback() && one.key().is_some();
        let reaches = |one: &Self, other: &Self| one.hosts.cover(&other.hosts, Breadth::Narrow);
        (is_named(self) && is_named(other) && !reaches(self, other) && !reaches(other, self))
            || self.path.are_apart_from(&other.path)
    }

    fn is_everything(&self) -> bool {
        match &self.hosts {
            Hosts::Any => true,
            Hosts::Beneath(suffix) => suffix.matches('.').count() < 2 && suffix != ".localhost",
            Hosts::Network(network) => network.prefix_len() < 7,
            Hosts::One(_) => false,
        }
    }

    fn examples(&self) -> Vec<String> {
        let host = match self.hosts.example() {
            Host::Name(name) => name,
            Host::Address(IpAddr::V4(address)) => address.to_string(),
            Host::Address(IpAddr::V6(address)) => format!("[{address}]"),
        };
        let ports = match self.port {
            Port::Default => vec![String::new()],
            Port::Any => vec![String::new(), ":8443".into()],
            Port::One(port) => vec![format!(":{port}")],
        };
        let schemes = self.scheme.as_deref().map_or(vec!["https", "http"], |own| vec![own]);
        let (host, path) = (&host, &self.path.example());
        let urls =
            |port| schemes.iter().map(move |scheme| format!("{scheme}://{host}{port}/{path}"));
        ports.iter().flat_map(urls).collect()
    }
}
