//! Reads `[engines]`, and the files that it names. Others compile them.

use std::time::Duration;

use super::{Context, Node, files, secrets, servers};
use crate::engine::{Bundle, BundleKey, BundleSource, MAX_BUNDLE_BYTES, Settings};
use crate::policy::{Part, Places, SecretSource, SecretText};
use crate::web::Host;

pub(super) const KEYS: [&str; 4] = ["cedar", "rego", "bundle", "timeout"];
pub(super) const BUNDLE_KEYS: [&str; 7] =
    ["file", "url", "key", "secret", "scope", "poll", "headers"];

const MAX_FILE_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_secs(60);
const MIN_POLL: Duration = Duration::from_millis(100);

pub(super) fn read(table: Node, places: &Places, context: Context) -> Option<Settings> {
    table.expect_keys(&KEYS);
    let named = |key| table.get(key).into_iter().flat_map(Node::one_or_more);
    let file = |node: Node| -> Option<Part> { context.files.named(node, MAX_FILE_BYTES) };
    let (mut bundles, modules): (Vec<Node>, Vec<Node>) =
        named("rego").partition(|node| node.text().is_some_and(is_bundle));
    bundles.extend(table.get("bundle"));
    if let Some(second) = bundles.get(1) {
        second.error("a policy has one bundle", "join them with `opa build -b ONE -b OTHER`");
    }
    let settings = Settings {
        cedar: named("cedar").filter_map(file).collect(),
        rego: modules.into_iter().filter(|n| !is_folder(*n, context)).filter_map(file).collect(),
        bundle: bundles.first().and_then(|node| bundle(*node, places, context)),
        timeout: table.get("timeout").and_then(Node::duration).unwrap_or(TIMEOUT),
        place: table.place(),
    };
    let is_empty = settings.cedar.is_empty() && settings.rego.is_empty();
    Some(settings).filter(|settings| !is_empty || settings.bundle.is_some())
}

fn is_bundle(name: &str) -> bool {
    name.contains("://") || name.ends_with(".tar.gz") || name.ends_with(".tgz")
}

/// If so, that is reported.
fn is_folder(node: Node, context: Context) -> bool {
    let Some(name) = node.text().filter(|name| context.files.is_folder(name)) else { return false };
    let hint =
        format!("pack it with `opa build -b {name}`, and write `bundle = \"bundle.tar.gz\"`");
    node.error(format!("`{name}` is a folder"), hint);
    true
}

fn bundle(node: Node, places: &Places, context: Context) -> Option<Bundle> {
    let (file, url) = if node.is_table() {
        (node.expect_keys(&BUNDLE_KEYS).get("file"), node.get("url"))
    } else if node.string()?.contains("://") {
        (None, Some(node))
    } else {
        (Some(node), None)
    };
    let key = match (node.get("key"), node.get("secret")) {
        (Some(_), Some(secret)) => {
            secret.key_error("a bundle has one key", "give `key` or `secret`");
            None
        }
        (Some(key), None) => {
            Some(BundleKey::Public(context.files.named(key, MAX_FILE_BYTES)?.text))
        }
        (None, Some(secret)) => {
            Some(BundleKey::Shared(at_hand(secret, secrets::password(secret, context)?)))
        }
        (None, None) => None,
    };
    let scope = node.get("scope").inspect(|scope| {
        if key.is_none() {
            scope.key_error("`scope` is part of a signature", "add `key` or `secret`");
        }
    });
    let (archive, source) = match (file, url) {
        (Some(file), None) => {
            for idle in ["poll", "headers"].into_iter().filter_map(|key| node.get(key)) {
                idle.key_error(format!("`{}` goes with `url`", idle.key), "");
            }
            let name = file.string().filter(|_| !is_folder(file, context))?;
            let read = context.files.read_bytes(context.files.path(name), MAX_BUNDLE_BYTES);
            let refuse = |fault| file.error(format!("`{name}` cannot be used"), fault);
            (Some(read.map_err(refuse).ok()?), None)
        }
        (None, Some(url)) => {
            let source = source(node, url, key.is_some(), places, context)?;
            (context.files.read_bytes(source.cache.clone(), MAX_BUNDLE_BYTES).ok(), Some(source))
        }
        _ => {
            node.error("a bundle comes from one place", "give `file` or `url`");
            return None;
        }
    };
    let scope = scope.and_then(Node::string).unwrap_or_default().into();
    Some(Bundle { archive, source, key, scope, place: node.place() })
}

fn source(
    table: Node,
    node: Node,
    is_signed: bool,
    places: &Places,
    context: Context,
) -> Option<BundleSource> {
    let entries = table.get("headers").into_iter().flat_map(Node::entries);
    let header = |entry| servers::header(entry, context).map(|(k, v)| (k, at_hand(entry, v)));
    let headers: Vec<_> = entries.filter_map(header).collect();
    let url = servers::url(node, !headers.is_empty())?;
    let is_local = url.host_str().and_then(Host::parse).is_some_and(|host| host.is_loopback());
    if url.scheme() == "http" && !is_local && !is_signed {
        node.warn("anyone on the network could replace these rules", "use `https`, or set `key`");
    }
    let poll = table.get("poll").and_then(Node::duration).unwrap_or(POLL).max(MIN_POLL);
    // Two policies may hold one URL to different keys.
    let name = files::hash(&format!("{}\n{url}", context.files.base.display()));
    let cache = places.state.join("bundles").join(format!("{name}.tar.gz"));
    Some(BundleSource { url, headers, poll, cache })
}

fn at_hand(node: Node, text: SecretText) -> SecretText {
    let is_read = |source: &_| matches!(source, SecretSource::Env(_) | SecretSource::File(_));
    if !text.secrets().all(|secret| is_read(&secret.source)) {
        node.error("a bundle's secrets must come from `env` or `file`", "");
    }
    text
}
