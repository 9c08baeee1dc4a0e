//! The program to run, and what it gives up first. Nothing after `new` allocates.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, c_char};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::{env, io, ptr};

use rustix::io::Errno;
use rustix::process::{chdir, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::CapabilitySet;

use super::landlock::Ruleset;
use super::report::{Failure, Stage};
use super::seccomp::{Filter, Network};
use super::{c_string, checked, identity};
use crate::spec::Surroundings;
use crate::{Error, Kernel, Spec};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What a process gives up for good.
pub struct Confinement {
    pub ruleset: Option<Ruleset>,
    filter: Option<Filter>,
    capabilities: CapabilitySet,
}

impl Confinement {
    pub fn new(
        kernel: &Kernel,
        spec: &Spec,
        network: Network,
        stdio: &[OwnedFd; 3],
    ) -> Result<Self, Error> {
        let ruleset = kernel.usable_landlock().map(|version| {
            let ruleset = Ruleset::new(version, network)?;
            stdio.iter().try_for_each(|stream| ruleset.allow_stream(stream.as_fd()))?;
            Ok::<_, Errno>(ruleset)
        });
        let unix_sockets = kernel.confines_unix_sockets() || spec.unconfined_unix_sockets;
        let filter = kernel.seccomp.is_ok().then(|| Filter::new(network, unix_sockets));
        let filter = filter.transpose().map_err(io::Error::other);
        Ok(Self {
            ruleset: ruleset.transpose().map_err(Error::setup("create a Landlock ruleset"))?,
            filter: filter.map_err(Error::setup("build the seccomp filter"))?,
            capabilities: identity::needed_capabilities(spec),
        })
    }

    pub fn filter_calls(&self) -> Result<(), Errno> {
        self.filter.as_ref().map_or(Ok(()), Filter::enforce)
    }

    /// Gives up inherited descriptors, capabilities, and every file that is not granted.
    pub fn seal(&self) -> Result<(), Errno> {
        let flags = libc::CLOSE_RANGE_CLOEXEC;
        // SAFETY: the call only marks descriptors, so none that is in use becomes invalid.
        checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags) })?;
        identity::drop_capabilities(self.capabilities)?;
        self.ruleset.as_ref().map_or(Ok(()), Ruleset::enforce)
    }
}

pub struct Program {
    pub confinement: Confinement,
    pub proxy_port: Option<u16>,
    candidates: Vec<CString>,
    argv: Strings,
    env: Strings,
    cwd: CString,
    /// Copies numbered from 3 up, so that putting one in place cannot close another.
    stdio: [OwnedFd; 3],
}

/// A null-terminated array of C strings.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let owned = texts.into_iter().map(c_string).collect::<io::Result<Vec<_>>>()?;
        let pointers = owned.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _owned: owned })
    }
}

impl Program {
    pub fn new(
        spec: &Spec,
        around: &Surroundings,
        [input, output, error]: &[OwnedFd; 3],
        confinement: Confinement,
    ) -> io::Result<Self> {
        let name = spec.argv.first().ok_or(io::ErrorKind::InvalidInput)?;
        let path = spec.env.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), |path| &**path);
        let candidates = match name.as_encoded_bytes().contains(&b'/') {
            true => vec![name.into()],
            false => env::split_paths(path).map(|folder| folder.join(name)).collect(),
        };
        let env = spec.environment(around).into_iter();
        Ok(Self {
            confinement,
            proxy_port: around.proxy_port,
            candidates: candidates.into_iter().map(c_string).collect::<Result<_, _>>()?,
            argv: Strings::new(&spec.argv)?,
            env: Strings::new(env.map(|(name, value)| [name, value].join(OsStr::new("="))))?,
            cwd: c_string(&spec.cwd)?,
            stdio: [input.try_clone()?, output.try_clone()?, error.try_clone()?],
        })
    }

    /// The descriptors that must stay open until it starts.
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let ruleset = self.confinement.ruleset.as_ref().map(Ruleset::as_raw_fd);
        self.stdio.iter().map(OwnedFd::as_raw_fd).chain(ruleset)
    }

    /// All that can be done before the files are in place.
    pub fn prepare(&self) -> Result<(), Errno> {
        let [input, output, error] = &self.stdio;
        dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(error))?;
        setsid()?;
        // The numbers in between belong to the C library, which refuses to change them.
        for signal in (1..=libc::SIGSYS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
            if signal != libc::SIGKILL && signal != libc::SIGSTOP {
                // SAFETY: restoring a default action runs no code of ours.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
        }
        self.confinement.filter_calls()
    }

    pub fn execute(&self) -> Result<Infallible, Failure> {
        chdir(&*self.cwd).map_err(Stage::Folder.failed())?;
        self.confinement.seal().map_err(Stage::Confine.failed())?;
        // SAFETY: a zeroed set is empty, and no handler is left to run.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut()) };
        let mut cause = Errno::NOENT;
        for candidate in &self.candidates {
            let (argv, env) = (self.argv.pointers.as_ptr(), self.env.pointers.as_ptr());
            // SAFETY: all three are null-terminated, and live as long as `self`.
            match checked(unsafe { libc::execve(candidate.as_ptr(), argv, env) }) {
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => {}
                Err(error) => cause = error,
            }
        }
        Err(Failure { stage: Stage::Execute, errno: cause })
    }
}
