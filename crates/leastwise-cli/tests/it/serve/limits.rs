//! `[limits]`, and clients that are slow or too many.

use std::thread::sleep;
use std::time::Duration;

use super::{READ_NOTES, READS, Serving, eventually};
use crate::project::Project;

fn limited(limits: &str) -> Serving {
    Serving::new(&format!("{READS}[limits]\n{limits}"))
}

fn impatient() -> Serving {
    Serving::start(Project::new(READS), &["--client-timeout", "500ms"])
}

#[test]
fn the_rate_belongs_to_the_user_and_a_new_token_does_not_reset_it() {
    let gate = limited("calls = '3/hour'");
    let (ana, mut connection) = (gate.token("--user ana --tenant acme"), gate.connect());
    let statuses = [(); 5].map(|()| connection.post("/v1/check", &ana, READ_NOTES).status);
    assert_eq!(statuses, [200, 200, 200, 429, 429]);
    let refused = gate.check(&gate.token("--user ana --tenant acme --agent other"));
    refused.expect(429, "over 3 calls");
    assert!((1100..=1200).contains(&refused.header("retry-after").parse().unwrap()));
    gate.check(&gate.token("--user ben --tenant acme")).ok();
    gate.check(&gate.token("--user ana --tenant globex")).ok();
    gate.project.write("leastwise.toml", READS);
    gate.check(&ana).ok();
}

#[test]
fn a_body_is_refused_just_past_the_limit_however_it_is_framed() {
    let gate = limited("request_size = '1 KiB'");
    let token = gate.token("");
    gate.post("/v1/check", &token, format!("{READ_NOTES:1024}")).ok();
    gate.post("/v1/check", &token, format!("{READ_NOTES:1025}")).expect(413, "larger than 1 KiB");
    // Before any of it is sent.
    assert_eq!(gate.connect().begin_check(&token, "Content-Length: 999999999999").status, 413);
    for (size, status) in [(1024, 200), (1025, 413)] {
        let mut connection = gate.connect();
        assert_eq!(connection.begin_check(&token, "Transfer-Encoding: chunked").status, 100);
        connection.send(&format!("{size:x}\r\n{READ_NOTES:size$}\r\n0\r\n\r\n"));
        assert_eq!(connection.answer().status, status);
    }
}

#[test]
fn a_client_that_sends_everything_first_still_hears_why_it_is_refused() {
    let gate = Serving::new(READS);
    let body = " ".repeat((16 << 20) + 1);
    let refused = gate.post("/v1/check", &gate.token(""), &body);
    assert_eq!((refused.status, refused.header("connection")), (413, "close"));
    assert_eq!(gate.post("/v1/check", "nonsense", &body).status, 401);
    let padding = "x".repeat(100_000);
    assert_eq!(
        gate.connect().request("GET", "/healthz", &[("X-Padding", &padding)], "").status,
        431
    );
}

#[test]
fn open_requests_are_capped_for_each_user() {
    let gate = limited("concurrent = 2");
    let ana = gate.token("--user ana");
    let mut open = [gate.connect(), gate.connect()];
    for connection in &mut open {
        assert_eq!(connection.begin_check(&ana, "Content-Length: 10").status, 100);
    }
    gate.check(&ana).expect(429, "2 requests open");
    gate.check(&gate.token("--user ben")).ok();
    drop(open);
    eventually("they are given back", || gate.check(&ana).status == 200);
}

#[test]
fn slow_headers_are_timed_out() {
    let gate = impatient();
    assert!(gate.connect().is_closed());
    let mut dripping = gate.connect();
    assert_eq!(dripping.request("GET", "/healthz", &[], "").status, 200);
    dripping.send("GET /healthz HTTP/1.1\r\nX-Slow: ");
    eventually("the gate hangs up", || !dripping.try_send("x"));
}

#[test]
fn a_slow_body_is_timed_out() {
    let gate = impatient();
    let (token, mut stalled, mut dripping) = (gate.token(""), gate.connect(), gate.connect());
    assert_eq!(stalled.begin_check(&token, "Content-Length: 100000").status, 100);
    assert_eq!(dripping.begin_check(&token, "Content-Length: 100000").status, 100);
    eventually("the gate hangs up", || !dripping.try_send(" "));
    stalled.answer().expect(408, "too slowly");
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    let gate = impatient();
    let mut deaf = gate.connect();
    let requests = "GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1000);
    eventually("the gate hangs up", || !deaf.try_send(&requests));
}

#[test]
fn an_idle_connection_is_not_a_slow_one() {
    let gate = impatient();
    let token = gate.token("");
    let mut connection = gate.connect();
    assert_eq!(connection.post("/v1/check", &token, READ_NOTES).status, 200);
    sleep(Duration::from_millis(1200));
    assert_eq!(connection.post("/v1/check", &token, READ_NOTES).status, 200);
}

#[test]
fn connections_past_the_cap_are_turned_away() {
    let gate = Serving::start(Project::new(READS), &["--max-connections", "2"]);
    let [mut first, mut second] = [gate.connect(), gate.connect()];
    assert_eq!(second.request("GET", "/healthz", &[], "").status, 200);
    assert_eq!(gate.connect().answer().status, 503);
    drop(second);
    let mut metrics = || first.request("GET", "/metrics", &[], "").body;
    assert!(metrics().contains("leastwise_connections_refused_total 1\n"));
    eventually("one has left", || metrics().contains("leastwise_connections 1\n"));
    assert_eq!(gate.get("/healthz").status, 200);
}
