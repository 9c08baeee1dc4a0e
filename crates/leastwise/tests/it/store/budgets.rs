use super::*;

fn spend(tool: &str, amount: &str) -> Call {
    call(tool, &format!(r#"{{"amount":{amount}}}"#))
}

pub fn a_limit_is_each_users_own_and_outlives_the_gate(desk: &Desk) {
    let ping = || call("ping", "{}");
    run(&desk.open(TOOLS), ping());
    run(&desk.open(TOOLS), ping());
    // Neither an edit, nor another agent, folder or token, is a fresh start.
    let gate = desk.open(&format!("{TOOLS}\n[tools.'p*']\nlimit = '50/hour'"));
    let again = changed(ping(), |call| {
        call.caller.principal =
            Principal { agent: Some("new".into()), ..principal("ana", "acme", &["x"]) };
        call.cwd = Some("/".into());
    });
    let refusal = refusal(&gate, again);
    assert_eq!(refusal.code, Code::Budget);
    let (said, returns) = refusal.reason.rsplit_once(' ').unwrap();
    assert!(said.starts_with("'ping' is limited to 2 calls per hour"), "{said}");
    let left = returns.parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now());
    assert!((3000..=3601).contains(&left.as_secs()), "{returns}");
    let counted = json!([{"limit": "2", "per": "hour", "used": "2", "cost": "1"}]);
    assert_eq!(desk.log("decision").last().unwrap()["budgets"], counted);

    run(&gate, changed(ping(), |call| call.caller.principal.user = Some("bo".into())));
    run(&gate, changed(ping(), |call| call.caller.principal.tenant = Some("globex".into())));
    run(&desk.open_named("other", TOOLS), ping());
}

pub fn sums_are_exact_and_cannot_be_refilled(desk: &Desk) {
    let gate = desk.open(TOOLS);
    for amount in ["99.7", "0.1", "1e-1", "0.10"] {
        run(&gate, spend("pay", amount));
    }
    for amount in ["-50", "-1e-400", "\"5\"", "[5]", "null"] {
        assert_eq!(refusal(&gate, spend("pay", amount)).code, Code::Argument, "{amount}");
    }
    for amount in ["1e-400", "0.01", "1e400", "340282366920938463463.374607431768211456"] {
        assert_eq!(refusal(&gate, spend("pay", amount)).code, Code::Budget, "{amount}");
    }
    run(&gate, spend("pay", "-0"));

    let basket =
        |a, b| call("basket", &format!(r#"{{"items":[{{"price":{a}}},{{"price":{b}}}]}}"#));
    assert_eq!(refusal(&gate, basket("0.6", "0.6")).code, Code::Budget);
    assert_eq!(refusal(&gate, basket("2", "-1.5")).code, Code::Argument);
    run(&gate, basket("0.3", "0.3"));
    assert_eq!(refusal(&gate, basket("0.3", "0.2")).code, Code::Budget);
    run(&gate, basket("0.2", "0.2"));
}

pub fn only_a_call_that_runs_is_charged(desk: &Desk) {
    let gate = desk.open(TOOLS);
    assert_eq!(refusal(&gate, spend("wire", "95")).code, Code::Argument);
    let late = approved(&gate, spend("wire", "70"));
    approved(&gate, spend("wire", "60"));
    run(&gate, spend("wire", "60"));

    // The approval is not burnt by a budget, and nobody is asked in vain.
    assert_eq!(refusal(&gate, spend("wire", "70")).code, Code::Budget);
    assert_eq!(status(&gate, &late), Status::Approved);
    assert_eq!(refusal(&gate, spend("wire", "51")).code, Code::Budget);
    assert!(gate.approvals().pending(&Answerer::Owner).unwrap().is_empty());

    // None of those refusals took one of the three calls, and the count takes none of the sum.
    run(&gate, spend("wire", "10"));
    run(&gate, spend("wire", "10"));
    assert!(refusal(&gate, spend("wire", "10")).reason.contains("3 calls per day"));
    assert_eq!(desk.log("decision").last().unwrap()["budgets"][1]["used"], "80");
}

pub fn a_check_sees_the_budget_and_charges_nothing(desk: &Desk) {
    let gate = desk.open(TOOLS);
    for _ in 0..3 {
        assert_eq!(gate.check(&spend("pay", "60")).verdict, Verdict::Allow);
    }
    assert!(!desk.state().exists());
    run(&gate, spend("pay", "60"));
    assert_eq!(gate.check(&spend("pay", "60")).code, Code::Budget);
    assert_eq!(gate.check(&spend("pay", "40")).verdict, Verdict::Allow);
    run(&gate, spend("pay", "40"));
}

#[test]
fn gates_that_each_write_once_leave_no_growing_journal() {
    let desk = Desk::new(None);
    for _ in 0..3 {
        run(&desk.open(TOOLS), spend("pay", "1"));
        assert!(!desk.state().join("store.db-wal").exists());
    }
}

#[test]
fn a_call_that_the_host_asks_about_cannot_pass_the_budget() {
    let desk = Desk::new(None);
    let gate = desk.open(TOOLS);
    let verdicts = [(); 2].map(|()| match gate.decide_asking_host(spend("wire", "60")) {
        Step::Stop(decision) => decision.verdict,
        _ => panic!("it was not stopped"),
    });
    assert_eq!(verdicts, [Verdict::Ask, Verdict::Deny]);
}
