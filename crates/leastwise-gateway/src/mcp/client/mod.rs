//! The edge that faces clients, in both protocol eras.

mod conversation;
mod decode;
mod encode;
mod flight;
mod http;
mod stdio;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use http::{Endpoint, routes};
pub use stdio::serve_stdio;

/// A name for something that the gateway holds for a client.
fn unguessable() -> Result<String, String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| format!("no random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
