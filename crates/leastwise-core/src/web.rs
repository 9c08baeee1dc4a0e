//! URLs, in every way that a tool or a server might read them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::text::quote;

const MAX_URL_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Host {
    /// Lower-case ASCII, with no final dot.
    Name(String),
    Address(IpAddr),
}

/// One reading of a URL.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Location {
    pub scheme: String,
    pub host: Host,
    /// `None` for the scheme's default.
    pub port: Option<u16>,
    /// Its segments decoded, but for slashes.
    pub path: String,
}

pub(crate) struct Link {
    /// What is sent.
    pub url: Url,
    /// All must pass.
    pub readings: Vec<Location>,
    /// Another parser could find another host in it.
    pub ambiguous: bool,
}

impl Link {
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid =
            |why: &str| format!("{} is not a URL that can be fetched: {why}", quote(text));
        if text.len() > MAX_URL_BYTES {
            return Err(invalid("it is longer than 64 KiB"));
        }
        if text.contains(char::is_control) {
            return Err(invalid("it holds a control code"));
        }
        let url =
            Url::parse(text).map_err(|_| invalid("write it in full, as https://host/path"))?;
        let host = url.host_str().filter(|_| url.scheme() != "file").and_then(Host::parse);
        let host = host.ok_or_else(|| invalid("it names no web host"))?;

        let after_scheme = text.split_once(':').and_then(|(_, rest)| rest.strip_prefix("//"));
        let authority = after_scheme.and_then(|rest| rest.split(['/', '?', '#']).next());
        let ambiguous = !authority.is_some_and(|authority| is_plain(authority, &url, &host));

        let mut paths = vec![decode(url.path()), decode_eagerly(url.path())];
        let rest = after_scheme.zip(authority).and_then(|(rest, host)| rest.strip_prefix(host));
        let written = rest.and_then(|rest| rest.split(['?', '#']).next()).unwrap_or_default();
        if written.contains('\\') || written.contains("//") {
            paths.extend([remove_dots(&decode(written)), decode_eagerly(written)]);
        }
        paths.dedup();
        let (scheme, port) = (url.scheme(), url.port());
        let mut readings = Vec::new();
        for host in [Some(host), authority.filter(|_| ambiguous).and_then(lenient_host)]
            .into_iter()
            .flatten()
        {
            let reading = |path: &String| Location {
                scheme: scheme.into(),
                host: host.clone(),
                port,
                path: path.clone(),
            };
            readings.extend(paths.iter().map(reading));
        }
        Ok(Self { readings, url, ambiguous })
    }

    /// Each distinct reading's host, and the reading as a URL with no user name or fragment.
    pub fn normal_forms(&self) -> Vec<(String, String)> {
        let query = self.url.query().map(|query| format!("?{}", decode_unreserved(query)));
        let (query, mut forms) = (query.unwrap_or_default(), Vec::new());
        for Location { scheme, host, port, path } in &self.readings {
            let host = match host {
                Host::Name(name) => name.clone(),
                Host::Address(IpAddr::V4(address)) => address.to_string(),
                Host::Address(IpAddr::V6(address)) => format!("[{address}]"),
            };
            let port = port.map(|port| format!(":{port}")).unwrap_or_default();
            let is_folder = path.is_empty() || self.url.path().ends_with('/');
            let slash = if is_folder && !path.ends_with('/') { "/" } else { "" };
            let url = format!("{scheme}://{host}{port}{path}{slash}{query}");
            if !forms.iter().any(|(_, known)| *known == url) {
                forms.push((host, url));
            }
        }
        forms
    }
}

impl Host {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match url::Host::parse(text).ok()? {
            url::Host::Domain(name) => Self::Name(name.trim_end_matches('.').to_owned()),
            url::Host::Ipv4(address) => Self::Address(address.into()),
            url::Host::Ipv6(address) => Self::Address(address.to_canonical()),
        })
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || name.ends_with(".localhost"),
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }

    pub fn is_private(&self) -> bool {
        self.is_loopback() || matches!(self, Self::Address(address) if is_private(*address))
    }
}

/// The host that a parser finds if a backslash is nothing special to it, and a `;` is.
fn lenient_host(authority: &str) -> Option<Host> {
    Host::parse(authority.rsplit('@').next()?.split([':', ';', '\\', '{']).next()?)
}

