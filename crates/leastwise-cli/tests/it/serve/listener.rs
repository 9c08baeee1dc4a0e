//! Hosts, origins, TLS, metrics and stopping.

use std::net::TcpStream;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::client::{Connection, socket};
use super::{READ_NOTES, READS, Serving, eventually};
use crate::project::Project;

const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

fn with(flags: &[&str]) -> Serving {
    Serving::start(Project::new(READS), flags)
}

#[test]
fn only_its_own_names_are_answered() {
    let gate = with(&["--allow-host", "Gate.Internal"]);
    let get = |path, host| gate.connect().request("GET", path, &[("Host", host)], "");
    for host in ["localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:8470", "gate.internal:443"] {
        assert_eq!(get(METADATA, host).ok()["resource"], format!("http://{host}/mcp"));
    }
    let foreign = [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "x@localhost",
        "192.0.2.1",
        "localhost:1\"",
        "localhost:x",
        "",
    ];
    for host in foreign {
        get(METADATA, host).expect(403, "does not answer to");
    }
    get("/metrics", "other.example").expect(403, "--allow-host");
    get("http://other.example/metrics", "localhost").expect(403, "does not answer to");
    get("/healthz", "other.example").expect(200, "ok");
    let twice = [("Host", "localhost"), ("Host", "other.example")];
    assert_eq!(gate.connect().request("GET", METADATA, &twice, "").status, 400);
}

#[test]
fn a_foreign_origin_is_refused_even_with_a_token() {
    let gate = with(&["--allow-origin", "https://app.example"]);
    let bearer = format!("Bearer {}", gate.token(""));
    let from = |origin: &str| {
        let headers = [("Origin", origin), ("Authorization", &bearer)];
        gate.connect().request("POST", "/v1/check", &headers, READ_NOTES)
    };
    for origin in [
        "https://other.example",
        "null",
        "http://localhost:1",
        "http://app.example",
        "https://app.example.other.example",
    ] {
        let refused = from(origin);
        refused.expect(403, "--allow-origin");
        assert_eq!(refused.header("access-control-allow-origin"), "");
    }
    from(&gate.url).ok();
    from(&gate.url.replace("127.0.0.1", "localhost")).ok();
    assert_eq!(
        from("https://app.example").header("access-control-allow-origin"),
        "https://app.example"
    );
    let asking =
        [("Origin", "https://app.example"), ("Access-Control-Request-Headers", "authorization")];
    let preflight = gate.connect().request("OPTIONS", "/v1/check", &asking, "");
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-headers")),
        (204, "authorization")
    );
}

#[test]
fn behind_a_proxy_every_url_is_the_public_one() {
    let gate = with(&["--public-url", "https://gate.example/"]);
    let headers = [
        ("Host", "gate.example"),
        ("Origin", "https://gate.example"),
        ("X-Forwarded-Host", "other.example"),
    ];
    assert_eq!(
        gate.connect().request("GET", METADATA, &headers, "").ok()["resource"],
        "https://gate.example/mcp"
    );
    let point = gate.get("/.well-known/authzen-configuration").ok();
    assert_eq!(point["policy_decision_point"], "https://gate.example");
    assert_eq!(point["access_evaluations_endpoint"], "https://gate.example/access/v1/evaluations");
    assert!(
        gate.check("x").header("www-authenticate").contains("=\"https://gate.example/.well-known/")
    );
}

fn certified() -> (Project, RootCertStore) {
    let (project, mut roots) = (Project::new(READS), RootCertStore::empty());
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    project.write("cert.pem", made.cert.pem().replace('\n', "\r\n"));
    project.write("key.pem", made.signing_key.serialize_pem());
    roots.add(made.cert.der().clone()).unwrap();
    (project, roots)
}

#[test]
fn it_serves_over_tls() {
    let (project, roots) = certified();
    let gate = Serving::start(
        project,
        &["--tls-cert=cert.pem", "--tls-key=key.pem", "--client-timeout=1s"],
    );
    assert!(gate.url.starts_with("https://127.0.0.1:"));
    let token = gate.token("");
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut secure =
        Connection::over(StreamOwned::new(session, socket(&gate.address)), "localhost");
    assert_eq!(secure.post("/v1/check", &token, READ_NOTES).ok()["decision"], "allow");
    assert!(gate.connect().is_closed(), "a handshake that never starts is timed out");
    assert_eq!(secure.request("GET", METADATA, &[], "").ok()["resource"], "https://localhost/mcp");
}

