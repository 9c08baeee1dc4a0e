#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod bounds;
mod descriptions;
mod git;
mod judgements;
mod oracle;
mod patch;
mod run_patterns;
mod scratch;
mod sed;
mod walks;
