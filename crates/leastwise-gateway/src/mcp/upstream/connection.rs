//! A server's process or HTTP link, opened with its credentials.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leastwise_core::policy::Transport;
use tokio::time::sleep;

use super::peer::{Fault, Peer};
use super::supervisor::Services;
use super::{Upstream, http, stdio};
use crate::credentials::Credentials;
use crate::mcp::diagnostics::Diagnostics;

const IDLE_POLL: Duration = Duration::from_millis(200);

pub enum Connection {
    /// With the environment that it was started in.
    Stdio(Box<stdio::Connection>, BTreeMap<String, String>),
    Http(http::Connection),
}

impl Connection {
    pub async fn open(
        upstream: &Upstream,
        Services { gate, credentials, .. }: &Services,
        voice: &Diagnostics,
    ) -> Result<Self, String> {
        let owner = upstream.owner.clone().unwrap_or_default();
        match &upstream.launch.transport {
            Transport::Stdio(program) => {
                let env = credentials.env(program, &owner).await?;
                let opened = stdio::Connection::open(gate, upstream, program, &env, voice).await;
                Ok(Self::Stdio(opened.map_err(|error| error.to_string())?.into(), env))
            }
            Transport::Http(remote) | Transport::Api(remote) => {
                http::Connection::open(remote, &owner, credentials, voice).await.map(Self::Http)
            }
        }
    }

    pub fn peer(&self) -> Arc<Peer> {
        match self {
            Self::Stdio(connection, _) => Arc::clone(&connection.peer),
            Self::Http(connection) => Arc::clone(&connection.peer),
        }
    }

    /// Waits until it is of no more use, and says why.
    pub async fn ended(&mut self, upstream: &Upstream, credentials: &Credentials) -> Fault {
        let (connection, env) = match self {
            Self::Stdio(connection, env) => (connection, env),
            Self::Http(connection) => return connection.ended().await,
        };
        let outdated = async {
            let Transport::Stdio(program) = &upstream.launch.transport else { return None };
            let owner = upstream.owner.clone().unwrap_or_default();
            let cause = tokio::select! {
                () = credentials.rotated(program, env) => "holds a secret that has been rotated",
                () = credentials.expired(program, &owner) => "holds a token that has expired",
            };
            while !upstream.running().is_some_and(|session| session.is_idle()) {
                sleep(IDLE_POLL).await;
            }
            Some(Fault::new(cause.into()))
        };
        tokio::select! {
            fault = connection.ended() => fault,
            Some(fault) = outdated => fault,
        }
    }

    pub async fn close(self, fault: &Fault) {
        match self {
            Self::Stdio(connection, _) => {
                connection.peer.close(fault);
                connection.close().await;
            }
            Self::Http(connection) => connection.close(fault).await,
        }
    }
}
