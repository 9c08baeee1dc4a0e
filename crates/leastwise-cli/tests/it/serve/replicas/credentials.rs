//! Tokens, revocations and logins.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;

use super::super::mock_provider::{DISCOVERY, Key, Provider};
use super::super::person::{Session, present};
use super::super::{READS, Serving};
use super::*;

impl Cluster {
    fn statuses(&self, user: &User) -> [u16; 3] {
        [0, 1, 2].map(|n| status(&self.at(n, user)))
    }
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn a_token_from_any_machine_works_on_every_replica_until_it_is_revoked() {
    let cluster = Cluster::start(READS, Routing::RoundRobin);
    let [ana, bo, cy] = ["ana", "bo", "cy"].map(|user| cluster.user(&format!("--user {user}")));
    assert_eq!(cluster.statuses(&ana), [200; 3]);
    assert!(!cluster.project.top.join("state").exists(), "the operator keeps no key");
    let copies = fs::read_dir(cluster.project.top.join("state-0/shared")).unwrap();
    let copy = copies.flatten().next().unwrap().path().join("token.key");
    assert_eq!(fs::metadata(copy).unwrap().permissions().mode() & 0o777, 0o600);

    // Nobody has run a gate with this policy there, so it must be named.
    let unnamed = cluster.project.run(&["token"]);
    assert!(unnamed.code == 2 && unnamed.err.contains("--policy"), "{}", unnamed.err);
    let token = cluster.project.run(&["token", "--state", "../state-1"]).out.trim().into();
    assert_eq!(cluster.statuses(&User { token, ..ana.clone() }), [200; 3]);

    let policy = fs::read_to_string(cluster.project.root.join("leastwise.toml")).unwrap();
    let other = Serving::new(&format!("store.name = 'other'\n{policy}"));
    other.check(&ana.token).expect(401, "signature");

    cluster.run(&format!("revoke --token {}", ana.token));
    let owner = cluster.run("token --person");
    Connection::open(&ana.address).post("/v1/revocations", &owner, r#"{"user":"bo"}"#).ok();
    eventually("all hear", || [&ana, &bo].map(|user| cluster.statuses(user)) == [[401; 3]; 2]);
    assert_eq!(cluster.statuses(&cy), [200; 3]);

    cluster.run("revoke --all");
    let fresh = cluster.user("--user cy");
    eventually("all have the new key", || cluster.statuses(&fresh) == [200; 3]);
    cy.start("tools/list", json!({})).answer().expect(401, "signature");
    assert_eq!(cluster.statuses(&cy), [401; 3]);
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn what_a_replica_knows_of_tokens_outlasts_an_outage_and_a_restart() {
    let mut cluster = Cluster::start(READS, Routing::RoundRobin);
    let [ana, bo, unseen] = ["ana", "bo", "cy"].map(|user| cluster.user(&format!("--user {user}")));
    cluster.run("revoke --user ana");
    eventually("all hear", || cluster.statuses(&ana) == [401; 3]);
    assert!(cluster.metrics(0).contains("leastwise_store_up 1"));

    cluster.database.stop();
    eventually("the outage shows", || cluster.metrics(0).contains("leastwise_store_up 0"));
    assert_eq!(cluster.stderr(0).matches("revoked elsewhere").count(), 1);
    [1, 2].into_iter().for_each(|n| cluster.kill(n));
    fs::remove_dir_all(cluster.project.top.join("state-2")).unwrap();
    [1, 2].into_iter().for_each(|n| cluster.revive(n));
    assert_eq!([&ana, &unseen].map(|user| cluster.statuses(user)), [[401; 3], [200, 200, 401]]);
    cluster.at(2, &bo).start("tools/list", json!({})).answer().expect(401, "fetch its key");
    let refused = cluster.try_run("token");
    assert!(refused.code == 2 && refused.err.contains("no token key"), "{}", refused.err);
    let from_copy = cluster.user("--state ../state-0");

    cluster.database.resume("");
    eventually("the new replica has the key", || {
        assert_eq!(cluster.statuses(&ana), [401; 3]);
        cluster.statuses(&from_copy) == [200; 3]
    });
    cluster.run("revoke --user bo");
    eventually("all hear again", || cluster.statuses(&bo) == [401; 3]);
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn each_step_of_a_login_may_reach_another_replica() {
    let key = Key::new("k");
    let provider = Provider::with(&[&key]);
    let mut metadata = provider.metadata();
    for name in ["authorization", "token"] {
        metadata[format!("{name}_endpoint")] = format!("{}/{name}", provider.issuer).into();
    }
    provider.page(DISCOVERY, "200 OK", metadata);
    let cluster =
        Cluster::start(&provider.policy("console.client_id = 'web'"), Routing::RoundRobin);
    let front = &*cluster.nginx.address;
    let statuses = |session: &Session| [(); 3].map(|()| session.get(front, "/").status);

    let link = cluster.run(&format!("console --url http://{front} --user bo"));
    let link = link.split_once('#').unwrap().1;
    let linked = Session::of(&present(front, link));
    (0..3).for_each(|_| present(front, link).expect(401, "used already"));
    assert_eq!(statuses(&linked), [200; 3]);

    let begun = Session::none().post(front, "/login/provider", json!({})).ok();
    let url: url::Url = begun["url"].as_str().unwrap().parse().unwrap();
    let asked: HashMap<_, _> = url.query_pairs().collect();
    let id_token = key.sign(&provider.claims(json!({"aud": "web", "nonce": asked["nonce"]})));
    provider.page("/token", "200 OK", json!({"id_token": id_token}));
    let back = json!({"query": format!("code=c&state={}", asked["state"]), "flow": begun["flow"]});
    let vouched = Session::of(&Session::none().post(front, "/login/callback", back));
    assert_eq!(statuses(&vouched), [200; 3]);

    linked.post(front, "/logout", json!({})).ok();
    eventually("the session has ended everywhere", || statuses(&linked) == [401; 3]);
    assert_eq!(statuses(&vouched), [200; 3]);
    assert_eq!(Connection::open(front).request("GET", "/metrics", &[], "").status, 404);
}
