//! Every other key, compared as TOML. One that is not known here widens whenever it changes.

use std::collections::BTreeSet;
use std::time::Duration;

use super::rules::servers;
use super::{Finding, Pair, files};
use crate::Policy;
use crate::json::Json;
use crate::policy::{Document, Node, Rate, Transport};
use crate::threats::answers::code;
use crate::threats::{Court, Line, listed};

/// The keys that are compared by their meaning elsewhere, or that decide nothing.
const VERBS: &str = "read write files delete run push env email fetch query modify use text";
const TOOL_KEYS: &str = "scopes confirm approver limit use returns undo description http";
const ARG_KEYS: &str = "type dialect record bind default optional min max ask_above limit one_of \
    matches recursive files ripgrep description";

/// With `[flow]`, these also say which calls pass unasked.
const FLOW_KEYS: &str = "does untrusted private vouches target undo one_of bind record";

struct Walk<'a> {
    pair: Pair<'a>,
    court: &'a dyn Court,
    lines: Vec<Line>,
}

/// One key's value in each policy.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub old: Option<Node<'a>>,
    pub new: Option<Node<'a>>,
}

pub(super) fn document(policy: &Policy) -> Document<'_> {
    let text = policy.parts().first().map_or("", |own| &own.text);
    Document::parse(&policy.places.policy.to_string_lossy(), text)
}

pub(super) fn compare(pair: Pair, court: &dyn Court) -> Vec<Finding> {
    let (old, new) = (document(pair.old), document(pair.new));
    let mut walk = Walk { pair, court, lines: Vec::new() };
    walk.visit(&[], Values { old: Some(old.top()), new: Some(new.top()) });
    walk.lines.into_iter().map(Into::into).collect()
}

fn among(keys: &str, key: &str) -> bool {
    keys.split_whitespace().any(|known| known == key)
}

impl<'a> Values<'a> {
    fn get(self, key: &str) -> Self {
        Self {
            old: self.old.and_then(|node| node.get(key)),
            new: self.new.and_then(|node| node.get(key)),
        }
    }

    fn differ(self) -> bool {
        self.old.map(Node::json) != self.new.map(Node::json)
    }

    /// The items of a list that only the new one has.
    fn added(self) -> Option<String> {
        let items = |node: Option<Node<'a>>| {
            node.into_iter().flat_map(Node::one_or_more).filter_map(Node::text)
        };
        let added = items(self.new).filter(|item| !items(self.old).any(|had| had == *item));
        Some(listed(added.map(code))).filter(|added| !added.is_empty())
    }

    /// Whether it was `value` and no longer is.
    fn leaves(self, value: bool) -> bool {
        let is = |node: Option<Node>| node.and_then(Node::json) == Some(Json::Bool(value));
        is(self.old) && !is(self.new)
    }
}

