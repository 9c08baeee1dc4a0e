//! The tools that the gateway runs itself. Each acts on a permit's arguments and nothing else.

mod definition;
mod email;
mod fetch;
mod files;
mod folder;
mod shell;

use leastwise::{Decision, Gate, Permit};
use leastwise_core::json::Json;
use leastwise_core::policy::Builtin;

pub use definition::definition;

#[derive(Debug)]
pub enum Failure {
    /// The gate refused a later step, such as a redirect.
    Denied(Decision),
    Failed(String),
    /// A command ran and did not succeed. The text is its output, too much to log whole.
    Unsuccessful(String),
}

/// Dropping the future cancels. A file write that has begun still completes, whole.
pub async fn run(gate: &Gate, tool: Builtin, permit: &Permit) -> Result<String, Failure> {
    match tool {
        Builtin::ReadFile => files::read(permit).await,
        Builtin::WriteFile => files::write(permit).await,
        Builtin::RunShell => shell::run(gate, permit).await,
        Builtin::FetchUrl => fetch::run(gate, permit).await,
        Builtin::SendEmail => email::run(gate, permit).await,
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

/// The gate judges a list item by item, but these tools take one string.
fn optional_text<'a>(permit: &'a Permit, name: &str) -> Result<Option<&'a str>, Failure> {
    match permit.args().get(name) {
        None | Some(Json::Null) => Ok(None),
        Some(Json::String(text)) => Ok(Some(text)),
        Some(other) => Err(format!("'{name}' must be one string, not {}", other.kind()).into()),
    }
}

fn text<'a>(permit: &'a Permit, name: &str) -> Result<&'a str, Failure> {
    optional_text(permit, name)?.ok_or_else(|| format!("'{name}' is required").into())
}

/// Keeps the disk, and other slow work, from stalling the gateway's other calls.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())??)
}
