//! Resources and prompts, where a server's policy lists them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use leastwise::{Call, Caller, Held, Runner, Step};
use leastwise_core::Item;
use leastwise_core::json::Object;
use leastwise_core::policy::Server;
use tokio::time::timeout;

use super::call::Ran;
use super::{Relay, denial};
use crate::mcp::protocol::{self, Feature, List, Reply, code};
use crate::mcp::raw::Members;
use crate::mcp::request::{Exchange, Invocation, Turn};
use crate::mcp::upstream::{Fault, Lineup, Upstream};

/// A server that takes longer is left out of a list.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// The gateway's cursor: for each server that has more, that server's own cursor.
type Cursors = BTreeMap<String, String>;

impl Relay {
    /// The next page of each server, joined.
    pub(super) async fn list_items(
        &self,
        caller: &Caller,
        list: List,
        cursor: Option<String>,
    ) -> Reply {
        let cursors = cursor.map(|cursor| serde_json::from_str::<Cursors>(&cursor)).transpose();
        let cursors =
            cursors.map_err(|_| protocol::error(code::INVALID_PARAMS, "unknown cursor"))?;
        let lineup = self.lineup().await.serving(caller);
        let is_admitted = lineup.policy.check_profile(caller).is_ok();
        let requests = sources(&lineup, list.feature).filter(|_| is_admitted).filter_map(
            |(server, upstream)| {
                let cursor = match &cursors {
                    Some(cursors) => Some(cursors.get(&server.name)?.clone()),
                    None => None,
                };
                let page = async { upstream.session().await?.page(list, cursor).await };
                Some(async move { (server, upstream, timeout(PATIENCE, page).await) })
            },
        );
        let (mut entries, mut next) = (Vec::new(), Cursors::new());
        for (server, upstream, page) in join_all(requests).await {
            let page = page
                .unwrap_or_else(|_| Err(Fault::new(format!("is slow to answer {}", list.method))));
            let page = match page {
                Ok(page) => page,
                Err(fault) => {
                    self.diagnostics.say(&upstream.blame(&fault));
                    continue;
                }
            };
            next.extend(page.next.map(|cursor| (server.name.clone(), cursor)));
            for entry in page.entries.into_iter().filter(|entry| lists(server, list, &entry.key)) {
                entries.push(match list {
                    List::PROMPTS => {
                        entry.definition.with("name", server.prefix.clone() + &entry.key)
                    }
                    _ => entry.definition,
                });
            }
        }
        let mut result = Members::default().with(list.entries, entries);
        if !next.is_empty() {
            result.set("nextCursor", serde_json::to_string(&next).unwrap_or_default());
        }
        Ok(result)
    }

    pub(super) async fn get_item(
        &self,
        caller: Caller,
        item: Item,
        Invocation { target, args, rest: mut params }: Invocation,
        exchange: &mut Exchange,
    ) -> Option<Reply> {
        let (method, list) = match item {
            Item::Resource => ("resources/read", List::RESOURCES),
            Item::Prompt => ("prompts/get", List::PROMPTS),
        };
        let mut judged = Object::from([(list.key, target.as_str().into())]);
        if item == Item::Prompt {
            judged.insert("arguments", args);
        }
        let mut call = Call { tool: method.into(), args: judged, caller, ..Call::default() };
        let mut vigil = None;
        let (lineup, permit) = loop {
            let lineup = self.lineup().await.serving(&call.caller);
            call.server = exchange.cancel.or(route(&lineup, list, &target)).await?;
            let held = match self.ask_gate(move |gate| gate.decide_item(call, item, true)).await {
                Err(refusal) | Ok(Step::Stop(refusal)) => return reply(Ran::Denied(refusal)),
                Ok(Step::Run(permit) | Step::Lookup(permit, _)) => break (lineup, permit),
                Ok(Step::Hold(held)) => held,
            };
            drop(lineup);
            match Box::pin(self.hold(held, &mut vigil, exchange)).await {
                Ok(again) => call = again,
                Err(ended) => return reply(ended),
            }
        };
        drop(vigil);
        permit.args().iter().for_each(|(key, value)| params.insert(key, value.clone()));
        if let Runner::Server { tool: own_name, .. } = permit.runner() {
            params.insert(list.key, own_name.as_str());
        }
        let work = self.forward(&lineup, &permit, method, params, exchange, Turn::default());
        let ran = exchange.cancel.or(work).await.unwrap_or(Ran::Cancelled);
        let ran = self.finish(permit, ran).await;
        reply(ran)
    }

