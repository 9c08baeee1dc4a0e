//! Server-sent events, read in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use http::HeaderValue;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// An event grew past the limit.
#[derive(Debug, PartialEq)]
pub struct Oversized;

pub struct Events {
    /// The id of the last whole event: where to take the stream up again.
    pub last_id: Option<HeaderValue>,
    /// How long the server asks to be left before that.
    pub retry: Option<Duration>,
    limit: usize,
    line: Vec<u8>,
    is_first_line: bool,
    after_return: bool,
    data: Vec<u8>,
    /// What `last_id` becomes once the event is whole.
    id: Option<HeaderValue>,
    is_message: bool,
    ready: VecDeque<Vec<u8>>,
}

impl Events {
    pub fn new(limit: usize) -> Self {
        Self {
            last_id: None,
            retry: None,
            limit,
            line: Vec::new(),
            is_first_line: true,
            after_return: false,
            data: Vec::new(),
            id: None,
            is_message: true,
            ready: VecDeque::new(),
        }
    }

    /// Drops an event that was cut off.
    pub fn restart(&mut self) {
        let (id, last_id) = (self.last_id.clone(), self.last_id.take());
        *self = Self { id, last_id, retry: self.retry, ..Self::new(self.limit) };
    }

    pub fn feed(&mut self, chunk: &[u8]) -> Result<(), Oversized> {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let after_return = std::mem::replace(&mut self.after_return, piece.ends_with(b"\r"));
            if self.line.len() + self.data.len() + piece.len() > self.limit {
                return Err(Oversized);
            }
            match piece {
                b"\n" if after_return => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(text);
                    let line = std::mem::take(&mut self.line);
                    let is_first = std::mem::take(&mut self.is_first_line);
                    self.read(line.strip_prefix(BOM).filter(|_| is_first).unwrap_or(&line));
                }
                _ => self.line.extend_from_slice(piece),
            }
        }
        Ok(())
    }

    /// The data of the next whole message.
    pub fn next(&mut self) -> Option<Vec<u8>> {
        self.ready.pop_front()
    }

    fn read(&mut self, line: &[u8]) {
        if line.is_empty() {
            return self.dispatch();
        }
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (field, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => {
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.is_message = matches!(value, b"" | b"message"),
            b"id" if !value.contains(&0) => {
                self.id = HeaderValue::from_bytes(value).ok().filter(|id| !id.is_empty());
            }
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                let millis = String::from_utf8_lossy(value).parse().ok();
                self.retry = millis.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
    }

    fn dispatch(&mut self) {
        self.last_id.clone_from(&self.id);
        let data = std::mem::take(&mut self.data);
        if std::mem::replace(&mut self.is_message, true) && !data.trim_ascii().is_empty() {
            self.ready.push_back(data);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_endings_and_chunk_borders_change_nothing() {
        let stream = "\u{feff}data:a\ndata: b\n\n: hello\nid: 7\nretry: 20\ndata:\n\n\
                      event: ping\ndata: c\n\nevent: message\ndata: é\n\nid: 8\ndata: cut";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for size in 1..stream.len() {
                let mut events = Events::new(100);
                stream.as_bytes().chunks(size).for_each(|chunk| events.feed(chunk).unwrap());
                let read: Vec<_> = std::iter::from_fn(|| events.next()).collect();
                assert_eq!(read, ["a\nb\n".as_bytes(), "é\n".as_bytes()]);
                assert_eq!(events.last_id.unwrap(), "7");
                assert_eq!(events.retry, Some(Duration::from_millis(20)));
            }
        }
    }

    fn after(stream: &str) -> Events {
        let mut events = Events::new(100);
        events.feed(stream.as_bytes()).unwrap();
        events
    }

    #[test]
    fn an_empty_id_clears_the_last_and_one_with_a_nul_is_ignored() {
        assert_eq!(after("id: 7\n\nid:\n\n").last_id, None);
        assert_eq!(after("id: 7\nid: \0\n\n").last_id.unwrap(), "7");
        let mut resumed = after("id: 7\n\nid: 8\n");
        resumed.restart();
        resumed.feed(b"data: a\n\n").unwrap();
        assert_eq!(resumed.last_id.unwrap(), "7");
    }

    #[test]
    fn only_the_stream_may_start_with_a_byte_order_mark() {
        assert_eq!(after("\n\u{feff}data: a\n\n").next(), None);
    }

    #[test]
    fn a_retry_is_only_digits() {
        assert_eq!(after("retry: +5\n").retry, None);
    }

    #[test]
    fn the_limit_is_on_one_event() {
        assert_eq!(Events::new(20).feed("data: 123\n\n".repeat(9).as_bytes()), Ok(()));
        assert_eq!(Events::new(20).feed("data: 123\n".repeat(9).as_bytes()), Err(Oversized));
        assert_eq!(Events::new(20).feed(&[b'x'; 21]), Err(Oversized));
    }
}
