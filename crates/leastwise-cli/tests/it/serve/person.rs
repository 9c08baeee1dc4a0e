//! A person at the console or its API, and the calls that they are asked about.

use leastwise::{Call, Caller, Gate, Options, Step};
use serde_json::{Value, json};

use super::Serving;
use super::client::{Answer, Connection};

pub const ASKS: &str = "tools.mail.confirm = true
tools.refund = { confirm = true, approver = 'refunds:approve' }
";
pub const ANA: &str = "--user ana --tenant acme";

/// Both halves of a session.
#[derive(Clone)]
pub struct Session {
    pub cookie: String,
    pub pass: String,
}

impl Serving {
    /// Makes a call for a user of acme, from this process. Gives its request, if it is held.
    pub fn decide(&self, user: &str, tool: &str, args: &str) -> String {
        let (policy, state) =
            (self.project.root.join("leastwise.toml"), self.project.top.join("state"));
        let gate = Gate::open(Options { policy, state, root: None }).unwrap();
        let who = json!({"user": user, "tenant": "acme"});
        let line = format!(r#"{{"tool":"{tool}","args":{args},"principal":{who}}}"#);
        match gate.decide(Call::parse(line.as_bytes(), &Caller::default()).unwrap()) {
            Step::Hold(held) => held.id,
            _ => String::new(),
        }
    }

    pub fn get_as(&self, path: &str, token: &str) -> Answer {
        self.connect().request("GET", path, &[("Authorization", &format!("Bearer {token}"))], "")
    }

    /// The secret of a fresh link.
    pub fn link(&self, flags: &str) -> String {
        let args = ["console", "--url", &self.url].into_iter().chain(flags.split_whitespace());
        let ran = self.project.run(&args.collect::<Vec<_>>());
        ran.out.trim().split_once("/login#").expect(&ran.err).1.into()
    }

    pub fn log_in(&self, flags: &str) -> Session {
        Session::of(&present(&self.address, &self.link(flags)))
    }
}

pub fn present(address: &str, link: &str) -> Answer {
    Session::none().post(address, "/login/link", json!({"link": link}))
}

impl Session {
    pub fn none() -> Self {
        Self { cookie: String::new(), pass: "none".into() }
    }

    #[track_caller]
    pub fn of(login: &Answer) -> Self {
        let pass = login.ok()["session"].as_str().unwrap().into();
        Self { cookie: login.header("set-cookie").split(';').next().unwrap().into(), pass }
    }

    pub fn get(&self, address: &str, path: &str) -> Answer {
        self.send(address, "GET", path, "")
    }

    pub fn post(&self, address: &str, path: &str, body: Value) -> Answer {
        self.send(address, "POST", path, &body.to_string())
    }

    /// Every address is given one name, as by a load balancer.
    fn send(&self, address: &str, method: &str, path: &str, body: &str) -> Answer {
        let headers = [
            ("Host", "localhost"),
            ("Origin", &format!("http://{address}")),
            ("Cookie", &self.cookie),
            ("Leastwise-Session", &self.pass),
        ];
        Connection::open(address).request(method, path, &headers, body)
    }
}
