//! What this machine can enforce, and the choice to run or refuse.

use std::fmt;
use std::os::fd::OwnedFd;

#[cfg(target_os = "linux")]
use crate::linux as platform;
use crate::{Child, Error, Spec, bare};

/// Before this version, Landlock forbids every move from one folder to another.
const OLDEST_LANDLOCK: u32 = 2;
const LANDLOCK_WITH_UNIX_SOCKETS: u32 = 9;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Layer {
    Namespaces,
    Landlock,
    Seccomp,
}

impl Layer {
    pub const ALL: [Self; 3] = [Self::Namespaces, Self::Landlock, Self::Seccomp];

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::Seccomp => "seccomp",
        }
    }
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Missing {
    pub layer: Layer,
    pub cause: String,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "this machine cannot enforce {}: {}", self.layer.name(), self.cause)
    }
}

/// Each layer, or why it is not there. Lowering a field makes the sandbox act as on such a kernel.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub namespaces: Result<(), String>,
    /// The version of its interface.
    pub landlock: Result<u32, String>,
    pub seccomp: Result<(), String>,
}

impl Kernel {
    /// Asks the kernel. Namespaces can only be tried, so they are presumed until a start fails.
    pub fn current() -> Self {
        platform::kernel()
    }

    /// Like [`Self::current`], but builds a real sandbox to learn about namespaces.
    pub fn probe() -> Self {
        let mut kernel = Self::current();
        if kernel.namespaces.is_ok() {
            kernel.namespaces = kernel.try_namespaces();
        }
        kernel
    }

    pub fn missing(&self) -> Vec<Missing> {
        let landlock = match &self.landlock {
            Ok(version) if *version < OLDEST_LANDLOCK => {
                Some(format!("it has version {version}, and Linux 5.19 or later is needed"))
            }
            other => other.clone().err(),
        };
        let causes = [self.namespaces.clone().err(), landlock, self.seccomp.clone().err()];
        let lacking = |(layer, cause): (_, Option<_>)| Some(Missing { layer, cause: cause? });
        Layer::ALL.into_iter().zip(causes).filter_map(lacking).collect()
    }

    /// Whether a program can use Unix sockets of its own while the host's stay out of reach.
    /// Otherwise seccomp refuses it all of them.
    pub fn confines_unix_sockets(&self) -> bool {
        self.usable_landlock().is_some_and(|version| version >= LANDLOCK_WITH_UNIX_SOCKETS)
    }

    pub fn spawn(&self, spec: &Spec, stdio: [OwnedFd; 3]) -> Result<Child, Error> {
        let missing = self.missing();
        if let Some(gap) = missing.iter().find(|gap| !spec.accept_missing.contains(&gap.layer)) {
            return Err(Error::Unsupported(gap.clone()));
        }
        let started = match self.namespaces {
            Ok(()) => platform::spawn(self, spec, &stdio),
            Err(_) => bare::spawn(self, spec, &stdio),
        };
        match started {
            Ok(child) => Ok(child.lacking(missing)),
            Err(Error::Unsupported(gap)) if self.namespaces.is_ok() => {
                Self { namespaces: Err(gap.cause), ..self.clone() }.spawn(spec, stdio)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn usable_landlock(&self) -> Option<u32> {
        self.landlock.clone().ok().filter(|version| *version >= OLDEST_LANDLOCK)
    }

    fn try_namespaces(&self) -> Result<(), String> {
        let argv = ["/bin/sh", "-c", ":"].map(Into::into).into();
        let spec = Spec { argv, cwd: "/".into(), proxy: true, ..Spec::default() };
        let null =
            || std::fs::File::open("/dev/null").map(OwnedFd::from).map_err(|e| e.to_string());
        match platform::spawn(self, &spec, &[null()?, null()?, null()?]) {
            Ok(_) | Err(Error::Start { .. }) => Ok(()),
            Err(Error::Unsupported(gap)) => Err(gap.cause),
            Err(error) => Err(error.to_string()),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;

    fn cause() -> String {
        format!("it runs {}, and the sandbox needs Linux", std::env::consts::OS)
    }

    pub fn kernel() -> Kernel {
        Kernel { namespaces: Err(cause()), landlock: Err(cause()), seccomp: Err(cause()) }
    }

    pub fn spawn(_: &Kernel, _: &Spec, _: &[OwnedFd; 3]) -> Result<Child, Error> {
        Err(Error::Unsupported(Missing { layer: Layer::Namespaces, cause: cause() }))
    }
}
