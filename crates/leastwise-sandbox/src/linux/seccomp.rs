//! The system calls that would reach around the other layers.

use std::collections::BTreeMap;
use std::env::consts::ARCH;

use rustix::io::Errno;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use super::checked;

/// Reported as absent, so that programs fall back on calls whose arguments a filter can read.
const ABSENT: [i64; 5] = [
    libc::SYS_clone3,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
    libc::SYS_openat2,
];

/// Each acts on something that no namespace divides, and needs no capability on some kernels.
const REFUSED: [i64; 9] = [
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_keyctl,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

const FCHMODAT2: i64 = 452;

/// Calls that set a file's mode, each with the place of that argument.
const SET_MODE: &[(i64, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (FCHMODAT2, 2),
    (libc::SYS_mknodat, 2),
    (libc::SYS_openat, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];

#[derive(Clone, Copy)]
pub enum Network {
    /// A namespace of its own.
    Private,
    /// The host's, where Landlock admits TCP to this one port.
    Port(u16),
    None,
}

pub struct Filter(BpfProgram);

pub fn available() -> Result<(), String> {
    TargetArch::try_from(ARCH).map_err(|_| format!("there is no filter for {ARCH}"))?;
    let action = libc::SECCOMP_RET_ERRNO;
    let query = libc::SECCOMP_GET_ACTION_AVAIL;
    // SAFETY: the kernel only reads `action`.
    let answer = unsafe { libc::syscall(libc::SYS_seccomp, query, 0, &raw const action) };
    checked(answer).map(drop).map_err(|error| format!("the kernel has no filters: {error}"))
}

impl Filter {
    pub fn new(network: Network, unix_sockets: bool) -> Result<Self, BackendError> {
        let mut refused: BTreeMap<_, _> = REFUSED.map(|call| (call, Vec::new())).into();
        // A user namespace would bring back the capabilities to rearrange the mounts.
        for call in [libc::SYS_clone, libc::SYS_unshare] {
            refused.insert(call, vec![rule([has_bits(0, libc::CLONE_NEWUSER)])?]);
        }
        // Both push input into a terminal.
        let requests = [libc::TIOCSTI, libc::TIOCLINUX].map(|code| rule([(1, Eq, code as i32)]));
        refused.insert(libc::SYS_ioctl, requests.into_iter().collect::<Result<_, _>>()?);
        // A set-user-id file would outlast the sandbox.
        for &(call, mode) in SET_MODE {
            refused.insert(call, vec![rule([has_bits(mode, libc::S_ISUID as i32)])?]);
        }
        refuse_sockets(&mut refused, network, unix_sockets)?;

        let refusal = SeccompAction::Errno(libc::EPERM as u32);
        let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, ARCH.try_into()?)?;
        Ok(Self([absent_calls(), filter.try_into()?].concat()))
    }

    pub fn enforce(&self) -> Result<(), Errno> {
        seccompiler::apply_filter(&self.0).map_err(|error| match error {
            seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => {
                Errno::from_io_error(&cause).unwrap_or(Errno::INVAL)
            }
            _ => Errno::INVAL,
        })
    }
}

fn refuse_sockets(
    refused: &mut BTreeMap<i64, Vec<SeccompRule>>,
    network: Network,
    unix_sockets: bool,
) -> Result<(), BackendError> {
    const INTERNET: [i32; 2] = [libc::AF_INET, libc::AF_INET6];
    let is_type = |kind| (1, MaskedEq(0xf), kind);
    let mut families = vec![libc::AF_NETLINK];
    let mut rules = Vec::new();
    match network {
        Network::Private => families.extend(INTERNET),
        Network::Port(_) => {
            // Landlock sees only plain TCP, and only connections made by `connect`.
            families.push(libc::AF_INET);
            let internet = || (0, Eq, libc::AF_INET);
            rules.push(rule([internet(), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_SEQPACKET] {
                rules.push(rule([internet(), is_type(kind)])?);
            }
            refused.insert(libc::SYS_listen, Vec::new());
            for (call, flags) in
                [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
            {
                refused.insert(call, vec![rule([has_bits(flags, libc::MSG_FASTOPEN)])?]);
            }
        }
        Network::None => {}
    }
    if unix_sockets {
        families.push(libc::AF_UNIX);
    } else {
        // One of a datagram pair can still be pointed at any address.
        let pairs = vec![rule([is_type(libc::SOCK_DGRAM)])?, rule([is_type(libc::SOCK_RAW)])?];
        refused.insert(libc::SYS_socketpair, pairs);
    }
    rules.push(rule(families.into_iter().map(|family| (0, Ne, family)))?);
    refused.insert(libc::SYS_socket, rules);
    Ok(())
}

/// An argument's place, a comparison and a value.
type Condition = (u8, SeccompCmpOp, i32);

fn has_bits(argument: u8, bits: i32) -> Condition {
    (argument, MaskedEq(bits as u64), bits)
}

/// Compares only the low 32 bits, since the kernel ignores the rest of these arguments.
fn rule(conditions: impl IntoIterator<Item = Condition>) -> Result<SeccompRule, BackendError> {
    let build = |(argument, comparison, value): Condition| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)
    };
    SeccompRule::new(conditions.into_iter().map(build).collect::<Result<_, _>>()?)
}

/// The library gives a filter one answer and overlooks x32's numbers, so these go ahead of it.
fn absent_calls() -> BpfProgram {
    const X32_CALLS: u32 = 0x4000_0000;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    let tests = ABSENT.map(|call| (libc::BPF_JEQ, call as u32));
    for (test, number) in tests.into_iter().chain([(libc::BPF_JGE, X32_CALLS)]) {
        program.push(instruction(libc::BPF_JMP | test, 1, number));
        program.push(instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32));
    }
    program
}
