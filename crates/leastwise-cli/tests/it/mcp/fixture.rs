//! A scripted MCP server. It is this test binary, started again with `FIXTURE` set.
//!
//! `FIXTURE` holds the revision that it speaks, then any quirks. It refuses every request that is
//! wrong for that revision, and appends all it receives to the file `FIXTURE_LOG`.

use std::io::{BufRead, Write};
use std::process::{Command, Stdio, exit};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::client::{LEGACY, MODERN, envelope};

pub const ARGS: [&str; 3] = ["--exact", "mcp::fixture::refuses_the_other_era", "--nocapture"];

pub const TOOLS: [&str; 15] = [
    "echo",
    "reply",
    "fail",
    "hang",
    "gather",
    "progress",
    "crash",
    "env",
    "grow",
    "ask",
    "spawn",
    "resume",
    "flood",
    "read_ticket",
    "notify",
];

#[derive(Default)]
struct Fixture {
    revision: String,
    initialized: bool,
    grown: bool,
    subscription: Option<Value>,
    held: Vec<Value>,
}

#[test]
fn refuses_the_other_era() {
    if let Ok(script) = env::var("FIXTURE") {
        serve(&script);
    }
    let (legacy, modern) = (json!({}), json!({ "_meta": envelope() }));
    let speaking = |revision: &str| Fixture { revision: revision.into(), ..Fixture::default() };
    assert!(speaking(MODERN).accepts("tools/list", &modern));
    assert!(!speaking(MODERN).accepts("initialize", &legacy));
    assert!(speaking(LEGACY).accepts("initialize", &legacy));
    assert!(!speaking(LEGACY).accepts("tools/list", &legacy));
    assert!(!Fixture { initialized: true, ..speaking(LEGACY) }.accepts("tools/list", &modern));
}

fn serve(script: &str) -> ! {
    let (revision, quirks) = script.split_once(' ').unwrap_or((script, ""));
    let mut fixture = Fixture { revision: revision.into(), ..Fixture::default() };
    let path = env::var("FIXTURE_LOG").unwrap();
    let mut log = fs::File::options().create(true).append(true).open(path).unwrap();
    log.write_all(format!("{}\n", json!({ "started": std::process::id() })).as_bytes()).unwrap();
    // Ends the line that the test harness began.
    println!();
    if quirks.contains("doomed") {
        exit(3);
    }
    if quirks.contains("babbling") {
        thread::spawn(|| {
            loop {
                println!("not JSON\n{}", json!({ "jsonrpc": "2.0", "id": 0, "result": {} }));
                notify("notifications/tools/list_changed", json!({}));
                eprintln!("noise");
            }
        });
    }
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        log.write_all(format!("{line}\n").as_bytes()).unwrap();
        if !quirks.contains("mute") {
            fixture.receive(&line);
        }
    }
    while quirks.contains("stubborn") {
        thread::park();
    }
    exit(0)
}

impl Fixture {
    fn accepts(&self, method: &str, params: &Value) -> bool {
        let version = &params["_meta"]["io.modelcontextprotocol/protocolVersion"];
        match self.revision == MODERN {
            true => version == MODERN,
            false => version.is_null() && (self.initialized || method == "initialize"),
        }
    }

    fn receive(&mut self, line: &str) {
        let message: Value = serde_json::from_str(line).unwrap();
        let (id, params) = (&message["id"], &message["params"]);
        let Some(method) = message["method"].as_str() else {
            return self.answer(&self.held[0], text(line));
        };
        if id.is_null() {
            self.initialized |= method == "notifications/initialized";
            return;
        }
        if !self.accepts(method, params) {
            // As many legacy servers do when they are probed.
            if self.revision != MODERN {
                exit(4);
            }
            return fail(id, -32601);
        }
        let changing = json!({ "listChanged": true });
        let watched = json!({ "listChanged": true, "subscribe": true });
        let capabilities = json!({ "tools": changing, "prompts": changing, "resources": watched });
        let first_page = params["cursor"].is_null();
        let result = match method {
            "initialize" => {
                json!({ "protocolVersion": self.revision, "capabilities": capabilities })
            }
            "server/discover" => {
                json!({ "supportedVersions": [MODERN], "capabilities": capabilities })
            }
            "subscriptions/listen" => return self.subscription = Some(id.clone()),
            "tools/list" if first_page => {
                json!({ "tools": [echo_tool()], "nextCursor": "" })
            }
            "tools/list" => {
                let names = TOOLS[1..].iter().chain(self.grown.then_some(&"grown"));
                json!({ "tools": names.map(|name| plain_tool(name)).collect::<Vec<_>>() })
            }
            "resources/list" if first_page => {
                json!({ "resources": [{ "uri": "doc://open/a" }, { "uri": "doc://shut" }], "nextCursor": "" })
            }
            "resources/list" => {
                json!({ "resources": [{ "uri": format!("doc://open/{}", self.revision) }] })
            }
            "resources/templates/list" => json!({ "resourceTemplates": [] }),
            "resources/read" => {
                json!({ "contents": [{ "uri": params["uri"], "text": self.revision }] })
            }
            "resources/subscribe" => {
                if env::var("FIXTURE").unwrap().contains("eager") {
                    notify("notifications/resources/updated", json!({ "uri": params["uri"] }));
                    thread::sleep(Duration::from_millis(200));
                }
                json!({})
            }
            "completion/complete" => json!({ "completion": { "values": [params["ref"]["name"]] } }),
            "prompts/list" => json!({ "prompts": [{ "name": "greet" }, { "name": "hidden" }] }),
            "prompts/get" => json!({ "messages": [], "description": line }),
            "tools/call" => match self.call(id, params, line) {
                Some(result) => result,
                None => return,
            },
            _ => return fail(id, -32601),
        };
        self.answer(id, result);
    }

