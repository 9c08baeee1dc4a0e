//! Each bound, tried by a real interpreter inside a real sandbox.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod files;
mod lesser;
mod lifetime;
mod placeholders;
mod processes;
mod scene;
mod sockets;
