//! The edge that faces clients, in both protocol eras.

mod conversation;
mod decode;
mod encode;
mod stdio;

pub use stdio::serve_stdio;
