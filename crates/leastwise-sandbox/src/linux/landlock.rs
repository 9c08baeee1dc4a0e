//! Landlock, through its three system calls: most rules name mounts that exist only after `clone`,
//! where nothing may allocate, and no call here can quietly enforce less than it was asked to.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;

use rustix::fs::{FileType, Mode, OFlags, fcntl_getfl, fstat, open};
use rustix::io::Errno;

use super::checked;
use super::seccomp::Network;

pub const WITH_PORTS: u32 = 4;

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_FOLDER: u64 = 1 << 3;
const MAKE_DEVICE: u64 = 1 << 6 | 1 << 11;
const TRUNCATE: u64 = 1 << 14;
const DEVICE_IOCTL: u64 = 1 << 15;
/// Never granted, which leaves a program the sockets that were made inside its own sandbox.
const CONNECT_UNIX: u64 = 1 << 16;
const BIND_TCP: u64 = 1 << 0;
const CONNECT_TCP: u64 = 1 << 1;
const SCOPE_SOCKETS_AND_SIGNALS: u64 = 0b11;

#[repr(C)]
struct Handled {
    files: u64,
    network: u64,
    scopes: u64,
}

#[repr(C, packed)]
struct PathRule {
    allowed: u64,
    parent: RawFd,
}

#[repr(C)]
struct PortRule {
    allowed: u64,
    port: u64,
}

#[derive(Clone, Copy)]
pub enum Rights {
    Read,
    Write,
}

pub struct Ruleset {
    fd: OwnedFd,
    handled: u64,
}

pub fn version() -> Result<u32, String> {
    // SAFETY: with no attributes and the version flag, the call touches no memory.
    let answer =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0, 1) };
    match checked(answer) {
        Ok(version) => Ok(version as u32),
        Err(Errno::NOSYS) => Err("the kernel lacks it, or a container blocks it".into()),
        Err(Errno::OPNOTSUPP) => {
            Err("it is switched off; add it to the kernel's lsm= option".into())
        }
        Err(error) => Err(error.to_string()),
    }
}

impl Ruleset {
    /// Denies all that this `version` can, until a rule allows it.
    pub fn new(version: u32, network: Network) -> Result<Self, Errno> {
        let file_rights = match version {
            ..=2 => 14,
            3..=4 => 15,
            5..=8 => 16,
            9.. => 17,
        };
        let handled = Handled {
            files: (1 << file_rights) - 1,
            network: if matches!(network, Network::Port(_)) { BIND_TCP | CONNECT_TCP } else { 0 },
            scopes: if version >= 6 { SCOPE_SOCKETS_AND_SIGNALS } else { 0 },
        };
        // SAFETY: the kernel reads the stated size of `handled`, and returns a new descriptor.
        let fd = unsafe {
            let call = libc::SYS_landlock_create_ruleset;
            let fd = checked(libc::syscall(call, &raw const handled, size_of::<Handled>(), 0))?;
            OwnedFd::from_raw_fd(fd as RawFd)
        };
        let ruleset = Self { fd, handled: handled.files };
        if let Network::Port(port) = network {
            ruleset.add(2, &PortRule { allowed: CONNECT_TCP, port: port.into() })?;
        }
        Ok(ruleset)
    }

    pub fn allow_path(&self, path: &CStr, rights: Rights) -> Result<(), Errno> {
        let allowed = match rights {
            Rights::Read => EXECUTE | READ_FILE | READ_FOLDER,
            Rights::Write => !(MAKE_DEVICE | CONNECT_UNIX),
        };
        self.allow(open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.as_fd(), allowed)
    }

    /// Lets `/dev/stdout` and its kin be opened again, in the direction that they are open now.
    pub fn allow_stream(&self, stream: BorrowedFd) -> Result<(), Errno> {
        let allowed = match fcntl_getfl(stream)? & OFlags::RWMODE {
            OFlags::RDONLY => READ_FILE,
            OFlags::WRONLY => WRITE_FILE | TRUNCATE,
            _ => READ_FILE | WRITE_FILE | TRUNCATE | DEVICE_IOCTL,
        };
        match FileType::from_raw_mode(fstat(stream)?.st_mode) {
            // Landlock has no say over a file with no place in the tree, such as a pipe.
            FileType::RegularFile | FileType::CharacterDevice | FileType::Fifo => self
                .allow(stream, allowed)
                .or_else(|error| if error == Errno::BADFD { Ok(()) } else { Err(error) }),
            _ => Ok(()),
        }
    }

    pub fn enforce(&self) -> Result<(), Errno> {
        // SAFETY: the call takes only a descriptor and flags.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.as_raw_fd(), 0) })
            .map(drop)
    }

    fn allow(&self, place: BorrowedFd, mut allowed: u64) -> Result<(), Errno> {
        if FileType::from_raw_mode(fstat(place)?.st_mode) != FileType::Directory {
            allowed &= EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | DEVICE_IOCTL;
        }
        self.add(1, &PathRule { allowed: allowed & self.handled, parent: place.as_raw_fd() })
    }

    fn add<Rule>(&self, kind: i32, rule: &Rule) -> Result<(), Errno> {
        let rule = ptr::from_ref(rule);
        // SAFETY: both callers pass the structure that the kernel reads for their `kind`.
        checked(unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, self.as_raw_fd(), kind, rule, 0)
        })
        .map(drop)
    }
}

impl AsRawFd for Ruleset {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}
