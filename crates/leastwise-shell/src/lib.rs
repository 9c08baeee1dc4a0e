//! Works out what a bash command would do. It knows no policy and runs nothing.

mod disk;
mod effect;
mod patch;
mod resolve;
mod run_pattern;
mod walk;

use std::path::Path;

pub use disk::{Disk, Entry, Kind, RealDisk};
pub use effect::{Access, Action, Change, Effect, Invocation, Tree};
pub use patch::{PatchedFile, patched_files, strip_components};
pub use resolve::{ResolveError, Resolved, collapse, resolve};
pub use run_pattern::{Breadth, RunPattern};
pub use walk::{Filter, Visit, WalkError, walk};

/// Where a command would run.
pub struct Context<'a> {
    /// Absolute, with no link in it.
    pub cwd: &'a Path,
    pub home: Option<&'a Path>,
    pub disk: &'a dyn Disk,
    pub programs: &'a Programs,
}

/// The shipped program descriptions, and the user's own.
#[derive(Debug, Default)]
pub struct Programs {}

/// Everything that `command` could do, in the order written.
pub fn analyse(command: &str, _context: &Context) -> Vec<Effect> {
    let reason = "shell commands cannot be analysed".to_owned();
    vec![Effect { action: Action::Undetermined(reason), span: 0..command.len() }]
}
