use std::sync::{Arc, Mutex};

use serde_json::json;

use super::bundles::{files, pack};
use super::{WIDE, assert_refused, expect, log};
use crate::mcp::client::{Client, MODERN, assert_denied, eventually};
use crate::project::Project;
use crate::web::{Web, response};

/// The ETag and the bundle; none while the server is down.
type Served = Option<(String, Vec<u8>)>;

struct Server {
    web: Web,
    served: Arc<Mutex<Served>>,
}

impl Server {
    fn start() -> Self {
        let served = Arc::<Mutex<Served>>::default();
        let shared = served.clone();
        let web = Web::start_binary(move |heard| match &*shared.lock().unwrap() {
            None => response("503 Service Unavailable", "").into(),
            Some((tag, _)) if heard.headers.get("if-none-match") == Some(tag) => {
                response("304 Not Modified", "").into()
            }
            Some((tag, bytes)) => {
                let head = format!(
                    "HTTP/1.1 200 OK\r\nETag: {tag}\r\nContent-Length: {}\r\n\r\n",
                    bytes.len()
                );
                [head.as_bytes(), bytes].concat()
            }
        });
        Self { web, served }
    }

    fn serve(&self, tag: &str, bytes: Vec<u8>) {
        *self.served.lock().unwrap() = Some((format!("\"{tag}\""), bytes));
    }

    fn project(&self, poll: &str) -> Project {
        let project = Project::new(format!(
            "{WIDE}[secrets]\ntoken.file = 'token'\n[engines.bundle]\nurl = '{}/b.tar.gz'\n\
             poll = '{poll}'\nheaders.Authorization = 'Bearer {{secrets.token}}'",
            self.web.url
        ));
        project.write("token", "the-bundle-token");
        project
    }
}

#[test]
fn the_last_good_bundle_outlives_the_server() {
    let server = Server::start();
    let project = server.project("1h");
    assert_refused(&project, &["cannot be fetched", "503"]);
    server.serve("big", vec![0; (8 << 20) + 1]);
    assert_refused(&project, &["larger than 8 MiB"]);

    server.serve("1", pack(&files("ask", "one")));
    let before = server.web.heard().len();
    (0..3).for_each(|_| drop(expect(&project, &["ask open {}"])));
    assert_eq!(server.web.heard().len(), before + 1);
    assert_eq!(project.run(&["bundle"]).out, "revision one is in force\n");
    let heard = server.web.heard().pop().unwrap();
    assert_eq!(
        (heard.authorization(), &*heard.headers["if-none-match"]),
        ("Bearer the-bundle-token", "\"1\"")
    );

    for bad in [Some(("\"2\"".into(), b"junk".to_vec())), None] {
        *server.served.lock().unwrap() = bad;
        let ran = project.run(&["bundle", "--json"]);
        assert_eq!((ran.code, ran.json_lines()), (1, vec![json!({"revision": "one"})]));
        expect(&project, &["ask open {}"]);
    }
}

#[test]
fn a_running_gate_follows_the_server_and_records_the_revision() {
    let server = Server::start();
    server.serve("1", pack(&files("allow", "one")));
    let project = server.project("100ms");
    project.write("a", "");
    let mut client = Client::open(&project, MODERN, &[]);
    let mut read = || client.call("read_file", json!({"path": "a"}));
    let revision = || log(&project, "decision").pop().unwrap()["engines"][0]["revision"].clone();
    assert_ne!(read()["isError"], true);
    assert_eq!(revision(), "one");

    server.serve("2", b"junk".to_vec());
    let rejected = eventually(|| {
        assert_ne!(read()["isError"], true);
        log(&project, "policy").pop()
    });
    assert!(rejected["error"].as_str().unwrap().contains("not a whole .tar.gz"), "{rejected}");
    assert_eq!(revision(), "one");

    server.serve("3", pack(&files("deny", "three")));
    assert_denied(
        &eventually(|| Some(read()).filter(|result| result["isError"] == true)),
        "rules.rego",
    );
    assert_eq!(revision(), "three");
}

#[test]
fn a_hook_polls_behind_its_answer() {
    let server = Server::start();
    server.serve("1", pack(&files("allow", "one")));
    let project = server.project("100ms");
    let revision = || {
        super::doors::hook(&project, &["--policy", "leastwise.toml"], "ls");
        log(&project, "decision").pop().unwrap()["engines"][0]["revision"].clone()
    };
    assert_eq!(revision(), "one");
    server.serve("2", pack(&files("deny", "two")));
    eventually(|| (revision() == "two").then_some(()));
}

#[test]
fn test_and_threats_poll_when_that_is_due() {
    let server = Server::start();
    server.serve("1", pack(&files("allow", "one")));
    let project = server.project("100ms");
    expect(&project, &["allow open {}"]);
    let polls_before = |command: &[&str]| {
        std::thread::sleep(std::time::Duration::from_millis(150));
        let before = server.web.heard().len();
        let ran = project.run(command);
        assert!(server.web.heard().len() > before, "{command:?}");
        ran
    };
    server.serve("2", pack(&files("deny", "two")));
    project.write("cases.jsonl", r#"{"tool": "open", "expect": "deny"}"#);
    assert_eq!(polls_before(&["test", "cases.jsonl"]).code, 0);
    polls_before(&["threats"]);
}
