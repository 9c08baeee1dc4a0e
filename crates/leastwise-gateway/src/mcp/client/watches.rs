//! The resources whose updates one client has asked to hear of.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use leastwise::Caller;
use tokio::task::AbortHandle;

use super::lock;
use crate::mcp::protocol::{self, Reply, code};
use crate::mcp::raw::Members;
use crate::mcp::relay::Relay;

const MAX_WATCHES: usize = 256;

/// Dropping it ends them all.
#[derive(Default)]
pub struct Watches(Mutex<HashMap<String, Follower>>);

struct Follower(AbortHandle);

impl Watches {
    /// `deliver` gets the notification of each update, whose parameters are `base` and the URI.
    pub async fn add(
        &self,
        relay: &Arc<Relay>,
        caller: &Caller,
        uri: String,
        base: Members,
        deliver: impl Fn(Members) + Send + Sync + 'static,
    ) -> Reply {
        let watch = relay.watch(caller, &uri).await?;
        let mut followers = lock(&self.0);
        if followers.len() >= MAX_WATCHES && !followers.contains_key(&uri) {
            let cause = format!("a client may subscribe to {MAX_WATCHES} resources");
            return Err(protocol::error(code::INTERNAL, &cause));
        }
        let note = protocol::notification(protocol::UPDATED, base.with("uri", &uri));
        let relay = Arc::clone(relay);
        let task = tokio::spawn(async move { relay.follow(watch, || deliver(note.clone())).await });
        followers.insert(uri, Follower(task.abort_handle()));
        Ok(Members::default())
    }

    /// Gives the URIs that could be subscribed to.
    pub async fn add_all(
        &self,
        relay: &Arc<Relay>,
        caller: &Caller,
        uris: Vec<String>,
        base: &Members,
        deliver: impl Fn(Members) + Clone + Send + Sync + 'static,
    ) -> Vec<String> {
        let added = uris.into_iter().take(MAX_WATCHES).map(|uri| {
            let adding = self.add(relay, caller, uri.clone(), base.clone(), deliver.clone());
            async move { adding.await.ok().map(|_| uri) }
        });
        join_all(added).await.into_iter().flatten().collect()
    }

    pub fn remove(&self, uri: &str) {
        lock(&self.0).remove(uri);
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.abort();
    }
}
