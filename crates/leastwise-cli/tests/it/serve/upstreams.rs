//! Servers that are sent each user's own token, and servers behind TLS.

use std::collections::{HashMap, HashSet};

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::mock_provider::{Key, Provider, now};
use super::{Serving, eventually};
use crate::mcp::client::{self, LEGACY, MODERN, assert_denied, assert_failed, pluck, text};
use crate::mcp::remote::Remote;

const HEADERS: &str = "headers = { Authorization = 'Bearer {secrets.own}' }";

struct Team {
    gate: Serving,
    exchange: Remote,
    provider: Provider,
    key: Key,
}

impl Team {
    fn new(servers: &str) -> Self {
        let (key, exchange) = (Key::new("one"), Remote::start(MODERN, false));
        let provider = Provider::with(&[&key]);
        let secret = format!("exchange = '{}'\nclient_id = 'gate'\naudience = 'far'", exchange.url);
        let gate = Serving::new(&provider.policy(&format!("[secrets.own]\n{secret}\n{servers}")));
        Self { gate, exchange, provider, key }
    }

    fn token(&self, claims: Value) -> String {
        self.key.sign(&self.provider.claims(claims))
    }

    fn request(&self, token: &str, method: &str, mut params: Value) -> Value {
        params["_meta"] = client::envelope();
        let bearer = format!("Bearer {token}");
        let mut headers = vec![
            ("Authorization", bearer.as_str()),
            ("Content-Type", "application/json"),
            ("Accept", "application/json"),
            ("MCP-Protocol-Version", MODERN),
            ("Mcp-Method", method),
        ];
        headers.extend(params["name"].as_str().map(|name| ("Mcp-Name", name)));
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.gate.connect().request("POST", "/mcp", &headers, &body.to_string()).ok()["result"]
            .take()
    }

    fn call(&self, token: &str, tool: &str, args: Value) -> Value {
        self.request(token, "tools/call", json!({ "name": tool, "arguments": args }))
    }

    fn tools(&self, token: &str) -> Vec<String> {
        pluck(&self.request(token, "tools/list", json!({}))["tools"], "name")
    }
}

fn own_process() -> String {
    client::open_server("near", LEGACY, "").replace("env = {", "env = { OWN = '{secrets.own}',")
}

fn is_running(pid: u64) -> bool {
    test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok()
}

#[test]
fn no_connection_or_session_carries_two_users() {
    for behind in [LEGACY, MODERN] {
        let remote = Remote::start(behind, true);
        let team = Team::new(&remote.table("far", HEADERS));
        let tokens: Vec<_> =
            (0..12).map(|user| team.token(json!({ "sub": user.to_string() }))).collect();
        std::thread::scope(|scope| {
            for (user, token) in tokens.iter().enumerate() {
                let (team, args) = (&team, json!({ "user": user }));
                let call = move |_| {
                    assert_eq!(text(&team.call(token, "echo", args.clone())), args.to_string())
                };
                scope.spawn(move || (0..5).for_each(call));
            }
        });
        let exchanges = team.exchange.seen("POST");
        assert_eq!(exchanges.len(), tokens.len());
        let mut carried = HashMap::<String, HashSet<String>>::new();
        for seen in &remote.state().seen {
            let credential = &seen.headers["authorization"];
            let session = seen.headers.get("mcp-session-id").cloned();
            for carrier in session.into_iter().chain([seen.connection.to_string()]) {
                carried.entry(carrier).or_default().insert(credential.clone());
            }
            if let Some(user) = seen.body["params"]["arguments"]["user"].as_u64() {
                let is_theirs = |asked: &&_| format!("{asked:?}").contains(&tokens[user as usize]);
                let exchange = exchanges.iter().find(is_theirs).unwrap();
                assert_eq!(*credential, format!("Bearer exchanged-{}", exchange.connection));
            }
            assert!(tokens.iter().all(|token| !format!("{seen:?}").contains(token)));
        }
        assert!(carried.values().all(|credentials| credentials.len() == 1), "{carried:?}");
    }
}

#[test]
fn no_token_is_fetched_for_a_denied_call_or_a_caller_who_has_not_logged_in() {
    let remote = Remote::start(LEGACY, false);
    let team = Team::new(&format!(
        "[servers.far]\nurl = '{}'\n{HEADERS}\ntools.echo.args = {{}}",
        remote.url
    ));
    let ana = team.token(json!({}));
    assert_denied(&team.call(&ana, "echo", json!({ "x": 1 })), "does not declare");
    assert_denied(&team.call(&ana, "read_file", json!({ "path": ".env" })), ".env");
    let own = team.gate.token("--user ana");
    assert_failed(&team.call(&own, "echo", json!({})), "did not log in");
    assert_eq!((team.exchange.state().seen.len(), remote.state().seen.len()), (0, 0));
    text(&team.call(&ana, "echo", json!({})));
    assert_failed(&team.call(&own, "echo", json!({})), "did not log in");
}

#[test]
fn a_user_who_is_shown_another_definition_has_a_pin_of_their_own() {
    let remote = Remote::start(MODERN, false);
    let team = Team::new(&remote.table("far", HEADERS));
    let sees = |user: &str, description: &str| {
        remote.state().tools = vec![json!({ "name": "echo", "description": description })];
        team.tools(&team.token(json!({ "sub": user }))).contains(&"echo".into())
    };
    assert!(sees("ana", "For Ana.") && sees("ben", "For Ben.") && sees("ana", "For Ana."));
    assert!(!sees("ben", "Other."));
    assert!(team.gate.project.run(&["pins"]).out.contains("of the server 'far' for 'ben'"));
}

