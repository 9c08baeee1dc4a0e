//! Both ends of the hop: a trivial MCP server, and a client that checks every answer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const DISCOVERY: &str = r#""supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}"#;
const TOOLS: &str = r#""tools":[{"name":"echo","inputSchema":{"type":"object","required":["path","text"],"properties":{"path":{"type":"string"},"text":{"type":"string"}}}}]"#;
const CACHING: &str = r#""ttlMs":60000,"cacheScope":"public""#;
const MODERN_ONLY: &str = r#""error":{"code":-32601,"message":"use server/discover"}"#;
const ENVELOPE: &str = r#"{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;

pub const ALLOWED: &str = "docs/notes.txt";

pub trait Caller {
    /// Makes one call, and checks its answer.
    fn call(&mut self) -> Result<()>;
}

pub struct Client {
    stream: BufReader<TcpStream>,
    head: String,
    pub calls: usize,
}

/// Serves on a thread for each connection, until the process ends.
pub fn start_echo() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || echo(stream));
        }
    });
    Ok(address)
}

fn echo(stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let (_, request) = read_message(&mut stream)?;
        write_message(&mut stream, "HTTP/1.1 200 OK\r\n", &answer(&request)?)?;
    }
}

pub fn request(id: usize, path: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"echo","arguments":{{"path":"{path}","text":"call {id}"}},"_meta":{ENVELOPE}}}}}"#
    )
}

pub fn answer(request: &str) -> Result<String> {
    let id = member(request, "id")?;
    let result = match member(request, "method")? {
        "\"initialize\"" => return Ok(format!(r#"{{"jsonrpc":"2.0","id":{id},{MODERN_ONLY}}}"#)),
        "\"server/discover\"" => format!("{DISCOVERY},{CACHING}"),
        "\"tools/list\"" => format!("{TOOLS},{CACHING}"),
        _ => format!(r#""content":[{{"type":"text","text":{}}}]"#, member(request, "text")?),
    };
    Ok(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{result},"resultType":"complete"}}}}"#))
}

pub fn check(id: usize, answer: &str) -> Result<()> {
    let has_id = member(answer, "id")? == id.to_string();
    ensure!(has_id && member(answer, "text")? == format!("\"call {id}\""), "wrong: {answer}");
    Ok(())
}

impl Caller for Client {
    fn call(&mut self) -> Result<()> {
        let (status, body) = self.send(ALLOWED)?;
        ensure!(status.contains(" 200 "), "wrong: {status} {body}");
        check(self.calls, &body)
    }
}

impl Client {
    pub fn connect(address: SocketAddr, token: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2026-07-28\r\n\
             Mcp-Method: tools/call\r\nMcp-Name: echo\r\n"
        );
        Ok(Self { stream: BufReader::new(stream), head, calls: 0 })
    }

    /// Gives the status line and the body.
    pub fn send(&mut self, path: &str) -> Result<(String, String)> {
        self.calls += 1;
        write_message(&mut self.stream, &self.head, &request(self.calls, path))?;
        read_message(&mut self.stream)
    }
}

/// The text of the first member with this name. No value here holds a comma or a brace.
fn member<'a>(json: &'a str, name: &str) -> Result<&'a str> {
    let found = json.split_once(&format!("\"{name}\":"));
    let value = found.and_then(|(_, rest)| rest.split([',', '}']).next());
    value.with_context(|| format!("no {name} in {json}"))
}

fn write_message(stream: &mut BufReader<TcpStream>, head: &str, body: &str) -> Result<()> {
    let length = body.len();
    let message =
        format!("{head}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}");
    Ok(stream.get_mut().write_all(message.as_bytes())?)
}

fn read_message(stream: &mut BufReader<TcpStream>) -> Result<(String, String)> {
    let (mut first, mut line, mut length) = (String::new(), String::new(), 0);
    stream.read_line(&mut first)?;
    while line != "\r\n" {
        line.clear();
        ensure!(stream.read_line(&mut line)? > 0, "the connection was closed");
        if let Some((name, value)) = line.split_once(':')
            && name.eq_ignore_ascii_case("content-length")
        {
            length = value.trim().parse()?;
        }
    }
    let mut body = vec![0; length];
    stream.read_exact(&mut body)?;
    Ok((first, String::from_utf8(body)?))
}
