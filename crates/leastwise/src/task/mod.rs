//! The front door for a program that runs its own tools.

mod calling;
pub mod stage;

use std::collections::HashMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use leastwise_core::flow::Conversation;
use leastwise_core::json::Json;
use leastwise_core::text::quote;
use leastwise_core::{Call, Caller, Decision, MAX_CALL_BYTES};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

pub use calling::CallError;

use crate::{Answer, Found, Gate, Permit, Request};

type Finder = Arc<dyn Fn(&str) -> Found + Send + Sync>;
type Asker = Arc<dyn Fn(&Request) -> Result<Option<Answer>, String> + Send + Sync>;

/// One piece of an agent's work for one person. Nothing in it may come from the model.
///
/// A clone is the same task, with the same memory: make each new one with [`Gate::task`].
#[derive(Clone)]
#[must_use]
pub struct Task {
    gate: Arc<Gate>,
    caller: Caller,
    cwd: Option<PathBuf>,
    wait: Duration,
    finders: HashMap<String, Finder>,
    asker: Option<Asker>,
}

/// The value of one of the policy's `[secrets]`. It is wiped when dropped, and `Debug` hides it.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    /// The value itself, to send to the service that it is for.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl Gate {
    /// A task with no user, scope or profile yet.
    pub fn task(self: &Arc<Self>) -> Task {
        Task {
            gate: Arc::clone(self),
            caller: Caller { conversation: Conversation::own(None), ..Caller::default() },
            cwd: None,
            wait: Duration::ZERO,
            finders: HashMap::new(),
            asker: None,
        }
    }
}

impl Task {
    /// Whom the agent acts for.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.caller.principal.user = Some(user.into());
        self
    }

    /// The user's organisation.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.caller.principal.tenant = Some(tenant.into());
        self
    }

    /// The agent's own name.
    pub fn agent(mut self, agent: impl Into<String>) -> Self {
        self.caller.principal.agent = Some(agent.into());
        self
    }

    /// What the user has delegated.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.caller.principal.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// When the delegation ends.
    pub fn valid_until(mut self, end: std::time::SystemTime) -> Self {
        let beyond = if end > std::time::UNIX_EPOCH { Timestamp::MAX } else { Timestamp::MIN };
        self.caller.principal.valid_until = Some(end.try_into().unwrap_or(beyond));
        self
    }

    /// One of the policy's `[profiles]`.
    pub fn profile(mut self, profile: impl Into<String>) -> Self {
        self.caller.profile = Some(profile.into());
        self
    }

    /// The base for relative paths; the policy's root by default.
    pub fn cwd(mut self, cwd: impl Into<PathBuf>) -> Self {
        self.cwd = Some(cwd.into());
        self
    }

    /// What the user asked for, in their own words. Data flow lets the targets that it names pass.
    /// Give each later message too: the task and all its clones share one memory.
    pub fn prompt(mut self, prompt: impl Into<String>) -> Self {
        self.caller.conversation = self.caller.conversation.continued(&prompt.into());
        self
    }

    /// How long a call waits for an answer in the queue before it is [`CallError::Pending`].
    /// By default it does not wait.
    pub fn wait(mut self, at_most: Duration) -> Self {
        self.wait = at_most;
        self
    }

    /// Says how to fetch a record of this kind by its id, where the policy gives it a `lookup`.
    /// `None` is a missing record. An error or a panic denies the call.
    pub fn records<T: Serialize, E: Display>(
        mut self,
        kind: impl Into<String>,
        find: impl Fn(&str) -> Result<Option<T>, E> + Send + Sync + 'static,
    ) -> Self {
        let finder = move |id: &str| match caught(|| find(id)).and_then(|found| json(&found)) {
            Ok(Json::Null) => Found::Missing,
            Ok(record) => Found::Record(record),
            Err(cause) => Found::Failed(cause),
        };
        self.finders.insert(kind.into(), Arc::new(finder));
        self
    }

    /// Says how to ask the user. `None` leaves the request in the queue, and an error or a panic
    /// denies the call. A request that names an `approver` never comes here.
    pub fn on_ask<E: Display>(
        mut self,
        ask: impl Fn(&Request) -> Result<Option<Answer>, E> + Send + Sync + 'static,
    ) -> Self {
        self.asker = Some(Arc::new(move |request| caught(|| ask(request))));
        self
    }

    /// Whether to show this tool to the model: false if the profile or the scopes rule it out.
    pub fn offers(&self, tool: &str) -> bool {
        self.gate.policy_unrecorded().offer(&self.caller, None, tool).is_some()
    }

    /// The decision that a call would get. Runs, charges and records nothing.
    pub fn check(&self, tool: &str, args: impl Serialize) -> Decision {
        let checked = self.check_finding(tool, arguments(&args), |record| Some(self.find(record)));
        checked.unwrap_or_else(|_| stage::malformed("a record could not be looked up"))
    }

    /// One of the policy's `env` or `file` secrets, for the tool that holds `permit`. It is
    /// redacted from every result.
    pub fn secret(&self, permit: &Permit, name: &str) -> Result<Secret, String> {
        let secret = permit.policy().secrets().iter().find(|secret| secret.name == name);
        (secret.ok_or_else(|| "the policy does not declare it".into()))
            .and_then(|secret| self.gate.secrets().read_at_hand(secret))
            .map(Secret)
            .map_err(|cause| format!("the secret {} cannot be used: {cause}", quote(name)))
    }

    fn find(&self, record: &leastwise_core::RecordRef) -> Found {
        match self.finders.get(&record.kind) {
            Some(find) => find(record.key()),
            None => {
                let cause = format!("the task has no way to fetch a {}", quote(&record.kind));
                self.gate.report(&cause);
                Found::Failed(cause)
            }
        }
    }

    /// The error says why the arguments cannot be read.
    fn to_call(&self, tool: &str, args: Result<Json, String>) -> Result<Call, String> {
        let args = match args
            .map_err(|cause| format!("the arguments cannot be read as JSON: {cause}"))?
        {
            Json::Object(args) => args,
            Json::Null => Default::default(),
            other => return Err(format!("the arguments must be an object, not {}", other.kind())),
        };
        let (caller, cwd) = (self.caller.clone(), self.cwd.clone());
        Ok(Call { tool: tool.into(), args, caller, cwd, ..Call::default() })
    }
}

fn arguments(args: &impl Serialize) -> Result<Json, String> {
    let text = serde_json::to_vec(args).map_err(|error| error.to_string())?;
    if text.len() > MAX_CALL_BYTES {
        return Err(format!("they are larger than {} MiB", MAX_CALL_BYTES >> 20));
    }
    Json::parse(text).map_err(|error| error.to_string())
}

fn json(value: &impl Serialize) -> Result<Json, String> {
    let text = serde_json::to_vec(value).map_err(|error| error.to_string())?;
    Json::parse(text).map_err(|error| error.to_string())
}

/// Runs an embedder's callback.
fn caught<T, E: Display>(callback: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(callback));
    done.map_err(|_| "the callback panicked")?.map_err(|error| error.to_string())
}
