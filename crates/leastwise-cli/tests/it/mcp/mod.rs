//! `leastwise mcp`, between a scripted client and a scripted server.

mod api;
pub mod asking;
mod bad_input;
pub mod client;
pub mod fixture;
mod items;
mod lifetime;
mod over_http;
mod pins;
mod policy;
mod records;
mod relaying;
pub mod remote;
mod schemas;
mod secrets;
mod specification;
