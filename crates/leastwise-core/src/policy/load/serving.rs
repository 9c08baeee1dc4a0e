//! Reads `[identity]` and `[limits]`.

use std::time::Duration;

use url::Url;

use super::{Context, Node, secrets};
use crate::MAX_CALL_BYTES;
use crate::policy::{Claims, Identity, Limits, LoginClient, Rate};

pub(super) const IDENTITY_KEYS: [&str; 6] =
    ["issuer", "audience", "claims", "scopes", "own_tokens", "console"];
pub(super) const CONSOLE_KEYS: [&str; 4] = ["client_id", "client_secret", "scopes", "resource"];
pub(super) const CLAIM_KEYS: [&str; 5] = ["user", "tenant", "scopes", "agent", "profile"];
pub(super) const LIMIT_KEYS: [&str; 4] = ["calls", "sessions", "concurrent", "request_size"];

const DEFAULT_LIMITS: Limits = Limits {
    calls: Rate { count: 10_000, per: Duration::from_secs(1) },
    sessions: 1000,
    concurrent: 2500,
    request_bytes: MAX_CALL_BYTES as u64,
};

pub(super) fn identity(table: Node, context: Context) -> Option<Identity> {
    table.expect_keys(&IDENTITY_KEYS);
    let issuer = table.require("issuer", "\"https://login.corp.example\"");
    let issuer = issuer.and_then(|node| node.parsed("issuer", self::issuer));
    let audience = table.require("audience", "\"https://gate.corp.example/mcp\"").map(audience);
    let names = table.get("claims").map(|names| names.expect_keys(&CLAIM_KEYS));
    let name = |key| Some(names?.get(key)?.string()?.to_owned());
    let claims = Claims {
        user: name("user"),
        tenant: name("tenant"),
        scopes: name("scopes"),
        agent: name("agent"),
        profile: name("profile"),
    };
    let scope = |node: Node| node.parsed("scope", scope);
    let scopes =
        table.get("scopes").map(|list| list.list().into_iter().filter_map(scope).collect());
    let own_tokens = table.get("own_tokens").and_then(Node::boolean).unwrap_or(true);
    let audience = audience?;
    let console = table.get("console").and_then(|table| login_client(table, &audience, context));
    Some(Identity { issuer: issuer?, audience, claims, scopes, own_tokens, console })
}

fn login_client(table: Node, audience: &[String], context: Context) -> Option<LoginClient> {
    table.expect_keys(&CONSOLE_KEYS);
    let id = table.require("client_id", "\"leastwise-console\"")?;
    let client_id = id.string()?.to_owned();
    if audience.contains(&client_id) {
        let hint = "give the console a client of its own, and keep its id out of `audience`";
        id.error("a person's login would pass as an agent's token", hint);
    }
    let client_secret = table.get("client_secret").and_then(|it| secrets::password(it, context));
    let scopes = table.get("scopes").map(Node::list).unwrap_or_default();
    Some(LoginClient {
        client_id,
        client_secret,
        scopes: scopes.into_iter().filter_map(|node| node.parsed("scope", scope)).collect(),
        resource: table.get("resource").and_then(Node::string).map(Into::into),
    })
}

fn issuer(text: &str) -> Result<String, String> {
    let url = Url::parse(text).map_err(|_| "write a URL, such as https://login.corp.example")?;
    if !Identity::is_secure(&url) {
        return Err("use https; plain http is only for localhost".into());
    }
    if text.contains(['?', '#', ' ']) || url.authority().contains('@') {
        return Err("an issuer has no login, query, fragment or space".into());
    }
    Ok(text.into())
}

fn audience(node: Node) -> Vec<String> {
    let entries = node.one_or_more();
    if entries.is_empty() {
        node.error("no token could match an empty `audience`", "name this gate's URL");
    }
    entries.into_iter().filter_map(|entry| Some(entry.string()?.to_owned())).collect()
}

/// RFC 6749, section 3.3.
pub(super) fn scope(text: &str) -> Result<String, String> {
    match text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
        true => Ok(text.into()),
        false => Err("write each scope as its own string, in ASCII with no space or quote".into()),
    }
}

pub(super) fn limits(table: Option<Node>) -> Limits {
    let table = table.map(|table| table.expect_keys(&LIMIT_KEYS));
    let get = |key| table?.get(key);
    Limits {
        calls: (get("calls").and_then(|node| node.parsed("rate", rate)))
            .unwrap_or(DEFAULT_LIMITS.calls),
        sessions: get("sessions").and_then(count).unwrap_or(DEFAULT_LIMITS.sessions),
        concurrent: get("concurrent").and_then(count).unwrap_or(DEFAULT_LIMITS.concurrent),
        request_bytes: (get("request_size").and_then(request_size))
            .unwrap_or(DEFAULT_LIMITS.request_bytes),
    }
}

fn rate(text: &str) -> Result<Rate, String> {
    let units = [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400)];
    let rate = text.split_once('/').and_then(|(count, unit)| {
        let (_, seconds) = units.into_iter().find(|(name, _)| *name == unit.trim())?;
        let count = count.trim().parse().ok().filter(|count| *count > 0)?;
        Some(Rate { count, per: Duration::from_secs(seconds) })
    });
    rate.ok_or_else(|| "write `100/second`, or a count for a minute, hour or day".into())
}

pub(super) fn count(node: Node) -> Option<u64> {
    let count = node.number()?.as_str().parse().ok().filter(|count| *count > 0);
    if count.is_none() {
        node.error(format!("invalid `{}`", node.key), "write a whole number above zero");
    }
    count
}

fn request_size(node: Node) -> Option<u64> {
    let bytes = node.size()?;
    if bytes > MAX_CALL_BYTES as u64 {
        let most = MAX_CALL_BYTES >> 20;
        node.error("this is larger than any call may be", format!("write `{most} MiB` or less"));
    }
    Some(bytes)
}
