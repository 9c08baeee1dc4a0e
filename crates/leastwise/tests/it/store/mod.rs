//! Approvals and budgets through a gate. Each case runs on both stores.

mod approvals;
mod budgets;
mod faults;
mod memories;
mod processes;
#[cfg(feature = "identity")]
mod revocation;
#[cfg(feature = "postgres")]
#[path = "../../../../../tests/support/postgres.rs"]
mod server;

use std::fs;
use std::path::PathBuf;

use leastwise::{
    Answer, Answerer, ApprovalError, Call, Caller, Code, Decision, Gate, Held, Options, Outcome,
    Principal, Status, Step, Verdict,
};
use serde_json::{Value, json};

const TOOLS: &str = r#"
[allow]
files = ["."]

[records.ticket]
file   = "tickets.json"
tenant = "tenant"

[tools]
look   = {}
send   = { confirm = true }
edit   = { confirm = true, undo = false, args = { path = "write" } }
close  = { confirm = true, args = { id = { record = "ticket" } } }
delete = { confirm = true, approver = "tickets:approve" }
refund = { approver = "refunds:approve", args.amount = { ask_above = 100 } }
ping   = { limit = "2/hour" }
pay    = { args.amount = { limit = "100/day" } }
wire   = { limit = "3/day", args.amount = { limit = "100/day", ask_above = 50, max = 90 } }
basket = { args."items.price" = { limit = "1/day" } }
"#;

macro_rules! on_both_stores {
    ($($module:ident::$case:ident,)*) => {
        mod sqlite {
            $(#[test]
            fn $case() {
                super::processes::be_the_child_if_asked();
                super::$module::$case(&super::Desk::new(None));
            })*
        }

        #[cfg(feature = "postgres")]
        #[test]
        #[ignore = "needs PostgreSQL"]
        fn postgres() {
            processes::be_the_child_if_asked();
            let (server, mut number) = (server::Postgres::start(), 0);
            $(number += 1;
            eprintln!("{}", stringify!($case));
            $module::$case(&Desk::new(Some(server.database(&format!("case{number}")))));)*
        }
    };
}

on_both_stores! {
    approvals::an_approval_runs_the_call_once_after_a_restart,
    approvals::nothing_but_the_same_call_spends_it,
    approvals::it_is_decided_again_as_things_now_stand,
    approvals::it_does_not_cross_to_another_policy,
    approvals::only_the_right_people_see_and_answer,
    approvals::a_form_approves_only_where_the_policy_opts_in,
    approvals::a_rejection_carries_its_note_and_holds,
    approvals::it_ends_when_every_held_call_is_cancelled,
    approvals::a_user_has_only_so_many_waiting,
    approvals::a_request_shows_everything_but_secrets,
    budgets::a_limit_is_each_users_own_and_outlives_the_gate,
    budgets::sums_are_exact_and_cannot_be_refilled,
    budgets::only_a_call_that_runs_is_charged,
    budgets::a_check_sees_the_budget_and_charges_nothing,
    faults::an_unwritable_log_changes_nothing_in_the_store,
    memories::what_was_read_is_the_users_own_and_outlives_the_gate,
    memories::racing_results_are_all_noted,
    processes::racing_retries_run_once,
    processes::six_racing_for_a_hundred_run_three,
    processes::a_kill_at_any_step_gives_no_second_or_unrecorded_run,
}

struct Desk {
    root: PathBuf,
    url: Option<String>,
    _scratch: tempfile::TempDir,
}

impl Desk {
    fn new(url: Option<String>) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let desk = Self { root: scratch.path().canonicalize().unwrap(), url, _scratch: scratch };
        fs::write(desk.root.join("tickets.json"), r#"{"T-1": {"tenant": "acme"}}"#).unwrap();
        desk
    }

    /// A new gate on the same state, as after a restart.
    fn open(&self, policy: &str) -> Gate {
        self.open_named("leastwise", policy)
    }

    fn open_named(&self, name: &str, policy: &str) -> Gate {
        let store = self.url.as_ref().map(|url| format!("[store]\nurl = '{url}'\nname = '{name}'"));
        let file = self.root.join(format!("{name}.toml"));
        fs::write(&file, format!("{policy}\n{}", store.unwrap_or_default())).unwrap();
        Gate::open(Options { policy: file, state: self.state(), root: None }).unwrap()
    }

    fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    fn log(&self, event: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.state().join("audit.log")).unwrap();
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["event"] == event).collect()
    }

    fn statuses(&self, id: &str) -> Vec<String> {
        let lines = self.log("approval").into_iter().filter(|line| line["request"] == id);
        lines.map(|line| line["status"].as_str().unwrap().into()).collect()
    }
}

fn principal(user: &str, tenant: &str, scopes: &[&str]) -> Principal {
    let scopes = scopes.iter().map(|scope| scope.to_string()).collect();
    Principal { user: Some(user.into()), tenant: Some(tenant.into()), scopes, ..Default::default() }
}

/// One of Ana's.
fn call(tool: &str, args: &str) -> Call {
    let caller = Caller { principal: principal("ana", "acme", &[]), ..Caller::default() };
    Call::parse(format!(r#"{{"tool": "{tool}", "args": {args}}}"#).as_bytes(), &caller).unwrap()
}

fn changed(mut call: Call, change: impl FnOnce(&mut Call)) -> Call {
    change(&mut call);
    call
}

#[track_caller]
fn hold(gate: &Gate, call: Call) -> Held {
    match gate.decide(call) {
        Step::Hold(held) => held,
        Step::Stop(decision) => panic!("{decision:?}"),
        _ => panic!("it was not held"),
    }
}

#[track_caller]
fn run(gate: &Gate, call: Call) {
    match gate.decide(call) {
        Step::Run(permit) => gate.finish(permit, Outcome::Succeeded, &mut []).unwrap(),
        Step::Stop(decision) | Step::Hold(Held { decision, .. }) => panic!("{decision:?}"),
        Step::Lookup(..) => panic!("a lookup"),
    }
}

#[track_caller]
fn refusal(gate: &Gate, call: Call) -> Decision {
    let Step::Stop(decision) = gate.decide(call) else { panic!("it was not stopped") };
    assert_eq!(decision.verdict, Verdict::Deny);
    decision
}

/// Holds the call, has the owner approve it, and gives the request's id.
#[track_caller]
fn approved(gate: &Gate, call: Call) -> String {
    let id = hold(gate, call).id;
    gate.approvals().answer(&Answerer::Owner, &id, Answer::Approve).unwrap();
    id
}

fn status(gate: &Gate, id: &str) -> Status {
    gate.approvals().get(&Answerer::Owner, id).unwrap().status
}
