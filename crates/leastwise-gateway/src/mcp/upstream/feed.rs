//! Updates of a server's resources. All who follow one URI share one subscription.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use leastwise_core::json::{Json, Object};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, broadcast};

use super::peer::Fault;
use super::session::Session;
use crate::mcp::protocol::{self, code};
use crate::mcp::raw::Members;
use crate::mcp::request::Exchange;

const PATIENCE: Duration = Duration::from_secs(10);

/// A session's subscriptions, by URI. It is locked while the server is told of a change.
pub type Interests = Mutex<HashMap<String, Weak<Interest>>>;

pub struct Interest {
    session: Arc<Session>,
    uri: String,
    /// The id of a modern server's stream.
    stream: Option<i64>,
}

pub struct Feed {
    interest: Arc<Interest>,
    updates: broadcast::Receiver<String>,
}

impl Feed {
    /// The inner error is the server's refusal.
    pub async fn open(session: Arc<Session>, uri: &str) -> Result<Result<Self, Members>, Fault> {
        let updates = session.peer.updates();
        let mut interests = session.interests.lock().await;
        if let Some(interest) = interests.get(uri).and_then(Weak::upgrade) {
            return Ok(Ok(Self { interest, updates }));
        }
        let stream = if !session.modern {
            if let Err(refusal) = tell(&session, "resources/subscribe", uri).await? {
                return Ok(Err(refusal));
            }
            None
        } else if session.offers("resources", "subscribe") {
            let wanted = Object::from([("resourceSubscriptions", Json::Array(vec![uri.into()]))]);
            Some(session.listen(wanted).await)
        } else {
            return Ok(Err(protocol::error(code::NO_METHOD, "the server announces no updates")));
        };
        let interest =
            Arc::new(Interest { session: Arc::clone(&session), uri: uri.into(), stream });
        interests.insert(uri.into(), Arc::downgrade(&interest));
        Ok(Ok(Self { interest, updates }))
    }

    /// An update may name a part of the resource.
    pub async fn updated(&mut self) {
        let own = self.interest.uri.as_str();
        let is_part =
            |rest: &str| rest.is_empty() || own.ends_with('/') || rest.starts_with(['/', '?', '#']);
        // An error means that some were missed.
        while self.updates.recv().await.is_ok_and(|uri| !uri.strip_prefix(own).is_some_and(is_part))
        {
        }
    }

    pub fn is_open(&self) -> bool {
        self.interest.session.is_open()
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let (session, uri) = (Arc::clone(&self.session), std::mem::take(&mut self.uri));
        self.stream.inspect(|id| session.peer.cancel(*id, "unsubscribed".into()));
        let Ok(runtime) = Handle::try_current() else { return };
        runtime.spawn(async move {
            let mut interests = session.interests.lock().await;
            if interests.get(&uri).is_some_and(|interest| interest.strong_count() == 0) {
                interests.remove(&uri);
                if !session.modern {
                    let _ = tell(&session, "resources/unsubscribe", &uri).await;
                }
            }
        });
    }
}

async fn tell(session: &Session, method: &str, uri: &str) -> Result<protocol::Reply, Fault> {
    let params = Object::from([("uri", uri.into())]);
    session.peer.request(method, params, &Exchange::default(), PATIENCE).await
}
