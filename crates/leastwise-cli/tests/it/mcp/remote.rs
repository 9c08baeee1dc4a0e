//! A scripted MCP server over HTTP, on loopback. It refuses what is wrong for its revision.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};

use super::client::MODERN;

#[derive(Clone)]
pub struct Remote {
    pub url: String,
    revision: &'static str,
    /// Whether it answers in an event stream.
    streams: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Every tool but those that `Remote::call` names answers with its arguments.
    pub tools: Vec<Value>,
    pub sessions: Vec<String>,
    pub list_pause: std::time::Duration,
    pub last_cursor: Option<&'static str>,
    /// An `Authorization` value that gets 401.
    pub revoked: Option<String>,
    /// It doubles as a token endpoint, whose tokens last this many seconds.
    pub token_life: Option<u64>,
    /// Calls that it took up, and of those, the ones on which the gateway hung up.
    pub runs: usize,
    pub hang_ups: usize,
    pub listeners: Vec<TcpStream>,
    pub seen: Vec<Seen>,
    welcomed: usize,
    interrupted: Value,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub connection: usize,
    /// The JSON-RPC method, or else the HTTP one.
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Remote {
    pub fn start(revision: &'static str, streams: bool) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), revision, streams)
    }

    pub fn on(listener: TcpListener, revision: &'static str, streams: bool) -> Self {
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let tools = ["echo", "raw", "hang", "progress", "interrupt", "flood", "ping"];
        let tools = tools.map(|name| json!({ "name": name })).into();
        let state = Arc::new(Mutex::new(State { tools, ..State::default() }));
        let remote = Self { url, revision, streams, state };
        let server = remote.clone();
        thread::spawn(move || {
            for (number, socket) in listener.incoming().flatten().enumerate() {
                let server = server.clone();
                thread::spawn(move || server.converse(number, socket));
            }
        });
        remote
    }

    /// A `[servers.NAME]` table with every tool allowed.
    pub fn table(&self, name: &str, rest: &str) -> String {
        format!("[servers.{name}]\nurl = \"{}\"\n{rest}\ntools.\"*\" = {{}}\n", self.url)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn seen(&self, method: &str) -> Vec<Seen> {
        self.state().seen.iter().filter(|seen| seen.method == method).cloned().collect()
    }

    /// Adds or replaces a tool, and tells whoever listens.
    pub fn offer(&self, tool: Value) {
        let mut state = self.state();
        state.tools.retain(|old| old["name"] != tool["name"]);
        state.tools.push(tool);
        for listener in &state.listeners {
            let _ = event(listener, &json!({ "method": "notifications/tools/list_changed" }));
        }
    }

    fn converse(&self, connection: usize, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(&socket);
        loop {
            let lines = (&mut reader).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some((verb, rest)) = head.first().and_then(|line| line.split_once(' ')) else {
                return Ok(());
            };
            let fields = head.iter().filter_map(|line| line.split_once(": "));
            let headers: HashMap<_, String> =
                fields.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
            let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
            reader.read_exact(&mut body)?;
            let form = |_| String::from_utf8_lossy(&body).into();
            let body: Value = serde_json::from_slice(&body).unwrap_or_else(form);
            let method = body["method"].as_str().unwrap_or(verb).to_owned();
            let target = rest.split(' ').next().unwrap().into();
            let seen = Seen { connection, method, target, headers, body };
            self.state().seen.push(seen.clone());
            self.receive(&socket, &seen)?;
        }
    }

    fn refusal(&self, seen: &Seen) -> Option<u16> {
        let header = |name: &str| seen.headers.get(name).map(String::as_str);
        let state = self.state();
        let is_labelled = header("mcp-method") == Some(&seen.method);
        let is_current = header("mcp-protocol-version") == Some(self.revision);
        match header("mcp-session-id") {
            _ if state.revoked.is_some() && header("authorization") == state.revoked.as_deref() => {
                Some(401)
            }
            _ if self.revision == MODERN => (!is_labelled || !is_current).then_some(400),
            None => (seen.method != "initialize").then_some(400),
            Some(id) if !state.sessions.iter().any(|known| known == id) => Some(404),
            Some(_) => (is_labelled || !is_current).then_some(400),
        }
    }

    fn receive(&self, socket: &TcpStream, seen: &Seen) -> io::Result<()> {
        if seen.body.as_str().is_some_and(|form| form.starts_with("grant_type=")) {
            let token = format!("exchanged-{}", seen.connection);
            let issued = json!({ "access_token": token, "expires_in": self.state().token_life });
            return whole(socket, 200, "", &issued.to_string());
        }
        if let Some(status) = self.refusal(seen) {
            let error = json!({ "id": null, "error": { "code": -32000, "message": "No" } });
            return whole(socket, status, "", &error.to_string());
        }
        let capabilities = json!({ "tools": { "listChanged": true } });
        let mut headers = String::new();
        let result = match seen.method.as_str() {
            "initialize" => {
                let mut state = self.state();
                state.welcomed += 1;
                let id = format!("session-{}", state.welcomed);
                headers = format!("Mcp-Session-Id: {id}\r\n");
                state.sessions.push(id);
                json!({ "protocolVersion": self.revision, "capabilities": capabilities })
            }
            "server/discover" => {
                json!({ "supportedVersions": [MODERN], "capabilities": capabilities })
            }
            "GET" if seen.headers.get("last-event-id").is_some_and(|id| id == "7") => {
                open(socket, "")?;
                event(socket, &json!({ "id": self.state().interrupted, "result": text("late") }))?;
                return chunk(socket, "");
            }
            "GET" | "subscriptions/listen" => {
                open(socket, "")?;
                self.state().listeners.push(socket.try_clone()?);
                return Ok(());
            }
            "tools/list" => {
                let pause = self.state().list_pause;
                thread::sleep(pause);
                let state = self.state();
                let mut page = json!({ "tools": state.tools });
                state.last_cursor.inspect(|cursor| page["nextCursor"] = json!(cursor));
                page
            }
            "tools/call" => match self.call(socket, &seen.body)? {
                Some(result) => result,
                None => return Ok(()),
            },
            _ => return whole(socket, 202, "", ""),
        };
        let answer = json!({ "jsonrpc": "2.0", "id": seen.body["id"], "result": result });
        if !self.streams {
            return whole(socket, 200, &headers, &format!("{answer:#}"));
        }
        open(socket, &headers)?;
        event(socket, &answer)?;
        chunk(socket, "")
    }

    /// `None` if the tool has answered in its own way.
    fn call(&self, mut socket: &TcpStream, request: &Value) -> io::Result<Option<Value>> {
        let (id, params) = (&request["id"], &request["params"]);
        let args = &params["arguments"];
        self.state().runs += 1;
        match params["name"].as_str().unwrap() {
            "raw" => {
                let response = args["response"].as_str().unwrap().replace("$ID", &id.to_string());
                socket.write_all(response.as_bytes())?;
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            "hang" => {
                let _ = socket.read(&mut [0]);
                self.state().hang_ups += 1;
            }
            "progress" => {
                open(socket, "")?;
                for step in 1..=args["steps"].as_u64().unwrap() {
                    let token = &params["_meta"]["progressToken"];
                    let params = json!({ "progressToken": token, "progress": step });
                    event(
                        socket,
                        &json!({ "method": "notifications/progress", "params": params }),
                    )?;
                }
                event(socket, &json!({ "id": id, "result": text("done") }))?;
                chunk(socket, "")?;
            }
            "ping" => {
                open(socket, "")?;
                event(socket, &json!({ "id": "p", "method": "ping" }))?;
                let pong = super::client::eventually(|| self.seen("POST").pop());
                event(socket, &json!({ "id": id, "result": text(&pong.body.to_string()) }))?;
                chunk(socket, "")?;
            }
            "interrupt" => {
                self.state().interrupted = id.clone();
                open(socket, "")?;
                chunk(socket, "id: 7\nretry: 10\ndata:\n\n")?;
                chunk(socket, "")?;
            }
            "flood" => {
                open(socket, "")?;
                loop {
                    chunk(socket, &args["text"].as_str().unwrap().repeat(10_000))?;
                }
            }
            _ => return Ok(Some(text(&args.to_string()))),
        }
        Ok(None)
    }
}

fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

fn whole(mut socket: &TcpStream, status: u16, headers: &str, body: &str) -> io::Result<()> {
    let framing = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    socket.write_all(format!("HTTP/1.1 {status} X\r\n{headers}{framing}\r\n\r\n{body}").as_bytes())
}

fn open(mut socket: &TcpStream, headers: &str) -> io::Result<()> {
    let framing = "Content-Type: text/event-stream; charset=utf-8\r\nTransfer-Encoding: chunked";
    socket.write_all(format!("HTTP/1.1 200 OK\r\n{headers}{framing}\r\n\r\n").as_bytes())
}

fn event(socket: &TcpStream, message: &Value) -> io::Result<()> {
    chunk(socket, &format!("event: message\r\ndata: {message}\r\n\r\n"))
}

fn chunk(mut socket: &TcpStream, text: &str) -> io::Result<()> {
    socket.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())
}
