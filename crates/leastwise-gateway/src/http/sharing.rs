//! Hearing of the token key and the revocations that replicas share.

use std::sync::Arc;
use std::time::Duration;

use leastwise::Gate;
use leastwise::identity::Verifier;

const INTERVAL: Duration = Duration::from_secs(1);

/// False if the store could not be asked. The copies in the state folder then stand as they are.
pub(crate) async fn fetch(gate: &Arc<Gate>, verifier: &Arc<Verifier>, reports: bool) -> bool {
    if gate.policy().database().is_none() {
        return gate.follow_store(verifier).is_ok();
    }
    let (fetcher, verifier) = (Arc::clone(gate), Arc::clone(verifier));
    let fetched = tokio::task::spawn_blocking(move || fetcher.follow_store(&verifier)).await;
    if let (Ok(Err(error)), true) = (&fetched, reports) {
        gate.report(&format!(
            "cannot learn of the token key, or of tokens that were revoked elsewhere: {error}"
        ));
    }
    matches!(fetched, Ok(Ok(())))
}

/// Reports each outage once. `observe` hears whether each attempt went well.
pub(crate) async fn follow(gate: Arc<Gate>, verifier: Arc<Verifier>, observe: impl Fn(bool)) {
    let mut was_reached = true;
    loop {
        tokio::time::sleep(INTERVAL).await;
        was_reached = fetch(&gate, &verifier, was_reached).await;
        observe(was_reached);
    }
}
