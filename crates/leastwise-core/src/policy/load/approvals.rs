//! Reads `[approvals]` and `[store]`.

use std::time::Duration;

use super::{Context, Node, secrets, servers, serving};
use crate::policy::{Approvals, Database, Notify, SecretSource, SecretText};

pub(super) const KEYS: [&str; 7] =
    ["wait", "expires", "quiet", "notify", "forms", "url", "pending"];
pub(super) const NOTIFY_KEYS: [&str; 3] = ["url", "secret", "command"];
pub(super) const STORE_KEYS: [&str; 2] = ["url", "name"];

const LONGEST: Duration = Duration::from_secs(30 * 86_400);

pub(super) fn read(table: Option<Node>, context: Context) -> Approvals {
    let table = table.map(|table| table.expect_keys(&KEYS));
    let get = |key| table?.get(key);
    let time = |key, seconds| get(key).and_then(duration).unwrap_or(Duration::from_secs(seconds));
    Approvals {
        wait: time("wait", 45),
        expires: time("expires", 3600),
        quiet: time("quiet", 300),
        notify: get("notify").and_then(|node| notify(node, context)),
        forms: get("forms").and_then(Node::boolean).unwrap_or(false),
        url: get("url").and_then(|node| servers::url(node, false)),
        pending: get("pending").and_then(serving::count).unwrap_or(1000),
    }
}

fn duration(node: Node) -> Option<Duration> {
    node.parsed("duration", |text| {
        crate::text::duration(text)
            .filter(|time| *time <= LONGEST && (node.key == "wait" || !time.is_zero()))
            .ok_or_else(|| "write `45s`, `15m`, `2h` or `7d`, and 30 days at most".into())
    })
}

fn notify(node: Node, context: Context) -> Option<Notify> {
    if node.is_list() {
        return command(node, context);
    }
    if !node.is_table() {
        return Some(Notify::Webhook { url: webhook(node, context)?, secret: None });
    }
    node.expect_keys(&NOTIFY_KEYS);
    match (node.get("url"), node.get("secret"), node.get("command")) {
        (Some(url), secret, None) => {
            let secret = secret.and_then(|secret| secrets::password(secret, context));
            Some(Notify::Webhook { url: webhook(url, context)?, secret })
        }
        (None, None, Some(words)) => command(words, context),
        _ => {
            node.error(
                "`notify` is a webhook or a command",
                "give `url` and `secret`, or `command`",
            );
            None
        }
    }
}

fn webhook(node: Node, context: Context) -> Option<SecretText> {
    let text = secrets::text(node, context)?;
    if text.literal().is_some() {
        servers::url(node, false)?;
    } else if text.secrets().any(|secret| secret.is_per_user()) {
        node.error("a webhook's URL cannot be an exchanged secret", "");
    }
    Some(text)
}

fn command(node: Node, context: Context) -> Option<Notify> {
    let words = servers::command(node);
    let (program, args) = words.split_first()?;
    Some(Notify::Command {
        program: if program.contains('/') { context.file(program) } else { program.into() },
        args: args.to_vec(),
        cwd: context.files.base.to_owned(),
    })
}

pub(super) fn database(table: Node, context: Context) -> Option<Database> {
    const EXAMPLE: &str = "\"postgres://gate:{secrets.db}@db.corp.example/leastwise\"";
    let node = table.expect_keys(&STORE_KEYS).require("url", EXAMPLE)?;
    let url = secrets::text(node, context)?;
    let start = url.parts.first().map_or(&url.end, |(before, _)| before);
    let is_secret_first = start.is_empty() && !url.parts.is_empty();
    if !(is_secret_first || start.starts_with("postgres://") || start.starts_with("postgresql://"))
    {
        node.error("this is not a PostgreSQL URL", format!("write `{EXAMPLE}`"));
    }
    let is_at_hand = |source: &_| matches!(source, SecretSource::Env(_) | SecretSource::File(_));
    if !url.secrets().all(|secret| is_at_hand(&secret.source)) {
        node.error("the store's secrets must come from `env` or `file`", "");
    }
    let name = table.get("name").and_then(Node::string).unwrap_or("default").into();
    Some(Database { url, name })
}
