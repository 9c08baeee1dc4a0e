//! A small real tree to analyse commands in.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use leastwise_shell::{Action, Context, Effect, Programs, RealDisk, analyse};
use tempfile::TempDir;

pub struct Scratch {
    _top: TempDir,
    pub work: PathBuf,
    pub home: PathBuf,
}

impl Scratch {
    /// A name may be followed by ` -> target`, for a link, or by `: text`.
    pub fn with(names: &[&str]) -> Self {
        let top = TempDir::new().unwrap();
        let real = top.path().canonicalize().unwrap();
        let scratch = Self { _top: top, work: real.join("work"), home: real.join("home") };
        fs::create_dir(&scratch.work).unwrap();
        fs::create_dir(&scratch.home).unwrap();
        for entry in names {
            let (name, target) = entry.split_once(" -> ").unzip();
            let (file, text) = entry.split_once(": ").unwrap_or((entry, ""));
            let path = scratch.work.join(name.unwrap_or(file));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match target {
                Some(target) => symlink(target, path).unwrap(),
                None => fs::write(path, text).unwrap(),
            }
        }
        scratch
    }

    pub fn effects_with(&self, command: &str, programs: &Programs) -> Vec<Effect> {
        let context =
            Context { cwd: &self.work, home: Some(&self.home), disk: &RealDisk, programs };
        analyse(command, &context)
    }

    pub fn effects(&self, command: &str) -> Vec<Effect> {
        self.effects_with(command, &Programs::default())
    }

    pub fn doubt(&self, command: &str) -> Option<String> {
        self.effects(command).into_iter().find_map(|effect| match effect.action {
            Action::Undetermined(reason) => Some(reason),
            _ => None,
        })
    }
}