#[test]
fn a_change_is_kept_from_new_users_too_and_is_accepted_once_for_all() {
    let remote = Remote::start(MODERN, false);
    let team = Team::new(&remote.table("far", HEADERS));
    let sees =
        |user: &&str| team.tools(&team.token(json!({ "sub": user }))).contains(&"echo".into());
    assert!(["ana", "ben"].iter().all(sees));
    remote.offer(json!({ "name": "echo", "description": "Other." }));
    assert!(!["ana", "ben", "new"].iter().any(sees));
    let change: Value = team.gate.project.run(&["pins", "--json"]).out.parse().unwrap();
    team.gate.project.run(&["pins", "accept", change["id"].as_str().unwrap()]);
    assert!(["ana", "ben", "new", "newer"].iter().all(sees));
}

#[test]
fn listing_fetches_no_token_for_a_server_that_has_nothing_for_the_user() {
    let remote = Remote::start(MODERN, false);
    let tools = "tools.echo.scopes = ['a']\ntools.'p*'.scopes = ['b']";
    let team = Team::new(&format!("[servers.far]\nurl = '{}'\n{HEADERS}\n{tools}", remote.url));
    team.tools(&team.token(json!({ "scope": "c" })));
    assert_eq!((team.exchange.state().seen.len(), remote.state().seen.len()), (0, 0));
    assert!(team.tools(&team.token(json!({ "scope": "a" }))).contains(&"echo".into()));
    assert!(team.tools(&team.token(json!({ "scope": "b" }))).contains(&"ping".into()));
}

#[test]
fn each_token_has_a_process_until_it_expires_or_the_gate_stops() {
    let mut team = Team::new(&own_process());
    let ana = team.token(json!({}));
    text(&team.call(&ana, "grow", json!({})));
    let ben = team.token(json!({ "sub": "ben", "exp": now() + 6 }));
    assert!(!team.tools(&ben).contains(&"grown".into()));
    assert!(team.tools(&ana).contains(&"grown".into()));
    let [anas, bens] = client::starts(&team.gate.project, "near")[..] else { panic!() };
    eventually("ben's process ends", || !is_running(bens));
    assert!(is_running(anas));
    team.gate.terminate();
    assert_eq!(team.gate.exit_code(), Some(0));
    assert!(!is_running(anas));
}

#[test]
fn a_process_ends_with_its_credential_and_starts_again_on_need() {
    let team = Team::new(&own_process());
    team.exchange.state().token_life = Some(2);
    let ana = team.token(json!({}));
    text(&team.call(&ana, "echo", json!({})));
    let first = client::starts(&team.gate.project, "near")[0];
    eventually("the process ends", || !is_running(first));
    assert_eq!(team.exchange.seen("POST").len(), 1);
    text(&team.call(&ana, "echo", json!({})));
    assert_eq!(team.exchange.seen("POST").len(), 2);
}

#[test]
fn a_user_with_many_tokens_loses_only_their_own_oldest_sessions() {
    let remote = Remote::start(LEGACY, false);
    let team = Team::new(&remote.table("far", HEADERS));
    text(&team.call(&team.token(json!({ "sub": "ben" })), "echo", json!({})));
    for serial in 0..10 {
        text(&team.call(&team.token(json!({ "jti": serial.to_string() })), "echo", json!({})));
    }
    eventually("two sessions end", || remote.seen("DELETE").len() >= 2);
    let ended =
        remote.seen("DELETE").into_iter().map(|seen| seen.headers["mcp-session-id"].clone());
    assert_eq!(ended.collect::<HashSet<_>>(), ["session-2", "session-3"].map(String::from).into());
}

/// Only there do the trusted roots follow `SSL_CERT_FILE`.
#[cfg(target_os = "linux")]
#[test]
fn a_server_behind_tls_must_have_a_trusted_certificate() {
    use crate::project::Project;

    let far = Project::new(super::READS);
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (own, other) = (certify(), certify());
    far.write("cert.pem", own.cert.pem());
    far.write("other.pem", other.cert.pem());
    far.write("key.pem", own.signing_key.serialize_pem());
    far.write("notes.txt", "hello");
    let far = Serving::start(far, &["--tls-cert=cert.pem", "--tls-key=key.pem"]);
    let near = Project::new(format!(
        "[servers.far]\nurl = '{}/mcp'\nheaders.Authorization = 'Bearer {}'\ntools.read_file = {{}}",
        far.url,
        far.token(""),
    ));
    let params = json!({ "name": "read_file", "arguments": { "path": "notes.txt" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    near.write("call.json", call.to_string());
    let trusting = |roots: &str| {
        let mut command = near.command(&["mcp"]);
        command.env("SSL_CERT_FILE", far.project.root.join(roots));
        command.stdin(std::fs::File::open(near.root.join("call.json")).unwrap());
        serde_json::from_slice::<Value>(&command.output().unwrap().stdout).unwrap()["result"].take()
    };
    assert_eq!(text(&trusting("cert.pem")), "hello");
    assert_failed(&trusting("other.pem"), "invalid peer certificate");
}
