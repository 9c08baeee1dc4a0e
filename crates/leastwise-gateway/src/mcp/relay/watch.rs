//! Subscriptions to resources, each judged as a read of the resource is.

use std::sync::Arc;
use std::time::Duration;

use leastwise::{Call, Caller, Held, Step};
use leastwise_core::Item;
use leastwise_core::json::Object;
use tokio::time::{sleep, timeout};

use super::Relay;
use super::call::{Ran, upstream_for};
use super::items::{self, PATIENCE};
use crate::mcp::protocol::{self, List, code};
use crate::mcp::raw::Members;
use crate::mcp::redact;
use crate::mcp::upstream::{Fault, Feed, Lineup};

/// How often a subscription looks whether its server has restarted.
const POLL: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(30);

pub struct Watch {
    caller: Caller,
    uri: String,
    feed: Feed,
    /// What it was judged under. This also keeps a user's own instance of the server running.
    lineup: Arc<Lineup>,
}

impl Relay {
    pub async fn watch(&self, caller: &Caller, uri: &str) -> Result<Watch, Members> {
        self.subscribe(caller, uri).await.map_err(|ran| {
            let error = items::reply(ran).and_then(Result::err);
            let error = error.unwrap_or_else(|| protocol::error(code::INTERNAL, "cancelled"));
            redact::members(self.gate.secrets(), error)
        })
    }

    /// Reports each update, until the gate no longer permits the subscription. It is judged again
    /// after an edit of the policy or a restart of the server.
    pub async fn follow(&self, mut watch: Watch, updated: impl Fn()) {
        loop {
            let is_updated = timeout(POLL, watch.feed.updated()).await.is_ok();
            let has_restarted = !watch.feed.is_open();
            if has_restarted || self.policy().hash() != watch.lineup.policy.hash() {
                watch = loop {
                    match self.subscribe(&watch.caller, &watch.uri).await {
                        Ok(renewed) => break renewed,
                        Err(Ran::Failed(_)) => sleep(RETRY).await,
                        Err(_) => return,
                    }
                };
            }
            if is_updated || has_restarted {
                updated();
            }
        }
    }

    async fn subscribe(&self, caller: &Caller, uri: &str) -> Result<Watch, Ran> {
        let lineup = self.lineup().await.serving(caller);
        let call = Call {
            tool: "resources/subscribe".into(),
            args: Object::from([("uri", uri.into())]),
            caller: caller.clone(),
            cwd: None,
            server: items::route(&lineup, List::RESOURCES, uri).await,
        };
        let decided = self.ask_gate(move |gate| gate.decide_item(call, Item::Resource, false));
        let permit = match decided.await {
            Err(refusal) | Ok(Step::Stop(refusal) | Step::Hold(Held { decision: refusal, .. })) => {
                return Err(Ran::Denied(refusal));
            }
            Ok(Step::Run(permit) | Step::Lookup(permit, _)) => permit,
        };
        let opened = match upstream_for(&permit, &lineup) {
            Some(upstream) => {
                let opening = async { Feed::open(upstream.session().await?, uri).await };
                let opened = timeout(PATIENCE, opening).await;
                let opened =
                    opened.unwrap_or_else(|_| Err(Fault::new("is slow to subscribe".into())));
                opened.map_err(|fault| upstream.blame(&fault))
            }
            None => Err("The policy changed while this was judged; send it again.".into()),
        };
        let (feed, ran) = match opened {
            Ok(Ok(feed)) => (Some(feed), Ran::Answered(Ok(Members::default()))),
            Ok(Err(refusal)) => (None, Ran::Answered(Err(refusal))),
            Err(cause) => (None, Ran::Failed(cause)),
        };
        match (feed, self.finish(permit, ran).await) {
            (Some(feed), Ran::Answered(Ok(_))) => {
                Ok(Watch { caller: caller.clone(), uri: uri.into(), feed, lineup })
            }
            (_, ran) => Err(ran),
        }
    }
}
