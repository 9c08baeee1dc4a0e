#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod narrowing;
mod properties;
mod sandbox;
mod servers;
mod sql;
