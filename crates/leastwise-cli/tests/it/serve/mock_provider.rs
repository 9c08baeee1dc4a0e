//! An identity provider on loopback that serves whatever a test gives it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::{READS, Serving};

pub const AUDIENCE: &str = "https://gate.example/mcp";
pub const DISCOVERY: &str = "/.well-known/openid-configuration";

/// What comes before the seed in a private key (RFC 8410).
const ED25519_PKCS8: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub struct Provider {
    pub issuer: String,
    site: Arc<Mutex<Site>>,
}

#[derive(Default)]
struct Site {
    /// By path: the status with any headers, and the body.
    pages: HashMap<String, (String, String)>,
    requested: Vec<String>,
}

pub struct Key {
    pub header: Header,
    secret: EncodingKey,
}

impl Provider {
    pub fn with(keys: &[&Key]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let provider = Self { issuer, site: Arc::default() };
        let site = provider.site.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|s| answer(s, &site)));
        provider.page(DISCOVERY, "200 OK", provider.metadata());
        provider.publish(keys);
        provider
    }

    pub fn metadata(&self) -> Value {
        json!({"issuer": self.issuer, "jwks_uri": format!("{}/keys", self.issuer)})
    }

    pub fn page(&self, path: &str, status: &str, body: impl ToString) {
        self.site.lock().unwrap().pages.insert(path.into(), (status.into(), body.to_string()));
    }

    pub fn publish(&self, keys: &[&Key]) {
        let keys: Vec<Value> = keys.iter().map(|key| key.public()).collect();
        self.page("/keys", "200 OK", json!({"keys": keys}));
    }

    pub fn requests(&self, path: &str) -> usize {
        self.site.lock().unwrap().requested.iter().filter(|seen| *seen == path).count()
    }

    /// `more` continues the `[identity]` table.
    pub fn policy(&self, more: &str) -> String {
        format!("{READS}[identity]\nissuer = '{}'\naudience = '{AUDIENCE}'\n{more}", self.issuer)
    }

    pub fn gate(&self) -> Serving {
        Serving::new(&self.policy(""))
    }

    /// Good claims, with these changes; a null removes one.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims =
            json!({"iss": self.issuer, "aud": AUDIENCE, "sub": "ana", "exp": now() + 600});
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        claims
    }

    pub fn token(&self, key: &Key) -> String {
        key.sign(&self.claims(json!({})))
    }
}

fn answer(mut stream: TcpStream, site: &Mutex<Site>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let mut site = site.lock().unwrap();
    site.requested.push(path.into());
    let (status, body) =
        site.pages.get(path).cloned().unwrap_or(("404 Not Found".into(), "".into()));
    let length = body.len();
    let page =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}");
    let _ = stream.write_all(page.as_bytes());
}

impl Key {
    pub fn new(id: &str) -> Self {
        Self::of(Algorithm::ES256, id)
    }

    pub fn of(algorithm: Algorithm, id: &str) -> Self {
        let der = |kind| rcgen::KeyPair::generate_for(kind).unwrap().serialize_der();
        let secret = match algorithm {
            Algorithm::ES256 => EncodingKey::from_ec_der(&der(&rcgen::PKCS_ECDSA_P256_SHA256)),
            Algorithm::ES384 => EncodingKey::from_ec_der(&der(&rcgen::PKCS_ECDSA_P384_SHA384)),
            Algorithm::EdDSA => EncodingKey::from_ed_der(&[ED25519_PKCS8, &[7; 32]].concat()),
            Algorithm::HS256 => EncodingKey::from_secret(&[7; 32]).unwrap(),
            // PKCS #8 wraps the PKCS #1 key in a header of this length.
            _ => EncodingKey::from_rsa_der(&der(&rcgen::PKCS_RSA_SHA256)[26..]),
        };
        Self { header: Header { kid: Some(id.into()), ..Header::new(algorithm) }, secret }
    }

    pub fn public(&self) -> Value {
        let mut key = Jwk::from_encoding_key(&self.secret, self.header.alg).unwrap();
        key.common.key_id = self.header.kid.clone();
        json!(key)
    }

    pub fn sign(&self, claims: &(impl serde::Serialize + ?Sized)) -> String {
        jsonwebtoken::encode(&self.header, &claims, &self.secret).unwrap()
    }
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