#[test]
fn a_bad_setting_stops_it_with_the_cause() {
    let (project, _) = certified();
    project.write("other.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    let faults = [
        ("--tls-cert=cert.pem", "--tls-key"),
        ("--tls-cert=none.pem --tls-key=key.pem", "none.pem"),
        ("--tls-cert=key.pem --tls-key=cert.pem", "key.pem: it holds no certificate"),
        ("--tls-cert=cert.pem --tls-key=other.pem", "does not fit the certificate"),
        ("--public-url=https://gate.example/mcp", "only a scheme and a host"),
        ("--allow-host=gate.example:443", "no scheme or port"),
    ];
    for (flags, words) in faults {
        let args: Vec<&str> =
            ["serve", "--listen=127.0.0.1:0"].into_iter().chain(flags.split(' ')).collect();
        let ran = project.run(&args);
        assert!(ran.code == 2 && ran.err.contains(words), "{flags}: {}", ran.err);
    }
    let first = Serving::new(READS);
    let ran = project.run(&["serve", "--listen", &first.address]);
    assert!(ran.code == 2 && ran.err.contains("cannot listen on"), "{}", ran.err);
}

#[test]
fn on_sigterm_open_requests_finish_and_no_new_one_starts() {
    let mut gate = Serving::new(READS);
    let (token, mut busy, mut idle) = (gate.token(""), gate.connect(), gate.connect());
    assert_eq!(idle.request("GET", "/healthz", &[], "").status, 200);
    assert_eq!(
        busy.begin_check(&token, &format!("Content-Length: {}", READ_NOTES.len())).status,
        100
    );
    gate.terminate();
    assert!(idle.is_closed());
    assert!(TcpStream::connect(&gate.address).is_err());
    busy.send(READ_NOTES);
    assert_eq!(busy.answer().ok()["decision"], "allow");
    assert_eq!(gate.exit_code(), Some(0));
}

#[test]
fn a_drain_ends_at_its_timeout_or_a_second_signal() {
    for (timeout, signals_again) in [("200ms", false), ("1h", true)] {
        let mut gate = with(&["--client-timeout=1h", "--drain-timeout", timeout]);
        let (mut stuck, mut idle) = (gate.connect(), gate.connect());
        assert_eq!(idle.request("GET", "/healthz", &[], "").status, 200);
        assert_eq!(stuck.begin_check(&gate.token(""), "Content-Length: 9").status, 100);
        gate.terminate();
        assert!(idle.is_closed());
        if signals_again {
            gate.terminate();
        }
        assert_eq!(gate.exit_code(), Some(0));
    }
}

#[test]
fn metrics_count_requests_and_repeat_nothing_from_them() {
    let gate = with(&["--threads", "2"]);
    let token = gate.token("--user marker --tenant marker");
    gate.post("/v1/check", &token, r#"{"tool":"marker"}"#).ok();
    gate.check("marker");
    gate.get("/marker").expect(404, "no such path");
    assert_eq!(gate.connect().request("MARKER", "/healthz", &[], "").status, 405);
    eventually("closed connections are counted out", || {
        gate.get("/metrics").body.contains("leastwise_connections 1\n")
    });
    let page = gate.get("/metrics");
    page.expect(200, "leastwise_http_requests_total{route=\"check\",status=\"200\"} 1\n");
    page.expect(200, "leastwise_http_requests_total{route=\"check\",status=\"401\"} 1\n");
    page.expect(200, "leastwise_http_request_duration_seconds_count{route=\"check\"} 2\n");
    assert!(!page.body.to_lowercase().contains("marker"));
}

#[test]
fn calls_over_mcp_are_challenged_bounded_and_counted() {
    let gate = Serving::new(&format!("{READS}limits.request_size = '1 KiB'"));
    for path in ["/mcp", "/mcp/triage"] {
        let metadata = format!("\"{}/.well-known/oauth-protected-resource{path}\"", gate.url);
        let refused = gate.connect().request("POST", path, &[], "{}");
        assert!(refused.header("www-authenticate").ends_with(&metadata), "{refused:?}");
    }
    let token = gate.token("--user ana");
    gate.post("/mcp", &token, " ".repeat(1025)).expect(413, "larger than 1 KiB");
    let line = gate.log().pop().unwrap();
    assert_eq!([&line["decision"], &line["principal"]["user"]], ["deny", "ana"]);
    let counted = "leastwise_decisions_total{decision=\"deny\",code=\"malformed\"} 1\n";
    gate.get("/metrics").expect(200, counted);
}
