//! What redaction costs.

use std::hint::black_box;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use leastwise::secrets::Secrets;
use serde_json::json;
use sha2::{Digest, Sha512};

fn main() {
    let result =
        |text: String| json!({ "content": [{ "type": "text", "text": text }] }).to_string();
    let mebibyte = |line: &str| result(line.repeat((1 << 20) / line.len()));
    let documents = [
        ("small result", result(r#"{"id":"T-1","subject":"Cannot log in"}"#.into())),
        ("1 MiB of source code", mebibyte(include_str!("redaction.rs"))),
        ("1 MiB of unknown tokens", mebibyte(&token(usize::MAX))),
        ("1 MiB of one token's start", mebibyte("eyJhbG")),
    ];
    let (secrets, expires) = (Secrets::default(), Timestamp::now() + SignedDuration::from_hours(1));
    let mut known = 0;
    for count in [0, 1, 10_000] {
        let tokens: Vec<String> = (known..count).map(token).collect();
        let started = Instant::now();
        tokens.iter().for_each(|token| secrets.remember(token, Some(expires)));
        println!("{count} tokens known; the last {} took {:.1?}", count - known, started.elapsed());
        known = count;
        for (name, document) in &documents {
            println!("  {name}: {:.1?}", median(|| drop(black_box(secrets.redact_json(document)))));
        }
    }
}

/// Shaped like a JWT of some 700 bytes: all begin alike.
fn token(user: usize) -> String {
    let noise = URL_SAFE_NO_PAD.encode(Sha512::digest(user.to_le_bytes())).repeat(7);
    format!("eyJhbGciOiJSUzI1NiIsInR5cCI6ImF0K2p3dCJ9.eyJpc3MiOiJodHRwczovL2lkLmV4YW1wbGUi{noise}")
}

fn median(mut work: impl FnMut()) -> Duration {
    let mut times = [Duration::ZERO; 31];
    for time in &mut times {
        let started = Instant::now();
        work();
        *time = started.elapsed();
    }
    *times.select_nth_unstable(15).1
}
