//! The console's logins and guards. `tests/e2e` drives its pages in a browser.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use leastwise::audit::{Log, Settings};
use serde_json::{Value, json};

use super::mock_provider::{DISCOVERY, Key, Provider};
use super::person::{ANA, ASKS, Session, present};
use super::{Serving, eventually};

/// Another process on the gate's state folder.
struct Twin {
    address: String,
    child: Child,
}

impl Twin {
    fn start(gate: &Serving, args: &[&str]) -> Self {
        let mut command = gate.project.command(args);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { address: line.split('/').nth(2).unwrap().into(), child }
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_link_opens_one_session_that_every_replica_honours_until_it_ends() {
    let gate = Serving::new(ASKS);
    let replica = Twin::start(&gate, &["serve", "--listen", "127.0.0.1:0"]);
    let (link, both) = (gate.link(ANA), [&gate.address, &replica.address]);
    let mut logins: Vec<_> = std::thread::scope(|scope| {
        let (link, addresses) = (&link, both.repeat(4).into_iter());
        let racers: Vec<_> = addresses.map(|at| scope.spawn(move || present(at, link))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    logins.sort_by_key(|login| login.status);
    logins[1..].iter().for_each(|login| login.expect(401, "used already"));
    assert!(logins[0].header("set-cookie").contains("HttpOnly; SameSite=Strict"));

    let statuses = |session: &Session| both.map(|address| session.get(address, "/").status);
    let session = Session::of(&logins[0]);
    assert_eq!(statuses(&session), [200, 200]);
    session.post(&gate.address, "/logout", json!({})).ok();
    assert_eq!(statuses(&session), [401, 401]);

    let (brief, unused) = (gate.log_in("--ttl 3s"), gate.link("--ttl 1ms"));
    eventually("the session expires", || statuses(&brief) == [401, 401]);
    present(&gate.address, &unused).expect(401, "has expired");

    let (revoked, unused, owner) = (gate.log_in(ANA), gate.link(ANA), gate.log_in(""));
    gate.post("/v1/revocations", &gate.token("--person"), json!({"user": "ana"})).ok();
    assert_eq!([statuses(&revoked), statuses(&owner)], [[401, 401], [200, 200]]);
    present(&gate.address, &unused).expect(401, "revoked");
    std::fs::remove_file(gate.project.top.join("state/token.key")).unwrap();
    assert_eq!(statuses(&owner), [401, 401]);
}

#[test]
fn a_session_of_a_lone_console_works_nowhere_else() {
    let gate = Serving::new(ASKS);
    let [one, next] = [(); 2].map(|()| Twin::start(&gate, &["console", "--port", "0"]));
    let session = Session::of(&present(&one.address, &gate.link("")));
    let statuses =
        [&one.address, &next.address, &gate.address].map(|at| session.get(at, "/").status);
    assert_eq!(statuses, [200, 401, 401]);
    assert_eq!(session.post(&one.address, "/mcp", json!({})).status, 404);
    let mut rebound = super::client::Connection::open(&one.address);
    assert_eq!(rebound.request("GET", "/", &[("Host", "other.example")], "").status, 403);
}

#[test]
fn only_a_whole_session_from_the_console_s_own_page_can_answer() {
    let gate = Serving::new(ASKS);
    let path = format!("/requests/{}/approve", gate.decide("ana", "mail", "{}"));
    let (ana, other, agent) = (gate.log_in(ANA), gate.log_in(ANA), gate.token(ANA));
    for token in [&agent, &agent.replacen("lw1.", "lwl1.", 1), &gate.token("--person"), &ana.pass] {
        present(&gate.address, token).expect(401, "made for another gate");
    }
    let halves = [("", &ana.pass), (&*other.cookie, &ana.pass), (&*ana.cookie, &agent)];
    for (cookie, pass) in halves {
        let session = Session { cookie: cookie.into(), pass: pass.clone() };
        assert_eq!(session.post(&gate.address, &path, json!({})).status, 401);
    }
    let (host, cookie) = (("Host", "localhost"), ("Cookie", &*ana.cookie));
    let pass = ("Leastwise-Session", &*ana.pass);
    let forged: [&[_]; 3] = [
        &[host, cookie],
        &[host, cookie, pass, ("Sec-Fetch-Site", "same-site")],
        &[host, cookie, pass, ("Origin", "http://localhost:1")],
    ];
    for headers in forged {
        assert_eq!(gate.connect().request("POST", &path, headers, "").status, 403);
    }
    assert_eq!(ana.get(&gate.address, &path).status, 405);
    let crowded = Session { cookie: format!("é=é; {}; {}", other.cookie, ana.cookie), ..ana };
    crowded.post(&gate.address, &path, json!({})).expect(200, "Approved by ana");

    for page in [gate.get("/"), crowded.get(&gate.address, "/activity?period=x")] {
        let policy = page.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert!(policy.contains("frame-ancestors 'none'"));
    }
}

#[test]
fn a_denial_tells_a_person_no_more_than_is_theirs() {
    let gate = Serving::new(
        "tools.read.args.path = 'read'
        tools.ticket.args.id = { record = 'ticket' }
        records.ticket = { file = 'tickets.json', tenant = 'tenant' }
        allow.read = ['.']
        deny.read = [
            '.env', # PASSWORD=hunter22
            'payroll',
        ]",
    );
    gate.project.write("tickets.json", r#"{"T-9": {"tenant": "globex"}}"#);
    gate.project.link("innocent", "payroll/june.csv");
    gate.decide("ana", "read", r#"{"path":".env"}"#);
    gate.decide("ana", "read", r#"{"path":"innocent"}"#);
    gate.decide("ana", "ticket", r#"{"id":"T-9"}"#);
    let links = |session: &Session, query: &str| -> Vec<String> {
        let page = session.get(&gate.address, &format!("/activity?{query}")).body;
        let starts = page.split("href=\"/activity/").skip(1);
        starts.map(|rest| format!("/activity/{}", rest.split('"').next().unwrap())).collect()
    };
    let (owner, ana) = (gate.log_in(""), gate.log_in(ANA));
    let records = links(&owner, "");
    let read = |session: &Session| -> String {
        records.iter().map(|path| session.get(&gate.address, path).body).collect()
    };
    let (all, own) = (read(&owner), read(&ana));
    for private in ["another owner", "payroll", "june.csv"] {
        assert!(all.contains(private) && !own.contains(private), "{private}");
        assert_eq!(links(&ana, &format!("q={}", private.replace(' ', "+"))).len(), 0);
    }
    assert!(own.contains("&#39;.env&#39;, # PASSWORD=[masked]") && !own.contains("globex"));

    let others = ["bob --tenant acme", "ana --tenant other --scope leastwise:audit"];
    for other in others.map(|flags| gate.log_in(&format!("--user {flags}"))) {
        assert_eq!(links(&other, "user=ana").len(), 0);
        let foreign = other.get(&gate.address, &records[0]);
        assert_eq!(
            (foreign.status, foreign.body),
            (404, other.get(&gate.address, "/activity/x").body)
        );
    }
    assert_eq!(
        links(&gate.log_in("--user bob --tenant acme --scope leastwise:audit"), ""),
        records
    );
    for query in ["before=x", "before=1-3", "show=x", &format!("q={}", "x".repeat(201))] {
        assert_eq!(ana.get(&gate.address, &format!("/activity?{query}")).status, 400);
    }
}

#[test]
fn a_lookup_does_not_pass_for_the_agents_own_call() {
    let gate = Serving::new(ASKS);
    let lookup = json!({"id": "b", "parent": "a", "decision": "allow", "tool": "ticket"});
    let settings = Settings { sync: false, rotate_bytes: 0 };
    Log::new(&gate.project.top.join("state")).append("decision", &lookup, settings).unwrap();
    gate.log_in("").get(&gate.address, "/activity").expect(200, "the agent saw none of it");
}

#[test]
fn a_provider_logs_in_only_with_an_id_token_for_this_very_login() {
    let key = Key::new("k");
    let provider = Provider::with(&[&key]);
    let mut metadata = provider.metadata();
    for name in ["authorization", "token"] {
        metadata[format!("{name}_endpoint")] = format!("{}/{name}", provider.issuer).into();
    }
    metadata["authorization_response_iss_parameter_supported"] = true.into();
    provider.page(DISCOVERY, "200 OK", metadata);
    let gate = Serving::new(&provider.policy("own_tokens = false\nconsole.client_id = 'web'"));
    let begun = Session::none().post(&gate.address, "/login/provider", json!({})).ok();
    let url: url::Url = begun["url"].as_str().unwrap().parse().unwrap();
    let asked: HashMap<_, _> = url.query_pairs().collect();
    let finish = |id_token: String, query: &str| {
        provider.page("/token", "200 OK", json!({"id_token": id_token}));
        let body = json!({"query": query, "flow": begun["flow"]});
        Session::none().post(&gate.address, "/login/callback", body)
    };
    let id_token = |key: &Key, changes: Value| {
        let mut claims = provider.claims(json!({"aud": "web", "nonce": asked["nonce"]}));
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        key.sign(&claims)
    };
    let (good, unnamed) = (id_token(&key, json!({})), format!("code=c&state={}", asked["state"]));
    let query = format!("{unnamed}&iss={}", provider.issuer);
    finish(good.clone(), &unnamed).expect(401, "does not name its provider");
    finish(good.clone(), "code=c&state=other").expect(401, "not begun in this tab");
    finish(good.clone(), &format!("{unnamed}&iss=https://other.example"))
        .expect(401, "another provider");
    finish(good.clone(), &query.replace("code=c", "error=access_denied"))
        .expect(401, "access_denied");
    finish(provider.token(&key), &query).expect(401, "another audience");
    finish(id_token(&Key::new("k"), json!({})), &query).expect(401, "signature");
    let faults = [
        (json!({"nonce": "other"}), "nonce"),
        (json!({"azp": "agent"}), "another audience"),
        (json!({"aud": ["web", "agent"]}), "another audience"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"exp": 1}), "expired"),
    ];
    for (changes, words) in faults {
        finish(id_token(&key, changes), &query).expect(401, words);
    }
    finish(id_token(&key, json!({"aud": ["web", "api"], "azp": "web"})), &query).ok();
    Session::of(&finish(good, &query)).get(&gate.address, "/").expect(200, ">ana<");
    present(&gate.address, &gate.link(ANA)).expect(401, "with its identity provider");
}
