//! The Streamable HTTP transport to a server.
//!
//! A request is posted and its answer read in the task of the call itself. Only the standing
//! streams and the messages that nobody waits for have tasks here.

mod answer;
mod client;
mod events;
mod headers;
mod link;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use leastwise::Caller;
use leastwise_core::policy::Remote;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::peer::{Fault, Peer};
use crate::credentials::Credentials;
use crate::mcp::diagnostics::Diagnostics;
pub use headers::{Mirror, mirrors};
pub use link::Link;

/// How long the last cancellations and the end of the session may hold up a shutdown.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Connection {
    pub peer: Arc<Peer>,
    link: Arc<Link>,
    courier: JoinHandle<()>,
    stop: oneshot::Sender<()>,
}

impl Connection {
    /// `owner` is whose credentials it carries. It sends nothing yet.
    pub async fn open(
        remote: &Remote,
        owner: &Caller,
        credentials: &Arc<Credentials>,
        voice: &Diagnostics,
    ) -> Result<Self, String> {
        let link = Arc::new(Link::new(remote, owner, credentials).await?);
        let (peer, outgoing) = Peer::new(voice.clone(), Some(Arc::clone(&link)));
        let (stop, stopped) = oneshot::channel();
        let courier = streams::carry(Arc::clone(&link), Arc::clone(&peer), outgoing, stopped);
        Ok(Self { peer, link, courier: tokio::spawn(courier), stop })
    }

    /// Waits until the server must be met anew, and says why.
    pub async fn ended(&self) -> Fault {
        self.link.lapsed().await
    }

    pub async fn close(mut self, fault: &Fault) {
        // After a lapse each request in flight learns for itself whether the server took it.
        if !self.link.has_lapsed() {
            self.peer.close(fault);
        }
        let _ = self.stop.send(());
        let _ = timeout(FAREWELL, &mut self.courier).await;
        self.courier.abort();
        let _ = timeout(FAREWELL, self.link.end_session()).await;
    }
}
