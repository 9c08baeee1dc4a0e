//! Git settings that can have no placeholder, and so are looked at after the program has ended.

use std::fs;
use std::path::{Path, PathBuf};

use leastwise_core::sandbox::is_plain_git_config;
use leastwise_core::text::quote;
use leastwise_core::{Disk, RealDisk};

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Names that did not exist when the program started.
pub struct Unguarded(Vec<PathBuf>);

impl Unguarded {
    pub fn new(names: Vec<PathBuf>) -> Self {
        Self(names)
    }

    /// Renames each that could now make git start a program, and says so.
    pub fn set_aside(self) -> Vec<String> {
        let mut notes = Vec::new();
        for name in &self.0 {
            // A link or a file in place of the repository would bring in settings from elsewhere.
            let redirected = name
                .parent()
                .filter(|git| git.symlink_metadata().is_ok_and(|found| !found.is_dir()));
            let name = redirected.unwrap_or(name);
            if redirected.is_none() && is_harmless(name) {
                continue;
            }
            let mut free =
                (1..).map(|number| name.with_added_extension(format!("refused-{number}")));
            let Some(aside) = free.find(|aside| aside.symlink_metadata().is_err()) else {
                continue;
            };
            let shown = quote(&name.to_string_lossy());
            notes.push(match fs::rename(name, &aside) {
                Ok(()) => format!(
                    "{shown} controls what git runs, so it was renamed to {}",
                    quote(&aside.to_string_lossy())
                ),
                Err(error) => {
                    format!("{shown} controls what git runs and may be new; check it ({error})")
                }
            });
        }
        notes
    }
}

/// Missing, or as `git init` leaves it.
fn is_harmless(name: &Path) -> bool {
    let is_sample = |hook: &Path| hook.extension().is_some_and(|extension| extension == "sample");
    match name.symlink_metadata() {
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        Ok(found) if found.is_dir() && name.ends_with("hooks") => RealDisk
            .list(name)
            .is_ok_and(|hooks| hooks.iter().all(|(hook, _)| is_sample(hook.as_ref()))),
        Ok(found) if found.is_file() && name.ends_with("config") => RealDisk
            .read(name, MAX_CONFIG_BYTES)
            .is_ok_and(|bytes| is_plain_git_config(&String::from_utf8_lossy(&bytes))),
        Ok(_) => false,
    }
}
