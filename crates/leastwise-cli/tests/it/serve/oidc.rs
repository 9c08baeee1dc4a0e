//! A provider's tokens.

use jsonwebtoken::Algorithm;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::mock_provider::{AUDIENCE, DISCOVERY, Key, Provider, now};
use super::{READS, Serving, eventually};
use crate::project::Project;

fn principal(gate: &Serving, token: &str) -> Value {
    gate.check(token).ok();
    let mut principal = gate.log().pop().unwrap()["principal"].take();
    principal.as_object_mut().unwrap().remove("valid_until");
    principal
}

#[test]
fn every_asymmetric_family_is_accepted_with_one_fetch() {
    use Algorithm::*;
    let keys = [RS256, PS256, ES256, ES384, EdDSA].map(|kind| Key::of(kind, &format!("{kind:?}")));
    let provider = Provider::with(&[]);
    let mut published = keys.each_ref().map(Key::public).to_vec();
    published.push(json!({"kty": "future", "kid": "x"}));
    provider.page("/keys", "200 OK", json!({"keys": published}));
    let gate = provider.gate();
    for key in &keys {
        let token =
            key.sign(&provider.claims(json!({"exp": 4_102_444_800_u64, "aud": ["x", AUDIENCE]})));
        assert_eq!(gate.check(&token).ok()["decision"], "allow");
        let line = gate.log().pop().unwrap();
        assert_eq!(
            line["principal"],
            json!({"user": "ana", "valid_until": "2100-01-01T00:00:00Z"})
        );
        assert!(!line.to_string().contains(token.rsplit('.').next().unwrap()));
    }
    assert_eq!(provider.requests("/keys"), 1);
}

