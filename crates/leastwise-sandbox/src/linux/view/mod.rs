//! The files that a program will see, as a list of steps that turn an empty root into them.

mod areas;
mod limits;
mod paths;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use self::areas::{Area, Areas};
use self::limits::Limits;
use self::paths::{ancestors, parent};
use super::mounts::{BLANK, SEALED};
use super::placeholder::Placeholder;
use super::{baseline, c_string};
use crate::Spec;

/// The kernel allows 100,000 mounts, and each adds to the start.
const MAX_STEPS: usize = 50_000;

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

pub struct View {
    pub steps: Vec<Step>,
    /// For Landlock to allow, once the steps are taken.
    pub writable: Vec<CString>,
    pub placeholders: Vec<Placeholder>,
    /// The reserved names that the program could create if they went.
    pub reserved: Vec<CString>,
    /// Those of them that are placeholders.
    pub vacant: Vec<CString>,
    pub home: PathBuf,
    pub temporary: &'static Path,
}

pub struct Step {
    pub action: Action,
    pub path: CString,
}

#[derive(Eq, PartialEq)]
pub enum Action {
    Folder(u32),
    File(String),
    Link(CString),
    /// Shows the host's file or folder of the same name.
    Read,
    Write,
    /// The same in one call, for a path that needs no guarding against links.
    System,
    /// Makes everything so far read-only.
    Freeze,
    /// Keeps a folder of the new root writable.
    Private,
    Proc,
    Terminals,
    /// Makes a name a mount point, which cannot be renamed or removed.
    Pin,
    Hide,
    /// Hides a file, and leaves it looking like a plain one.
    Blank,
    Protect,
}

impl View {
    pub fn plan(spec: &Spec) -> io::Result<Self> {
        let mut limits = Limits::new(spec);
        let mut areas = Areas::new(spec, &mut limits);
        // In the order of their release: one of the first kind may stand inside one of the second.
        let mut placeholders = limits.reserve(spec, &areas)?;
        placeholders.append(&mut areas.placeholders);

        let skeleton = skeleton(spec, &areas)?.into_iter();
        let mut steps: Vec<_> = skeleton.map(|(path, action)| (path.into(), action)).collect();
        let system = areas.iter().filter(|(_, area)| *area == Area::System).map(|(path, _)| path);
        let devices = baseline::DEVICES.map(Path::new);
        steps.extend(system.chain(devices).map(|path| (path.into(), Action::System)));
        steps.push(("/".into(), Action::Freeze));
        steps.extend([("/dev/pts".into(), Action::Terminals), ("/proc".into(), Action::Proc)]);
        steps.extend(baseline::HOST_PROC_FILES.map(|file| (file.into(), Action::Hide)));
        steps.extend(grants(&areas, &limits.pins(&areas)));
        steps.extend(limits.read_only(&areas).map(|path| (path.into(), Action::Protect)));
        let looked_at: BTreeSet<_> = spec.looked_at.iter().map(PathBuf::as_path).collect();
        let cover = |path| if looked_at.contains(path) { Action::Blank } else { Action::Hide };
        steps.extend(limits.hidden(&areas).map(|path| (path.into(), cover(path))));
        if steps.len() > MAX_STEPS {
            return Err(io::Error::other(format!("it needs more than {MAX_STEPS} mounts")));
        }

        let step = |(path, action): (PathBuf, _)| Ok(Step { action, path: c_string(path)? });
        let writable = areas
            .iter()
            .filter(|(_, area)| matches!(area, Area::Private | Area::Write))
            .map(|(path, _)| path);
        let among = |names: &BTreeSet<PathBuf>| {
            let covered = limits.read_only(&areas).chain(limits.hidden(&areas));
            let named = covered.filter(|path| names.contains(*path) && areas.can_replace(path));
            named.map(c_string).collect::<io::Result<_>>()
        };
        let shared_tmp_is_read_only = areas.kind(Path::new("/tmp")) == Some(Area::Read);
        let temporary = Path::new(if shared_tmp_is_read_only { "/dev/shm" } else { "/tmp" });
        Ok(Self {
            steps: steps.into_iter().map(step).collect::<io::Result<_>>()?,
            writable: writable
                .chain([Path::new("/dev")])
                .map(c_string)
                .collect::<Result<_, _>>()?,
            reserved: among(&limits.reserved)?,
            vacant: among(&limits.vacant)?,
            placeholders,
            home: spec.home.clone().unwrap_or(temporary.into()),
            temporary,
        })
    }

