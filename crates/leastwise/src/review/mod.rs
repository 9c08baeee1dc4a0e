//! Work on a policy that runs no call and records nothing: `test`, `replay` and `learn`.

pub mod cases;
mod coverage;
mod disk;
mod history;
mod junit;
mod kept;
pub mod learn;
mod past;
mod policies;
mod rejudge;
pub mod replay;

pub use history::{Excerpt, Reading, Selection, Unreadable};
pub use policies::PolicyText;
