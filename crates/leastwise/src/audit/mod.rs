//! The audit log: one hash chain of JSON lines that many threads and processes append to.
//! `docs/audit.md` describes the format.

mod backward;
mod blame;
mod commit;
pub(crate) mod folder;
mod line;
mod reader;
mod record;
pub mod search;
mod tail;
mod verify;
mod writer;

pub use blame::{Fault, Problem};
pub use reader::{Line, Reader};
pub use record::{Filter, Record};
pub use verify::{Recovered, Report, Unknown, verify};
pub use writer::{Log, Settings};
