//! Racing calls through nginx while replicas die and the database restarts.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use jiff::Timestamp;
use leastwise::identity::SigningKey;
use leastwise::{Caller, Gate, Options};
use secrecy::ExposeSecret;

use super::*;
use crate::mcp::client::server;

const BUDGET: usize = 5;
const RACERS: usize = 6;
const RULES: &str = "tools.echo.limit = '5/hour'
tools.progress.confirm = true
tools.env = {}
[approvals]
wait = '0s'";

/// Each round is a new user, who has a budget to overdraw and one approval to spend twice.
struct Load {
    front: String,
    key: SigningKey,
    owner: String,
    rounds: AtomicUsize,
    calm_rounds: AtomicUsize,
    is_over: AtomicBool,
}

/// What the clients of a round met.
#[derive(Default)]
struct Met {
    dead_replica: AtomicBool,
    dead_store: AtomicBool,
}

impl Met {
    fn is_calm(&self) -> bool {
        !self.dead_replica.load(Relaxed) && !self.dead_store.load(Relaxed)
    }
}

impl Load {
    fn round(&self, round: usize) -> Met {
        let mut caller = Caller::default();
        caller.principal.user = Some(format!("user {round}"));
        let token = self.key.mint(&caller, Timestamp::MAX).unwrap().token.expose_secret().into();
        let user = User { address: self.front.clone(), path: "/mcp", token, session: None };
        let met = Met::default();
        let call = |name: &str, args: Value| {
            let answer =
                user.post(json!({ "id": 1, "method": "tools/call", "params": tool(name, args) }));
            met.dead_replica.fetch_or(answer.status == 502, Relaxed);
            let text = if answer.status == 502 { String::new() } else { text_of(&answer.ok()) };
            met.dead_store
                .fetch_or(text.starts_with("DENIED: ") && text.contains("store"), Relaxed);
            text
        };
        let asking = json!({ "round": round, "steps": 0 });
        if let Some((_, rest)) = call("progress", asking.clone()).split_once("as request ") {
            let path = format!("/v1/approvals/{}/approve", rest.split('.').next().unwrap());
            match Connection::open(&self.front).post(&path, &self.owner, "").status {
                502 => met.dead_replica.store(true, Relaxed),
                503 => met.dead_store.store(true, Relaxed),
                status => assert_eq!(status, 200),
            }
        }
        thread::scope(|scope| {
            for racer in 0..RACERS {
                let (call, asking) = (&call, &asking);
                scope.spawn(move || {
                    call("progress", asking.clone());
                    for turn in 0..2 {
                        call("echo", json!({ "round": round, "racer": racer, "turn": turn }));
                    }
                    let free = call("env", json!({ "round": round, "racer": racer }));
                    assert!(!free.starts_with("DENIED: "), "it needs no store: {free}");
                });
            }
        });
        met
    }

    /// The first may have begun already.
    fn let_rounds_pass(&self) {
        let goal = self.rounds.load(Relaxed) + 2;
        eventually("rounds pass", || self.rounds.load(Relaxed) >= goal);
    }

    /// nginx shuns a replica that failed for a while, which can outlast many rounds.
    fn await_recovery(&self) {
        let goal = self.calm_rounds.load(Relaxed) + 2;
        eventually("it recovers", || self.calm_rounds.load(Relaxed) >= goal);
    }
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

fn inflict_faults(cluster: &mut Cluster, Ending(load): &Ending) {
    for n in 0..3 {
        load.let_rounds_pass();
        cluster.kill(n);
        load.let_rounds_pass();
        cluster.database.stop();
        load.let_rounds_pass();
        cluster.revive(n);
        load.let_rounds_pass();
        cluster.database.resume("");
        load.await_recovery();
    }
}

#[test]
#[ignore = "needs PostgreSQL and nginx"]
fn no_budget_is_overdrawn_and_no_call_runs_twice_or_unrecorded() {
    let mut cluster = Cluster::start(&server("a", LEGACY, RULES), Routing::RoundRobin);
    let (root, top) = (cluster.project.root.clone(), cluster.project.top.clone());
    let options =
        Options { policy: root.join("leastwise.toml"), state: top.join("state"), root: None };
    let load = Load {
        front: cluster.nginx.address.clone(),
        key: Gate::open(options).unwrap().signing_key().unwrap(),
        owner: cluster.run("token --person"),
        rounds: 0.into(),
        calm_rounds: 0.into(),
        is_over: false.into(),
    };
    let rounds: Vec<Met> = thread::scope(|scope| {
        let clients = scope.spawn(|| {
            let numbers = (0..).take_while(|_| !load.is_over.load(Relaxed));
            let rounds = numbers.map(|round| load.round(round));
            let count = |met: &Met| {
                load.rounds.fetch_add(1, Relaxed);
                load.calm_rounds.fetch_add(met.is_calm().into(), Relaxed);
            };
            rounds.inspect(count).collect()
        });
        inflict_faults(&mut cluster, &Ending(&load));
        clients.join().unwrap()
    });

    let [charged, approved, free] = ["echo", "progress", "env"].map(|tool| cluster.runs(tool));
    for (round, met) in rounds.iter().enumerate() {
        let count = |runs: &[Value]| runs.iter().filter(|args| args["round"] == round).count();
        let ran = [count(&charged), count(&approved), count(&free)];
        assert!(ran[0] <= BUDGET && ran[1] <= 1, "round {round}: {ran:?}");
        assert!(!met.is_calm() || ran == [BUDGET, 1, RACERS], "calm round {round}: {ran:?}");
    }
    assert!(rounds.iter().any(|met| met.dead_store.load(Relaxed)));

    let mut recorded = HashSet::new();
    for n in 0..3 {
        let allowed = cluster.logged(n, "decision").into_iter();
        let allowed: Vec<_> = allowed.filter(|line| line["decision"] == "allow").collect();
        assert!(!allowed.is_empty());
        recorded.extend(allowed.into_iter().map(|mut line| line["args"].take()));
        cluster.run(&format!("audit verify --state ../state-{n}"));
    }
    for args in [charged, approved, free].concat() {
        assert!(recorded.remove(&args), "ran twice or unrecorded: {args}");
    }
}
