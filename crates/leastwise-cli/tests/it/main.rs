//! Tests of the built binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod approvals;
mod audit;
mod cases;
mod check;
mod demo;
mod engines;
mod hook;
mod init;
mod install;
mod lint;
mod manual;
mod mcp;
mod project;
mod repository;
mod review;
#[cfg(target_os = "linux")]
mod sandbox;
mod serve;
mod states;
mod threats;
mod web;
