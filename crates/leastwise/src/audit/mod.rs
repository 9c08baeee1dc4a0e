//! The audit log: one hash chain of JSON lines that many threads and processes append to.
//! `docs/audit.md` describes the format.

mod backward;
mod blame;
#[cfg(feature = "checkpoints")]
pub mod checkpoint;
mod commit;
mod copier;
mod copies;
pub(crate) mod folder;
mod kept;
pub(crate) mod label;
mod line;
mod marks;
mod reader;
mod record;
mod replica;
pub mod search;
mod tail;
mod verify;
mod writer;

pub use blame::{Fault, Problem};
pub use copier::{Copier, Round};
pub use copies::{Anchor, Copied, Copies, Scan, Spot};
pub(crate) use kept::kept_policy;
pub use marks::{Mark, Vouched, Witness};
pub use reader::{Line, Reader};
pub use record::{Filter, Record};
pub use replica::Replica;
pub use verify::{Recovered, Report, Unknown, verify, verify_against};
pub use writer::{Log, Settings};
