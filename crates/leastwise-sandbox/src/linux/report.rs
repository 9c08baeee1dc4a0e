//! The messages of a start: the proxy's socket, then that the program runs or where that failed.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::cmsg_space;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Stage {
    Namespaces,
    Root,
    Network,
    Folder,
    Confine,
    Execute,
    /// The index of one of the view's steps.
    Step(usize),
}

const NAMED_STAGES: [Stage; 6] =
    [Stage::Namespaces, Stage::Root, Stage::Network, Stage::Folder, Stage::Confine, Stage::Execute];

#[derive(Clone, Copy)]
pub struct Failure {
    pub stage: Stage,
    pub errno: Errno,
}

impl Stage {
    pub fn failed(self) -> impl Fn(Errno) -> Failure {
        move |errno| Failure { stage: self, errno }
    }

    fn number(self) -> usize {
        match self {
            Self::Step(index) => NAMED_STAGES.len() + index,
            named => NAMED_STAGES.iter().take_while(|stage| **stage != named).count(),
        }
    }

    fn from_number(number: usize) -> Self {
        NAMED_STAGES.get(number).copied().unwrap_or_else(|| Self::Step(number - NAMED_STAGES.len()))
    }
}

/// `Ok(None)` says that the program runs, unless a failure came before it.
pub fn send(control: &UnixStream, report: Result<Option<BorrowedFd>, Failure>) {
    let (errno, stage) = report
        .err()
        .map_or((0, 0), |failure| (failure.errno.raw_os_error(), failure.stage.number()));
    let proxy = report.ok().flatten();
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if proxy.is_some() {
        attached.push(SendAncillaryMessage::ScmRights(proxy.as_slice()));
    }
    let (errno, stage) = (errno.to_ne_bytes(), stage.to_ne_bytes());
    let parts = [IoSlice::new(&errno), IoSlice::new(&stage)];
    let _ = sendmsg(control, &parts, &mut attached, SendFlags::NOSIGNAL);
}

pub fn receive(control: &UnixStream) -> io::Result<Result<Option<OwnedFd>, Failure>> {
    let (mut errno, mut stage) = ([0; size_of::<i32>()], [0; size_of::<usize>()]);
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(&mut errno), IoSliceMut::new(&mut stage)];
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
    let received = retry_on_intr(|| recvmsg(control, &mut parts, &mut attached, flags))?;
    if received.bytes != errno.len() + stage.len() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(match i32::from_ne_bytes(errno) {
        0 => Ok(attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        })),
        errno => Err(Failure {
            stage: Stage::from_number(usize::from_ne_bytes(stage)),
            errno: Errno::from_raw_os_error(errno),
        }),
    })
}
