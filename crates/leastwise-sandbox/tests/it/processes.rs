use std::fs::File;
use std::os::fd::AsRawFd;

use leastwise_sandbox::Error;

use crate::scene::{PATIENCE, as_each_user};

#[test]
fn nothing_is_inherited() {
    as_each_user(|scene| {
        let leaked = File::create(scene.outside.join("leaked")).unwrap();
        rustix::io::fcntl_setfd(&leaked, rustix::io::FdFlags::empty()).unwrap();
        scene.bash(&format!("no 'echo x >&{}'", leaked.as_raw_fd()));

        let printed =
            |argv| String::from_utf8(scene.run(argv, PATIENCE, 4096).unwrap().head).unwrap();
        assert_eq!(printed(&["env"]), "HOME=/tmp\nPATH=/usr/bin:/bin\nTMPDIR=/tmp\n");
        // The fourth is the folder being listed.
        assert_eq!(printed(&["ls", "/proc/self/fd"]), "0\n1\n2\n3\n");
        let status =
            printed(&["grep", "-E", "^(SigBlk|CapPrm|CapEff|NoNewPrivs)", "/proc/self/status"]);
        let values: Vec<_> = status.split_whitespace().skip(1).step_by(2).collect();
        assert_eq!(values, ["0000000000000000", "0000000000000000", "0000000000000000", "1"]);
        // The test harness ignores SIGPIPE, which would make `yes` complain.
        assert_eq!(printed(&["bash", "-c", "yes | head -1"]), "y\n");
    });
}

#[test]
fn the_caller_is_out_of_sight_and_reach() {
    as_each_user(|scene| {
        let (caller, user) = (std::process::id(), rustix::process::geteuid().as_raw());
        scene.bash(&format!(
            r#"is "$(id -u)" {user}; set -- /proc/[0-9]*; is "$*" "/proc/$$"
            no 'kill -0 {caller}'; no 'cat /proc/1/cmdline'; no 'cat /proc/1/environ'; no 'ls /proc/1/fd'"#
        ));
    });
}

#[test]
#[ignore = "needs python3"]
fn a_terminal_cannot_be_typed_into() {
    as_each_user(|scene| {
        scene.python(
            "import fcntl, pty, termios
pid, master = pty.fork()
if pid == 0:
    os._exit(no(fcntl.ioctl, 0, termios.TIOCSTI, b'x'))
assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == errno.EPERM
assert os.getsid(0) == os.getpid()
no(open, '/dev/tty')",
        );
    });
}

#[test]
#[ignore = "needs python3"]
fn ways_around_the_other_layers_are_closed() {
    as_each_user(|scene| {
        let (keyctl, ring, unshare) =
            (libc::SYS_keyctl, libc::SYS_io_uring_setup, libc::SYS_unshare);
        scene.python(&format!(
            "libc = ctypes.CDLL(None, use_errno=True)
def fails(*call):
    assert libc.syscall(*call) == -1, call
    return ctypes.get_errno()
assert fails({keyctl}, 0, -2, 1) == errno.EPERM
assert fails({ring}, 1, None) == errno.ENOSYS
assert fails({unshare}, 0x10000000) == errno.EPERM
assert fails({unshare} | 0x40000000, 0x10000000) == errno.ENOSYS
assert no(socket.socket, socket.AF_VSOCK) == errno.EPERM
import multiprocessing
with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]"
        ));
    });
}

#[test]
fn a_program_that_cannot_start_is_named() {
    as_each_user(|scene| {
        scene.host("touch plain");
        for (program, cause) in [("absent", "No such file"), ("./plain", "Permission denied")] {
            let error = scene.run(&[program], PATIENCE, 0).unwrap_err();
            assert!(matches!(error, Error::Start { .. }));
            assert!(error.to_string().starts_with(&format!("cannot start \"{program}\": {cause}")));
        }
        assert!(matches!(scene.run(&[], PATIENCE, 0), Err(Error::Start { .. })));
        assert!(matches!(scene.run(&["echo", "a\0b"], PATIENCE, 0), Err(Error::Start { .. })));
    });
}
