//! Data flow's memory, where it hangs on the user.

use leastwise::{Call, Caller, Gate, Json, Outcome, Step, Verdict};
use serde_json::{Value, json};

use super::Desk;

const POLICY: &str = r#"
[flow]
[tools]
staff  = { untrusted = false, vouches.user = "name" }
salary = { untrusted = false, private = true }
ping   = { untrusted = false, args.to = { target = "user" } }
"#;

fn call(user: &str, tool: &str, args: Value) -> Call {
    let line = json!({"tool": tool, "args": args, "principal": {"user": user}});
    Call::parse(line.to_string().as_bytes(), &Caller::default()).unwrap()
}

fn read(gate: &Gate, user: &str, tool: &str, result: Value) {
    let Step::Run(permit) = gate.decide(call(user, tool, json!({}))) else { panic!("refused") };
    let mut documents = [Json::parse(result.to_string()).unwrap()];
    gate.finish(permit, Outcome::Succeeded, &mut documents).unwrap();
}

fn ping(gate: &Gate, user: &str, to: &str) -> Verdict {
    gate.check(&call(user, "ping", json!({"to": to}))).verdict
}

pub fn what_was_read_is_the_users_own_and_outlives_the_gate(desk: &Desk) {
    read(&desk.open(POLICY), "ana", "staff", json!([{"name": "Cy"}]));
    let gate = desk.open(POLICY);
    assert_eq!([ping(&gate, "ana", "Cy"), ping(&gate, "bo", "Cy")], [Verdict::Allow, Verdict::Ask]);
    read(&desk.open(POLICY), "ana", "salary", json!(1));
    assert_eq!(ping(&gate, "ana", "Cy"), Verdict::Ask);
}

pub fn racing_results_are_all_noted(desk: &Desk) {
    let names = ["a", "b", "c", "d"];
    let gates = names.map(|_| desk.open(POLICY));
    std::thread::scope(|scope| {
        for (gate, name) in gates.iter().zip(names) {
            scope.spawn(move || read(gate, "ana", "staff", json!({"name": name})));
        }
    });
    assert_eq!(names.map(|name| ping(&gates[0], "ana", name)), [Verdict::Allow; 4]);
}