    /// `None` if the tool answers in its own way, or later.
    fn call(&mut self, id: &Value, params: &Value, line: &str) -> Option<Value> {
        let args = &params["arguments"];
        let report = |step: u64| {
            let token = &params["_meta"]["progressToken"];
            let params =
                json!({ "progressToken": token, "progress": step, "message": "T-2", "x": 1 });
            notify("notifications/progress", params);
        };
        match params["name"].as_str().unwrap() {
            "echo" | "grown" => return Some(text(line)),
            "env" => return Some(text(&json!(env::vars().collect::<Vec<_>>()).to_string())),
            "reply" => {
                report(1);
                println!(
                    r#"{{"result":{},"jsonrpc":"2.0","id":{id}}}"#,
                    args["result"].as_str().unwrap()
                );
            }
            "fail" => fail(id, 42),
            "hang" => {}
            "gather" => {
                self.held.push(id.clone());
                if args["count"] == self.held.len() {
                    self.held.iter().rev().for_each(|id| self.answer(id, text("all here")));
                }
            }
            "progress" => {
                for step in 1..=args["steps"].as_u64().unwrap() {
                    thread::sleep(Duration::from_millis(args["ms"].as_u64().unwrap_or(0)));
                    report(step);
                }
                return Some(text("done"));
            }
            "crash" => exit(7),
            "grow" => {
                self.grown = true;
                if args["quietly"].is_null()
                    && (self.revision != MODERN || self.subscription.is_some())
                {
                    notify("notifications/tools/list_changed", json!({}));
                }
                return Some(text("grown"));
            }
            "ask" if params["requestState"] == "half" => return Some(text(line)),
            "ask" if self.revision == MODERN => {
                let kind = "input_required";
                return Some(
                    json!({ "resultType": kind, "requestState": "half", "inputRequests": { "q": args } }),
                );
            }
            "ask" => {
                self.held = vec![id.clone()];
                let (method, params) = (&args["method"], &args["params"]);
                println!(
                    "{}",
                    json!({ "jsonrpc": "2.0", "id": "q", "method": method, "params": params })
                );
            }
            "notify" => {
                notify(args["method"].as_str().unwrap(), args["params"].clone());
                return Some(text("sent"));
            }
            "spawn" => {
                let mut shell = Command::new("sh");
                shell.args(["-c", "trap '' TERM; exec sleep 600"]).stdin(Stdio::null());
                return Some(text(&shell.spawn().map(|child| child.id()).unwrap().to_string()));
            }
            "resume" if params["requestState"] == "half" => return Some(text("resumed")),
            "resume" => {
                return Some(json!({ "resultType": "input_required", "requestState": "half" }));
            }
            "flood" => println!(r#"{{"result":{{"x":"{}"}},"id":{id}}}"#, "x".repeat(65 << 20)),
            _ => {
                let ticket =
                    |tenant| text(&json!({ "tenant": tenant, "body": "private" }).to_string());
                match args["ticket_id"].as_str().unwrap() {
                    "T-1" => return Some(ticket("acme")),
                    "T-2" => return Some(ticket("globex")),
                    "T-prose" => return Some(text("not found")),
                    "T-error" => fail(id, 404),
                    "T-crash" => exit(7),
                    _ => return Some(json!({ "content": [], "isError": true })),
                }
            }
        }
        None
    }

    fn answer(&self, id: &Value, mut result: Value) {
        if self.revision == MODERN && result["resultType"].is_null() {
            result["resultType"] = "complete".into();
        }
        println!("{}", json!({ "jsonrpc": "2.0", "id": id, "result": result }));
    }
}

fn echo_tool() -> Value {
    let quirks = env::var("FIXTURE").unwrap();
    let required = if quirks.contains("demanding") { &["org", "needed"][..] } else { &[] };
    let properties = json!({ "text": {}, "org": {}, "extra": {}, "needed": {} });
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    json!({ "name": "echo", "inputSchema": schema, "outputSchema": { "type": "array" }, "x-tool": [1] })
}

fn plain_tool(name: &str) -> Value {
    let marked = json!({ "properties": { "method": { "x-mcp-header": "Method" } } });
    match name {
        "notify" => json!({ "name": name, "inputSchema": marked }),
        _ => json!({ "name": name }),
    }
}

fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

fn fail(id: &Value, code: i64) {
    let error = json!({ "code": code, "message": "no: T-2", "data": { "x": 1 } });
    println!("{}", json!({ "jsonrpc": "2.0", "id": id, "error": error }));
}

fn notify(method: &str, params: Value) {
    println!("{}", json!({ "jsonrpc": "2.0", "method": method, "params": params }));
}
