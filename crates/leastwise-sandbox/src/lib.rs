//! Runs a program so that the kernel holds it to a [`Spec`]. It knows no policy.

#![allow(unsafe_code, reason = "the one crate that makes raw system calls")]
#![deny(clippy::undocumented_unsafe_blocks)]

mod bare;
mod child;
mod kernel;
#[cfg(target_os = "linux")]
mod linux;
mod spec;

use std::io;
use std::os::fd::OwnedFd;

pub use child::{Child, Ending, Handle, Output};
pub use kernel::{Kernel, Layer, Missing};
pub use spec::Spec;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The machine lacks a layer, and the spec does not accept that.
    #[error("{0}")]
    Unsupported(Missing),
    #[error("cannot {action}: {source}")]
    Setup { action: String, source: io::Error },
    /// The sandbox stood, but the program did not start in it.
    #[error("cannot start {program:?}: {source}")]
    Start { program: String, source: io::Error },
}

impl Error {
    fn setup<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        |source| Self::Setup { action: action.into(), source: source.into() }
    }
}

/// Starts the program with these three as its standard input, output and error.
pub fn spawn(spec: &Spec, stdio: [OwnedFd; 3]) -> Result<Child, Error> {
    Kernel::current().spawn(spec, stdio)
}
