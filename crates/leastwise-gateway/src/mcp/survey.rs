//! Every tool that the policy's servers list, declared or not.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use leastwise::review::learn::Listed;
use leastwise::{Caller, Gate, Json};
use tokio::time::timeout;

use super::diagnostics::Diagnostics;
use super::relay::Relay;

const LAST_DIAGNOSTICS: Duration = Duration::from_millis(200);

/// Starts the servers, lists their tools and stops them. Also says why any could not be listed.
/// A tool that differs from its pin is left out.
pub async fn survey(gate: Gate, caller: &Caller) -> (Vec<Listed>, Vec<String>) {
    let secrets = Arc::clone(gate.secrets());
    let (diagnostics, written) = Diagnostics::start(Arc::clone(&secrets));
    let relay = Relay::start(Arc::new(gate), diagnostics, None);
    let lineup = relay.lineup().await.serving(caller);
    let sessions = join_all(lineup.servers().map(|(_, upstream)| upstream.session())).await;
    let (mut listed, mut faults) = (Vec::new(), Vec::new());
    for ((server, upstream), session) in lineup.servers().zip(sessions) {
        if let Err(fault) = session {
            faults.push(secrets.redact(&upstream.blame(&fault)).into_owned());
        }
        for tool in upstream.tools().unwrap_or_default().iter().filter(|tool| tool.is_pinned()) {
            let schema = secrets.redact_json(tool.definition.text("inputSchema").unwrap_or("{}"));
            listed.push(Listed {
                server: server.name.clone(),
                name: secrets.redact(&tool.key).into_owned(),
                schema: Json::parse(&*schema).unwrap_or_default(),
            });
        }
    }
    drop(lineup);
    relay.close().await;
    drop(relay);
    let _ = timeout(LAST_DIAGNOSTICS, written).await;
    (listed, faults)
}
