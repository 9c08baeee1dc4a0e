//! A scripted MCP client, and ways to see what the servers and the log saw.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use super::fixture;
use crate::project::Project;

pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";
pub const PAIRINGS: [(&str, &str); 4] =
    [(LEGACY, LEGACY), (LEGACY, MODERN), (MODERN, LEGACY), (MODERN, MODERN)];
/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

pub struct Client<'a> {
    project: &'a Project,
    pub gateway: Child,
    lines: Receiver<String>,
    /// Received while waiting for something else.
    pub unclaimed: Vec<Value>,
    modern: bool,
    next_id: i64,
}

/// A `[servers.NAME]` table for the fixture, which logs to `NAME.log` in the root.
pub fn server(name: &str, script: &str, rest: &str) -> String {
    let program = std::env::current_exe().unwrap();
    let command: Vec<_> = [program.to_str().unwrap()].into_iter().chain(fixture::ARGS).collect();
    let env = format!(r#"{{ FIXTURE = "{script}", FIXTURE_LOG = "{name}.log" }}"#);
    format!("[servers.{name}]\ncommand = {}\nenv = {env}\n{rest}\n", json!(command))
}

/// The same, with every tool allowed.
pub fn open_server(name: &str, script: &str, rest: &str) -> String {
    server(name, script, &format!("{rest}\ntools.\"*\" = {{}}"))
}

pub fn envelope() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": { "roots": {}, "elicitation": {} },
    })
}

impl<'a> Client<'a> {
    /// Leaves the gateway's standard error unread, as some clients do.
    pub fn spawn(project: &'a Project, flags: &[&str]) -> Self {
        let mut command = project.command(&[&["mcp"], flags].concat());
        command.env("API_TOKEN", "dummy").env("LC_TIME", "C");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut gateway = command.spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(gateway.stdout.take().unwrap()), channel());
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        Self { project, gateway, lines, unclaimed: Vec::new(), modern: false, next_id: 1000 }
    }

    pub fn open(project: &'a Project, revision: &str, flags: &[&str]) -> Self {
        let mut client = Self::spawn(project, flags);
        client.modern = revision == MODERN;
        if !client.modern {
            let hello = json!({ "protocolVersion": revision, "capabilities": { "roots": {} } });
            assert_eq!(client.request("initialize", hello)["result"]["protocolVersion"], revision);
            client.notify("notifications/initialized", json!({}));
        }
        client
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.gateway.stdin.as_ref().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> Value {
        self.next_id += 1;
        for (key, value) in envelope().as_object().unwrap().iter().filter(|_| self.modern) {
            params["_meta"][key] = value.clone();
        }
        let id = json!(self.next_id);
        self.write(
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string(),
        );
        id
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.answer(&id)
    }

    pub fn start(&mut self, tool: &str, args: Value) -> Value {
        self.send("tools/call", json!({ "name": tool, "arguments": args }))
    }

    /// The call's `result`.
    pub fn call(&mut self, tool: &str, args: Value) -> Value {
        let id = self.start(tool, args);
        self.answer(&id)["result"].take()
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        pluck(&self.request("tools/list", json!({}))["result"]["tools"], "name")
    }

    pub fn line(&mut self) -> String {
        self.lines.recv_timeout(DEADLINE).expect("the gateway should have said more")
    }

    pub fn answer(&mut self, id: &Value) -> Value {
        self.wait_for(|message| message.get("id") == Some(id))
    }

    pub fn notification(&mut self, method: &str) -> Value {
        self.wait_for(|message| message["method"] == method)["params"].take()
    }

    pub fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unclaimed.iter().position(&wanted) {
            return self.unclaimed.remove(index);
        }
        loop {
            let message = serde_json::from_str(&self.line()).unwrap();
            if wanted(&message) {
                return message;
            }
            self.unclaimed.push(message);
        }
    }

    /// Closes the gateway's input, and checks that it exits well and leaves a whole log.
    pub fn close(mut self) {
        drop(self.gateway.stdin.take());
        assert!(eventually(|| self.gateway.try_wait().unwrap()).success());
        if self.project.top.join("state/audit.log").exists() {
            assert_eq!(self.project.run(&["audit", "verify"]).code, 0);
        }
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        let _ = self.gateway.kill();
        let _ = self.gateway.wait();
    }
}

#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn pluck(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().into()).collect()
}

/// The text of a result that succeeded.
#[track_caller]
pub fn text(result: &Value) -> &str {
    assert!(result["isError"].is_null(), "{result}");
    result["content"][0]["text"].as_str().unwrap()
}

#[track_caller]
pub fn assert_failed(result: &Value, cause: &str) {
    assert!(result["isError"] == true && result.get("structuredContent").is_none(), "{result}");
    assert!(result["content"][0]["text"].as_str().unwrap().contains(cause), "{result}");
}

#[track_caller]
pub fn assert_denied(result: &Value, cause: &str) {
    assert_failed(result, cause);
    assert!(result["content"][0]["text"].as_str().unwrap().starts_with("DENIED: "), "{result}");
}

fn json_lines(project: &Project, path: &str) -> Vec<Value> {
    let text = fs::read_to_string(project.top.join(path)).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// The messages with this method that a server has received.
pub fn received(project: &Project, server: &str, method: &str) -> Vec<Value> {
    let log = json_lines(project, &format!("work/{server}.log"));
    log.into_iter().filter(|message| message["method"] == method).collect()
}

/// The process id of each start of a server.
pub fn starts(project: &Project, server: &str) -> Vec<u64> {
    let log = json_lines(project, &format!("work/{server}.log"));
    log.iter().filter_map(|line| line["started"].as_u64()).collect()
}

/// The audit lines of one kind.
pub fn logged(project: &Project, event: &str) -> Value {
    json_lines(project, "state/audit.log")
        .into_iter()
        .filter(|line| line["event"] == event)
        .collect()
}
