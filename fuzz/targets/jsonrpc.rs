//! What a client writes to the gateway: lines, cut anywhere, and the message on each.

#![no_main]

// These stand in for the library, whose store and TLS would take far longer to build than to fuzz.
extern crate self as leastwise;
pub use leastwise_core::Caller;
mod identity {
    #[derive(Clone, Copy)]
    pub struct Serial;
}

#[allow(dead_code)]
#[path = "../../crates/leastwise-gateway/src/mcp"]
mod mcp {
    pub mod audience;
    #[path = "client/decode.rs"]
    pub mod decode;
    pub mod lines;
    pub mod protocol;
    pub mod raw;
    pub mod request;
    pub mod salvage;
}

use std::io;
use std::pin::Pin;
use std::slice::Chunks;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use leastwise_core::json::Json;
use mcp::decode::{self, Ask, Message};
use mcp::lines::{Line, Lines};
use mcp::raw::Members;
use mcp::salvage::Label;
use tokio::io::{AsyncRead, ReadBuf};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (stream, choice) = (leastwise_fuzz::bytes(input), leastwise_fuzz::choice(input));
    let limit = if choice % 4 == 0 { (choice >> 8) % 128 } else { usize::MAX };
    let mut lines = Lines::new(Trickle(stream.chunks(1 + (choice >> 16) % 32)), limit);
    for sent in stream.split_inclusive(|byte| *byte == b'\n') {
        let sent = sent.strip_suffix(b"\n").unwrap_or(sent);
        let line = lines.next().now_or_never().unwrap().expect("a line is lost");
        match &line {
            Line::Whole(read) => {
                assert!(sent.len() <= limit);
                assert_eq!(read, sent.strip_prefix("\u{feff}".as_bytes()).unwrap_or(sent));
            }
            Line::Oversized(label) => {
                assert!(sent.len() > limit);
                assert_eq!(*label, Label::of(sent));
            }
        }
        let message = decode::message(line);
        if let Ok(tree @ Json::Object(_)) = Json::parse(sent) {
            check_message(&message, &tree);
            check_label(sent, &tree);
            let relayed = Members::parse(str::from_utf8(sent).unwrap()).unwrap().to_json();
            assert_eq!(Json::parse(relayed), Ok(tree));
        }
    }
    assert!(lines.next().now_or_never().unwrap().is_none());
});

/// What would be judged is what was sent, and nothing that is relayed with it can replace it.
fn check_message(message: &Message, tree: &Json) {
    let Message::Request { id, method, ask, .. } = message else { return };
    assert_eq!(Some(id), tree.get("id"));
    assert_eq!(Some(method.as_str()), tree.get("method").and_then(Json::as_str));
    let Ask::Relayed { action, .. } = ask else { return };
    let Some(call) = action.invocation() else { return };
    let target = if method == "resources/read" { "params.uri" } else { "params.name" };
    assert_eq!(Some(call.target.as_str()), tree.reach(target).and_then(Json::as_str));
    let sent = tree.reach("params.arguments").and_then(Json::as_object);
    assert_eq!(call.args, sent.cloned().unwrap_or_default());
    for (key, _) in call.rest.iter() {
        assert!(!["name", "uri", "arguments"].contains(&key.to_lowercase().as_str()), "{key}");
    }
}

/// Salvage agrees with the parser. It may miss a token longer than 1,024 bytes.
fn check_label(sent: &[u8], tree: &Json) {
    let text = |name| tree.reach(name).and_then(Json::as_str).map(str::to_owned);
    let id = tree.get("id").filter(|id| id.as_word().is_some()).cloned();
    let (found, is_long) = (Label::of(sent), sent.len() > 1024);
    assert!(found.id == id || is_long && found.id.is_none(), "{found:?}");
    assert!(found.method == text("method") || is_long && found.method.is_none(), "{found:?}");
    assert!(found.name == text("params.name") || is_long && found.name.is_none(), "{found:?}");
}

struct Trickle<'a>(Chunks<'a, u8>);

impl AsyncRead for Trickle<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        buffer.put_slice(self.0.next().unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}
