//! Every listener here is the test's own.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use crate::scene::{Scene, as_each_user};

#[test]
fn the_hosts_loopback_is_out_of_reach() {
    as_each_user(|scene| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (tcp_port, udp_port) =
            (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        let connect = format!("echo >/dev/tcp/127.0.0.1/{tcp_port}");
        scene.host(&connect);
        scene.bash(&format!(
            r#"no '{connect}'; echo >/dev/udp/127.0.0.1/{udp_port}
            is "$(tail -n +2 /proc/net/route)" ''"#
        ));
        udp.set_nonblocking(true).unwrap();
        assert_eq!(udp.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn the_proxy_port_leads_to_the_caller() {
    as_each_user(|mut scene| {
        scene.spec.proxy = true;
        talks_to_the_proxy(&scene);
    });
}

pub fn talks_to_the_proxy(scene: &Scene) {
    let before = "exec 3<>/dev/tcp/127.0.0.1/${https_proxy##*:}; printf ping >&3";
    let mut waiting = scene.pause_between(before, r#"is "$(cat <&3)" pong"#);
    let (mut connection, _) = waiting.child.take_proxy().unwrap().accept().unwrap();
    let mut said = [0; 4];
    connection.read_exact(&mut said).unwrap();
    assert_eq!(&said, b"ping");
    connection.write_all(b"pong").unwrap();
    connection.shutdown(std::net::Shutdown::Write).unwrap();
    waiting.finish();
}

#[test]
#[ignore = "needs python3"]
fn a_programs_own_servers_work() {
    as_each_user(|mut scene| {
        scene.spec.unconfined_unix_sockets = true;
        scene.python(
            "server = socket.create_server(('localhost', 0))
socket.create_connection(('localhost', server.getsockname()[1]))
socket.gethostbyname(socket.gethostname())
for name in ['own.sock', '/tmp/own.sock', '\\0own']:
    server = socket.socket(socket.AF_UNIX); server.bind(name); server.listen()
    socket.socket(socket.AF_UNIX).connect(name)",
        );
    });
}

#[test]
#[ignore = "needs python3"]
fn the_hosts_unix_sockets_are_out_of_reach_on_new_and_old_kernels() {
    as_each_user(|mut scene| {
        let _stream = UnixListener::bind(scene.project.join("stream")).unwrap();
        let _datagram = UnixDatagram::bind(scene.project.join("datagram")).unwrap();
        let name = format!("leastwise-test-{}", std::process::id());
        let _unnamed =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let attempts = format!(
            "no(lambda: socket.socket(socket.AF_UNIX).connect('stream'))
no(lambda: socket.socket(socket.AF_UNIX).connect('\\0{name}'))
for kind in [socket.SOCK_DGRAM, socket.SOCK_RAW]:
    no(lambda: socket.socketpair(type=kind)[0].sendto(b'x', 'datagram'))
socket.socketpair()"
        );
        scene.python(&attempts);
        scene.kernel.landlock = Ok(2);
        scene.python(&attempts);

        scene.spec.unconfined_unix_sockets = true;
        scene.python("socket.socket(socket.AF_UNIX).connect('stream')");
    });
}