/// No user name, backslash or escape, and an IPv4 address only as four decimal numbers.
fn is_plain(authority: &str, url: &Url, host: &Host) -> bool {
    // In `ssh://git@host` the user name is usual.
    let is_web = matches!(url.scheme(), "http" | "https");
    let authority = authority.strip_prefix("git@").filter(|_| !is_web).unwrap_or(authority);
    let is_usual = match host {
        Host::Address(address @ IpAddr::V4(_)) if !authority.starts_with('[') => {
            authority.split(':').next() == Some(&address.to_string())
        }
        // `;` or `{` ends the host for some parsers, and a second final dot names another.
        Host::Name(name) => {
            is_host_name(name) && !url.host_str().is_some_and(|host| host.ends_with(".."))
        }
        Host::Address(_) => true,
    };
    is_usual && !authority.is_empty() && !authority.contains(['@', '\\', '%', ' '])
}

pub(crate) fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    name.split('.').all(is_label)
}

/// As a careful server reads a path: an encoded slash stays inside its segment.
pub(crate) fn decode(path: &str) -> String {
    let segment = |text| percent_decode_str(text).decode_utf8_lossy().replace('/', "%2F");
    path.split('/').map(segment).collect::<Vec<_>>().join("/")
}

/// Undoes the escapes that cannot change how a query is split.
fn decode_unreserved(query: &str) -> String {
    let mut pieces = query.split('%');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let plain = piece.split_at_checked(2).and_then(|(digits, rest)| {
            let byte = u8::from_str_radix(digits, 16).ok()?;
            (byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)).then_some((byte, rest))
        });
        text + &plain.map_or(format!("%{piece}"), |(byte, rest)| format!("{}{rest}", byte as char))
    })
}

/// As a chain of proxies and servers might, each decoding again.
pub(crate) fn decode_repeatedly(text: &str) -> String {
    (0..3).fold(text.into(), |text, _| percent_decode_str(&text).decode_utf8_lossy().into_owned())
}

/// As careless servers read a path: it is split only once it is decoded.
fn decode_eagerly(path: &str) -> String {
    let decoded = decode_repeatedly(path);
    let segments = decoded.split(['/', '\\']);
    let bare = segments.filter_map(|segment| segment.split([';', '?', '#', '\0']).next());
    remove_dots(&bare.collect::<Vec<_>>().join("/"))
}

fn remove_dots(path: &str) -> String {
    let mut kept = vec![""];
    for segment in path.split('/') {
        match segment {
            ".." => kept.truncate(kept.len().max(2) - 1),
            "" | "." => {}
            _ => kept.push(segment),
        }
    }
    kept.join("/")
}

/// Whether an address lies outside the public internet.
pub(crate) fn is_private(address: IpAddr) -> bool {
    const fn v4(a: u8, b: u8, c: u8, bits: u8) -> Ipv4Net {
        Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), bits)
    }
    const fn v6(a: u16, b: u16, bits: u8) -> Ipv6Net {
        Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), bits)
    }
    const SPECIAL_V4: [Ipv4Net; 15] = [
        v4(0, 0, 0, 8),
        v4(10, 0, 0, 8),
        v4(100, 64, 0, 10),
        v4(127, 0, 0, 8),
        // Public by its number, but Azure serves each machine's own configuration there.
        Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32),
        v4(169, 254, 0, 16),
        v4(172, 16, 0, 12),
        v4(192, 0, 0, 24),
        v4(192, 0, 2, 24),
        v4(192, 88, 99, 24),
        v4(192, 168, 0, 16),
        v4(198, 18, 0, 15),
        v4(198, 51, 100, 24),
        v4(203, 0, 113, 24),
        v4(224, 0, 0, 3),
    ];
    const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
    const SPECIAL_V6: [Ipv6Net; 3] = [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x3fff, 0, 20)];

    match carried(address) {
        IpAddr::V4(address) => SPECIAL_V4.iter().any(|net| net.contains(&address)),
        IpAddr::V6(address) => {
            !GLOBAL_V6.contains(&address) || SPECIAL_V6.iter().any(|net| net.contains(&address))
        }
    }
}

/// The IPv4 address inside a mapped, NAT64 or 6to4 one; any other address as it is.
pub(crate) fn carried(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => v6.to_canonical(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_private_addresses_from_public_ones() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.255.255 192.168.0.1 \
            198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 fd00::1 fe80::1 ff02::1 ::ffff:10.0.0.1 \
            ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1";
        let public = "9.255.255.255 100.128.0.1 172.32.0.1 2600::1 ::ffff:11.0.0.1 64:ff9b::b00:1";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
