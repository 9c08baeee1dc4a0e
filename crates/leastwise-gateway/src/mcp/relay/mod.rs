//! Puts each request before the gate, and carries out what it permits.

mod api;
mod call;
mod documents;
mod elicit;
mod hold;
mod items;
mod pace;
mod pins;
mod tools;
mod watch;

use std::sync::Arc;

use leastwise::{Caller, Decision, Gate, Policy, Verdict};
use leastwise_core::{Code, Item};
use tokio::sync::{Mutex, broadcast};

use super::diagnostics::Diagnostics;
use super::protocol::{self, Feature, List, Reply};
use super::redact;
use super::request::{Action, Request};
use super::upstream::{Fleet, Lineup, PinNews, Services};
use crate::api::Apis;
use crate::credentials::Credentials;
use crate::held::Watcher;
use crate::notify::Notifier;

const QUEUED_CHANGES: usize = 64;
/// Searching a larger reply on the async thread would hold up other calls.
const MAX_REDACTED_INLINE: usize = 64 << 10;

/// Holds nothing about any one client, so many can share it.
pub struct Relay {
    gate: Arc<Gate>,
    credentials: Arc<Credentials>,
    apis: Apis,
    pace: pace::Pace,
    fleet: Mutex<Fleet>,
    changes: broadcast::Sender<Feature>,
    pin_news: PinNews,
    diagnostics: Diagnostics,
    watcher: Arc<Watcher>,
    notifier: Arc<Notifier>,
    /// Where people reach this process's console.
    console: Option<String>,
}

impl Relay {
    /// Starts the policy's servers, without waiting for them.
    pub fn start(gate: Arc<Gate>, diagnostics: Diagnostics, console: Option<String>) -> Self {
        let changes = broadcast::Sender::new(QUEUED_CHANGES);
        let credentials = Arc::new(Credentials::new(&gate));
        let pin_news = PinNews::default();
        let fleet = Fleet::start(Services {
            gate: Arc::clone(&gate),
            credentials: Arc::clone(&credentials),
            changes: changes.clone(),
            pin_news: pin_news.clone(),
            diagnostics: diagnostics.clone(),
        });
        Self {
            watcher: Watcher::new(Arc::clone(&gate)),
            notifier: Notifier::new(Arc::clone(&gate), Arc::clone(&credentials)),
            console,
            gate,
            credentials,
            apis: Apis::default(),
            pace: pace::Pace::default(),
            fleet: Mutex::new(fleet),
            changes,
            pin_news,
            diagnostics,
        }
    }

    /// `None` if the request was cancelled. Run it to its end, so that its outcome is recorded.
    pub async fn serve(&self, request: Request) -> Option<Reply> {
        let reply = self.dispatch(request).await?;
        let (Ok(members) | Err(members)) = &reply;
        if members.size() <= MAX_REDACTED_INLINE {
            return Some(redact::reply(self.gate.secrets(), reply));
        }
        let redacted = self.ask_gate(|gate| redact::reply(gate.secrets(), reply)).await;
        Some(redacted.unwrap_or_else(|failure| Ok(protocol::tool_error(&denial(&failure)))))
    }

    async fn dispatch(&self, request: Request) -> Option<Reply> {
        let Request { caller, action, mut exchange, turn } = request;
        // Boxed, so that a call which is held for long keeps no room for the other kinds.
        match action {
            Action::List { list: List::TOOLS, cursor } => {
                exchange.cancel.or(Box::pin(self.list_tools(&caller, cursor))).await
            }
            Action::List { list, cursor } => {
                exchange.cancel.or(Box::pin(self.list_items(&caller, list, cursor))).await
            }
            Action::Complete(item, asked) => {
                Box::pin(self.complete(caller, item, asked, &exchange)).await
            }
            Action::CallTool(call) => self.call_tool(caller, call, &mut exchange, turn).await,
            Action::GetPrompt(call) => {
                Box::pin(self.get_item(caller, Item::Prompt, call, &mut exchange)).await
            }
            Action::ReadResource(call) => {
                Box::pin(self.get_item(caller, Item::Resource, call, &mut exchange)).await
            }
        }
    }

    /// Records the refusal of a message that could not be read, and words it for the client.
    pub async fn refuse(&self, caller: Caller, tool: Option<String>, cause: String) -> String {
        let refusal = self.ask_gate(move |gate| gate.refuse(&caller, tool.as_deref(), &cause));
        denial(&refusal.await.unwrap_or_else(|failure| failure))
    }

    /// What to advertise.
    pub async fn features(&self) -> Vec<Feature> {
        let lineup = self.lineup().await;
        let carried = |feature: &Feature| {
            *feature == Feature::Tools || items::sources(&lineup, *feature).next().is_some()
        };
        Feature::ALL.into_iter().filter(carried).collect()
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.gate.policy()
    }

    pub fn changes(&self) -> broadcast::Receiver<Feature> {
        self.changes.subscribe()
    }

    /// The policy in force and its servers. An edit of the policy takes effect here.
    pub async fn lineup(&self) -> Arc<Lineup> {
        // Locked first, so that an older policy is never adopted after a newer one.
        let mut fleet = self.fleet.lock().await;
        if let Ok(policy) = self.ask_gate_here(true, Gate::policy).await {
            fleet.follow(policy);
        }
        fleet.lineup()
    }

    pub async fn close(&self) {
        tokio::join!(self.notifier.close(), async { self.fleet.lock().await.close().await });
    }

    /// Spares a question that `is_brief` the hop to another thread.
    async fn ask_gate_here<T: Send + 'static>(
        &self,
        is_brief: bool,
        question: impl FnOnce(&Gate) -> T + Send + 'static,
    ) -> Result<T, Decision> {
        match is_brief && self.pace.is_brisk() {
            true => Ok(self.pace.timed(|| question(&self.gate))),
            false => self.ask_gate(question).await,
        }
    }

    /// The gate reads the disk and takes locks, so it runs off the async thread.
    async fn ask_gate<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Gate) -> T + Send + 'static,
    ) -> Result<T, Decision> {
        let gate = Arc::clone(&self.gate);
        let answer = tokio::task::spawn_blocking(move || question(&gate)).await;
        answer.map_err(|_| Decision::deny(Code::Unavailable, "the gate failed on this call"))
    }
}

/// All that the agent is told of a refusal.
fn denial(decision: &Decision) -> String {
    let reason = &decision.reason;
    match decision.verdict {
        Verdict::Ask => format!("DENIED: {reason}. Nobody can be asked at this step."),
        _ => format!("DENIED: {reason}"),
    }
}
