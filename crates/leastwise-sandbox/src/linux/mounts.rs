//! Carries out a [`View`] inside the new mount namespace. Nothing here allocates.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{
    self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags,
};
use rustix::io::Errno;
use rustix::mount::{
    self, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};
use rustix::process::{chdir, pivot_root, umask};

use super::checked;
use super::report::{Failure, Stage};
use super::view::{Action, Step, View};

/// The new root is put together over the host's `/proc`, which is never granted.
const WORKSHOP: &CStr = c"/proc";
/// A folder that nobody may enter, to lay over hidden ones.
pub const SEALED: &CStr = c"/dev/.sealed";
/// An empty file that nobody may open.
pub const BLANK: &CStr = c"/dev/.blank";

const PLAIN: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = PLAIN.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

pub struct Root(OwnedFd);

impl Root {
    /// Builds the view and moves this namespace's processes into it. The host's tree still lies
    /// over it, until [`detach_host`].
    pub fn build(view: &View) -> Result<Self, Failure> {
        let (host, root) = Self::begin().map_err(Stage::Root.failed())?;
        let mask = umask(Mode::empty());
        for (index, step) in view.steps.iter().enumerate() {
            let stage = if step.action == Action::Proc { Stage::Root } else { Stage::Step(index) };
            root.take(step, host.as_fd()).map_err(stage.failed())?;
        }
        umask(mask);
        pivot_root(c".", c".").map_err(Stage::Root.failed())?;
        Ok(root)
    }

    /// Puts back every restriction that is no longer in place. Fails if a reserved name is free,
    /// or a placeholder has gone: whatever stands there now could be the program's.
    pub fn restrict(&self, view: &View) -> Result<(), Errno> {
        self.covers(&view.vacant)?;
        for step in &view.steps {
            if matches!(step.action, Action::Hide | Action::Blank | Action::Protect)
                && !self.is_mount(&step.path)
            {
                self.take(step, self.0.as_fd())?;
            }
        }
        self.covers(&view.reserved)
    }

    pub fn covers(&self, paths: &[CString]) -> Result<(), Errno> {
        if paths.iter().all(|path| self.is_mount(path)) { Ok(()) } else { Err(Errno::NOENT) }
    }

    fn begin() -> Result<(OwnedFd, Self), Errno> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let host = fs::open(c"/", flags, Mode::empty())?;
        let plain = MountFlags::NOSUID | MountFlags::NODEV;
        mount::mount(c"tmpfs", WORKSHOP, c"tmpfs", plain, c"mode=755")?;
        chdir(WORKSHOP)?;
        let root = fs::open(c".", flags, Mode::empty())?;
        // Fails on a kernel that is too old, before any step could be blamed.
        set_attributes(root.as_fd(), PLAIN, 0)?;
        Ok((host, Self(root)))
    }

    fn take(&self, Step { action, path: absolute }: &Step, host: BorrowedFd) -> Result<(), Errno> {
        let (root, path) = (self.0.as_fd(), relative(absolute));
        let frozen = MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NOSUID;
        let inert = MountFlags::NOSUID | MountFlags::NOEXEC;
        let from_host = |attributes| bind(&find(host, path)?, &find(root, path)?, attributes);
        match action {
            Action::Folder(mode) => fs::mkdirat(root, path, Mode::from_raw_mode(*mode)),
            Action::Link(target) => fs::symlinkat(&**target, root, path),
            Action::File(content) => {
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
                if content.is_empty() {
                    let mode = if **absolute == *BLANK { Mode::empty() } else { Mode::RUSR };
                    return fs::mknodat(root, path, FileType::RegularFile, mode, 0);
                }
                let file = fs::openat(root, path, flags, Mode::from_raw_mode(0o644))?;
                rustix::io::write(file, content.as_bytes()).map(drop)
            }
            Action::Read => from_host(READ_ONLY),
            Action::Write => from_host(PLAIN),
            Action::System => mount::mount_bind_recursive(&**absolute, path),
            Action::Freeze => set_attributes(root, frozen, libc::AT_RECURSIVE),
            Action::Private => mount::mount_bind_recursive(path, path).and_then(|()| {
                let flags = MountFlags::BIND | MountFlags::NOSUID | MountFlags::NODEV;
                mount::mount_remount(path, flags, c"")
            }),
            // Read-only, since root may write the host's settings with no capability.
            Action::Proc => {
                let flags = inert | MountFlags::NODEV | MountFlags::RDONLY;
                mount::mount(c"proc", path, c"proc", flags, c"hidepid=ptraceable")
            }
            Action::Terminals => mount::mount(c"devpts", path, c"devpts", inert, c"ptmxmode=666"),
            Action::Hide | Action::Pin => unless_gone(self.cover(path, c"/dev/null")),
            Action::Blank => unless_gone(self.cover(path, BLANK)),
            Action::Protect => {
                unless_gone(find(root, path).and_then(|it| bind(&it, &it, READ_ONLY)))
            }
        }
    }

    /// The mount forbids devices, so not even root can open a file that is covered by one.
    fn cover(&self, path: &CStr, for_file: &CStr) -> Result<(), Errno> {
        let target = find(self.0.as_fd(), path)?;
        let is_folder = FileType::from_raw_mode(fs::fstat(&target)?.st_mode) == FileType::Directory;
        let cover = relative(if is_folder { SEALED } else { for_file });
        bind(&find(self.0.as_fd(), cover).map_err(|_| Errno::IO)?, &target, READ_ONLY)
    }

    fn is_mount(&self, path: &CStr) -> bool {
        fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
            .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }
}