    /// Completes "cannot ...".
    pub fn describe(&self, step: usize) -> String {
        let Some(Step { action, path }) = self.steps.get(step) else { return "mount".into() };
        let verb = match action {
            Action::Pin | Action::Protect => "protect",
            Action::Hide | Action::Blank => "hide",
            _ => "provide",
        };
        format!("{verb} {:?} in the sandbox", path.to_string_lossy())
    }
}

/// What the new root itself holds: something for each mount to sit on, and the links to them.
fn skeleton(spec: &Spec, areas: &Areas) -> io::Result<BTreeMap<OsString, Action>> {
    // A write beside a granted folder should fail rather than vanish. Tools need that in a home.
    let folder = |path: &Path| match areas.kind(path) {
        Some(Area::Private) if path.starts_with(&areas.home) && spec.home.is_some() => 0o755,
        Some(Area::Private) if areas.iter().any(|(area, _)| area == path) => 0o1777,
        _ => 0o555,
    };
    let empty = || Action::File(String::new());
    let mut wanted = vec![
        (OsStr::from_bytes(SEALED.to_bytes()).into(), Action::Folder(0)),
        ("/etc/hosts".into(), Action::File(baseline::hosts_file())),
    ];
    wanted.extend(baseline::DEVICES.map(|device| (PathBuf::from(device), empty())));
    if !spec.looked_at.is_empty() {
        wanted.push((OsStr::from_bytes(BLANK.to_bytes()).into(), empty()));
    }
    for (link, target) in DEVICE_LINKS {
        wanted.push((link.into(), Action::Link(c_string(target)?)));
    }
    for (link, target) in &areas.links {
        wanted.push((link.clone(), Action::Link(c_string(target)?)));
    }
    for (path, _) in areas.iter() {
        let stand = if areas.files.contains(path) { empty() } else { Action::Folder(folder(path)) };
        wanted.push((path.into(), stand));
    }
    for path in [Path::new("/dev/pts"), Path::new("/proc"), &areas.cwd] {
        wanted.push((path.into(), Action::Folder(folder(path))));
    }
    for (name, content) in &spec.home_files {
        wanted.push((areas.home.join(name).components().collect(), Action::File(content.clone())));
    }

    let mut skeleton = BTreeMap::new();
    for (path, action) in wanted {
        if parent(&path).is_none_or(|parent| areas.shows_host(parent)) {
            continue;
        }
        for parent in ancestors(&path).skip(1).filter(|parent| *parent != "/") {
            if !skeleton.contains_key(parent) {
                skeleton.insert(parent.to_owned(), Action::Folder(folder(parent.as_ref())));
            }
        }
        skeleton.entry(path.into()).or_insert(action);
    }
    Ok(skeleton)
}

/// A name cannot be moved while it is a mount point anywhere in the namespace. So pins go on a
/// first copy of their area, under a second, and moving files past them crosses no mount.
fn grants(areas: &Areas, pins: &BTreeSet<&Path>) -> Vec<(PathBuf, Action)> {
    let mut steps = Vec::new();
    for (path, area) in areas.iter() {
        let mut inside = pins.iter().rev().filter(|pin| pin.starts_with(path)).peekable();
        if area == Area::Write && inside.peek().is_some() {
            steps.push((path.into(), Action::Write));
            steps.extend(inside.map(|pin| (pin.into(), Action::Pin)));
        }
        let action = match area {
            Area::System => continue,
            Area::Read => Action::Read,
            Area::Write => Action::Write,
            Area::Private => Action::Private,
        };
        steps.push((path.into(), action));
    }
    steps
}