impl Walk<'_> {
    fn visit(&mut self, path: &[&str], values: Values) {
        let text = match path {
            ["programs"] | ["engines", "cedar" | "rego"] => {
                files::listed_files(self.pair, path, values)
            }
            ["engines", "bundle"] => files::bundle(self.pair, values),
            ["flow"] if values.new.is_none() => {
                values.old.map(|_| "Data flow is no longer judged".to_owned())
            }
            ["flow", "strict"] => {
                values.leaves(true).then(|| "Data flow is no longer strict".to_owned())
            }
            ["engines" | "flow"] if values.old.is_none() => None,
            [] | ["engines"] => return self.descend(path, values),
            _ if !values.differ() => None,
            ["servers", name] if values.old.is_none() => Some(self.new_server(name)),
            ["servers", _] if values.new.is_none() => None,
            ["servers", _, "tools", _, rest @ ..] | ["tools", _, rest @ ..] => match rest {
                [key] | ["args", _, key] if among(FLOW_KEYS, key) => match self.pair.old.flow() {
                    Some(_) => return self.unknown(path, values),
                    None => None,
                },
                [key] if among(TOOL_KEYS, key) => None,
                ["args", _] if !values.new.or(values.old).is_some_and(Node::is_table) => None,
                ["args", _, key] if among(ARG_KEYS, key) => None,
                ["allow" | "ask" | "deny", verb] if among(VERBS, verb) => None,
                ["args", _] => return self.descend(path, values),
                _ => return self.unknown(path, values),
            },
            ["allow" | "ask" | "deny", verb]
            | ["servers" | "profiles", _, "allow" | "ask" | "deny", verb]
                if among(VERBS, verb) =>
            {
                None
            }
            ["servers", name, rest @ ..] => match self.server(name, rest, values) {
                Some(text) => text,
                None => return self.unknown(path, values),
            },
            _ => match self.setting(path, values) {
                Some(text) => text,
                None => return self.unknown(path, values),
            },
        };
        self.lines.extend(text.map(|text| Self::line(text, values)));
    }

    fn line(text: String, values: Values) -> Line {
        Line::new(text).at(values.new.or(values.old).map(Node::origin).as_ref())
    }

    fn descend(&mut self, path: &[&str], values: Values) {
        let tables = [values.new, values.old].into_iter().flatten().filter(|node| node.is_table());
        let keys: BTreeSet<&str> = tables.flat_map(Node::entries).map(|entry| entry.key).collect();
        for key in keys {
            self.visit(&[path, &[key]].concat(), values.get(key));
        }
    }

    fn unknown(&mut self, path: &[&str], values: Values) {
        if [values.old, values.new].into_iter().flatten().all(Node::is_table) {
            return self.descend(path, values);
        }
        let text = format!("`{}` has changed, which may grant more", path.join("."));
        self.lines.push(Self::line(text, values));
    }

    /// `None` for a key that is not known here, and `Some(None)` for a change that grants nothing.
    fn server(&self, name: &str, key: &[&str], values: Values) -> Option<Option<String>> {
        let secrets = |node: Option<Node>| {
            let pieces = node.and_then(Node::text).unwrap_or_default().split("{secrets.").skip(1);
            listed(pieces.filter_map(|piece| Some(code(piece.split_once('}')?.0))))
        };
        let text = match key {
            ["pack" | "prefix" | "timeout"] => None,
            ["command" | "url" | "api"] => {
                values.new.map(|_| format!("now {}", self.destination(name)))
            }
            ["sandbox"] => values.leaves(true).then(|| "no longer runs in the sandbox".into()),
            [kind @ ("resources" | "prompts")] => {
                values.added().map(|added| format!("now passes the {kind} {added}"))
            }
            ["env" | "headers", _] | ["path"] => match (secrets(values.old), secrets(values.new)) {
                (_, sent) if !sent.is_empty() => {
                    Some(format!("is now sent the secret {sent} in `{}`", key.join(".")))
                }
                (had, _) if !had.is_empty() && values.new.is_none() => None,
                // The value may be a credential.
                _ => Some(format!("is given another `{}`", key.join("."))),
            },
            _ => return None,
        };
        Some(text.map(|text: String| format!("The server `{name}` {text}")))
    }

    /// Where a server is, and the secrets that go there.
    fn destination(&self, name: &str) -> String {
        let Some(server) = servers(self.pair.new).find(|server| server.name == name) else {
            return "is elsewhere".into();
        };
        let place = match &server.launch.transport {
            Transport::Stdio(program) => format!("starts `{}`", program.command.join(" ")),
            Transport::Http(remote) | Transport::Api(remote) => {
                format!(
                    "is at `{}{}`",
                    remote.url.origin().ascii_serialization(),
                    remote.url.path()
                )
            }
        };
        let secrets = listed(server.launch.secrets().map(|secret| code(&secret.name)));
        let secrets = if secrets.is_empty() {
            secrets
        } else {
            format!(", and is sent the secret {secrets}")
        };
        self.court.mask(&place) + &secrets
    }

    fn new_server(&self, name: &str) -> String {
        format!("There is a new server, `{name}`, which {}", self.destination(name))
    }

    /// As [`Self::server`].
    fn setting(&self, path: &[&str], values: Values) -> Option<Option<String>> {
        let Pair { old, new, .. } = self.pair;
        let when = |is_wider: bool, text: &str| is_wider.then(|| text.to_owned());
        let raised = |is_wider: bool| is_wider.then(|| format!("`{}` is higher", path.join(".")));
        let is_whole = values.old.is_none() || values.new.is_none();
        let (then, now) = (old.approvals(), new.approvals());
        Some(match path {
            ["version" | "builtin" | "otherwise"]
            | ["profiles", _, "tools"]
            | ["sandbox", "read" | "write" | "fetch"] => None,
            ["secrets", _, "timeout" | "ttl"]
            | ["approvals", "wait"]
            | ["audit", "rotate"]
            | ["identity", "scopes"] => None,
            // Each counts where it is used.
            ["secrets" | "records", _] if is_whole => None,
            ["secrets", name, "scopes"] if values.new.is_some() => {
                values.added().map(|added| format!("The secret `{name}` now asks for {added}"))
            }
            ["secrets", name, _] => {
                Some(format!("The secret `{name}` now comes from somewhere else"))
            }
            ["records", kind, claim @ ("tenant" | "user")] => values.old.map(|_| {
                format!("A {kind} is no longer checked by the same field to be the {claim}'s")
            }),
            ["records", kind, "file" | "lookup"] => {
                Some(format!("Who owns a {kind} is now read from somewhere else"))
            }
            ["identity"] if values.old.is_none() => {
                Some("An identity provider's tokens are now accepted".into())
            }
            ["identity"] if values.new.is_none() => when(
                values.get("own_tokens").leaves(false),
                "The gate's own tokens are now accepted",
            ),
            ["identity", "own_tokens"] => {
                when(values.leaves(false), "The gate's own tokens are now accepted")
            }
            ["identity", "issuer"] => Some("Tokens are now accepted from another issuer".into()),
            ["identity", "audience"] => {
                values.added().map(|added| format!("Tokens for {added} are now accepted"))
            }
            ["identity", "claims", part] => {
                Some(format!("A caller's `{part}` is now taken from another claim"))
            }
            ["approvals", "forms"] => when(
                now.forms && !then.forms,
                "Accepting a client's form now approves a call, whoever or whatever accepts it",
            ),
            ["approvals", "expires"] => {
                when(now.expires > then.expires, "Requests and approvals now last longer")
            }
            ["approvals", "quiet"] => {
                when(now.quiet < then.quiet, "A rejected call can now be asked for again sooner")
            }
            ["approvals", "pending"] => raised(now.pending > then.pending),
            ["approvals", "notify"] if is_whole => {
                values.new.map(|_| "Requests for approval are now sent somewhere new".into())
            }
            ["approvals", "notify", _] => {
                Some("Requests for approval are now sent somewhere new".into())
            }
            ["approvals", "url"] => {
                values.new.map(|_| "Approvers are now linked to another address".into())
            }
            ["audit", "sync"] => {
                when(values.leaves(true), "The log is no longer synced line by line")
            }
            ["store", _] => {
                Some("Approvals, budgets and revocations are now kept somewhere else".into())
            }
            ["smtp", _] => Some("Mail now goes through another relay, or in another way".into()),
            ["limits", "calls"] => raised(is_faster(new.limits().calls, old.limits().calls)),
            ["limits", "sessions"] => raised(new.limits().sessions > old.limits().sessions),
            ["limits", "concurrent"] => raised(new.limits().concurrent > old.limits().concurrent),
            ["limits", "request_size"] => {
                raised(new.limits().request_bytes > old.limits().request_bytes)
            }
            ["sandbox", "env"] => values
                .added()
                .map(|added| format!("Sandboxed programs now get the variables {added}")),
            ["sandbox", "accept_missing"] => {
                values.added().map(|added| format!("Programs may now run without {added}"))
            }
            ["sandbox", "timeout"] => {
                let most = old.sandbox.timeout.unwrap_or(Duration::from_secs(300));
                raised(new.sandbox.timeout.is_none_or(|timeout| timeout > most))
            }
            ["sandbox", "max_output"] => {
                let most = |policy: &Policy| policy.sandbox.max_output.unwrap_or(256 << 10);
                raised(most(new) > most(old))
            }
            _ => return None,
        })
    }
}

/// In a burst, or in the long run.
fn is_faster(new: Rate, old: Rate) -> bool {
    new.count > old.count
        || new.per.as_millis() * u128::from(old.count) < old.per.as_millis() * u128::from(new.count)
}
