//! A scripted HTTP server on loopback, which notes what it is sent.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Web {
    pub url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
}

#[derive(Clone, Debug)]
pub struct Heard {
    pub connection: usize,
    /// `GET /path?query`
    pub target: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Web {
    /// `answer` gives the whole response.
    pub fn start(answer: impl Fn(&Heard) -> String + Send + Sync + 'static) -> Self {
        Self::start_binary(move |heard| answer(heard).into_bytes())
    }

    pub fn start_binary(answer: impl Fn(&Heard) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let web = Self { url, heard: Arc::default() };
        let shared = Arc::new((answer, Arc::clone(&web.heard)));
        thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || {
                    let (mut stream, (answer, heard)) = (BufReader::new(stream), &*shared);
                    while let Some(request) = read(&mut stream, connection) {
                        heard.lock().unwrap().push(request.clone());
                        let _ = stream.get_mut().write_all(&answer(&request));
                    }
                });
            }
        });
        web
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.heard.lock().unwrap().clone()
    }

    pub fn targets(&self) -> Vec<String> {
        self.heard().into_iter().map(|heard| heard.target).collect()
    }
}

impl Heard {
    pub fn authorization(&self) -> &str {
        self.headers.get("authorization").map_or("", String::as_str)
    }
}

/// `status` may go on with header lines.
pub fn response(status: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn read(stream: &mut BufReader<TcpStream>, connection: usize) -> Option<Heard> {
    let mut lines = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = lines.next()?.strip_suffix(" HTTP/1.1")?.to_owned();
    let header = |line: String| line.split_once(": ").map(|(n, v)| (n.to_lowercase(), v.into()));
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = String::new();
    stream.take(length).read_to_string(&mut body).ok()?;
    Some(Heard { connection, target, headers, body })
}
