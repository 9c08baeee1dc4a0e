//! Reads `[servers.NAME]`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use url::Url;
use wildmatch::WildMatch;

use super::tools::{self, Catalogue, PACKS};
use super::{Context, Node, rules, secrets};
use crate::policy::{Launch, Program, Remote, SecretText, Server, Transport};
use crate::text::names_secret;
use crate::web::Host;

pub(super) const KEYS: [&str; 17] = [
    "command",
    "url",
    "api",
    "env",
    "headers",
    "timeout",
    "pack",
    "prefix",
    "tools",
    "resources",
    "prompts",
    "allow",
    "ask",
    "deny",
    "sandbox",
    "standalone",
    "path",
];

/// Each way to reach a server, with the keys that do not go with it.
const TRANSPORTS: [(&str, &[&str]); 3] = [
    ("command", &["headers", "path"]),
    ("url", &["env", "sandbox"]),
    ("api", &["env", "pack", "resources", "prompts", "sandbox", "path"]),
];

/// These frame a request or name its MCP session.
const RESERVED_HEADERS: [&str; 8] = [
    "connection",
    "content-length",
    "transfer-encoding",
    "upgrade",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
];

const MCP_TIMEOUT: Duration = Duration::from_secs(600);
const API_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn read(
    entry: Node,
    catalogue: &mut Catalogue,
    hash: &str,
    is_standalone: bool,
    context: Context,
) -> Option<Server> {
    entry.expect_keys(&KEYS);
    let prefix =
        entry.get("prefix").and_then(|node| node.parsed("prefix", prefix)).unwrap_or_default();
    let pack = entry
        .get("pack")
        .and_then(|node| Some(tools::pack(node.string()?, node.choice("pack", &PACKS)?, context)));
    if entry.is_table()
        && ["pack", "tools", "resources", "prompts"].iter().all(|k| entry.get(k).is_none())
    {
        let hint = format!("set `pack`, or add `[servers.{}.tools.NAME]`", entry.key);
        entry.key_warn("no tool of this server is declared, so none is allowed", hint);
    }
    let described = tools::read(entry, pack.unwrap_or_default(), context);
    catalogue.add(described, Some(entry.key), &prefix, entry);

    let globs =
        |key| entry.get(key).into_iter().flat_map(Node::strings).map(WildMatch::new).collect();
    let usual_timeout = if entry.get("api").is_some() { API_TIMEOUT } else { MCP_TIMEOUT };
    let timeout = entry.get("timeout").and_then(Node::duration).unwrap_or(usual_timeout);
    Some(Server {
        name: entry.key.into(),
        prefix,
        rules: Arc::new(rules::read(entry, context)),
        resources: globs("resources"),
        prompts: globs("prompts"),
        launch: Launch { transport: transport(entry, hash, is_standalone, context)?, timeout },
    })
}

pub(super) fn is_standalone(entry: Node) -> bool {
    entry.get("standalone").and_then(Node::boolean) == Some(true)
}

fn prefix(text: &str) -> Result<String, String> {
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
        return Err("a tool's name holds only letters, digits, `_`, `-` and `.`".into());
    }
    Ok(text.into())
}

fn transport(entry: Node, hash: &str, is_standalone: bool, context: Context) -> Option<Transport> {
    let given: Vec<_> =
        TRANSPORTS.iter().filter_map(|(key, strays)| Some((entry.get(key)?, strays))).collect();
    let [(node, strays)] = given.as_slice() else {
        let message = format!("`{}` needs `command`, `url` or `api`, and only one", entry.key);
        entry.key_error(message, "an MCP server has a `command` or a `url`; `api` is plain HTTP");
        return None;
    };
    for stray in strays.iter().filter_map(|key| entry.get(key)) {
        stray.key_error(format!("`{}` does not go with `{}`", stray.key, node.key), "");
    }
    let table = |key| entry.get(key).map(Node::entries).unwrap_or_default().into_iter();
    if node.key == "command" {
        return Some(Transport::Stdio(Program {
            command: command(*node),
            env: table("env").filter_map(|entry| variable(entry, context)).collect(),
            inherits_env: is_standalone,
            // A standalone server starts where the agent would have started it.
            cwd: if is_standalone { ".".into() } else { context.files.base.to_owned() },
            sandbox: (entry.get("sandbox").and_then(Node::boolean) == Some(true))
                .then(|| hash.into()),
        }));
    }
    let mut headers = BTreeMap::new();
    for entry in table("headers") {
        if let Some((name, value)) = header(entry, context)
            && headers.insert(name, value).is_some()
        {
            entry.key_error("this header is given twice", "letter case does not tell them apart");
        }
    }
    let is_credential =
        |(name, value): (&String, &SecretText)| value.literal().is_none() || names_secret(name);
    let path = entry.get("path").and_then(|node| secrets::password(node, context));
    let url = url(*node, path.is_some() || headers.iter().any(is_credential))?;
    let remote = Remote { url, path, headers };
    Some(if node.key == "api" { Transport::Api(remote) } else { Transport::Http(remote) })
}

pub(super) fn command(node: Node) -> Vec<String> {
    let word = |node: Node| {
        let word = node.text()?;
        secrets::forbid(node, word, "a command line");
        Some(word.to_owned())
    };
    let words: Vec<String> = node.list().into_iter().filter_map(word).collect();
    if node.one_or_more().is_empty() || words.first().is_some_and(String::is_empty) {
        node.error("`command` needs a program", "");
    }
    words
}

pub(super) fn url(node: Node, carries_credentials: bool) -> Option<Url> {
    let url = node.parsed("URL", |text| {
        secrets::forbid(node, text, "a URL");
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("write it in full, such as `https://helpdesk.example/v1`")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("send a login in `headers`, from `[secrets]`".into());
        }
        if url.fragment().is_some() {
            return Err("the part from `#` on is never sent; leave it out".into());
        }
        Ok(url)
    })?;
    let is_loopback = url.host_str().and_then(Host::parse).is_some_and(|host| host.is_loopback());
    if carries_credentials && url.scheme() == "http" && !is_loopback {
        node.warn("credentials would cross the network unencrypted", "use `https`");
    }
    Some(url)
}

fn variable(entry: Node, context: Context) -> Option<(String, SecretText)> {
    if entry.key.is_empty() || entry.key.contains(['=', '\0']) {
        entry.key_error("invalid variable name", "");
    }
    Some((entry.key.into(), secrets::text(entry, context)?))
}

pub(super) fn header(entry: Node, context: Context) -> Option<(String, SecretText)> {
    let name = entry.key.to_ascii_lowercase();
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_token) {
        entry.key_error("invalid header name", "");
    } else if RESERVED_HEADERS.contains(&&*name) {
        entry.key_error(format!("the gate sets `{}` itself", entry.key), "");
    }
    if entry.text()?.contains(char::is_control) {
        entry.error("a header is one line, with no control codes", "");
    }
    Some((name, secrets::text(entry, context)?))
}
