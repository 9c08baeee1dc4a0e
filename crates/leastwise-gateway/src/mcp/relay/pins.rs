//! Hearing of tools that other replicas have seen change.

use std::time::Duration;

use leastwise::Gate;

use super::Relay;

const POLL: Duration = Duration::from_secs(1);

impl Relay {
    /// Each server with news is then asked for its tools again. Never returns.
    pub async fn follow_pins(&self) {
        loop {
            tokio::time::sleep(POLL).await;
            if self.policy().database().is_some()
                && let Ok(Ok(news)) = self.ask_gate(Gate::pin_news).await
            {
                self.pin_news.send_if_modified(|known| std::mem::replace(known, news) != *known);
            }
        }
    }
}
