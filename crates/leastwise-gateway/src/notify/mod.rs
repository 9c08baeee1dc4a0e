//! Telling people of a new request, by webhook or by a command.

mod command;
mod notice;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use leastwise::{Gate, Policy, Request};
use leastwise_core::policy::Notify;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::credentials::Credentials;
use crate::held;
use crate::outbound::{Clients, cause};

const AT_ONCE: usize = 8;
/// How long a gateway that is stopping waits for those under way.
const WIND_DOWN: Duration = Duration::from_secs(3);

/// Sends a gateway's notifications in the background. Failures go to the gate's reporter.
pub(crate) struct Notifier {
    gate: Arc<Gate>,
    credentials: Arc<Credentials>,
    clients: Clients,
    room: Semaphore,
    /// Each one under way holds a receiver.
    sending: watch::Sender<()>,
}

/// For a process with no runtime; it starts one only if the policy sets `notify`. It returns
/// when the notification has ended, so run it on a thread beside the wait for the answer.
pub fn send_blocking(gate: &Gate, id: &str) {
    let policy = gate.policy();
    let Some(target) = &policy.approvals().notify else { return };
    let sent = fetch(gate, id).and_then(|request| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(cause)?;
        let (link, credentials) = (held::link(&policy, None, id), Credentials::new(gate));
        let clients = Clients::default();
        let sent = runtime.block_on(deliver(gate, target, &request, link, &credentials, &clients));
        runtime.shutdown_background();
        sent
    });
    report(gate, id, sent);
}

impl Notifier {
    pub fn new(gate: Arc<Gate>, credentials: Arc<Credentials>) -> Arc<Self> {
        let (clients, sending) = Default::default();
        Arc::new(Self { gate, credentials, clients, room: Semaphore::new(AT_ONCE), sending })
    }

    /// Returns at once.
    pub fn send(self: &Arc<Self>, policy: &Policy, id: &str, link: Option<String>) {
        let Some(target) = policy.approvals().notify.clone() else { return };
        let (this, id, under_way) = (Arc::clone(self), id.to_owned(), self.sending.subscribe());
        tokio::spawn(async move {
            let _held = (under_way, this.room.acquire().await);
            // Boxed, so that one which waits for room is small.
            let sent = Box::pin(this.send_now(&target, id.clone(), link)).await;
            report(&this.gate, &id, sent);
        });
    }

    pub async fn close(&self) {
        if timeout(WIND_DOWN, self.sending.closed()).await.is_err() {
            let left = self.sending.receiver_count();
            self.gate.report(&format!("stopping with {left} notifications unfinished"));
        }
    }

    async fn send_now(
        &self,
        target: &Notify,
        id: String,
        link: Option<String>,
    ) -> Result<(), String> {
        let gate = Arc::clone(&self.gate);
        let request =
            tokio::task::spawn_blocking(move || fetch(&gate, &id)).await.map_err(cause)??;
        deliver(&self.gate, target, &request, link, &self.credentials, &self.clients).await
    }
}

fn fetch(gate: &Gate, id: &str) -> Result<Request, String> {
    gate.approvals().masked(id).map_err(|error| error.to_string())
}

async fn deliver(
    gate: &Gate,
    target: &Notify,
    request: &Request,
    link: Option<String>,
    credentials: &Credentials,
    clients: &Clients,
) -> Result<(), String> {
    match target {
        Notify::Webhook { url, secret } => {
            let body = notice::for_webhook(request, link).map_err(cause)?;
            webhook::post(url, secret.as_ref(), body, credentials, clients).await
        }
        Notify::Command { program, args, cwd } => {
            let input = notice::for_command(request, link).map_err(cause)?;
            let state = gate.state_dir();
            let mut command = tokio::process::Command::new(program);
            command.args(args).current_dir(cwd).env("LEASTWISE_STATE", state);
            command::run(command, &input).await
        }
    }
}

fn report(gate: &Gate, id: &str, sent: Result<(), String>) {
    if let Err(cause) = sent {
        gate.report(&format!(
            "cannot notify of the request {id}: {}",
            gate.secrets().redact(&cause)
        ));
    }
}
