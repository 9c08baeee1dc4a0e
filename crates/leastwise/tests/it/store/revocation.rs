use jiff::Timestamp;
use leastwise::Revocation;
use leastwise::identity::{Minted, Rejection, SigningKey, Verifier};
use secrecy::ExposeSecret;

use super::*;

fn mint(desk: &Desk, user: &str, tenant: &str) -> Minted {
    let caller = Caller { principal: principal(user, tenant, &[]), ..Caller::default() };
    SigningKey::open(&desk.state()).unwrap().mint(&caller, Timestamp::MAX).unwrap()
}

fn rejection(verifier: &Verifier, minted: &Minted) -> Option<Rejection> {
    verifier.verify(minted.token.expose_secret(), None, Timestamp::now()).err()
}

#[test]
fn a_running_verifier_refuses_revoked_tokens_at_once() {
    let desk = Desk::new(None);
    let (gate, verifier) = (desk.open(""), Verifier::open(&desk.state()).unwrap());
    let holders = [("ana", "acme"), ("ana", "acme"), ("ana", "globex"), ("bo", "acme")];
    let tokens = holders.map(|(user, tenant)| mint(&desk, user, tenant));
    let revoked = || tokens.each_ref().map(|t| rejection(&verifier, t) == Some(Rejection::Revoked));
    assert_eq!(revoked(), [false; 4]);
    gate.revoke(Revocation::Token(tokens[0].serial.id.to_string().to_uppercase())).unwrap();
    assert_eq!(revoked(), [true, false, false, false]);
    gate.revoke(Revocation::User { user: "ana".into(), tenant: Some("acme".into()) }).unwrap();
    assert_eq!(revoked(), [true, true, false, false]);
    gate.revoke(Revocation::User { user: "ana".into(), tenant: None }).unwrap();
    assert_eq!(revoked(), [true, true, true, false]);
    assert_eq!(rejection(&verifier, &mint(&desk, "ana", "acme")), None);

    assert!(gate.revoke(Revocation::Token("ana".into())).is_err());
    assert_eq!(desk.log("revocation").len(), 3);
    assert!(!desk.state().join("store.db").exists());

    fs::write(desk.state().join("revoked.jsonl"), "damaged").unwrap();
    assert_eq!(rejection(&verifier, &tokens[3]), Some(Rejection::RevocationsUnknown));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_learns_of_a_revocation_and_keeps_it_through_an_outage() {
    let server = server::Postgres::start();
    let url = server.database("shared");
    let (here, there) = (Desk::new(Some(url.clone())), Desk::new(Some(url)));
    let (token, replica) = (mint(&there, "ana", "acme"), there.open(""));
    replica.fetch_revocations().unwrap();
    here.open("").revoke(Revocation::User { user: "ana".into(), tenant: None }).unwrap();
    replica.fetch_revocations().unwrap();
    server.stop();
    assert!(replica.fetch_revocations().is_err());
    let verifier = Verifier::open(&there.state()).unwrap();
    assert_eq!(rejection(&verifier, &token), Some(Rejection::Revoked));

    let token = mint(&there, "bo", "acme");
    let partial = replica.revoke(Revocation::Token(token.serial.id.to_string())).unwrap_err();
    assert!(partial.to_string().starts_with("revoked in this state folder"));
    assert_eq!(rejection(&verifier, &token), Some(Rejection::Revoked));
}
