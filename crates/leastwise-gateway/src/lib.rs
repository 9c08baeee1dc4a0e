//! The MCP relay and the built-in tools. Nothing here decides: it asks the gate.

mod api;
pub mod builtin;
pub mod console;
mod credentials;
pub mod held;
pub mod http;
pub mod mcp;
pub mod notify;
mod outbound;
pub mod sandbox;

pub use credentials::Credentials;
