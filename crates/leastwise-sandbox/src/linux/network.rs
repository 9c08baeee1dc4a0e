//! The sandbox's network: loopback and nothing else. Nothing here allocates.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::checked;
use super::report::{Failure, Stage};

/// Moves this process into a network of its own, and listens on the proxy's port there.
pub fn enter(proxy_port: Option<u16>) -> Result<Option<OwnedFd>, Failure> {
    // SAFETY: a new network namespace changes no memory and no descriptor.
    checked(unsafe { libc::unshare(libc::CLONE_NEWNET) }).map_err(Stage::Namespaces.failed())?;
    let socket = raise_loopback().map_err(Stage::Network.failed())?;
    let Some(port) = proxy_port else { return Ok(None) };
    net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
        .and_then(|()| net::listen(&socket, 1024))
        .map_err(Stage::Network.failed())?;
    Ok(Some(socket))
}

fn raise_loopback() -> Result<OwnedFd, Errno> {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, which is what this request reads.
    checked(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        [request.ifr_name[0], request.ifr_name[1]] = [b'l' as _, b'o' as _];
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    })?;
    Ok(socket)
}
