//! The policy and its decisions. No network, clock or store; the disk only through [`Disk`].

pub mod json;
pub mod sql;
pub mod text;

pub use leastwise_shell::{Disk, RealDisk};
