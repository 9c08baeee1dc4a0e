//! The edge that faces clients, in both protocol eras.

mod conversation;
mod courier;
mod decode;
mod encode;
mod flight;
mod http;
mod legacy;
mod parked;
mod stdio;
mod watches;

use super::upstream::lock;
pub(crate) use http::{Endpoint, answer, is_endpoint};
pub use stdio::serve_stdio;

/// A name for something that the gateway holds for a client.
pub(super) fn unguessable() -> Result<String, String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| format!("no random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}
