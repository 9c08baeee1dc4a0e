//! The folders that could be granted for one path.

use std::path::{Path, PathBuf};

use leastwise_core::{Principal, RealDisk};
use leastwise_shell::resolve;

use super::need::{Rung, UNWRITABLE, segment};
use crate::places;

/// How many of a folder's children must be needed: for a file's own folder, one above, and the root.
const OWN_FOLDER: usize = 2;
const HIGHER_FOLDER: usize = 3;
const ROOT: usize = 5;
const NEVER: usize = usize::MAX;

/// Where users' home folders are, and what holds the system's own credentials and devices.
const HOMES: [&str; 3] = ["/home", "/Users", "/var/home"];
const SYSTEM: [&str; 7] = ["/boot", "/dev", "/etc", "/private/etc", "/proc", "/root", "/sys"];

const CREDENTIALS: [&str; 19] = [
    ".aws",
    ".azure",
    ".docker",
    ".env",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".ssh",
    "credentials",
    "credentials.json",
    "gcloud",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "shadow",
];
const KEY_ENDINGS: [&str; 4] = [".key", ".p12", ".pem", ".pfx"];
const SAMPLE_ENDINGS: [&str; 3] = [".example", ".sample", ".template"];

pub(super) fn ladder(
    target: &str,
    root: &Path,
    principal: &Principal,
) -> Result<Vec<Rung>, &'static str> {
    let home = places::home().map(|home| home.canonicalize().unwrap_or(home));
    let scene = Scene { root, home: home.as_deref(), principal };
    let path = Path::new(target);
    if scene.is_too_wide(path) {
        return Err(
            "a rule covers all beneath a folder, and this one is a home folder or holds too much",
        );
    }
    if path
        .strip_prefix(root)
        .unwrap_or(path)
        .iter()
        .any(|name| is_credential(&name.to_string_lossy()))
    {
        return Err("it looks like a credential; grant it yourself if you mean to");
    }
    // A pattern follows links, so one that is a link today would grant its target.
    if !resolve(&RealDisk, path, true).is_ok_and(|found| found.real == path) {
        return Err("the path now goes through a link");
    }
    let exact = scene.spell(path).ok_or(UNWRITABLE)?;
    let mut ladder = Vec::new();
    for (child, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
        let Some(pattern) = scene.spell(folder).filter(|_| !scene.is_too_wide(folder)) else {
            break;
        };
        let quorum = match () {
            () if !scene.may_stand_for_children(folder) => NEVER,
            () if exact.matches('{').count() != pattern.matches('{').count() => NEVER,
            () if folder == root => ROOT,
            () if child == path => OWN_FOLDER,
            () => HIGHER_FOLDER,
        };
        let branch = child.file_name().unwrap_or_default().to_string_lossy();
        ladder.insert(0, Rung::general(pattern, quorum, &branch));
    }
    let exact = Rung::exact(exact);
    ladder.push(match holds_credential(path) {
        true => exact
            .warning("this folder holds what looks like a credential; see that `[deny]` covers it"),
        false => exact,
    });
    Ok(ladder)
}

struct Scene<'a> {
    root: &'a Path,
    home: Option<&'a Path>,
    principal: &'a Principal,
}

impl Scene<'_> {
    fn is_too_wide(&self, path: &Path) -> bool {
        let is_top = path.components().count() <= 2 && path != self.root && !path.is_file();
        is_top
            || path
                .parent()
                .is_none_or(|parent| HOMES.iter().any(|homes| parent == Path::new(homes)))
            || self.home.is_some_and(|home| home.starts_with(path))
            || (self.root.starts_with(path) && path != self.root)
    }

    /// Not where the system or other programs keep their settings and credentials.
    fn may_stand_for_children(&self, folder: &Path) -> bool {
        let in_home = self.home.and_then(|home| folder.strip_prefix(home).ok());
        let is_settings = in_home.is_some_and(|rest| {
            rest.iter().count() <= 2 && rest.as_os_str().as_encoded_bytes().starts_with(b".")
        });
        let is_system = in_home.is_none() && SYSTEM.iter().any(|system| folder.starts_with(system));
        let is_own = folder.starts_with(self.root) && !self.is_too_wide(self.root);
        (is_own || !(is_settings || is_system)) && !holds_credential(folder)
    }

    /// From the root where it can be, so that it holds for each project that a hook runs in.
    fn spell(&self, path: &Path) -> Option<String> {
        let own = path.strip_prefix(self.root).ok().filter(|_| !self.is_too_wide(self.root));
        let in_home = || Some(("~", path.strip_prefix(self.home?).ok()?));
        let (start, rest) = (own.map(|rest| (".", rest)).or_else(in_home))
            .or_else(|| Some(("", path.strip_prefix("/").ok()?)))?;
        let names = rest.iter().map(|name| segment(name.to_str()?, self.principal));
        let text = std::iter::once(Some(start)).chain(names).collect::<Option<Vec<_>>>()?.join("/");
        let bare = text.strip_prefix("./").filter(|rest| !rest.starts_with(['~', '$', '!']));
        Some(bare.unwrap_or(&text).into())
    }
}

fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    CREDENTIALS.contains(&&*name)
        || ends_in(&KEY_ENDINGS)
        || (name.starts_with(".env.") && !ends_in(&SAMPLE_ENDINGS))
}

fn holds_credential(folder: &Path) -> bool {
    let mut children = CREDENTIALS.iter().chain(&[".env.local"]).map(|name| folder.join(name));
    folder.is_dir() && children.any(|child: PathBuf| child.symlink_metadata().is_ok())
}