    /// Judged as a request for the prompt, or for the template's own text as a URI.
    pub(super) async fn complete(
        &self,
        caller: Caller,
        item: Item,
        Invocation { target, mut args, .. }: Invocation,
        exchange: &Exchange,
    ) -> Option<Reply> {
        let method = "completion/complete";
        let (list, kind) = match item {
            Item::Resource => (List::RESOURCES, "ref/resource"),
            Item::Prompt => (List::PROMPTS, "ref/prompt"),
        };
        let lineup = self.lineup().await.serving(&caller);
        let server = exchange.cancel.or(route(&lineup, list, &target)).await?;
        args.insert(list.key, target);
        let call = Call { tool: method.into(), args, caller, cwd: None, server };
        let permit = match self.ask_gate(move |gate| gate.decide_item(call, item, false)).await {
            Err(refusal) | Ok(Step::Stop(refusal) | Step::Hold(Held { decision: refusal, .. })) => {
                return reply(Ran::Denied(refusal));
            }
            Ok(Step::Run(permit) | Step::Lookup(permit, _)) => permit,
        };
        let mut params = permit.args().clone();
        params.remove(list.key);
        if let Runner::Server { tool: own_name, .. } = permit.runner() {
            let own_name = own_name.as_str().into();
            params.insert("ref", Object::from([("type", kind.into()), (list.key, own_name)]));
        }
        let work = self.forward(&lineup, &permit, method, params, exchange, Turn::default());
        let ran = exchange.cancel.or(work).await.unwrap_or(Ran::Cancelled);
        match reply(self.finish(permit, ran).await)? {
            // The gateway offers completion for all its servers, and this one has none.
            Err(error) if error.get("code") == Some(code::NO_METHOD) => {
                let none = Members::default().with("values", [""; 0]);
                Some(Ok(Members::default().with("completion", none)))
            }
            reply => Some(reply),
        }
    }
}

pub(super) fn reply(ran: Ran) -> Option<Reply> {
    match ran {
        Ran::Answered(reply) => Some(reply),
        Ran::Failed(cause) => Some(Err(protocol::error(code::INTERNAL, &cause))),
        Ran::Denied(why) => Some(Err(protocol::error(code::INVALID_PARAMS, &denial(&why)))),
        Ran::Pending(text) => Some(Err(protocol::error(code::INVALID_PARAMS, &text))),
        Ran::Cancelled => None,
    }
}

/// The servers whose policy lists any resource, or any prompt.
pub(super) fn sources(
    lineup: &Lineup,
    feature: Feature,
) -> impl Iterator<Item = (&Server, &Upstream)> {
    let servers = lineup.servers().map(|(server, upstream)| (server, &**upstream));
    servers.filter(move |(server, _)| match feature {
        Feature::Prompts => server.lists_prompts(),
        _ => server.lists_resources(),
    })
}

fn lists(server: &Server, list: List, key: &str) -> bool {
    match list.feature {
        Feature::Prompts => server.lists_prompt(key),
        _ => server.lists_resource(key),
    }
}

/// The server to ask. Where the policy lists `target` for several, the first that really has it.
pub(super) async fn route(lineup: &Lineup, list: List, target: &str) -> Option<String> {
    let candidates = sources(lineup, list.feature).filter_map(|(server, upstream)| {
        let own = if list == List::PROMPTS { target.strip_prefix(&server.prefix)? } else { target };
        lists(server, list, own).then_some((upstream, own))
    });
    let candidates: Vec<_> = candidates.collect();
    let mut chosen = candidates.first()?;
    if candidates.len() > 1 {
        let asked =
            candidates.iter().map(|(upstream, own)| timeout(PATIENCE, has(upstream, list, own)));
        let answers = join_all(asked).await;
        let having = candidates.iter().zip(answers).find(|(_, has)| matches!(has, Ok(Ok(true))));
        chosen = having.map_or(chosen, |(candidate, _)| candidate);
    }
    Some(chosen.0.name.clone())
}

async fn has(upstream: &Upstream, list: List, key: &str) -> Result<bool, Fault> {
    let session = upstream.session().await?;
    if session.whole_list(list).await?.iter().any(|entry| entry.key == key) {
        return Ok(true);
    }
    let templates = match list {
        List::RESOURCES => session.whole_list(List::TEMPLATES).await?,
        _ => Vec::new(),
    };
    let mut stems = templates.iter().filter_map(|template| template.key.split_once('{'));
    Ok(stems.any(|(stem, _)| key.starts_with(stem)))
}
