//! Reads `[secrets]`, and text that names them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leastwise_shell::Entry;

use super::{Context, Node, servers, suggest};
use crate::policy::{Secret, SecretCommand, SecretSource, SecretText, TokenExchange};

pub(super) const KEYS: [&str; 11] = [
    "env",
    "file",
    "command",
    "exchange",
    "timeout",
    "ttl",
    "client_id",
    "client_secret",
    "audience",
    "resource",
    "scopes",
];

/// Each source, with the keys that go with it.
const SOURCES: [(&str, &[&str]); 4] = [
    ("env", &[]),
    ("file", &[]),
    ("command", &["timeout", "ttl"]),
    ("exchange", &["timeout", "client_id", "client_secret", "audience", "resource", "scopes"]),
];

const OPENING: &str = "{secrets.";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_TTL: Duration = Duration::from_secs(300);

pub(super) fn read(entries: &[Node], context: Context) -> Vec<Arc<Secret>> {
    // Exchanges come last, since they log in with the others.
    let (exchanges, others): (Vec<Node>, _) =
        entries.iter().partition(|entry| entry.get("exchange").is_some());
    let names: Vec<&str> = exchanges.iter().map(|entry| entry.key).collect();
    let mut secrets = Vec::new();
    for entry in others.into_iter().chain(exchanges) {
        if !entry.key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
            entry.key_error("invalid secret name", "use letters, digits, `_` and `-`");
        }
        // A faulty secret keeps its name, so that each use of it is not blamed as well.
        let source = source(entry, &names, Context { secrets: &secrets, ..context });
        let source = source.unwrap_or(SecretSource::Env(String::new()));
        secrets.push(Arc::new(Secret { name: entry.key.into(), source }));
    }
    secrets
}

fn source(entry: Node, exchanges: &[&str], context: Context) -> Option<SecretSource> {
    let given: Vec<_> =
        SOURCES.iter().filter_map(|(key, extras)| Some((entry.get(key)?, extras))).collect();
    let [(node, extras)] = given.as_slice() else {
        if entry.is_table() {
            entry.expect_keys(&KEYS);
        }
        let message = format!("the secret `{}` needs one source", entry.key);
        let hint = "write `{ env = \"NAME\" }`, or use `file`, `command` or `exchange`";
        entry.key_error(message, hint);
        return None;
    };
    let is_stray = |key: &Node| key.key != node.key && !extras.contains(&key.key);
    for stray in entry.expect_keys(&KEYS).entries().into_iter().filter(is_stray) {
        if KEYS.contains(&stray.key) {
            stray.key_error(format!("`{}` does not go with `{}`", stray.key, node.key), "");
        }
    }
    let duration = |key, default| entry.get(key).and_then(Node::duration).unwrap_or(default);
    let timeout = duration("timeout", DEFAULT_TIMEOUT);
    Some(match node.key {
        "env" => SecretSource::Env(node.parsed("variable name", variable)?),
        "file" => SecretSource::File(file(*node, context)?),
        "command" => {
            let words = servers::command(*node);
            let (program, args) = words.split_first()?;
            SecretSource::Command(SecretCommand {
                program: if program.contains('/') { context.file(program) } else { program.into() },
                args: args.to_vec(),
                cwd: context.files.base.to_owned(),
                timeout,
                ttl: duration("ttl", DEFAULT_TTL),
            })
        }
        _ => SecretSource::Exchange(exchange(entry, timeout, exchanges, context)?.into()),
    })
}

fn variable(name: &str) -> Result<String, String> {
    if name.contains(['$', '=', '\0', ' ']) {
        return Err("write the name alone, such as `HELPDESK_TOKEN`".into());
    }
    Ok(name.into())
}

fn file(node: Node, context: Context) -> Option<PathBuf> {
    let path = context.file(node.string()?);
    if matches!(context.anchors.disk.entry(&path), Ok(Entry::Missing)) {
        node.warn("this file does not exist", "until it does, calls that need this secret fail");
    }
    Some(path)
}

fn exchange(
    entry: Node,
    timeout: Duration,
    exchanges: &[&str],
    context: Context,
) -> Option<TokenExchange> {
    let word = |key| entry.get(key).and_then(Node::string).map(Into::into);
    if entry.get("audience").or(entry.get("resource")).is_none() {
        let message = format!("the token for `{}` would be good for any service", entry.key);
        entry.key_error(message, "add `audience` or `resource`");
    }
    let client_secret = entry.get("client_secret").and_then(|node| {
        let text = node.string()?;
        if exchanges.iter().any(|name| text.contains(&format!("{OPENING}{name}}}"))) {
            node.error("an exchange cannot log in with an exchanged secret", "");
            return None;
        }
        password(node, context)
    });
    let scopes = entry.get("scopes").map(Node::strings).unwrap_or_default();
    let client_id = entry.require("client_id", "\"leastwise\"").and_then(Node::string);
    Some(TokenExchange {
        endpoint: servers::url(entry.get("exchange")?, true)?,
        client_id: client_id?.into(),
        client_secret,
        audience: word("audience"),
        resource: word("resource"),
        scopes: scopes.into_iter().map(Into::into).collect(),
        timeout,
    })
}

/// Text in which `{secrets.NAME}` may stand.
pub(super) fn text(node: Node, context: Context) -> Option<SecretText> {
    let mut rest = node.text()?;
    if rest.contains("{secret.") {
        node.error("this names no secret", "write `{secrets.NAME}`");
    } else if rest.contains("${") {
        node.warn("variables are not expanded here", "declare it in `[secrets]`, with `env`");
    }
    let mut parts = Vec::new();
    while let Some((before, after)) = rest.split_once(OPENING) {
        let Some((name, after)) = after.split_once('}') else {
            node.error("a `{` is not closed", "write `{secrets.NAME}`");
            return None;
        };
        let Some(secret) = context.secrets.iter().find(|secret| secret.name == name) else {
            let names: Vec<&str> = context.secrets.iter().map(|secret| &*secret.name).collect();
            node.error(format!("there is no secret `{name}`"), suggest(name, &names));
            return None;
        };
        parts.push((before.into(), Arc::clone(secret)));
        rest = after;
    }
    Some(SecretText { parts, end: rest.into() })
}

/// What the gate itself logs in with: it names a secret, and is the same for every user.
pub(super) fn password(node: Node, context: Context) -> Option<SecretText> {
    let text = text(node, context)?;
    if text.literal().is_some() {
        let hint = "declare it in `[secrets]`, and write `{secrets.NAME}` here";
        node.key_error(format!("`{}` cannot be written in the policy", node.key), hint);
    } else if text.secrets().any(|secret| secret.is_per_user()) {
        node.error(format!("`{}` cannot be an exchanged secret", node.key), "");
    }
    Some(text)
}

/// Reports a secret named where others would see it. `place` is such as "a URL".
pub(super) fn forbid(node: Node, text: &str, place: &str) {
    if text.contains(OPENING) {
        let hint = "others could see it there; use the server's `headers` or `env`";
        node.error(format!("a secret cannot stand in {place}"), hint);
    }
}
