//! A task drives a call from its decision to its outcome.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::{or, pending, yield_now};
use leastwise::{Answer, Answerer, CallError, Code, Gate, Options, Permit, Task, Verdict};
use serde_json::{Value, json};

const POLICY: &str = r#"
[allow]
read = ["notes"]

[secrets]
key = { file = "key.txt" }

[records.ticket]
lookup = "ticket"
tenant = "tenant"

[tools]
read.args   = { path = "read" }
ticket.args = { id = { record = "ticket" }, org = { bind = "tenant" } }
search      = { returns.items = { record = "ticket" } }
send        = { confirm = true }
refund      = { confirm = true, approver = "refunds:approve", scopes = ["billing"] }
"#;

struct Bench {
    gate: Arc<Gate>,
    scratch: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let (policy, state) = (scratch.path().join("leastwise.toml"), scratch.path().join("state"));
        fs::write(&policy, POLICY).unwrap();
        fs::write(scratch.path().join("key.txt"), "sesame-open").unwrap();
        Self { gate: Arc::new(Gate::open(Options { policy, state, root: None }).unwrap()), scratch }
    }

    fn task(&self) -> Task {
        self.gate.task().user("ana").tenant("acme")
    }

    /// One field of every line that has it.
    fn logged(&self, field: &str) -> Vec<String> {
        let log = fs::read_to_string(self.scratch.path().join("state/audit.log"));
        let log = log.unwrap_or_default();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter_map(|line| Some(line[field].as_str()?.to_owned())).collect()
    }

    fn until_logged(&self, status: &str) {
        let start = Instant::now();
        while !self.logged("status").iter().any(|logged| logged == status) {
            assert!(start.elapsed() < Duration::from_secs(30), "nothing was {status}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn approve_first(&self) {
        self.until_logged("requested");
        let queue = self.gate.approvals();
        let id = loop {
            if let Some(request) = queue.pending(&Answerer::Owner).unwrap().pop() {
                break request.id;
            }
        };
        queue.answer(&Answerer::Owner, &id, Answer::Approve).unwrap();
    }
}

/// No runtime at all.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

fn echo(permit: &Permit) -> serde_json::Result<Value> {
    serde_json::to_value(permit.args())
}

fn code<T: std::fmt::Debug>(result: Result<T, CallError>) -> Code {
    match result {
        Err(CallError::Denied(decision)) => decision.code,
        other => panic!("{other:?}"),
    }
}

#[test]
fn runs_only_what_was_judged() {
    let bench = Bench::new();
    let task = bench.task();
    assert_eq!(task.check("read", json!({"path": "notes/a"})).verdict, Verdict::Allow);
    assert!(task.offers("read") && !task.offers("refund"));
    assert!(bench.logged("event").is_empty());

    let path = task.call("read", json!({"path": "notes/a"}), |permit| permit.arg::<String>("path"));
    let root = bench.scratch.path().canonicalize().unwrap();
    assert_eq!(path.unwrap(), root.join("notes/a").to_str().unwrap());
    assert_eq!(code(task.call("read", json!({"path": "../a"}), echo)), Code::Unlisted);
    assert_eq!(code(task.call("read", [1], echo)), Code::Malformed);
    assert_eq!(bench.logged("decision"), ["allow", "deny", "deny"]);
    assert_eq!(bench.logged("outcome"), ["succeeded"]);
}

#[test]
fn a_callback_says_who_owns_a_record() {
    let bench = Bench::new();
    let task = bench.task().records("ticket", |id| match id {
        "T-1" => Ok(Some(json!({"tenant": "acme"}))),
        "T-9" => Ok(Some(json!({"tenant": "globex"}))),
        "down" => Err("no connection"),
        "bug" => panic!("a bug"),
        _ => Ok(None),
    });
    let call = |id| task.call("ticket", json!({"id": id}), echo);
    assert_eq!(call("T-1").unwrap(), json!({"id": "T-1", "org": "acme"}));
    assert_eq!(task.check("ticket", json!({"id": "T-1"})).verdict, Verdict::Allow);
    assert_eq!(["T-9", "T-0"].map(call).map(code), [Code::NotFound; 2]);
    assert_eq!(["down", "bug"].map(call).map(code), [Code::Unavailable; 2]);
    assert_eq!(code(bench.task().call("ticket", json!({"id": "T-1"}), echo)), Code::Unavailable);
}

#[test]
fn results_and_errors_lose_secrets_and_foreign_rows() {
    let task = Bench::new();
    let (task, args) = (task.task(), json!({"path": "notes/a"}));
    let key = |permit: &Permit| task.secret(permit, "key").map(|key| key.expose().into());
    assert_eq!(task.call::<String, _>("read", &args, key).unwrap(), "[redacted]");
    let failed = task.call("read", &args, |_| Err::<(), _>("bad key sesame-open"));
    assert_eq!(failed.unwrap_err().to_string(), "bad key [redacted]");

    let rows = json!({"items": [{"tenant": "acme"}, {"tenant": "globex"}]});
    let own = json!({"items": [{"tenant": "acme"}]});
    assert_eq!(task.call("search", (), |_| Ok::<_, String>(rows.clone())).unwrap(), own);
    let text = task.call("search", (), |_| Ok::<_, String>(rows.to_string()));
    assert_eq!(text.unwrap(), own.to_string());
    assert_eq!(code(task.call("search", (), |_| Ok::<_, String>(7))), Code::Unavailable);
}

#[test]
fn an_approved_call_runs_once() {
    let bench = Bench::new();
    let task = bench.task();
    assert!(matches!(task.call("send", (), echo), Err(CallError::Pending(_))));
    bench.approve_first();
    task.call("send", (), echo).unwrap();
    assert!(matches!(task.call("send", (), echo), Err(CallError::Pending(_))));
}

#[test]
fn a_callback_answers_for_the_user_and_never_for_an_approver() {
    let bench = Bench::new();
    let task = bench.task().scopes(["billing"]).on_ask(|request| {
        match request.args.get("say").and_then(|say| say.as_str()) {
            Some("no") => Ok(Some(Answer::Reject { note: None })),
            Some("fail") => Err("no terminal"),
            _ => Ok(Some(Answer::Approve)),
        }
    });
    task.call("send", (), echo).unwrap();
    assert_eq!(code(task.call("send", json!({"say": "no"}), echo)), Code::Rejected);
    assert_eq!(code(task.call("send", json!({"say": "fail"}), echo)), Code::Unavailable);
    assert!(bench.gate.approvals().pending(&Answerer::Owner).unwrap().is_empty());
    assert!(matches!(task.call("refund", (), echo), Err(CallError::Pending(_))));
}

#[test]
fn an_async_call_waits_for_the_queue_on_any_thread() {
    let bench = Bench::new();
    let task = bench.task().wait(Duration::from_secs(60));
    let call = async move { task.call_async("send", (), async |permit| echo(permit)).await };
    let caller = std::thread::spawn(move || block_on(call));
    bench.approve_first();
    assert_eq!(caller.join().unwrap().unwrap(), json!({}));
}

#[test]
fn a_panic_and_a_dropped_future_are_recorded() {
    let bench = Bench::new();
    let (task, args) = (bench.task().wait(Duration::from_secs(60)), json!({"path": "notes/a"}));
    let buggy = || task.call("read", &args, |_| -> Result<(), String> { panic!("a bug") });
    assert!(catch_unwind(AssertUnwindSafe(buggy)).is_err());

    let has_started = std::cell::Cell::new(false);
    let hanging = task.call_async("read", &args, async |_| -> Result<(), String> {
        has_started.set(true);
        pending().await
    });
    block_on(or(async { drop(hanging.await) }, async {
        while !has_started.get() {
            yield_now().await;
        }
    }));
    assert_eq!(bench.logged("outcome"), ["failed", "cancelled"]);

    let waiting = task.call_async("send", (), async |permit| echo(permit));
    block_on(or(async { drop(waiting.await) }, async { bench.until_logged("requested") }));
    bench.until_logged("withdrawn");
}
