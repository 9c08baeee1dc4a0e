use Builtin::FetchUrl;

use super::loopback::{Peer, Server};
use super::*;

/// `/go?URL` redirects to URL, and `/hops/N` redirects N times.
fn web(peer: &mut Peer) -> Option<()> {
    let path = peer.line()?.split(' ').nth(1)?.to_owned();
    while !peer.line()?.is_empty() {}
    let mut reply = |head: &str, body: &[u8]| {
        peer.send(format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len()))?;
        peer.send(body)
    };
    if let Some((_, location)) = path.split_once("/go?") {
        return reply(&format!("302 Found\r\nLocation: {location}"), b"");
    }
    if let Some(Ok(hops @ 1..)) = path.strip_prefix("/hops/").map(str::parse::<u8>) {
        return reply(&format!("308 Permanent Redirect\r\nLocation: {}", hops - 1), b"");
    }
    match path.as_str() {
        "/latin1" => reply("200 OK\r\nContent-Type: text/html; charset=ISO-8859-1", b"caf\xe9"),
        "/image" => reply("200 OK", b"\x89PNG\r\n\x1a\n\0\0\0\r"),
        "/missing" => reply("404 Not Found", b""),
        "/largest" => reply("200 OK", &vec![b'x'; 16 << 20]),
        "/huge" => peer.send("HTTP/1.1 200 OK\r\nContent-Length: 16777217\r\n\r\n"),
        "/cut" => peer.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"),
        "/stall" => peer.send("HTTP/1.1 200 OK\r\n\r\nbegun").and(peer.line().map(drop)),
        "/endless" => {
            peer.send("HTTP/1.1 200 OK\r\n\r\n")?;
            loop {
                peer.send([b'x'; 65536])?;
            }
        }
        _ => reply("200 OK", "héllo".as_bytes()),
    }
}

/// A server, its origin, and a project that may fetch it.
fn site() -> (Server, String, Project) {
    let server = Server::start(web);
    let origin = format!("http://127.0.0.1:{}", server.port);
    let project = Project::new(&format!("allow.fetch = ['{origin}']"));
    (server, origin, project)
}

impl Project {
    async fn fetch(&self, url: String) -> Result<String, Failure> {
        self.run(FetchUrl, json!({ "url": url })).await
    }

    fn hops(&self) -> Vec<String> {
        let log = fs::read_to_string(self.gate.state_dir().join("audit.log")).unwrap();
        let lines = log.lines().map(|line| line.parse::<Value>().unwrap());
        let hops = lines.filter(|line| line["event"] == "hop");
        hops.map(|hop| hop["decision"].as_str().unwrap().to_owned()).collect()
    }
}

#[tokio::test]
async fn a_page_comes_back_as_text() {
    let (server, origin, project) = site();
    assert_eq!(project.fetch(format!("{origin}/a b?c=d#e")).await.unwrap(), "héllo");
    assert_eq!(server.heard()[0], "GET /a%20b?c=d HTTP/1.1");
    assert_eq!(project.fetch(format!("{origin}/latin1")).await.unwrap(), "café");
    assert_eq!(project.fetch(format!("{origin}/largest")).await.unwrap().len(), 16 << 20);
}

#[tokio::test]
async fn redirects_are_followed_recorded_and_counted() {
    let (_server, origin, project) = site();
    assert_eq!(project.fetch(format!("{origin}/hops/10")).await.unwrap(), "héllo");
    assert_eq!(project.hops(), ["allow"; 10]);
    assert_fails(project.fetch(format!("{origin}/hops/11")).await, "more than 10 redirects");
}

