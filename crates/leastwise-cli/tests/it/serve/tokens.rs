//! The gate's own tokens.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{READ_NOTES, READS, Serving, eventually, mint};
use crate::project::Project;

#[test]
fn a_token_carries_its_principal_for_an_hour_to_any_gate_on_the_state_folder() {
    let project = Project::new(READS);
    let flags = "--json --user aña --tenant acme --agent bot --scope a --scope b";
    let minted: Value = serde_json::from_str(&mint(&project, flags)).unwrap();
    let expires: Timestamp = minted["expires"].as_str().unwrap().parse().unwrap();
    assert!((3500..=3600).contains(&expires.duration_since(Timestamp::now()).as_secs()));
    assert_ne!(serde_json::from_str::<Value>(&mint(&project, flags)).unwrap()["id"], minted["id"]);

    let token = minted["token"].as_str().unwrap();
    let state = project.top.join("state");
    let gate = Serving::start(project, &[]);
    let twin = Serving::start(Project::new(READS), &["--state", state.to_str().unwrap()]);
    assert_eq!(gate.check(token).ok()["decision"], "allow");
    assert_eq!(twin.check(token).ok()["decision"], "allow");
    let principal = json!({"user": "aña", "tenant": "acme", "agent": "bot", "scopes": ["a", "b"], "valid_until": expires});
    assert_eq!(gate.log()[0]["principal"], principal);
    Serving::new(READS).check(token).expect(401, "signature");
}

#[test]
fn no_change_to_a_token_is_accepted() {
    let gate = Serving::new(READS);
    let (token, mut connection) = (gate.token("--user ana"), gate.connect());
    let mut status = |token: &str| connection.post("/v1/check", token, READ_NOTES).status;
    assert_eq!(status(&token), 200);
    for index in 0..token.len() {
        let (before, after) = (&token.as_bytes()[..index], &token.as_bytes()[index + 1..]);
        let next = if token.as_bytes()[index] == b'A' { b'B' } else { b'A' };
        assert_eq!(status(str::from_utf8(&[before, &[next], after].concat()).unwrap()), 401);
        assert_eq!(status(str::from_utf8(before).unwrap()), 401);
    }
    assert_eq!(status(&format!("{token}=")), 401);
    assert_eq!(status(&"A".repeat(20_000)), 401);
}

#[test]
fn a_token_ends_at_its_expiry_even_when_it_is_cached() {
    let gate = Serving::new(READS);
    let minted: Value = serde_json::from_str(&gate.token("--json --ttl 2s")).unwrap();
    let expires: Timestamp = minted["expires"].as_str().unwrap().parse().unwrap();
    let token = minted["token"].as_str().unwrap();
    eventually("it expires", || {
        let status = gate.check(token).status;
        let expired = Timestamp::now() >= expires;
        assert!(expired || status == 200);
        expired
    });
    let refused = gate.check(token);
    refused.expect(401, "expired");
    assert!(refused.header("www-authenticate").starts_with(r#"Bearer error="invalid_token""#));
}

#[test]
fn a_token_counts_only_in_one_authorization_header() {
    let gate = Serving::new(READS);
    let token = gate.token("");
    let send = |path: &str, values: &[String]| {
        let headers: Vec<_> = values.iter().map(|value| ("Authorization", &**value)).collect();
        gate.connect().request("POST", path, &headers, READ_NOTES)
    };
    let bearer = format!("Bearer {token}");
    assert_eq!(send("/v1/check", &[format!("bearer  {token}")]).status, 200);
    for values in
        [vec![], vec![token.clone()], vec![format!("Basic {token}")], vec![bearer.clone(); 2]]
    {
        let metadata = format!("{}/.well-known/oauth-protected-resource", gate.url);
        let refused = send("/v1/check", &values);
        assert_eq!(refused.status, 401);
        assert_eq!(
            refused.header("www-authenticate"),
            format!(r#"Bearer resource_metadata="{metadata}""#)
        );
    }
    send(&format!("/v1/check?access_token={token}"), &[]).expect(401, "never accepted in a URL");
    send(&format!("/v1/check?access_token={token}"), &[bearer]).expect(401, "never accepted");
}

#[test]
fn racing_commands_agree_on_one_private_key() {
    let project = Project::new(READS);
    let spawn = |_| project.command(&["token"]).stdout(Stdio::piped()).spawn().unwrap();
    let racers: Vec<_> = (0..12).map(spawn).collect();
    let outputs: Vec<_> =
        racers.into_iter().map(|racer| racer.wait_with_output().unwrap()).collect();
    let state = project.top.join("state");
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(state.clone()), mode(state.join("token.key"))), (0o700, 0o600));
    assert_eq!(fs::read_dir(&state).unwrap().count(), 1);
    let gate = Serving::start(project, &[]);
    for output in outputs {
        assert_eq!(gate.check(str::from_utf8(&output.stdout).unwrap().trim()).status, 200);
    }
}

#[test]
fn deleting_the_key_ends_every_token() {
    let gate = Serving::new(READS);
    let old = gate.token("");
    assert_eq!(gate.check(&old).status, 200);
    fs::remove_file(gate.project.top.join("state/token.key")).unwrap();
    eventually("the token is refused", || gate.check(&old).status == 401);
    assert_eq!((gate.check(&gate.token("")).status, gate.check(&old).status), (200, 401));
}

#[test]
fn revoking_all_ends_every_token_and_replaces_the_key() {
    let gate = Serving::new(READS);
    let key = || fs::read(gate.project.top.join("state/token.key")).unwrap();
    let (old, old_key) = (gate.token("--user ana"), key());
    gate.check(&old).ok();
    assert_eq!(gate.project.run(&["revoke", "--all"]).code, 0);
    assert_eq!(gate.check(&old).status, 401);
    gate.check(&gate.token("--user ana")).ok();
    assert_ne!(key(), old_key);
    assert!(gate.log().iter().any(|line| line["revoked"] == "all"));
}

#[test]
fn a_damaged_key_is_reported_and_kept() {
    let project = Project::new(READS);
    project.write("../state/token.key", "");
    for args in [&["token"][..], &["serve", "--listen", "127.0.0.1:0"]] {
        let ran = project.run(args);
        assert!(
            ran.code == 2 && ran.err.contains("token.key: this is not a token key"),
            "{}",
            ran.err
        );
    }
    assert_eq!(fs::read(project.top.join("state/token.key")).unwrap(), b"");
}

#[test]
fn a_slip_in_the_flags_mints_nothing() {
    let project = Project::new(READS);
    let slips = [
        ("--ttl=0s", "length of time"),
        ("--ttl=-5m", "length of time"),
        ("--ttl=soon", "length of time"),
        ("--user=", "--user is empty"),
        ("--scope=a b", "repeat --scope"),
        ("--valid-until=2001-01-01T00:00:00Z", "in the past"),
        (&format!("--user={}", "a".repeat(20_000)), "larger than 16 KiB"),
    ];
    for (flag, words) in slips {
        let ran = project.run(&["token", flag]);
        assert!(ran.code == 2 && ran.out.is_empty() && ran.err.contains(words), "{}", ran.err);
    }
    assert_eq!(project.run(&["token", "--ttl", "30d"]).code, 0);
}
