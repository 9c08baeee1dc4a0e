//! `serve` and `token`, over real sockets on loopback.

mod authzen;
mod check;
pub mod client;
mod console;
mod exchange;
mod flow;
mod limits;
mod listener;
mod mcp;
mod mcp_sharing;
pub mod mcp_user;
mod mock_provider;
mod oidc;
mod openapi;
mod person;
mod queue_api;
mod replica_logs;
mod replicas;
mod tokens;
mod upstreams;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::project::Project;
use client::{Answer, Connection};

const READS: &str = "builtin = ['read_file']\nallow.read = ['.']\ndeny.read = ['.env']\n";
const READ_NOTES: &str = r#"{"tool":"read_file","args":{"path":"notes.txt"}}"#;

pub struct Serving {
    pub project: Project,
    pub url: String,
    /// `127.0.0.1:PORT`
    pub address: String,
    child: Child,
}

impl Serving {
    pub fn new(policy: &str) -> Self {
        Self::start(Project::new(policy), &[])
    }

    pub fn start(project: Project, flags: &[&str]) -> Self {
        let mut command = project.command(&["serve", "--listen", "127.0.0.1:0"]);
        let stderr = File::create(project.top.join("stderr")).unwrap();
        let mut child = command.args(flags).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().trim_start_matches("listening on ").to_owned();
        let address = url.split_once("://").unwrap_or_default().1.to_owned();
        let serving = Self { project, url, address, child };
        assert!(!serving.address.is_empty(), "{}", serving.stderr());
        serving
    }

    /// `flags` are split at spaces.
    pub fn token(&self, flags: &str) -> String {
        mint(&self.project, flags)
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.address)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.connect().request("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, token: &str, body: impl ToString) -> Answer {
        self.connect().post(path, token, &body.to_string())
    }

    /// Asks about reading `notes.txt`.
    pub fn check(&self, token: &str) -> Answer {
        self.post("/v1/check", token, READ_NOTES)
    }

    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.project.top.join("state/audit.log")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.project.top.join("stderr")).unwrap()
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the gate exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn mint(project: &Project, flags: &str) -> String {
    let args: Vec<&str> = ["token"].into_iter().chain(flags.split_whitespace()).collect();
    let ran = project.run(&args);
    assert_eq!(ran.code, 0, "{}", ran.err);
    ran.out.trim().into()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
