//! The MCP relay and the built-in tools. Nothing here decides: it asks the gate.

pub mod builtin;
pub mod http;
pub mod mcp;
