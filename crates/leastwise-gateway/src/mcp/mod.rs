//! The MCP relay, on raw JSON-RPC.
//!
//! `client` turns what a client of either era sends into a neutral `Request`, `relay` puts that
//! before the gate, and `upstream` carries what was permitted to a server of either era. What goes
//! to a server is rebuilt from strictly parsed JSON; what comes back stays as the server's text.

mod audience;
mod client;
mod diagnostics;
mod lines;
mod protocol;
mod raw;
mod redact;
mod relay;
mod request;
mod salvage;
mod schema;
mod survey;
mod upstream;

pub use client::serve_stdio;
pub(crate) use client::{Endpoint, answer, is_endpoint};
pub use survey::survey;