/// The tree is gone at once, but the call then waits for every processor, which can be long.
pub fn detach_host() -> Result<(), Errno> {
    mount::unmount(c".", UnmountFlags::DETACH)
}

/// Returns once [`detach_host`] has taken effect. Until then, `..` leads from the root to the host.
pub fn await_detachment() -> Result<(), Errno> {
    let device = |path| fs::stat(path).map(|found| found.st_dev);
    let table = open_table()?;
    while device(c"/..")? != device(c"/")? {
        poll(&mut [PollFd::new(&table, PollFlags::PRI)], None)?;
    }
    Ok(())
}

/// It signals each later change to the mounts.
pub fn open_table() -> Result<OwnedFd, Errno> {
    fs::open(c"/proc/self/mounts", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

/// Takes away the writable areas, since a placeholder cannot be removed from under our own mounts.
pub fn withdraw(view: &View) {
    for step in view.steps.iter().rev().filter(|step| step.action == Action::Write) {
        let _ = mount::unmount(&*step.path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
    }
}

fn unless_gone(result: Result<(), Errno>) -> Result<(), Errno> {
    result.or_else(|error| if error == Errno::NOENT { Ok(()) } else { Err(error) })
}

fn relative(path: &CStr) -> &CStr {
    let rest = path.to_bytes_with_nul().strip_prefix(b"/");
    rest.and_then(|rest| CStr::from_bytes_with_nul(rest).ok()).unwrap_or(path)
}

/// Paths were resolved when the view was planned, so a link on the way now was slipped in since.
fn find(root: BorrowedFd, path: &CStr) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(root, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn bind(source: &OwnedFd, target: &OwnedFd, attributes: MountAttrFlags) -> Result<(), Errno> {
    let copy = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    let flags = copy | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = mount::open_tree(source, c"", flags)?;
    set_attributes(tree.as_fd(), attributes, libc::AT_RECURSIVE)?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(&tree, c"", target, c"", flags)
}

fn set_attributes(mount: BorrowedFd, attributes: MountAttrFlags, flags: i32) -> Result<(), Errno> {
    let attr_set = attributes.bits().into();
    let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (mount, flags) = (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    let (call, size) = (libc::SYS_mount_setattr, size_of_val(&change));
    // SAFETY: the kernel reads an empty string and the stated size of `change`.
    checked(unsafe { libc::syscall(call, mount, c"".as_ptr(), flags, &raw const change, size) })
        .map(drop)
}
