//! `.signatures.json`: one JWT, which lists every other file with its hash.

use std::collections::BTreeSet;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use leastwise_core::json::Json;
use leastwise_core::text::quote;
use serde::Deserialize;
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::archive::{Files, clean};
use super::document;
use crate::file_name;

const SIGNATURES: &str = ".signatures.json";

#[derive(Clone, Copy)]
pub enum Key<'a> {
    /// RSA, ECDSA or Ed25519, in PEM.
    Public(&'a str),
    /// For HMAC.
    Shared(&'a str),
}

#[derive(Deserialize)]
struct Claims {
    files: Vec<Listed>,
    #[serde(default)]
    scope: String,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    hash: String,
    algorithm: String,
}

pub(super) fn verify(files: &mut Files, key: Option<Key>, scope: &str) -> Result<(), String> {
    let (signatures, key) = match (files.remove(SIGNATURES), key) {
        (None, None) => return Ok(()),
        (None, Some(_)) => return Err("it is not signed, and the policy has a key for it".into()),
        (Some(_), None) => {
            return Err("it is signed, and the policy has no `key` to verify that with".into());
        }
        (Some(bytes), Some(key)) => (document(SIGNATURES, &bytes)?, key),
    };
    let Some([Json::String(token)]) = signatures.get("signatures").and_then(Json::as_array) else {
        return Err(format!("{SIGNATURES} must hold one signature"));
    };
    let claims = claims(token, key).map_err(|cause| format!("its signature is bad ({cause})"))?;
    if claims.scope != scope {
        let (signed, wanted) = (quote(&claims.scope), quote(scope));
        return Err(format!("its signature is for the scope {signed}, not {wanted}"));
    }
    let mut unsigned: BTreeSet<&String> = files.keys().collect();
    for Listed { name, hash, algorithm } in &claims.files {
        let name = clean(name)?;
        let missing = || format!("its signature lists {}, which is missing", quote(&name));
        let bytes = files.get(&name).ok_or_else(missing)?;
        if !digest(&name, bytes, algorithm)?.eq_ignore_ascii_case(hash) {
            return Err(format!("{} does not match its signature", quote(&name)));
        }
        unsigned.remove(&name);
    }
    unsigned.first().map_or(Ok(()), |name| Err(format!("its signature leaves out {}", quote(name))))
}

/// The token names the algorithm, and only one that fits the kind of key is taken.
fn claims(token: &str, key: Key) -> Result<Claims, String> {
    use Algorithm::{ES256, ES384, EdDSA, HS256, HS384, HS512};
    let algorithm = jsonwebtoken::decode_header(token).map_err(|error| error.to_string())?.alg;
    let pem = |text: &str| text.trim_start_matches('\u{feff}').as_bytes().to_owned();
    let key = match (key, algorithm) {
        (Key::Shared(secret), HS256 | HS384 | HS512) => {
            DecodingKey::from_secret(secret.as_bytes()).ok()
        }
        (Key::Shared(_), _) | (_, HS256 | HS384 | HS512) => None,
        (Key::Public(text), ES256 | ES384) => DecodingKey::from_ec_pem(&pem(text)).ok(),
        (Key::Public(text), EdDSA) => DecodingKey::from_ed_pem(&pem(text)).ok(),
        (Key::Public(text), _) => DecodingKey::from_rsa_pem(&pem(text)).ok(),
    };
    let key = key.ok_or_else(|| format!("the policy's key is not one for {algorithm:?}"))?;
    let mut validation = Validation::new(algorithm);
    validation.required_spec_claims.clear();
    (validation.validate_exp, validation.validate_aud) = (false, false);
    let decoded = jsonwebtoken::decode(token, &key, &validation);
    decoded.map(|data| data.claims).map_err(|error| error.to_string())
}

/// OPA hashes the manifest and data by their meaning, and other files byte for byte.
fn digest(name: &str, bytes: &[u8], algorithm: &str) -> Result<String, String> {
    let mut canonical = String::new();
    let bytes = if matches!(file_name(name), "data.json" | "data.yaml" | ".manifest") {
        write(&document(name, bytes)?, &mut canonical);
        canonical.as_bytes()
    } else {
        bytes
    };
    match algorithm {
        "SHA-256" => Ok(hex::encode(Sha256::digest(bytes))),
        "SHA-384" => Ok(hex::encode(Sha384::digest(bytes))),
        "SHA-512" => Ok(hex::encode(Sha512::digest(bytes))),
        other => Err(format!("its signature hashes with {}; use SHA-256", quote(other))),
    }
}

/// Compact, with sorted keys, numbers as written, and strings escaped as Go escapes them.
fn write(json: &Json, out: &mut String) {
    let (ends, members): (_, Vec<(Option<&str>, &Json)>) = match json {
        Json::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Json::Object(object) => {
            let mut members: Vec<_> = object.iter().map(|(k, v)| (Some(k), v)).collect();
            members.sort_by_key(|(key, _)| *key);
            (['{', '}'], members)
        }
        plain => {
            let text = plain.to_string();
            return out
                .push_str(&text.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029"));
        }
    };
    let [opening, closing] = ends;
    out.push(opening);
    for (index, (key, value)) in members.into_iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        if let Some(key) = key {
            write(&key.into(), out);
            out.push(':');
        }
        write(value, out);
    }
    out.push(closing);
}