#[tokio::test]
async fn a_redirect_is_judged_before_any_connection() {
    let (first, second) = (Server::start(web), Server::start(web));
    let (origin, port) = (format!("http://localhost:{}", first.port), second.port);
    let rules = [
        format!("allow.fetch = ['{origin}']"),
        // A wildcard names no private address.
        format!("allow.fetch = ['{origin}', '*']"),
        format!("allow.fetch = ['{origin}']\notherwise = 'ask'"),
    ];
    let targets = [
        format!("http://127.0.0.1:{port}/"),
        format!("//localhost:{port}/"),
        format!("http://2130706433:{port}/"),
        format!("http://[::ffff:127.0.0.1]:{port}/"),
        format!("http://localhost:{}@127.0.0.1:{port}/", first.port),
        "file:///nothing".into(),
    ];
    for rules in rules {
        let project = Project::new(&rules);
        for target in &targets {
            let result = project.fetch(format!("{origin}/go?{target}")).await;
            assert!(matches!(result, Err(Failure::Denied(_))), "{target}: {result:?}");
        }
        let hops = project.hops();
        assert!(hops.len() == targets.len() && !hops.contains(&"allow".into()), "{hops:?}");
    }
    assert_eq!(second.connections(), 0);

    let project = Project::new(&format!("allow.fetch = ['{origin}', '{}']", targets[0]));
    assert_eq!(project.fetch(format!("{origin}/go?{}", targets[0])).await.unwrap(), "héllo");
    assert_eq!(second.connections(), 1);
}

#[tokio::test]
async fn a_redirect_cannot_leave_an_allowed_path() {
    let server = Server::start(web);
    let docs = format!("http://127.0.0.1:{}/docs", server.port);
    let project = Project::new(&format!("allow.fetch = ['{docs}']"));
    assert_eq!(project.fetch(format!("{docs}/go?page")).await.unwrap(), "héllo");
    assert!(matches!(project.fetch(format!("{docs}/go?../admin")).await, Err(Failure::Denied(_))));
    assert_eq!(server.connections(), 3);
}

#[tokio::test]
async fn a_bad_answer_is_a_failure_with_its_cause() {
    let (_server, origin, project) = site();
    let answers = [
        ("missing", "404 Not Found"),
        ("image", "binary"),
        ("huge", "larger than 16 MiB"),
        ("endless", "larger than 16 MiB"),
        ("cut", "end of file"),
        ("go?http://[", "it redirects to 'http://['"),
    ];
    for (path, cause) in answers {
        assert_fails(project.fetch(format!("{origin}/{path}")).await, cause);
    }
}

#[tokio::test]
async fn a_server_that_stalls_runs_out_of_time() {
    let (server, origin, project) = site();
    let (result, ()) = tokio::join!(project.fetch(origin + "/stall"), server.stall_at("GET"));
    assert_fails(result, "30 seconds");
}

#[tokio::test]
async fn a_proxy_in_the_environment_is_not_used() {
    let proxy = Server::start(web);
    let address = format!("http://127.0.0.1:{}", proxy.port);
    if rerun_with(&["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &*address))) {
        return assert_eq!(proxy.connections(), 0);
    }
    let (server, origin, project) = site();
    project.fetch(origin).await.unwrap();
    assert_eq!(server.connections(), 1);
}

/// Only on Linux can a test choose the trusted certificates.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn https_needs_a_trusted_certificate_for_the_name() {
    let roots = tempfile::NamedTempFile::new().unwrap();
    if rerun_with(&[("SSL_CERT_FILE", roots.path().to_str().unwrap())]) {
        return;
    }
    let trust = |pem| fs::write(env::var_os("SSL_CERT_FILE").unwrap(), pem).unwrap();
    let (config, certificate) = super::loopback::identity();
    let server = Server::start(move |peer| {
        peer.start_tls(&config);
        web(peer)
    });
    let [named, numbered] =
        ["localhost", "127.0.0.1"].map(|host| format!("https://{host}:{}", server.port));
    let project = Project::new(&format!("allow.fetch = ['{named}', '{numbered}']"));
    trust(super::loopback::identity().1);
    assert_fails(project.fetch(named.clone()).await, "certificate");
    trust(certificate);
    assert_fails(project.fetch(numbered).await, "certificate");
    assert_eq!(server.heard(), [""; 0]);
    assert_eq!(project.fetch(named).await.unwrap(), "héllo");
}
