//! Settings that no mount kept the program from making, and so are looked at after it has ended.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use leastwise_core::sandbox::{Bounds, is_plain_git_config, plain_git_config};
use leastwise_core::text::quote;
use leastwise_core::{Disk, RealDisk};

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Names that did not exist when the program started.
pub struct Unguarded {
    /// Git's, which can have no placeholder.
    git: Vec<PathBuf>,
    /// Those with a placeholder, which something outside may remove.
    vacant: Vec<PathBuf>,
    /// The folders on the way to them, parents first.
    folders: BTreeSet<PathBuf>,
}

impl Unguarded {
    pub fn new(bounds: &Bounds) -> Self {
        let vacant: Vec<_> =
            bounds.reserved.iter().filter(|name| is_vacant(name)).cloned().collect();
        let above: BTreeSet<_> = vacant.iter().flat_map(|name| name.ancestors().skip(1)).collect();
        let folders =
            above.into_iter().filter(|name| !is_not_folder(name)).map(Into::into).collect();
        Self { git: bounds.unguarded.clone(), vacant, folders }
    }

    /// Renames each that could now make git start a program and, if a placeholder was lost,
    /// whatever has taken the place of one. Says what it did.
    pub fn set_aside(self, was_exposed: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if was_exposed {
            let redirected = self.folders.iter().filter(|name| is_not_folder(name));
            for name in redirected.chain(self.vacant.iter().filter(|name| !is_vacant(name))) {
                notes.push(rename(name, "is protected and appeared while a program could make it"));
            }
        }
        for name in &self.git {
            // A link or a file in place of the repository would bring in settings from elsewhere.
            if let Some(git) = name.parent().filter(|git| is_not_folder(git)) {
                notes.push(rename(git, "controls what git runs"));
            } else if !is_harmless(name) {
                let plain = config(name).map(|text| plain_git_config(&text));
                let mut note = rename(name, "controls what git runs");
                if let Some(plain) = plain.filter(|plain| !plain.is_empty())
                    && File::create_new(name)
                        .and_then(|mut new| new.write_all(plain.as_bytes()))
                        .is_ok()
                {
                    note += "; the settings that `git init` and `git clone` write were kept";
                }
                notes.push(note);
            }
        }
        notes
    }
}

fn rename(name: &Path, why: &str) -> String {
    let mut names = (1u64..).map(|number| name.with_added_extension(format!("refused-{number}")));
    let aside = names.find(|aside| aside.symlink_metadata().is_err()).unwrap_or_default();
    let shown = quote(&name.to_string_lossy());
    match fs::rename(name, &aside) {
        Ok(()) => {
            format!("{shown} {why}, so it was renamed to {}", quote(&aside.to_string_lossy()))
        }
        Err(error) => format!("{shown} {why} and may be new; check it ({error})"),
    }
}

fn is_not_folder(name: &Path) -> bool {
    name.symlink_metadata().is_ok_and(|found| !found.is_dir())
}

/// Missing, or an empty folder.
fn is_vacant(name: &Path) -> bool {
    !is_not_folder(name) && !fs::read_dir(name).is_ok_and(|mut names| names.next().is_some())
}

/// The text, if this is a repository's settings file.
fn config(name: &Path) -> Option<String> {
    name.symlink_metadata().ok().filter(|found| found.is_file() && name.ends_with("config"))?;
    Some(String::from_utf8_lossy(&RealDisk.read(name, MAX_CONFIG_BYTES).ok()?).into_owned())
}

/// Missing, or as `git init` leaves it.
fn is_harmless(name: &Path) -> bool {
    let is_sample = |hook: &Path| hook.extension().is_some_and(|extension| extension == "sample");
    match name.symlink_metadata() {
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        Ok(found) if found.is_dir() && name.ends_with("hooks") => RealDisk
            .list(name)
            .is_ok_and(|hooks| hooks.iter().all(|(hook, _)| is_sample(hook.as_ref()))),
        Ok(_) => config(name).is_some_and(|text| is_plain_git_config(&text)),
    }
}
