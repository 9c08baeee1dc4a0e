#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod audit;
#[cfg(all(feature = "cedar", feature = "rego"))]
mod engines;
mod flow;
mod gate;
mod redaction;
mod store;
mod task;
mod threats;
