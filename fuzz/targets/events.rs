//! An event stream, against the HTML standard's algorithm, and cut into chunks of any size.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/leastwise-gateway/src/mcp/upstream/http/events.rs"]
mod events;

use std::time::Duration;

use events::Events;
use http::HeaderValue;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    messages: Vec<Vec<u8>>,
    last_id: Option<HeaderValue>,
    retry: Option<Duration>,
    is_oversized: bool,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (stream, choice) = (leastwise_fuzz::text(input), leastwise_fuzz::choice(input));
    let (size, limit) = (1 + choice % 7, (choice >> 8) % 64);
    assert_eq!(read(&stream, size, usize::MAX), model(&stream));
    assert_eq!(read(&stream, size, limit), read(&stream, usize::MAX, limit));
});

fn read(stream: &str, size: usize, limit: usize) -> Outcome {
    let mut events = Events::new(limit);
    let is_oversized = stream.as_bytes().chunks(size).any(|chunk| events.feed(chunk).is_err());
    let messages = std::iter::from_fn(|| events.next()).collect();
    Outcome { messages, last_id: events.last_id, retry: events.retry, is_oversized }
}

/// Unlike a browser, the gateway keeps the data's last line feed and drops blank messages.
fn model(stream: &str) -> Outcome {
    let stream = stream.strip_prefix('\u{feff}').unwrap_or(stream);
    let stream = stream.replace("\r\n", "\n").replace('\r', "\n");
    let (mut outcome, mut data, mut kind, mut id) = (Outcome::default(), String::new(), "", None);
    for line in stream.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            _ if line.is_empty() => {
                outcome.last_id.clone_from(&id);
                if matches!(kind, "" | "message") && !data.trim_ascii().is_empty() {
                    outcome.messages.push(data.into());
                }
                (data, kind) = (String::new(), "");
            }
            "data" => data.extend([value, "\n"]),
            "event" => kind = value,
            "id" if !value.contains('\0') => {
                id = HeaderValue::from_bytes(value.as_bytes()).ok().filter(|id| !id.is_empty());
            }
            "retry" if value.bytes().all(|byte| byte.is_ascii_digit()) => {
                outcome.retry = value.parse().ok().map(Duration::from_millis).or(outcome.retry);
            }
            _ => {}
        }
    }
    outcome
}
