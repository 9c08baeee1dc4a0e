//! The proxy, between a sandboxed program and servers that the test starts on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::{Session, as_each_user};
use crate::mcp::client::{Client, LEGACY, assert_failed};

/// `ask TEXT` sends it to the proxy, and prints the answer.
const ASK: &str = r#"ask() { exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf "$1" >&3; cat <&3; }
get() { ask "GET $1 HTTP/1.1\r\nHost: other.invalid\r\nProxy-Authorization: x\r\nConnection: close\r\n\r\n"; }
tunnel() { ask "CONNECT $1 HTTP/1.1\r\n${2-Connection: close\r\n}\r\n$3"; }
status() { is "$("${@:2}" | sed -n 1p | cut -d' ' -f2)" "$1"; }
"#;

/// Answers each request with `served`, and keeps what it heard.
struct Server {
    origin: String,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { origin: listener.local_addr().unwrap().to_string(), heard: Arc::default() };
        let heard = server.heard.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (mut reader, mut request) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut request).unwrap() > 2 {}
                let length = request.lines().find_map(|line| line.strip_prefix("Content-Length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                reader.take(length).read_to_string(&mut request).unwrap();
                heard.lock().unwrap().push(request);
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved");
            }
        });
        server
    }

    fn heard(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

#[test]
fn only_allowed_hosts_are_reached_and_refusals_are_recorded() {
    let (allowed, other) = (Server::start(), Server::start());
    let (good, bad) = (&allowed.origin, &other.origin);
    as_each_user(&format!("allow.fetch = ['{good}']"), |session| {
        let ran = session.bash(&format!(
            r#"{ASK}status 200 get 'http://{good}/a/../b?c'
            tunnel {good} '' 'GET /through HTTP/1.1\r\n\r\n' | grep -q served
            ask 'POST http://{good}/ HTTP/1.1\r\nContent-Length: 4\r\nConnection: close\r\n\r\nbody' | grep -q served
            status 403 get http://{bad}/; status 403 tunnel {bad}; status 403 get http://{good}@{bad}/
            status 403 get /plain; status 400 ask 'nonsense\r\n\r\n'
            no 'echo >/dev/tcp/{}'"#,
            good.replace(':', "/")
        ));
        let heard = allowed.heard();
        assert_eq!(heard[0], format!("GET /b?c HTTP/1.1\r\nHost: {good}\r\n\r\n"));
        assert!(
            heard[1].starts_with("GET /through") && heard[2].ends_with("\r\n\r\nbody"),
            "{heard:?}"
        );
        assert_eq!(other.heard(), [""; 0]);
        let verdicts: Vec<_> =
            session.events("hop").iter().map(|hop| hop["decision"].clone()).collect();
        assert_eq!(verdicts, ["allow", "allow", "allow", "deny", "deny", "deny", "deny"]);
        assert!(ran.err.contains(&format!("'http://{bad}/' is not allowed")), "{}", ran.err);
    });
}

#[test]
fn each_request_on_a_connection_is_judged_and_a_tunnel_needs_the_whole_host() {
    let server = Server::start();
    let origin = &server.origin;
    for rules in [
        format!("allow.fetch = ['{origin}/open']"),
        format!("allow.fetch = ['{origin}']\ndeny.fetch = ['{origin}/shut']"),
        format!("sandbox.fetch = ['{origin}']\nask.fetch = ['{origin}/shut']"),
        format!("allow.fetch = [{{ pattern = '{origin}', except = ['{origin}/shut'] }}]"),
    ] {
        let ran = Session::new(&rules).bash(&format!(
            r#"{ASK}status 403 tunnel {origin}; status 403 get http://{origin}/open/%%2e%%2e/shut
            ask 'GET http://{origin}/open HTTP/1.1\r\n\r\nGET http://{origin}/shut HTTP/1.1\r\nConnection: close\r\n\r\n'"#
        ));
        assert!(ran.out.contains("servedHTTP/1.1 403"), "{rules}: {}", ran.out);
        assert!(ran.err.contains("depend on the path"), "{rules}: {}", ran.err);
        assert_eq!(server.heard().len(), 1, "{rules}");
    }
}

#[test]
#[ignore = "needs curl"]
fn curl_reaches_what_was_judged_and_a_script_hears_why_it_cannot() {
    let server = Server::start();
    let origin = &server.origin;
    let session = Session::new(&format!(
        "builtin = ['run_shell']\nallow = {{ run = ['*'], read = ['.'], fetch = ['{origin}/open'] }}"
    ));
    session.host(&format!(
        "printf '#!/bin/bash\ncurl -fsS http://{origin}/shut' >tool; chmod +x tool"
    ));
    let mut client = Client::open(&session, LEGACY, &[]);
    assert_eq!(
        super::shell::output(&mut client, &format!("curl -s http://{origin}/open")),
        "served"
    );
    let result = client.call("run_shell", serde_json::json!({ "command": "./tool" }));
    assert_failed(&result, "no `fetch` rule names it");
}
