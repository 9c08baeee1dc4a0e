//! Hearing of tokens that other replicas revoke.

use std::sync::Arc;
use std::time::Duration;

use leastwise::Gate;

const INTERVAL: Duration = Duration::from_secs(1);

/// False if the store could not be asked. The list in the state folder then stands as it is.
pub(crate) async fn fetch(gate: &Arc<Gate>, reports: bool) -> bool {
    if gate.policy().database().is_none() {
        return true;
    }
    let fetcher = Arc::clone(gate);
    let fetched = tokio::task::spawn_blocking(move || fetcher.fetch_revocations()).await;
    if let (Ok(Err(error)), true) = (&fetched, reports) {
        gate.report(&format!("cannot learn of tokens that were revoked elsewhere: {error}"));
    }
    matches!(fetched, Ok(Ok(())))
}

/// Reports each outage once.
pub(crate) async fn follow(gate: Arc<Gate>) {
    let mut was_reached = true;
    loop {
        tokio::time::sleep(INTERVAL).await;
        was_reached = fetch(&gate, was_reached).await;
    }
}
