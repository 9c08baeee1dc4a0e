//! The gate as an embedder uses it.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use leastwise::{
    Call, Caller, Code, Decision, Found, Gate, Json, Options, Outcome, Permit, Step, Verdict,
};
use serde_json::{Value, json};

const HELPDESK: &str = r#"
[allow]
read = ["."]

[records.ticket]
file   = "tickets.json"
tenant = "tenant"

[records.order]
lookup = "get_order"
tenant = "org.id"
user   = "buyer"

[tools]
read.args   = { path = "read" }
ticket.args = { id = { record = "ticket" } }
cancel.args = { id = { record = "order" } }
get_order   = { scopes = ["orders:read"], args = { order = { record = "order" }, org = { bind = "tenant" } } }

[tools.search]
args    = { org = { bind = "tenant" }, page = { type = "number", default = 1 }, query = "any" }
returns = { items = { record = "ticket" }, "groups.top" = { record = "ticket" } }
"#;

struct Desk {
    gate: Gate,
    root: PathBuf,
    problems: Arc<Mutex<Vec<String>>>,
    _scratch: tempfile::TempDir,
}

impl Desk {
    fn new(policy: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::write(root.join("leastwise.toml"), policy).unwrap();
        let tickets = json!({"T-1": {"tenant": "acme"}, "T-9": {"tenant": "globex"}});
        fs::write(root.join("tickets.json"), tickets.to_string()).unwrap();
        let options =
            Options { policy: root.join("leastwise.toml"), state: root.join("state"), root: None };
        let mut gate = Gate::open(options).unwrap();
        let problems = Arc::<Mutex<Vec<String>>>::default();
        let heard = problems.clone();
        gate.on_problem(move |problem| heard.lock().unwrap().push(problem.into()));
        Self { gate, root, problems, _scratch: scratch }
    }

    fn step(&self, tool: &str, args: Value) -> Step {
        let line =
            json!({"tool": tool, "args": args, "principal": {"user": "ana", "tenant": "acme"}});
        self.gate.decide(Call::parse(line.to_string().as_bytes(), &Caller::default()).unwrap())
    }

    fn permit(&self, tool: &str, args: Value) -> Permit {
        match self.step(tool, args) {
            Step::Run(permit) => permit,
            Step::Stop(decision) => panic!("{decision:?}"),
            Step::Hold(held) => panic!("{held:?}"),
            Step::Lookup(..) => panic!("a lookup"),
        }
    }

    fn refusal(&self, tool: &str, args: Value) -> Decision {
        stopped(self.step(tool, args))
    }

    fn log(&self, event: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.root.join("state/audit.log")).unwrap();
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["event"] == event).collect()
    }

    fn cancel_order(&self, found: Found) -> Step {
        let Step::Lookup(lookup, paused) = self.step("cancel", json!({"id": 7})) else { panic!() };
        assert_eq!(
            (lookup.tool(), json!(lookup.args())),
            ("get_order", json!({"order": 7, "org": "acme"}))
        );
        self.gate.finish(lookup, Outcome::Succeeded, &mut []).unwrap();
        self.gate.resume(paused, found)
    }

    fn search(&self, result: Value) -> Result<Value, Decision> {
        let mut documents = [strict(result)];
        self.gate.finish(self.permit("search", json!({})), Outcome::Succeeded, &mut documents)?;
        Ok(json!(documents[0]))
    }
}

fn stopped(step: Step) -> Decision {
    let Step::Stop(decision) = step else { panic!("it was not stopped") };
    decision
}

fn strict(value: Value) -> Json {
    Json::parse(value.to_string()).unwrap()
}

