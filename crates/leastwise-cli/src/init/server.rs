//! An MCP server as an agent's settings declare it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use url::{Host as Address, Url};

use super::credentials::{self, has_variable};
use crate::hook::Host;

/// The keys that say how to reach a server. Any other, such as a time-out or a list of tools, is
/// the agent's own business.
pub const REMOTE_KEYS: [&str; 7] = [
    "url",
    "httpUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
];

/// With one of these, the agent logs in by itself.
const LOGIN_KEYS: [&str; 7] = [
    "oauth",
    "oauth_resource",
    "scopes",
    "auth",
    "authProviderType",
    "headersHelper",
    "http_headers_helper",
];

pub enum Server {
    Program { words: Vec<String>, env: BTreeMap<String, String> },
    Remote { url: Url, headers: BTreeMap<String, Header> },
}

pub enum Header {
    Written(String),
    /// Codex reads the value from this variable, and puts the scheme before it.
    Variable {
        scheme: &'static str,
        name: String,
    },
}

/// An entry with neither only changes the settings of a server that is declared elsewhere.
pub fn is_declared(entry: &Value) -> bool {
    ["command", "url", "httpUrl"].iter().any(|key| entry.get(key).is_some())
}

pub fn is_gateway(entry: &Value) -> bool {
    let program = entry.get("command").and_then(Value::as_str);
    program.is_some_and(is_this_program) && args(entry).any(|word| word == "mcp")
}

pub fn is_this_program(program: &str) -> bool {
    let own = std::env::current_exe().ok();
    let name = Path::new(program).file_name().unwrap_or_default();
    name == "leastwise" || own.as_deref().and_then(Path::file_name) == Some(name)
}

pub fn args(entry: &Value) -> impl Iterator<Item = &str> {
    entry.get("args").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// The word after `option`, or after its `=`.
pub fn option<'w>(words: impl IntoIterator<Item = &'w str>, option: &str) -> Option<&'w str> {
    let mut words = words.into_iter();
    let given = words.find(|word| word.split('=').next() == Some(option))?;
    given.split_once('=').map_or_else(|| words.next(), |(_, value)| Some(value))
}

impl Server {
    /// An error says why the gateway cannot take the server over.
    pub fn read(host: Host, entry: &Value) -> Result<Self, &'static str> {
        let text = |key| entry.get(key).and_then(Value::as_str);
        if entry.to_string().contains("{secret") {
            return Err("it names one of the policy's secrets");
        }
        if ["experimental_environment", "environment_id"].into_iter().any(|key| text(key).is_some())
        {
            return Err("it runs in another environment");
        }
        if LOGIN_KEYS.iter().any(|key| entry.get(key).is_some()) {
            return Err("the agent logs in to it, with OAuth or a helper");
        }
        match text("type") {
            Some("sse") => return Err(OLD_SSE),
            None | Some("stdio" | "http" | "streamable-http" | "streamableHttp") => {}
            Some(_) => return Err("the gateway does not speak its transport"),
        }
        match (text("command"), text("httpUrl").or(text("url"))) {
            (Some(program), None) => Self::program(host, program, entry).ok_or(MALFORMED),
            (None, Some(url)) => Self::remote(host, url, entry),
            _ => Err(MALFORMED),
        }
    }

    fn program(host: Host, program: &str, entry: &Value) -> Option<Self> {
        let args = entry.get("args").map_or(Some(&[][..]), |args| Some(args.as_array()?))?;
        // Cursor takes a whole command line.
        let is_line = host == Host::Cursor && program.contains(' ') && !Path::new(program).exists();
        let mut words = if is_line { shlex::split(program)? } else { vec![program.to_owned()] };
        words.extend(args.iter().map(scalar).collect::<Option<Vec<_>>>()?);
        Some(Self::Program { words, env: strings(entry, "env")? })
    }

    fn remote(host: Host, address: &str, entry: &Value) -> Result<Self, &'static str> {
        if has_variable(address) {
            return Err("its URL is built from variables");
        }
        let url = Url::parse(address).map_err(|_| MALFORMED)?;
        let path = url.path().trim_end_matches('/');
        // To Gemini CLI, a `url` with no `type` may be either transport.
        let is_unsaid = entry.get("type").is_none() && entry.get("httpUrl").is_none();
        if is_unsaid && (path.ends_with("/sse") || host == Host::Gemini && !path.ends_with("/mcp"))
        {
            return Err(OLD_SSE);
        }
        let table = |key| strings(entry, key).ok_or(MALFORMED);
        let text = |key| entry.get(key).and_then(Value::as_str);
        let written = table("headers")?.into_iter().chain(table("http_headers")?);
        let mut headers: BTreeMap<_, _> =
            written.map(|(name, value)| (name, Header::Written(value))).collect();
        let from = |scheme, name: &str| Header::Variable { scheme, name: name.into() };
        headers
            .extend(table("env_http_headers")?.into_iter().map(|(h, name)| (h, from("", &name))));
        let bearer = text("bearer_token").map(|token| Header::Written(format!("Bearer {token}")));
        let bearer = bearer.or(text("bearer_token_env_var").map(|name| from("Bearer ", name)));
        headers.extend(bearer.map(|header| ("Authorization".into(), header)));

        let is_credential = |(name, header): (&String, &Header)| match header {
            Header::Written(value) if credentials::in_value(name, value).is_some() => true,
            _ => credentials::is_credential_name(name),
        };
        let is_variable = |header: &Header| match header {
            Header::Written(value) => has_variable(value),
            Header::Variable { .. } => true,
        };
        if headers.iter().any(|header| is_variable(header.1) && !is_credential(header)) {
            return Err("a header that is no credential comes from a variable");
        }
        let has_credential = headers.iter().any(is_credential)
            || !url.username().is_empty()
            || url.password().is_some()
            || !credentials::in_url(address).is_empty();
        match has_credential || is_local(&url) {
            true => Ok(Self::Remote { url, headers }),
            false => Err("it has no credential of its own, so it may log in with OAuth"),
        }
    }

    /// In a container, paths mean something else, so no pack fits.
    pub fn pack(&self) -> Option<&'static str> {
        let Self::Program { words, .. } = self else { return None };
        let contained =
            |word: &String| ["docker", "podman"].iter().any(|name| word.ends_with(name));
        let package = |word: &String| {
            let word =
                word.replace("@modelcontextprotocol/server-", "mcp-server-").replace('_', "-");
            let names = |pack: &&str| {
                word.split(['/', '@', '='])
                    .any(|name| name.strip_prefix("mcp-server-") == Some(pack))
            };
            ["filesystem", "git", "fetch"].into_iter().find(names)
        };
        words.iter().find_map(package).filter(|_| !words.first().is_some_and(contained))
    }
}

const OLD_SSE: &str = "it uses the old SSE transport";
const MALFORMED: &str = "its entry has a form that is not known";

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Address::Domain(name)) => name == "localhost",
        Some(Address::Ipv4(address)) => address.is_loopback(),
        Some(Address::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn strings(entry: &Value, key: &str) -> Option<BTreeMap<String, String>> {
    let Some(table) = entry.get(key).filter(|table| !table.is_null()) else {
        return Some(BTreeMap::new());
    };
    table.as_object()?.iter().map(|(name, value)| Some((name.clone(), scalar(value)?))).collect()
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
