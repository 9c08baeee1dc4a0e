//! Calls that wait for a person, and how their requests are shown.

mod card;
mod watcher;

use std::path::Path;

use leastwise::Policy;

pub use card::{card, json_line, requester};
pub(crate) use watcher::{Place, Watcher};

/// A request's page, if the console's address is known. `own` is that of this process's console.
/// The link grants nothing.
pub fn link(policy: &Policy, own: Option<&str>, id: &str) -> Option<String> {
    let console = policy.approvals().url.as_ref().map(url::Url::as_str).or(own)?;
    Some(format!("{}/requests/{id}", console.trim_end_matches('/')))
}

/// What the state folder's owner types to approve a request.
pub fn approve_command(gate: &leastwise::Gate, id: &str) -> String {
    let option = |name: &str, path: &Path| {
        format!(" --{name} {}", shlex::try_quote(&path.to_string_lossy()).unwrap_or_default())
    };
    let (state, policy) = (gate.state_dir(), gate.policy_unrecorded());
    let mut command = format!("leastwise approve {id}");
    if leastwise::places::default_state().as_deref() != Some(state) {
        command += &option("state", state);
    }
    if let Some(own) = policy.parts().first().filter(|_| policy.database().is_some()) {
        command += &option("policy", &own.path);
    }
    command
}