#[test]
fn the_record_is_there_before_the_permit_and_the_outcome_follows() {
    let desk = Desk::new(HELPDESK);
    std::os::unix::fs::symlink("b.txt", desk.root.join("a.txt")).unwrap();
    let permit = desk.permit("read", json!({"path": "a.txt"}));
    let sent = json!({"path": desk.root.join("b.txt")});
    assert_eq!(json!(permit.args()), sent);

    let line = &desk.log("decision")[0];
    assert_eq!(
        [&line["id"], &line["decision"], &line["principal"]["user"]],
        [permit.id(), "allow", "ana"]
    );
    assert_eq!([&line["args"], &line["sent"]], [&json!({"path": "a.txt"}), &sent]);
    assert_eq!(line["effects"][0]["rule"], "leastwise.toml:3");
    let kept = desk.root.join(format!("state/policies/{}.toml", line["policy"].as_str().unwrap()));
    assert_eq!(fs::read_to_string(kept).unwrap(), HELPDESK);

    desk.gate.finish(permit, Outcome::Failed("gone".into()), &mut []).unwrap();
    let outcome = &desk.log("outcome")[0];
    assert_eq!([&outcome["id"], &outcome["outcome"]], [&line["id"], &json!("failed")]);
}

#[test]
fn bound_and_default_arguments_are_sent() {
    let permit = Desk::new(HELPDESK).permit("search", json!({"query": "a", "org": null}));
    assert_eq!(json!(permit.args()), json!({"query": "a", "org": "acme", "page": 1}));
}

#[test]
fn only_the_log_tells_a_foreign_record_from_a_missing_one() {
    let desk = Desk::new(HELPDESK);
    let [foreign, missing] =
        ["T-9", "T-404"].map(|id| json!(desk.refusal("ticket", json!({"id": id}))));
    assert_eq!(foreign, missing);
    let log = desk.log("decision");
    assert_eq!(log[0]["detail"], "ticket 'T-9' has another owner");
    assert_eq!(log[0]["facts"][0]["found"]["owner"]["tenant"], "globex");
    assert_eq!(log[1]["detail"], "ticket 'T-404' does not exist");
}

