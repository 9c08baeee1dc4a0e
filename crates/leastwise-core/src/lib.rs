//! The policy and its decisions. No network, clock or store; the disk only through [`Disk`].
//!
//! [`analyse`] works out and judges what a call would do. [`decide`] adds the facts that only a
//! caller can fetch, such as the time and who owns a record.

mod analyse;
pub mod budget;
mod call;
mod decide;
mod decision;
pub mod email;
pub mod engine;
pub mod flow;
mod git_config;
pub mod json;
mod ownership;
pub mod policy;
mod rules;
pub mod sandbox;
pub mod sql;
pub mod text;
pub mod threats;
mod web;

pub use analyse::{
    Item, Plan, Trace, analyse, analyse_traced, judge_address, judge_url, plan_item, plan_lookup,
    plan_start, trace_url,
};
pub use call::{Call, Caller, MAX_CALL_BYTES, Principal};
pub use decide::{Facts, Progress, decide};
pub use decision::{Code, Decision, Effect, Verb, Verdict};
pub use leastwise_shell::{Disk, Entry, Kind, RealDisk};
pub use ownership::{Owner, Ownership, RecordRef};
pub use policy::{Builtin, Policy, Runner};
