//! A tool, prompt or resource as its server lists it.

use crate::mcp::raw::Members;

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub definition: Members,
}
