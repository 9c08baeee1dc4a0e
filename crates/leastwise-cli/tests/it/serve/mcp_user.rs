//! One user of `/mcp`.

use serde_json::{Value, json};

use super::Serving;
use super::client::{Answer, Connection};
use crate::mcp::client::{LEGACY, MODERN, envelope};

#[derive(Clone)]
pub struct User {
    pub address: String,
    pub path: &'static str,
    pub token: String,
    /// `None` for a modern client.
    pub session: Option<String>,
}

impl User {
    /// `flags` are those of `token`.
    pub fn new(gate: &Serving, revision: &str, flags: &str) -> Self {
        let (address, token) = (gate.address.clone(), gate.token(flags));
        let mut user = Self { address, path: "/mcp", token, session: None };
        if revision == LEGACY {
            let welcome = user.initialize();
            assert_eq!(welcome.ok()["result"]["protocolVersion"], LEGACY);
            user.session = Some(welcome.header("mcp-session-id").into());
        }
        user
    }

    pub fn initialize(&self) -> Answer {
        let hello = json!({ "protocolVersion": LEGACY, "capabilities": { "elicitation": {} } });
        self.post(json!({ "id": 0, "method": "initialize", "params": hello }))
    }

    /// Sends a message as it is, and does not wait.
    pub fn send(&self, verb: &str, headers: &[(&str, &str)], mut message: Value) -> Connection {
        let bearer = format!("Bearer {}", self.token);
        let mut headers = [headers, &[("Authorization", &bearer)]].concat();
        headers.extend(self.session.as_deref().map(|id| ("Mcp-Session-Id", id)));
        message["jsonrpc"] = "2.0".into();
        let mut connection = Connection::open(&self.address);
        let body = if verb == "POST" { message.to_string() } else { String::new() };
        connection.begin(verb, self.path, &headers, &body);
        connection
    }

    pub fn post(&self, message: Value) -> Answer {
        self.send("POST", &[], message).answer()
    }

    /// Every request has the id 1.
    pub fn start(&self, method: &str, mut params: Value) -> Connection {
        let name = params["name"].as_str().unwrap_or_default().to_owned();
        let mirrored = params["arguments"]["method"].as_str().map(str::to_owned);
        let mut headers = Vec::new();
        if self.session.is_none() {
            headers = vec![("MCP-Protocol-Version", MODERN), ("Mcp-Method", method)];
            headers.push(("Mcp-Name", &name));
            headers.extend(mirrored.as_deref().map(|value| ("Mcp-Param-Method", value)));
            for (key, value) in envelope().as_object().unwrap() {
                params["_meta"][key] = value.clone();
            }
        }
        self.send("POST", &headers, json!({ "id": 1, "method": method, "params": params }))
    }

    /// The answer, which must not be a stream.
    pub fn call(&self, params: Value) -> Answer {
        self.start("tools/call", params).answer()
    }

    /// Opens the stream of changes.
    pub fn listen(&self) -> Connection {
        if self.session.is_some() {
            return self.send("GET", &[], json!({})).streaming();
        }
        let wanted = json!({ "notifications": { "toolsListChanged": true } });
        let mut stream = self.start("subscriptions/listen", wanted).streaming();
        assert_eq!(stream.event().unwrap()["method"], "notifications/subscriptions/acknowledged");
        stream
    }
}
