//! A caller's token is exchanged for one that only the API accepts.

use std::collections::{HashMap, HashSet};
use std::thread;

use serde_json::{Value, json};

use super::mock_provider::{Key, Provider};
use super::{Serving, eventually};
use crate::web::{Heard, Web, response};

struct Site {
    gate: Serving,
    provider: Provider,
    key: Key,
    endpoint: Web,
    api: Web,
}

impl Site {
    /// `issue` answers an exchange, given the caller's token.
    fn new(issue: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        let key = Key::new("one");
        let provider = Provider::with(&[&key]);
        let endpoint = Web::start(move |heard| issue(&form(heard)["subject_token"]));
        let api = Web::start(|heard| response("200 OK", heard.authorization()));
        let gate = Serving::new(&provider.policy(&format!(
            "[secrets]\nclient.file = 'client'\n\
             [secrets.desk]\nexchange = '{}/token'\naudience = 'desk'\nscopes = ['a', 'b']\n\
             client_id = 'the gate'\nclient_secret = '{{secrets.client}}'\n\
             [servers.desk]\napi = '{}'\nheaders.Authorization = 'Bearer {{secrets.desk}}'\n\
             tools.get = {{ http = 'GET /{{user}}', args.user.bind = 'user' }}",
            endpoint.url, api.url
        )));
        gate.project.write("client", "open:sesame");
        Self { gate, provider, key, endpoint, api }
    }

    fn token(&self, user: &str) -> String {
        self.key.sign(&self.provider.claims(json!({ "sub": user })))
    }

    fn call(&self, token: &str, tool: &str, args: Value) -> String {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({ "name": tool, "arguments": args, "_meta": meta });
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let headers = [
            ("Authorization", &*format!("Bearer {token}")),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
            ("MCP-Protocol-Version", "2026-07-28"),
            ("Mcp-Method", "tools/call"),
            ("Mcp-Name", tool),
        ];
        let answer = self.gate.connect().request("POST", "/mcp", &headers, &body.to_string());
        answer.ok()["result"]["content"][0]["text"].as_str().unwrap().into()
    }

    fn get(&self, token: &str) -> String {
        self.call(token, "get", json!({}))
    }
}

fn form(heard: &Heard) -> HashMap<String, String> {
    url::form_urlencoded::parse(heard.body.as_bytes()).into_owned().collect()
}

fn exchanged(subject: &str) -> String {
    subject.chars().rev().take(40).collect()
}

fn lasting(seconds: f64) -> impl Fn(&str) -> String {
    move |subject| {
        response("200 OK", json!({ "access_token": exchanged(subject), "expires_in": seconds }))
    }
}

#[test]
fn each_of_fifty_users_gets_one_token_and_connections_of_their_own() {
    let site = Site::new(lasting(600.0));
    let tokens: Vec<String> = (0..50).map(|user| site.token(&user.to_string())).collect();
    thread::scope(|scope| {
        for token in tokens.iter().flat_map(|token| [token; 3]) {
            scope.spawn(|| assert_eq!(site.get(token), "Bearer [redacted]"));
        }
    });
    assert_eq!(site.get(&tokens[0]), "Bearer [redacted]");
    assert_eq!((site.endpoint.heard().len(), site.api.heard().len()), (50, 151));
    for heard in site.api.heard() {
        let own = &tokens[heard.target.strip_prefix("GET /").unwrap().parse::<usize>().unwrap()];
        assert_eq!(heard.authorization(), format!("Bearer {}", exchanged(own)));
        assert!(!format!("{heard:?}").contains(own));
    }
    let connections: HashSet<usize> = site.api.heard().iter().map(|h| h.connection).collect();
    assert_eq!(connections.len(), 151);
    let written = format!("{:?}{}", site.gate.log(), site.gate.stderr());
    assert!(tokens.iter().all(|own| !written.contains(own) && !written.contains(&exchanged(own))));
}

#[test]
fn the_exchange_follows_the_decision_and_asks_for_no_more_than_the_policy_says() {
    let site = Site::new(lasting(600.0));
    let token = site.token("ana");
    assert!(site.call(&token, "get", json!({ "user": "ben" })).starts_with("DENIED: "));
    assert!(site.get(&site.gate.token("--user ana")).contains("did not log in"));
    assert!(site.endpoint.heard().is_empty());

    site.get(&token);
    let heard = &site.endpoint.heard()[0];
    let kind = "urn:ietf:params:oauth:token-type:access_token";
    let expected = json!({
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": token,
        "subject_token_type": kind, "requested_token_type": kind, "audience": "desk", "scope": "a b",
    });
    assert_eq!(json!(form(heard)), expected);
    // the+gate:open%3Asesame
    assert_eq!(heard.authorization(), "Basic dGhlK2dhdGU6b3BlbiUzQXNlc2FtZQ==");

    // Another user who comes across either token does not see it.
    site.gate.project.write("found.txt", format!("{token} {}", exchanged(&token)));
    let found = site.call(&site.token("ben"), "read_file", json!({ "path": "found.txt" }));
    assert_eq!(found, "[redacted] [redacted]");
}

#[test]
fn an_expired_token_is_exchanged_again_and_a_new_login_gets_its_own() {
    let brief = Site::new(lasting(0.2));
    let token = brief.token("ana");
    eventually("it is exchanged again", || {
        assert_eq!(brief.get(&token), "Bearer [redacted]");
        brief.endpoint.heard().len() == 2
    });
    let site = Site::new(lasting(600.0));
    (0..2).for_each(|_| drop(site.get(&site.token("ana"))));
    assert_eq!(site.endpoint.heard().len(), 2);
}

#[test]
fn a_failed_exchange_sends_nothing_to_the_api_and_shows_no_token() {
    let elsewhere = Web::start(|_| response("200 OK", ""));
    let moved = format!("307 Temporary Redirect\r\nLocation: {}/", elsewhere.url);
    let faults = [
        (
            "400 Bad Request",
            r#"{"error":"invalid_target","error_description":"@"}"#,
            "invalid_target",
        ),
        ("400 Bad Request", r#"{"error":"@"}"#, "refused: '[redacted]'"),
        ("500 Internal Server Error", "@", "answered 500"),
        (&moved, "", "answered 307"),
        ("200 OK", "<html>@", "sent no token"),
        ("200 OK", r#"{"access_token":"@"}"#, "the caller's own token"),
        ("200 OK", r#"{"access_token":"other-token","token_type":"N_A"}"#, "other than a bearer"),
        (
            "200 OK",
            r#"{"access_token":"other-token",
                "issued_token_type":"urn:ietf:params:oauth:token-type:refresh_token"}"#,
            "other than a bearer",
        ),
    ];
    for (status, body, cause) in faults {
        let status = status.to_owned();
        let site = Site::new(move |subject| response(&status, body.replace('@', subject)));
        let said = site.get(&site.token("ana"));
        assert!(
            said.contains("the secret 'desk' cannot be used") && said.contains(cause),
            "{said}"
        );
        assert!(!format!("{said}{:?}", site.gate.log()).contains("eyJ"));
        assert!(site.api.heard().is_empty());
    }
    assert!(elsewhere.heard().is_empty());
}
