//! The least-privilege gate between an AI agent and its tools.
//!
//! Each call of a [`Task`] is judged against the policy and recorded, and only then is there a
//! [`Permit`] to run it with.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let gate = leastwise::Gate::load("leastwise.toml")?;
//! let task = gate.task().user("ana").prompt("Summarise my notes");
//! let text = task.call("read_note", serde_json::json!({"path": "notes/monday.md"}), |permit| {
//!     std::fs::read_to_string(permit.arg::<String>("path")?)
//! })?;
//! # Ok(()) }
//! ```
//!
//! What this documentation shows is the public API. Hidden items serve the `leastwise` command and
//! the Python package, and may change in any release.

#[doc(hidden)]
pub mod approvals;
#[doc(hidden)]
pub mod audit;
#[doc(hidden)]
pub mod engines;
mod events;
mod gate;
#[cfg(feature = "identity")]
#[doc(hidden)]
pub mod identity;
mod judge;
mod mask;
mod owners;
mod permit;
#[doc(hidden)]
pub mod pins;
#[doc(hidden)]
pub mod places;
#[doc(hidden)]
pub mod review;
#[doc(hidden)]
pub mod secrets;
mod source;
mod store;
mod task;
#[doc(hidden)]
pub mod trust;

#[doc(inline)]
pub use approvals::{Answer, Request};
#[doc(hidden)]
pub use approvals::{Answerer, ApprovalError, Approvals, Status};
#[doc(hidden)]
pub use gate::{Found, Outcome, Paused, Step};
pub use gate::{Gate, Held, Options};
#[cfg(feature = "identity")]
#[doc(hidden)]
pub use identity::Revocation;
pub use leastwise_core::json::{Json, Number, Object};
#[doc(hidden)]
pub use leastwise_core::{Builtin, Call, Caller, Policy, Runner};
pub use leastwise_core::{Code, Decision, Effect, Principal, Verb, Verdict};
#[doc(hidden)]
pub use mask::mask_credentials;
pub use permit::Permit;
pub use source::OpenError;
#[doc(hidden)]
pub use store::StoreError;
#[doc(hidden)]
pub use task::stage;
pub use task::{CallError, Secret, Task};
