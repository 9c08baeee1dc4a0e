//! An HTTP client that sends exactly what a test tells it to, when it tells it to.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

pub struct Connection<S = TcpStream> {
    stream: BufReader<S>,
    host: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: String,
}

pub fn socket(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

impl Connection {
    pub fn open(address: &str) -> Self {
        Self::over(socket(address), address)
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn over(stream: S, host: &str) -> Self {
        Self { stream: BufReader::new(stream), host: host.into() }
    }

    pub fn post(&mut self, path: &str, token: &str, body: &str) -> Answer {
        let bearer = format!("Bearer {token}");
        let headers = [("Authorization", bearer.as_str()), ("Content-Type", "application/json")];
        self.request("POST", path, &headers, body)
    }

    /// Adds `Content-Length`, and `Host` if there is none.
    pub fn request(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Answer {
        self.begin(method, path, headers, body);
        self.answer()
    }

    pub fn begin(&mut self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) {
        let mut text = format!("{method} {path} HTTP/1.1\r\nContent-Length: {}\r\n", body.len());
        let host = [("Host", self.host.as_str())];
        let host = host.iter().filter(|_| headers.iter().all(|(name, _)| *name != "Host"));
        text.extend(headers.iter().chain(host).map(|(name, value)| format!("{name}: {value}\r\n")));
        self.send(&format!("{text}\r\n{body}"));
    }

    /// Reads the head of an answer that must be a stream of events.
    #[track_caller]
    pub fn streaming(mut self) -> Self {
        let head = self.answer();
        assert_eq!(head.header("content-type"), "text/event-stream", "{head:?}");
        self
    }

    /// `None` at the stream's last chunk. The gate never splits an event between chunks.
    pub fn event(&mut self) -> Option<Value> {
        let lines = self.stream.by_ref().lines().map(Result::unwrap);
        let mut lines = lines.take_while(|line| line != "0");
        lines.find_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
    }

    /// Starts a check, and waits until the gate has admitted it and wants its body.
    pub fn begin_check(&mut self, token: &str, framing: &str) -> Answer {
        self.send(&format!(
            "POST /v1/check HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
             Expect: 100-continue\r\n{framing}\r\n\r\n"
        ));
        self.answer()
    }

    pub fn send(&mut self, text: &str) {
        assert!(self.try_send(text), "the gate closed the connection");
    }

    pub fn try_send(&mut self, text: &str) -> bool {
        self.stream.get_mut().write_all(text.as_bytes()).is_ok()
    }

    pub fn answer(&mut self) -> Answer {
        let mut lines = self.stream.by_ref().lines().map(Result::unwrap);
        let status = lines.next().expect("an answer").split(' ').nth(1).unwrap().parse().unwrap();
        let header =
            |line: String| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.into()));
        let mut answer =
            Answer { status, headers: lines.map_while(header).collect(), body: "".into() };
        let length = answer.header("content-length").parse().unwrap_or(0);
        self.stream.by_ref().take(length).read_to_string(&mut answer.body).unwrap();
        answer
    }

    /// Waits for the gate to close the connection, or to say something.
    pub fn is_closed(&mut self) -> bool {
        match self.stream.fill_buf() {
            Ok(rest) => rest.is_empty(),
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }
}

impl Answer {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), "application/json", "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.json()
    }

    #[track_caller]
    pub fn expect(&self, status: u16, words: &str) {
        assert!(
            self.status == status && self.body.contains(words),
            "wanted {status} with {words:?}: {self:?}"
        );
    }
}
