//! Whose tokens the HTTP gateway accepts, and how much each user may ask of it.

use std::collections::BTreeSet;
use std::time::Duration;

use url::{Host, Url};

use super::{Policy, SecretText};
use crate::{Caller, Code};

/// An OpenID Connect provider whose access tokens are accepted.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Identity {
    /// As written, since it is compared as text.
    pub issuer: String,
    /// A token must name one of these.
    pub audience: Vec<String>,
    pub claims: Claims,
    /// What clients are told to ask for; by default, what the tools need.
    pub scopes: Option<Vec<String>>,
    /// Whether the gate's own tokens are accepted as well.
    pub own_tokens: bool,
    pub console: Option<LoginClient>,
}

/// How the console logs a person in with the provider.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct LoginClient {
    pub client_id: String,
    pub client_secret: Option<SecretText>,
    /// Asked for beside `openid`.
    pub scopes: Vec<String>,
    /// With this, the claims are those of an access token for it, and not the ID token's.
    pub resource: Option<String>,
}

/// The claim that holds each part of a caller, where it is not the usual one.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Claims {
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub scopes: Option<String>,
    pub agent: Option<String>,
    pub profile: Option<String>,
}

/// For each user.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub calls: Rate,
    pub sessions: u64,
    /// Requests and streams that are open at once.
    pub concurrent: u64,
    pub request_bytes: u64,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Rate {
    /// Never zero.
    pub count: u32,
    pub per: Duration,
}

impl Identity {
    /// Whether what comes from `url` is safe from others on the network.
    pub fn is_secure(url: &Url) -> bool {
        url.scheme() == "https" || (url.scheme() == "http" && Self::is_loopback(url))
    }

    pub fn is_loopback(url: &Url) -> bool {
        match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }
}

impl Policy {
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The scopes that the tools of a profile need, or with no profile, all tools.
    pub fn scopes_needed(&self, profile: Option<&str>) -> BTreeSet<&str> {
        let patterns = profile.map(|name| self.profiles.get(name).map_or(&[][..], |p| &p.tools));
        let has = |name: &str| patterns.is_none_or(|list| list.iter().any(|p| p.matches(name)));
        let exact = self.tools.iter().filter(|(name, _)| has(name)).map(|(_, tool)| tool);
        // Two patterns may share a name when either matches the other's text.
        let globs = self.tool_globs.iter().filter(|(glob, _)| {
            has(&glob.to_string())
                || patterns.into_iter().flatten().any(|pattern| glob.matches(&pattern.to_string()))
        });
        let tools = exact.chain(globs.map(|(_, tool)| tool));
        tools.flat_map(|tool| &tool.scopes).map(String::as_str).collect()
    }

    /// The scopes that `caller` lacks for `tool`, if its profile has the tool.
    pub fn scopes_lacking(&self, caller: &Caller, tool: &str) -> Option<BTreeSet<String>> {
        let tool = self.tool(None, tool);
        if self.admit(caller, &tool, self.otherwise).err()?.code != Code::Scope {
            return None;
        }
        let needed = tool.entries.iter().flat_map(|entry| &entry.scopes);
        Some(needed.filter(|scope| !caller.principal.scopes.contains(scope)).cloned().collect())
    }

    /// The argument of `tool` that names a record of this kind, if exactly one does.
    pub fn record_argument(&self, tool: &str, kind: &str) -> Option<String> {
        let mut args = self.tool(None, tool).args()?;
        args.retain(|arg| arg.path.len() == 1 && arg.record.as_deref() == Some(kind));
        args.pop().filter(|_| args.is_empty()).map(|arg| arg.name())
    }
}