#[test]
fn a_changed_or_broken_record_file_counts_at_once() {
    let desk = Desk::new(HELPDESK);
    drop(desk.permit("ticket", json!({"id": "T-1"})));
    for (text, code) in [(r#"{"T-1":{"tenant":"emca"}}"#, Code::NotFound), ("{", Code::Unavailable)]
    {
        fs::write(desk.root.join("tickets.json"), text).unwrap();
        assert_eq!(desk.refusal("ticket", json!({"id": "T-1"})).code, code);
    }
    assert!(desk.problems.lock().unwrap()[0].contains("tickets.json"));
}

#[test]
fn a_lookup_tool_says_who_owns_a_record() {
    let desk = Desk::new(HELPDESK);
    let order = |org, buyer| Found::Record(strict(json!({"org": {"id": org}, "buyer": buyer})));
    assert!(matches!(desk.cancel_order(order("acme", "ana")), Step::Run(_)));
    let log = desk.log("decision");
    assert_eq!([&log[0]["tool"], &log[0]["parent"]], [&json!("get_order"), &log[1]["id"]]);

    let missing = json!(stopped(desk.cancel_order(Found::Missing)));
    assert_eq!(missing["reason"], "no such order");
    for found in [order("globex", "ana"), order("acme", "bo"), Found::Record(Json::Null)] {
        assert_eq!(json!(stopped(desk.cancel_order(found))), missing);
    }
    let failed = stopped(desk.cancel_order(Found::Failed("timed out".into())));
    assert_eq!((failed.verdict, failed.code), (Verdict::Deny, Code::Unavailable));
}

#[test]
fn other_tenants_rows_are_dropped_from_a_result() {
    let desk = Desk::new(HELPDESK);
    let own = [json!({"id": "T-1"}), json!({"id": "new", "tenant": "acme"}), json!("T-1")];
    let others = [
        json!({"id": "T-9"}),
        json!({"id": "T-9", "tenant": "acme"}),
        json!({"id": "T-1", "tenant": "globex"}),
        json!({"subject": "no owner"}),
        json!("T-9"),
        json!([{"id": "T-1"}]),
    ];
    let all = [&others[..], &own[..]].concat();
    let result = json!({"items": all, "groups": [{"top": own[0]}, {"top": others[0]}], "next": 2});
    let expected = json!({"items": own, "groups": [{"top": own[0]}, {"top": null}], "next": 2});
    assert_eq!(desk.search(result).unwrap(), expected);
    assert_eq!(desk.log("outcome")[0]["dropped"], 7);
}

#[test]
fn a_result_of_another_shape_is_withheld() {
    let desk = Desk::new(HELPDESK);
    for result in [json!({"rows": [{"id": "T-9"}]}), json!([{"id": "T-9"}]), json!("T-9: secret")] {
        assert!(desk.search(result).unwrap_err().reason.contains("withheld"));
    }
    assert_eq!(desk.log("outcome")[0]["outcome"], "withheld");
}

#[test]
fn an_edit_is_loaded_and_a_broken_one_is_ignored() {
    let desk = Desk::new(HELPDESK);
    let edit = |text: &str| fs::write(desk.root.join("leastwise.toml"), text).unwrap();
    let read = |name| matches!(desk.step("read", json!({"path": name})), Step::Run(_));
    assert!(read("a"));
    edit(&format!("{HELPDESK}\n[deny]\nread = ['a']"));
    assert!(!read("a") && read("b"));
    edit(&format!("{HELPDESK}\n[deny]\nraed = ['b']"));
    assert!(!read("a") && read("b"));
    fs::remove_file(desk.root.join("leastwise.toml")).unwrap();
    assert!(!read("a") && read("b"));
    edit(HELPDESK);
    assert!(read("a"));

    let statuses: Vec<Value> =
        desk.log("policy").iter().map(|line| line["status"].clone()).collect();
    assert_eq!(statuses, ["loaded", "rejected", "rejected", "loaded"]);
    assert!(desk.problems.lock().unwrap()[0].contains("did you mean `read`?"));
}

#[test]
fn nothing_runs_while_the_log_cannot_be_written() {
    let desk = Desk::new(HELPDESK);
    fs::write(desk.root.join("state"), "not a folder").unwrap();
    let refusal = desk.refusal("read", json!({"path": "a"}));
    assert!(
        refusal.verdict == Verdict::Deny && refusal.reason.contains("audit log"),
        "{refusal:?}"
    );
    fs::remove_file(desk.root.join("state")).unwrap();
    drop(desk.permit("read", json!({"path": "a"})));
}

#[test]
fn the_log_masks_credentials_and_cuts_bulk_but_the_tool_gets_them() {
    let desk = Desk::new(HELPDESK);
    let query =
        json!({"password": "hunter2", "run": "API_TOKEN=dummy pytest", "big": "é".repeat(1 << 20)});
    let permit = desk.permit("search", json!({"query": query}));
    assert_eq!(json!(permit.args())["query"], query);
    let logged = &desk.log("decision")[0]["args"]["query"];
    assert_eq!([&logged["password"], &logged["run"]], ["[masked]", "API_TOKEN=[masked] pytest"]);
    assert!(logged["big"].as_str().unwrap().len() < 70_000);
}

/// Addresses here are data; nothing connects.
#[test]
fn a_name_may_lead_to_a_private_address_only_if_a_rule_names_it() {
    let desk = Desk::new(
        "tools.get.args.url = 'url'
        allow.fetch = ['*', 'localhost:81', '10.1.0.0/16']
        deny.fetch = ['12.0.0.0/8', { pattern = '*', except = ['wiki.example', 'localhost:81'] }]",
    );
    let cases = [
        ("https://wiki.example/", "11.0.0.1", true),
        ("https://wiki.example/", "10.1.0.1", true),
        ("https://wiki.example/", "10.2.0.1", false),
        ("https://wiki.example/", "::ffff:127.0.0.1", false),
        ("https://wiki.example/", "12.0.0.1", false),
        ("http://localhost:81/", "::1", true),
        ("http://localhost:81/", "10.2.0.1", false),
    ];
    for (url, address, expected) in cases {
        let permit = desk.permit("get", json!({"url": url}));
        let answer = desk.gate.connect(&permit, &url.parse().unwrap(), address.parse().unwrap());
        assert_eq!(answer.is_ok(), expected, "{url} at {address}");
    }
    assert_eq!(desk.log("hop").len(), 4);
}
