//! `[approvals] notify`, to a webhook on loopback and to a command.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use aws_lc_rs::hmac;

use super::*;
use crate::serve::Serving;
use crate::serve::mcp_user::User;

const MARKUP: &str = "<!channel> <https://x.example|docs> @here *bold* \u{202e}$(touch marker)";

struct Webhook(TcpListener);

/// Received, and not yet answered.
struct Post {
    path: String,
    headers: HashMap<String, String>,
    body: String,
    stream: TcpStream,
}

impl Webhook {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn url(&self) -> String {
        format!("http://{}/hooks/sesame", self.0.local_addr().unwrap())
    }

    /// Its URL is a secret.
    fn project(&self, wait: &str) -> Project {
        let notify = "notify = { url = '{secrets.hook}', secret = '{secrets.key}' }";
        let secrets = "[secrets]\nhook.file = 'hook.txt'\nkey.file = 'key.txt'";
        let project = Project::new(policy(&format!("{wait}\n{notify}\n{secrets}")));
        project.write("hook.txt", self.url());
        project.write("key.txt", "the signing key\n");
        project
    }

    fn next(&self) -> Post {
        let (stream, _) = eventually(|| self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(&stream);
        let mut lines = reader.by_ref().lines().map(Result::unwrap);
        let path = lines.next().unwrap().split(' ').nth(1).unwrap().into();
        let header =
            |line: String| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.to_owned()));
        let headers: HashMap<_, _> = lines.map_while(header).collect();
        let mut body = String::new();
        reader.take(headers["content-length"].parse().unwrap()).read_to_string(&mut body).unwrap();
        Post { path, headers, body, stream }
    }
}

impl Post {
    fn answer(mut self, head: &str) -> Value {
        write!(self.stream, "HTTP/1.1 {head}\r\ncontent-length: 0\r\n\r\n").unwrap();
        serde_json::from_str(&self.body).unwrap()
    }
}

#[test]
fn a_webhook_gets_one_signed_post_whose_message_holds_no_markup_of_the_models() {
    let webhook = Webhook::start();
    let project = webhook.project(&format!("{HASTY}\nurl = 'https://gate.example'"));
    let mut client = Client::open(&project, LEGACY, &[]);
    for _ in 0..3 {
        assert_pending(&client.call("echo", json!({ "text": MARKUP })), "request");
    }
    let (post, id) = (webhook.next(), requested(&project));
    assert_eq!(post.path, "/hooks/sesame");
    let signed = format!("{}.{}", post.headers["leastwise-timestamp"], post.body);
    let signature = hex::decode(post.headers["leastwise-signature"].strip_prefix("v1=").unwrap());
    let key = hmac::Key::new(hmac::HMAC_SHA256, b"the signing key");
    assert!(hmac::verify(&key, signed.as_bytes(), &signature.unwrap()).is_ok());

    let body = post.answer("200 OK");
    let link = format!("https://gate.example/requests/{id}");
    assert_eq!([&body["id"], &body["url"], &body["args"]["text"]], [&id, &link, MARKUP]);
    let headline =
        format!("A call of `echo` waits for approval as request {id}. Review it at {link}");
    assert_eq!([&body["text"], &body["blocks"][0]["text"]["text"]], [&headline; 2]);
    let details = &body["blocks"][1]["text"];
    let shown = details["text"].as_str().unwrap();
    assert_eq!(details["type"], "plain_text");
    assert!(shown.contains("&lt;!channel&gt;") && !shown.contains(['<', '\u{202e}']), "{shown}");
    client.close();
    assert!(webhook.0.accept().is_err());
}

#[test]
fn a_large_request_is_cut_to_what_a_receiver_takes_and_says_so() {
    let webhook = Webhook::start();
    let project = webhook.project(HASTY);
    let mut client = Client::open(&project, LEGACY, &[]);
    client.call("echo", json!({ "text": "<é".repeat(100_000) }));
    let body = webhook.next().answer("200 OK");
    let shown = body["blocks"][1]["text"]["text"].as_str().unwrap();
    assert!(shown.len() <= 3000 && shown.contains("Cut short"), "{shown}");
    assert!(body["cut"] == true && body["id"] == requested(&project) && body["args"].is_null());
}

#[test]
fn a_silent_or_redirecting_webhook_is_reported_and_holds_up_nothing() {
    let (webhook, elsewhere) = (Webhook::start(), Webhook::start());
    let gate = Serving::start(webhook.project(PATIENT), &[]);
    let user = User::new(&gate, MODERN, "");
    let mut stream = user.start("tools/call", watched("echo", hello())).streaming();
    let unanswered = webhook.next();
    approve(&gate.project, &requested(&gate.project));
    text(&std::iter::from_fn(|| stream.event()).last().unwrap()["result"]);

    let body = unanswered.answer(&format!("307 Moved\r\nlocation: {}", elsewhere.url()));
    assert!(body["url"].as_str().unwrap().starts_with(&gate.url));
    eventually(|| gate.stderr().contains("cannot notify").then_some(()));
    assert!(!gate.stderr().contains("sesame") && elsewhere.0.accept().is_err());
}

#[test]
fn a_command_reads_the_request_even_if_the_gateway_is_about_to_exit() {
    let notify = "notify.command = ['sh', '-c', 'echo noise; sleep 0.2; cat >> told']";
    let project = Project::new(policy(&format!("{PATIENT}\n{notify}")));
    let params = json!({ "name": "echo", "arguments": { "text": MARKUP } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    for _ in 0..2 {
        let answers = project.feed(&["mcp"], format!("{call}\n")).json_lines();
        assert_pending(&answers.last().unwrap()["result"], "request");
    }
    let told = eventually(|| {
        fs::read_to_string(project.root.join("told")).ok().filter(|told| told.ends_with('\n'))
    });
    let told: Value = serde_json::from_str(&told).unwrap();
    assert_eq!([&told["id"], &told["args"]["text"]], [&requested(&project), MARKUP]);
    assert!(!project.root.join("marker").exists());
}

#[test]
fn a_command_that_fails_or_is_missing_is_reported() {
    for (program, cause) in [("false", "failed"), ("./missing", "cannot be started")] {
        let gate = Serving::new(&policy(&format!("{HASTY}\nnotify.command = ['{program}']")));
        let answer = User::new(&gate, MODERN, "").call(json!({ "name": "echo" }));
        assert_pending(&answer.ok()["result"], "request");
        eventually(|| gate.stderr().contains(&format!("the command {cause}")).then_some(()));
    }
}
