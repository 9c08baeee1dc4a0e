//! The least-privilege gate between an AI agent and its tools.

#[doc(hidden)]
pub mod audit;
