//! Which tools a caller sees, and who runs each.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use indexmap::IndexMap;
use leastwise::{Call, Caller, Code, Decision, Verdict};
use leastwise_core::policy::{Offer, Server};
use leastwise_core::text::quote;
use tokio::time::{Instant, timeout, timeout_at};

use super::Relay;
use crate::builtin;
use crate::mcp::protocol::{self, Reply, code};
use crate::mcp::raw::Members;
use crate::mcp::upstream::{Lineup, Mirror, Upstream, mirrors};

/// A server that takes longer to list its tools again is shown with those it listed last.
const RELIST_PATIENCE: Duration = Duration::from_secs(1);

/// A server's name, or `None` for the built-in tools.
type Source<'a> = Option<&'a str>;

impl Relay {
    /// The arguments of `tool` that its schema has clients repeat in headers.
    pub async fn mirrored(&self, caller: &Caller, tool: &str) -> Vec<Mirror> {
        let lineup = self.fleet.lock().await.lineup().serving(caller);
        let marked = lineup.servers().find_map(|(server, upstream)| {
            let (own, tools) = (tool.strip_prefix(&server.prefix)?, upstream.tools()?);
            let mirrors = mirrors(&tools.iter().find(|tool| tool.key == own)?.definition).ok()?;
            lineup.policy.offer(caller, Some(&server.name), tool).map(|_| mirrors)
        });
        marked.unwrap_or_default()
    }

    /// One page with every page of every server, since a clash shows only in the whole.
    pub(super) async fn list_tools(&self, caller: &Caller, cursor: Option<String>) -> Reply {
        if cursor.is_some() {
            return Err(protocol::error(code::INVALID_PARAMS, "unknown cursor"));
        }
        let lineup = self.lineup().await.serving(caller);
        let policy = &lineup.policy;
        // An empty list would hide a mistyped profile.
        policy
            .check_profile(caller)
            .map_err(|refusal| protocol::error(code::INVALID_PARAMS, &refusal.reason))?;
        let is_alone = policy.builtins().is_empty() && policy.servers().len() == 1;
        // No credential is fetched for a server that has nothing for this caller.
        let useful = lineup.servers().filter(|(server, _)| policy.may_offer_any(caller, server));
        join_all(useful.map(|(_, upstream)| freshen(upstream, is_alone))).await;

        let mut offered = IndexMap::<String, Vec<(Source, Members)>>::new();
        let mut add = |source, name: String, definition: Members| {
            if let Some(offer) = policy.offer(caller, source, &name) {
                let definition = as_offered(definition.with("name", &name), &offer);
                offered.entry(name).or_default().push((source, definition));
            }
        };
        for tool in policy.builtins() {
            let definition = Members::parse(&builtin::definition(*tool).to_string());
            add(None, tool.name().into(), definition.unwrap_or_default());
        }
        for server in policy.servers().iter().filter(|server| server.is_api()) {
            for (name, definition) in policy.api_tools(server) {
                let definition = Members::parse(&definition.to_string()).unwrap_or_default();
                add(Some(&server.name), format!("{}{name}", server.prefix), definition);
            }
        }
        for (server, upstream) in lineup.servers() {
            for tool in upstream.tools().unwrap_or_default().iter().filter(|tool| tool.is_pinned())
            {
                let name = format!("{}{}", server.prefix, tool.key);
                add(Some(&server.name), name, tool.definition.clone());
            }
        }
        let mut tools = Vec::new();
        for (name, offers) in &offered {
            match offers.as_slice() {
                [(_, definition)] => tools.push(definition),
                _ => self.diagnostics.say(&clash(name, offers.iter().map(|(source, _)| *source))),
            }
        }
        Ok(Members::default().with("tools", tools))
    }

    /// A server under which the call is denied, if it is under all that could offer the tool and
    /// one of those is the user's own and not yet started. Its credential is then never fetched.
    pub(super) async fn foregone(&self, lineup: &Lineup, call: &Call) -> Option<String> {
        let (policy, tool) = (&lineup.policy, call.tool.as_str());
        let is_unstarted =
            |upstream: &Upstream| upstream.owner.is_some() && upstream.tools().is_none();
        if !lineup.servers().any(|(_, upstream)| is_unstarted(upstream)) {
            return None;
        }
        let candidates = candidates(lineup, &call.caller, tool);
        if !candidates.iter().any(|(_, upstream)| is_unstarted(upstream))
            || policy.builtins().iter().any(|builtin| builtin.name() == tool)
            || policy.api_of(tool).is_some()
        {
            return None;
        }
        let under =
            |(server, _): &(&Server, _)| Call { server: Some(server.name.clone()), ..call.clone() };
        let mut calls: Vec<_> = candidates.iter().map(under).collect();
        let checking = self.ask_gate(move |gate| {
            let mut decisions = calls.iter().map(|call| gate.check(call));
            // A check cannot look up an owner, and the real decision may yet allow the call.
            let is_final = |d: Decision| d.verdict == Verdict::Deny && d.code != Code::Unavailable;
            decisions.all(is_final).then(|| calls.pop()?.server)
        });
        checking.await.ok()??
    }
}