#[test]
fn each_required_claim_is_required() {
    let key = Key::new("one");
    let provider = Provider::with(&[&key]);
    let gate = provider.gate();
    let faults = [
        (json!({"iss": null}), "another issuer"),
        (json!({"iss": format!("{}/", provider.issuer)}), "another issuer"),
        (json!({"iss": [provider.issuer]}), "another issuer"),
        (json!({"aud": null}), "another audience"),
        (json!({"aud": []}), "another audience"),
        (json!({"aud": 7}), "another audience"),
        (json!({"aud": "https://gate.example"}), "another audience"),
        (json!({"exp": null}), "expiry"),
        (json!({"exp": "4102444800"}), "expiry"),
        (json!({"exp": 1e300}), "expiry"),
        (json!({"exp": now()}), "expired"),
        (json!({"nbf": now() + 300}), "not valid yet"),
        (json!({"sub": null}), "its user"),
        (json!({"sub": ""}), "its user"),
        (json!({"tenant": ["acme", "globex"]}), "its tenant"),
        (json!({"scope": [1]}), "its scopes"),
        (json!({"at_hash": "x"}), "not a bearer access token"),
        (json!({"token_use": "id"}), "not a bearer access token"),
        (json!({"cnf": {"jkt": "x"}}), "not a bearer access token"),
    ];
    for (changes, words) in faults {
        gate.check(&key.sign(&provider.claims(changes))).expect(401, words);
    }
    let twice =
        provider.claims(json!({"tenant": "a"})).to_string().replace('}', r#","tenant":"b"}"#);
    assert_eq!(gate.check(&key.sign(&RawValue::from_string(twice).unwrap())).status, 401);
    // The provider's clock may be a little ahead.
    gate.check(&key.sign(&provider.claims(json!({"nbf": now() + 20, "iat": now() + 20})))).ok();
}

#[test]
fn only_a_published_signing_key_makes_a_token() {
    let (mut key, shared, sealing) =
        (Key::new("one"), Key::of(Algorithm::HS256, "two"), Key::new("three"));
    let provider = Provider::with(&[]);
    let mut for_encryption = sealing.public();
    for_encryption["use"] = json!("enc");
    provider.page(
        "/keys",
        "200 OK",
        json!({"keys": [key.public(), shared.public(), for_encryption]}),
    );
    let gate = provider.gate();
    let good = provider.token(&key);
    gate.check(&good).ok();

    let mut impostor = Key::new("one");
    gate.check(&provider.token(&impostor)).expect(401, "signature");
    impostor.header.jwk = serde_json::from_value(impostor.public()).unwrap();
    impostor.header.jku = Some(format!("{}/other", provider.issuer));
    gate.check(&provider.token(&impostor)).expect(401, "signature");
    assert_eq!(provider.requests("/other"), 0);
    gate.check(&provider.token(&shared)).expect(401, "of a kind");
    gate.check(&provider.token(&sealing)).expect(401, "does not know");
    // {"alg":"none"}
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
    gate.check(&unsigned).expect(401, "of a kind");
    gate.check("an-opaque-token").expect(401, "of a kind");

    key.header.kid = None;
    gate.check(&provider.token(&key)).ok();
    key.header.typ = Some("logout+jwt".into());
    gate.check(&provider.token(&key)).expect(401, "not a bearer access token");
}

#[test]
fn claims_are_read_from_their_usual_or_chosen_places() {
    let key = Key::new("one");
    let provider = Provider::with(&[&key]);
    let sign = |changes| key.sign(&provider.claims(changes));
    let gate = provider.gate();
    let usual = sign(
        json!({"tenant": "acme", "scope": "a  b", "client_id": "bot", "profile": "https://x.example"}),
    );
    let expected = json!({"user": "ana", "tenant": "acme", "scopes": ["a", "b"], "agent": "bot"});
    assert_eq!(principal(&gate, &usual), expected);
    assert_eq!(gate.log()[0].get("profile"), None);
    let other = sign(json!({"tenant": ["acme"], "scp": ["a", "b"], "azp": "bot"}));
    assert_eq!(principal(&gate, &other), expected);

    // An edit applies to tokens that were already seen.
    let names = "claims = { user = 'email', tenant = 'https://corp.example/org', \
        scopes = 'realm.roles', agent = 'act.sub', profile = 'task' }\n[profiles.look]\ntools = ['*']";
    gate.project.write("leastwise.toml", provider.policy(names));
    gate.check(&usual).expect(401, "its user");
    let chosen = sign(json!({
        "email": "ana@corp.example", "https://corp.example/org": 42, "tenant": "acme",
        "realm": {"roles": ["c"]}, "scope": "a", "act": {"sub": "helper"}, "task": "look",
    }));
    let expected =
        json!({"user": "ana@corp.example", "tenant": "42", "scopes": ["c"], "agent": "helper"});
    assert_eq!(principal(&gate, &chosen), expected);
    assert_eq!(gate.log().pop().unwrap()["profile"], "look");
    gate.check(&sign(json!({"email": "ana@corp.example", "email_verified": false})))
        .expect(401, "its user");
}

#[test]
fn a_rotation_is_followed_and_a_withdrawn_key_stops_working() {
    let (old, new) = (Key::new("old"), Key::new("new"));
    let provider = Provider::with(&[&old]);
    let (gate, cached) = (provider.gate(), provider.token(&old));
    gate.check(&cached).ok();
    provider.publish(&[&new]);
    gate.check(&provider.token(&new)).ok();
    gate.check(&cached).expect(401, "does not know");
}

#[test]
fn unknown_keys_cause_few_fetches_and_do_not_block_a_rotation() {
    let (key, next) = (Key::new("one"), Key::new("next"));
    let provider = Provider::with(&[&key]);
    let (gate, started) = (provider.gate(), std::time::Instant::now());
    for round in 0..60 {
        gate.check(&provider.token(&Key::new(&round.to_string()))).expect(401, "does not know");
    }
    assert!(provider.requests("/keys") as u64 <= 4 + started.elapsed().as_secs().div_ceil(5));
    provider.publish(&[&key, &next]);
    let token = provider.token(&next);
    eventually("the new key is fetched", || gate.check(&token).status == 200);
}

#[test]
fn known_keys_outlast_an_outage_and_nothing_else_passes() {
    let key = Key::new("one");
    let provider = Provider::with(&[&key]);
    let gate = provider.gate();
    gate.check(&provider.token(&key)).ok();
    provider.page("/keys", "200 OK", "<html>maintenance</html>");
    gate.check(&provider.token(&Key::new("two"))).expect(401, "cannot be fetched");
    provider.page(DISCOVERY, "503 Service Unavailable", "");
    gate.check(&provider.token(&Key::new("two"))).expect(401, "cannot be fetched");
    gate.check(&key.sign(&provider.claims(json!({"sub": "ben"})))).ok();
    assert!(gate.stderr().contains("answered 503"), "{}", gate.stderr());
    gate.get("/metrics").expect(200, r#"leastwise_key_fetches_total{result="failed"} 2"#);

    // One that starts during the outage serves its own tokens, and recovers.
    let late = provider.gate();
    late.check(&provider.token(&key)).expect(401, "cannot be fetched");
    late.check(&late.token("")).ok();
    provider.page(DISCOVERY, "200 OK", provider.metadata());
    provider.publish(&[&key]);
    late.check(&provider.token(&key)).ok();
}

#[test]
fn a_provider_that_is_not_as_configured_is_not_trusted() {
    let key = Key::new("one");
    let provider = Provider::with(&[&key]);
    provider.page("/moved", "200 OK", provider.metadata());
    let with = |name: &str, value: &str| {
        let mut metadata = provider.metadata();
        metadata[name] = json!(value);
        metadata.to_string()
    };
    let faults = [
        ("302 Found\r\nLocation: /moved", String::new(), "answered 302"),
        ("200 OK", with("issuer", "https://other.example"), "calls itself 'https://other.example'"),
        ("200 OK", with("jwks_uri", "keys.json"), "is not an https URL"),
        ("200 OK", with("padding", &"x".repeat(2 << 20)), "larger than 1 MiB"),
        ("404 Not Found", String::new(), "publishes no"),
    ];
    for (status, body, words) in faults {
        provider.page(DISCOVERY, status, body);
        let gate = provider.gate();
        gate.check(&provider.token(&key)).expect(401, "cannot be fetched");
        assert!(gate.stderr().contains(words), "{}", gate.stderr());
    }
    assert_eq!(provider.requests("/moved") + provider.requests("/keys"), 0);
    provider.page("/.well-known/oauth-authorization-server", "200 OK", provider.metadata());
    provider.gate().check(&provider.token(&key)).ok();
}

#[test]
fn a_change_of_provider_applies_at_once() {
    let (first_key, second_key) = (Key::new("one"), Key::new("one"));
    let (first, second) = (Provider::with(&[&first_key]), Provider::with(&[&second_key]));
    let gate = first.gate();
    let (own, token) = (gate.token(""), first.token(&first_key));
    assert_eq!([gate.check(&own).status, gate.check(&token).status], [200, 200]);
    gate.project.write("leastwise.toml", second.policy("own_tokens = false"));
    assert_eq!(gate.check(&second.token(&first_key)).status, 401);
    assert_eq!(gate.check(&token).status, 401);
    gate.check(&own).expect(401, "only its identity provider's");
    gate.check(&second.token(&second_key)).ok();
}

#[test]
fn metadata_names_the_provider_and_the_scopes_that_a_profile_needs() {
    let provider = Provider::with(&[]);
    let tools = "[tools]\nlook.scopes = ['read']\n'edit_*'.scopes = ['write']\n\
        [profiles]\nreader.tools = ['look']\nwriter.tools = ['edit_page']";
    let gate = Serving::new(&provider.policy(tools));
    let metadata =
        |path: &str| gate.get(&format!("/.well-known/oauth-protected-resource{path}")).ok();
    let all = json!(["read", "write"]);
    let paths = [
        ("", all.clone()),
        ("/mcp", all.clone()),
        ("/mcp/", all),
        ("/mcp/reader", json!(["read"])),
        ("/mcp/writer", json!(["write"])),
    ];
    for (path, scopes) in paths {
        let document = metadata(path);
        assert_eq!(document["resource"], format!("{}{path}", gate.url));
        assert_eq!(document["authorization_servers"], json!([provider.issuer]));
        assert_eq!(document["scopes_supported"], scopes);
    }
    gate.project
        .write("leastwise.toml", provider.policy(&format!("scopes = ['api://gate/all']\n{tools}")));
    assert_eq!(metadata("/mcp/reader")["scopes_supported"], json!(["api://gate/all"]));
    gate.project.write("leastwise.toml", READS);
    assert_eq!(metadata("/mcp").get("authorization_servers"), None);
}

#[test]
fn lint_names_each_fault_in_identity_and_limits() {
    let identity = |more: &str| format!("[identity]\nissuer = 'https://id.example'\n{more}");
    let issuer = |url: &str| format!("identity = {{ issuer = '{url}', audience = 'a' }}");
    let faults = [
        (identity(""), "needs `audience`"),
        (identity("audience = []"), "empty `audience`"),
        (identity("audience = 'a'\nclaims.tennant = 'x'"), "did you mean `tenant`"),
        (identity("audience = 'a'\nscopes = ['a b']"), "its own string"),
        ("identity.audience = 'a'".into(), "needs `issuer`"),
        (issuer("id.example"), "write a URL"),
        (issuer("http://id.example"), "use https"),
        (issuer("http://localhost.id.example"), "use https"),
        (issuer("https://id.example/?x=1"), "no login, query"),
        ("limits.calls = '0/second'".into(), "invalid rate"),
        ("limits.calls = '5/week'".into(), "invalid rate"),
        ("limits.sessions = -1".into(), "above zero"),
        ("limits.request_size = '1 GiB'".into(), "`16 MiB` or less"),
    ];
    for (policy, words) in faults {
        let ran = Project::new(&policy).run(&["lint"]);
        assert!(ran.code == 2 && ran.err.contains(words), "{policy}\n{}", ran.err);
    }
    assert_eq!(Project::new(issuer("http://[::1]:9000/realm")).run(&["lint"]).code, 0);
}
