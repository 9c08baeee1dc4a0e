//! Works out what a bash command would do. It knows no policy and runs nothing.

mod argument;
mod disk;
mod effect;
mod eval;
mod expand;
mod invocation;
mod limits;
mod patch;
mod pattern;
mod programs;
mod readers;
mod resolve;
mod run_pattern;
mod syntax;
mod walk;

use std::path::Path;

pub use disk::{Disk, Entry, Kind, RealDisk};
pub use effect::{Access, Action, Change, Effect, Tree};
pub use invocation::Invocation;
pub use patch::{PatchedFile, patched_files, strip_components};
pub use programs::Programs;
pub use resolve::{ResolveError, Resolved, collapse, resolve};
pub use run_pattern::{Breadth, RunPattern};
pub use walk::{Filter, Spared, Visit, WalkError, walk};

/// Where a command would run.
pub struct Context<'a> {
    /// Absolute, with no link in it.
    pub cwd: &'a Path,
    pub home: Option<&'a Path>,
    pub disk: &'a dyn Disk,
    pub programs: &'a Programs,
}

/// Everything that `command` could do, in the order written.
pub fn analyse(command: &str, context: &Context) -> Vec<Effect> {
    eval::Evaluator::new(context).analyse(command)
}