/// Brings a server's tools up to date. Only one that `is_needed` is given all its time to start.
async fn freshen(upstream: &Arc<Upstream>, is_needed: bool) {
    if upstream.running().is_some() {
        let _ = timeout(RELIST_PATIENCE, upstream.relist_to_the_end()).await;
    } else if is_needed {
        upstream.settled().await;
    } else {
        let deadline = upstream.expected_by.max(Instant::now() + RELIST_PATIENCE);
        let _ = timeout_at(deadline, upstream.settled()).await;
    }
}

/// Who runs `tool`, or why nobody does. Only servers that the policy lets offer it are waited for.
pub(super) async fn route<'a>(
    lineup: &'a Lineup,
    caller: &Caller,
    tool: &str,
) -> Result<Source<'a>, String> {
    let policy = &lineup.policy;
    let candidates = candidates(lineup, caller, tool);
    let upstreams = || candidates.iter().map(|(_, upstream)| *upstream);
    let sources = || -> Vec<Source> {
        let builtin = policy.builtins().iter().find(|builtin| builtin.name() == tool);
        let listing = candidates.iter().filter(|(server, upstream)| {
            let own = tool.strip_prefix(&server.prefix);
            upstream.tools().is_some_and(|tools| tools.iter().any(|t| Some(&*t.key) == own))
        });
        let servers = listing.map(|(server, _)| Some(server.name.as_str()));
        let api = policy.api_of(tool).map(|server| Some(server.name.as_str()));
        builtin.map(|_| None).into_iter().chain(api).chain(servers).collect()
    };

    join_all(upstreams().map(|upstream| timeout_at(upstream.expected_by, upstream.settled())))
        .await;
    if sources().is_empty() {
        // It may be a tool that a server added and did not announce, or a slow starter's.
        let mut lists: FuturesUnordered<_> =
            upstreams().map(|upstream| freshen(upstream, true)).collect();
        while lists.next().await.is_some() && sources().is_empty() {}
    }
    let mut sources = sources();
    if sources.is_empty() {
        // The call of a server that never started goes ahead, to fail with the cause.
        let unlisted = candidates.iter().find(|(_, upstream)| upstream.tools().is_none());
        sources.extend(unlisted.map(|(server, _)| Some(server.name.as_str())));
    }
    match sources.as_slice() {
        [] => Err(format!("unknown tool {}: no server offers it", quote(tool))),
        [source] => Ok(*source),
        _ => Err(clash(tool, sources.into_iter())),
    }
}

fn candidates<'a>(
    lineup: &'a Lineup,
    caller: &Caller,
    tool: &str,
) -> Vec<(&'a Server, &'a Arc<Upstream>)> {
    let may_offer = |(server, _): &(&Server, _)| {
        tool.starts_with(&server.prefix)
            && lineup.policy.offer(caller, Some(&server.name), tool).is_some()
    };
    lineup.servers().filter(may_offer).collect()
}

fn clash<'a>(tool: &str, sources: impl Iterator<Item = Source<'a>>) -> String {
    let name = |source: Source| {
        source.map_or("the built-in tools".into(), |server| format!("the server {}", quote(server)))
    };
    let sources = sources.map(name).collect::<Vec<_>>().join(" and ");
    format!("the tool name {} clashes between {sources}; set `prefix` on a server", quote(tool))
}

/// Takes out of the schema the arguments that the model must not send.
fn as_offered(definition: Members, offer: &Offer) -> Members {
    let mut schema: Members = definition.get("inputSchema").unwrap_or_default();
    if schema.text("type").is_none() {
        // Clients reject the whole list, other servers' tools too, over one schema with no type.
        schema.set("type", "object");
    }
    let is_hidden = |name: &str| offer.hidden.iter().any(|hidden| hidden == name);
    let mut required: Vec<String> = schema.get("required").unwrap_or_default();
    if required.iter().any(|name| is_hidden(name)) {
        required.retain(|name| !is_hidden(name));
        schema.set("required", &required);
    }
    if let Some(mut properties) = schema.get::<Members>("properties") {
        // An undeclared argument that the server requires stays, so that the denial can name it.
        let is_usable = |name: &str| {
            let declared = offer.declared.as_ref();
            declared.is_none_or(|declared| declared.iter().chain(&required).any(|n| n == name))
        };
        properties.retain(|name| !is_hidden(name) && is_usable(name));
        schema.set("properties", properties);
    }
    definition.with("inputSchema", schema)
}
