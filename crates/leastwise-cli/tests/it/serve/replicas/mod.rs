//! Three gates behind nginx, which share a PostgreSQL store and no state folder.

mod credentials;
mod load;
mod nginx;
mod routing;
mod state;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::client::Connection;
use super::eventually;
use super::mcp::tool;
use super::mcp_user::User;
use crate::approvals::postgres::Postgres;
use crate::mcp::client::{LEGACY, MODERN, received};
use crate::project::{Project, Ran};
use nginx::{Nginx, Routing};

/// The replicas have one root, so their tool servers write one record. The project's own state
/// folder is an operator's, on a fourth machine.
struct Cluster {
    nginx: Nginx,
    replicas: Vec<Replica>,
    database: Postgres,
    project: Project,
}

struct Replica {
    address: String,
    child: Child,
}

impl Cluster {
    fn start(policy: &str, routing: Routing) -> Self {
        let database = Postgres::start();
        let project = Project::new(format!("store.url = '{}'\n{policy}", database.database("t")));
        let mut replicas = Vec::new();
        let nginx = Nginx::start(&project.top, routing, |front| {
            replicas.extend((0..3).map(|n| Replica::start(&project, n, "127.0.0.1:0", front)));
            replicas.iter().map(|replica| replica.address.clone()).collect()
        });
        Self { nginx, replicas, database, project }
    }

    fn addresses(&self) -> [&str; 3] {
        [0, 1, 2].map(|n| &*self.replicas[n].address)
    }

    fn kill(&mut self, n: usize) {
        self.replicas[n].kill();
    }

    /// With the same state folder and address.
    fn revive(&mut self, n: usize) {
        let address = &self.replicas[n].address;
        self.replicas[n] = Replica::start(&self.project, n, address, &self.nginx.address);
    }

    /// Runs a command as the operator. Its words are split at spaces.
    fn try_run(&self, words: &str) -> Ran {
        let args = words.split(' ').chain(["--policy", "leastwise.toml"]);
        self.project.run(&args.collect::<Vec<_>>())
    }

    #[track_caller]
    fn run(&self, words: &str) -> String {
        let ran = self.try_run(words);
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.out.trim().into()
    }

    /// A modern client of nginx. `flags` are those of `token`.
    fn user(&self, flags: &str) -> User {
        let token = self.run(&format!("token {flags}"));
        User { address: self.nginx.address.clone(), path: "/mcp", token, session: None }
    }

    /// The same user, going straight to one replica.
    fn at(&self, n: usize, user: &User) -> User {
        User { address: self.replicas[n].address.clone(), ..user.clone() }
    }

    fn stderr(&self, n: usize) -> String {
        fs::read_to_string(self.project.top.join(format!("stderr-{n}"))).unwrap()
    }

    fn metrics(&self, n: usize) -> String {
        Connection::open(&self.replicas[n].address).request("GET", "/metrics", &[], "").body
    }

    fn logged(&self, n: usize, event: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.project.top.join(format!("state-{n}/audit.log")));
        let log = log.unwrap_or_default();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["event"] == event).collect()
    }

    /// The arguments of each call of a tool, by the servers' own record.
    fn runs(&self, tool: &str) -> Vec<Value> {
        let calls = received(&self.project, "a", "tools/call").into_iter();
        let calls = calls.filter(|call| call["params"]["name"] == tool);
        calls.map(|mut call| call["params"]["arguments"].take()).collect()
    }

    /// Waits for the one request, and gives its id.
    fn requested(&self) -> String {
        eventually("a request is made", || !self.run("approvals --json").is_empty());
        let request: Value = serde_json::from_str(&self.run("approvals --json")).unwrap();
        request["id"].as_str().unwrap().into()
    }
}

impl Replica {
    fn start(project: &Project, n: usize, listen: &str, front: &str) -> Self {
        let (public, stderr) = (format!("http://{front}"), project.top.join(format!("stderr-{n}")));
        let mut command = project.command(&["serve", "--listen", listen, "--public-url", &public]);
        command.env("LEASTWISE_STATE", project.top.join(format!("state-{n}")));
        command.stdout(Stdio::piped()).stderr(File::create(&stderr).unwrap());
        let (mut child, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().split_once("://").unwrap_or_default().1.to_owned();
        let replica = Self { address, child };
        assert!(!replica.address.is_empty(), "{}", fs::read_to_string(stderr).unwrap());
        replica
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The text of a call's result, whether or not that is a refusal.
#[track_caller]
fn said(user: &User, name: &str, args: Value) -> String {
    text_of(&user.call(tool(name, args)).ok())
}

#[track_caller]
fn text_of(response: &Value) -> String {
    let text = response["result"]["content"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("{response}")).into()
}

/// The text of the result that ends a stream.
#[track_caller]
fn last_text(mut stream: Connection) -> String {
    text_of(&std::iter::from_fn(|| stream.event()).last().unwrap())
}

fn status(user: &User) -> u16 {
    user.start("tools/list", json!({})).answer().status
}
