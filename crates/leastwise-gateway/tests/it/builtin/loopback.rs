//! A server on a loopback port, with a thread for each connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Server {
    pub port: u16,
    connections: Arc<AtomicUsize>,
    heard: Arc<Mutex<Vec<String>>>,
}

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Peer {
    stream: BufReader<Box<dyn Stream>>,
    socket: TcpStream,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn start(talk: impl Fn(&mut Peer) -> Option<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { port, connections: Arc::default(), heard: Arc::default() };
        let (connections, heard) = (server.connections.clone(), server.heard.clone());
        let talk = Arc::new(talk);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let (talk, heard) = (talk.clone(), heard.clone());
                thread::spawn(move || {
                    let stream: Box<dyn Stream> = Box::new(socket.try_clone().unwrap());
                    talk(&mut Peer { stream: BufReader::new(stream), socket, heard })
                });
            }
        });
        server
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// Every line received so far.
    pub fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }

    /// Once the client has got as far as `line`, lets its time limit run out.
    pub async fn stall_at(&self, line: &str) {
        while !self.heard().iter().any(|heard| heard.starts_with(line)) {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        tokio::time::pause();
    }
}

impl Peer {
    /// Without its CRLF. `None` when the client has gone.
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line).ok().filter(|length| *length > 0)?;
        let line = line.strip_suffix("\r\n").unwrap_or(&line).to_owned();
        self.heard.lock().unwrap().push(line.clone());
        Some(line)
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> Option<()> {
        let stream = self.stream.get_mut();
        stream.write_all(bytes.as_ref()).and_then(|()| stream.flush()).ok()
    }

    pub fn start_tls(&mut self, config: &Arc<ServerConfig>) {
        let connection = ServerConnection::new(config.clone()).unwrap();
        let stream = StreamOwned::new(connection, self.socket.try_clone().unwrap());
        self.stream = BufReader::new(Box::new(stream));
    }
}

/// A new identity for `localhost`, and its certificate in PEM.
#[cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only Linux lets a test add trust")
)]
pub fn identity() -> (Arc<ServerConfig>, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into());
    (Arc::new(config.unwrap()), made.cert.pem())
}
