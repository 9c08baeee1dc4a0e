//! Calls that wait for a person, and how their requests are shown.

mod card;
mod watcher;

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
    let state = gate.state_dir();
    if leastwise::places::default_state().as_deref() == Some(state) {
        return format!("leastwise approve {id}");
    }
    let state = state.to_string_lossy();
    format!("leastwise approve {id} --state {}", shlex::try_quote(&state).unwrap_or_default())
}
