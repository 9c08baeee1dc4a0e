use std::os::unix::fs::symlink;
use std::time::Duration;

use super::*;

fn person(user: &str, tenant: &str, scopes: &[&str]) -> Answerer {
    Answerer::Person(principal(user, tenant, scopes))
}

pub fn an_approval_runs_the_call_once_after_a_restart(desk: &Desk) {
    let gate = desk.open(TOOLS);
    let first = hold(&gate, call("send", r#"{"to":"bo","about":{"a":1,"b":"é"}}"#));
    let same = call("send", r#"{ "about": {"b": "\u00e9", "a": 1}, "to": "bo" }"#);
    let second = hold(&gate, same.clone());
    assert_eq!((first.is_new, second.is_new, &first.id), (true, false, &second.id));
    assert!(!gate.approvals().wait(&first.id, Duration::from_millis(1)).unwrap());

    let (gate, id) = (desk.open(TOOLS), first.id);
    let ids = [id.clone(), "') OR ('1'='1".into()];
    assert_eq!(gate.approvals().settled(&ids).unwrap(), ids[1..]);
    gate.approvals().answer(&person("ana", "acme", &[]), &id, Answer::Approve).unwrap();
    assert_eq!(gate.approvals().settled(&ids).unwrap(), ids);

    let refreshed = changed(same, |call| {
        call.caller.principal.scopes.push("more".into());
        call.caller.principal.valid_until = Some(jiff::Timestamp::MAX);
    });
    run(&desk.open(TOOLS), refreshed.clone());
    assert_ne!(hold(&gate, refreshed).id, id);
    assert_eq!(desk.statuses(&id), ["requested", "approved", "spent"]);
    let lines = desk.log("decision").into_iter().filter(|line| line["request"] == *id);
    let codes: Vec<_> = lines.map(|line| json!([line["decision"], line["code"]])).collect();
    assert_eq!(
        json!(codes),
        json!([["ask", "confirm"], ["ask", "confirm"], ["allow", "approved"]])
    );
}

pub fn nothing_but_the_same_call_spends_it(desk: &Desk) {
    let gate = desk.open(&format!("{TOOLS}\n[profiles]\na.tools = ['*']\nb.tools = ['*']"));
    let send = |args| changed(call("send", args), |call| call.caller.profile = Some("a".into()));
    let original = || send(r#"{"n":9007199254740992,"to":["a","b"]}"#);
    let id = approved(&gate, original());
    let others = [
        send(r#"{"n":9007199254740993,"to":["a","b"]}"#),
        send(r#"{"n":9007199254740992.0,"to":["a","b"]}"#),
        send(r#"{"n":"9007199254740992","to":["a","b"]}"#),
        send(r#"{"n":9007199254740992,"to":["b","a"]}"#),
        send(r#"{"n":9007199254740992,"to":["ab"]}"#),
        send(r#"{"n":9007199254740992,"to":["a","b"],"cc":null}"#),
        changed(original(), |call| call.caller.principal.user = Some("bo".into())),
        changed(original(), |call| call.caller.principal.user = None),
        changed(original(), |call| call.caller.principal.tenant = Some("globex".into())),
        changed(original(), |call| call.caller.principal.agent = Some("other".into())),
        changed(original(), |call| call.caller.profile = Some("b".into())),
        changed(original(), |call| call.cwd = Some("/".into())),
    ];
    for other in others {
        assert!(hold(&gate, other.clone()).is_new, "{other:?}");
    }
    assert_eq!(status(&gate, &id), Status::Approved);
    run(&gate, original());
}

pub fn it_is_decided_again_as_things_now_stand(desk: &Desk) {
    let gate = desk.open(TOOLS);
    let send = || call("send", "{}");
    approved(&gate, send());
    let past = Some(jiff::Timestamp::UNIX_EPOCH);
    let lapsed = changed(send(), |call| call.caller.principal.valid_until = past);
    assert_eq!(refusal(&gate, lapsed).code, Code::Expired);
    let with = |key| desk.open(&TOOLS.replace("send   = {", &format!("send = {{ {key},")));
    assert_eq!(refusal(&with("scopes = ['mail']"), send()).code, Code::Scope);
    assert_eq!(hold(&with("approver = 'boss'"), send()).approver.unwrap(), "boss");
    // An edit that only moves the rule leaves the approval standing.
    let gate = desk.open(&format!("\n\n{TOOLS}"));
    run(&gate, send());

    let close = || call("close", r#"{"id":"T-1"}"#);
    approved(&gate, close());
    fs::write(desk.root.join("tickets.json"), r#"{"T-1": {"tenant": "globex"}}"#).unwrap();
    assert_eq!(refusal(&gate, close()).code, Code::NotFound);

    let (link, edit) = (desk.root.join("link"), || call("edit", r#"{"path":"link"}"#));
    symlink("draft.txt", &link).unwrap();
    approved(&gate, edit());
    fs::remove_file(&link).unwrap();
    symlink("ledger.txt", &link).unwrap();
    assert!(hold(&gate, edit()).is_new);
}

pub fn it_does_not_cross_to_another_policy(desk: &Desk) {
    let (gate, other) = (desk.open(TOOLS), desk.open_named("other", TOOLS));
    let id = approved(&gate, call("send", "{}"));
    let theirs = hold(&other, call("send", "{}")).id;
    let ana = person("ana", "acme", &[]);
    assert!(gate.approvals().pending(&ana).unwrap().is_empty());
    let refused = gate.approvals().answer(&ana, &theirs, Answer::Approve);
    assert!(matches!(refused, Err(ApprovalError::NotFound)));
    // The owner has all that is in the state folder, but not all that is in a shared database.
    let seen = gate.approvals().pending(&Answerer::Owner).unwrap().len();
    assert_eq!(seen, usize::from(desk.url.is_none()));

    let policy = desk.root.join("leastwise.toml");
    let elsewhere = Options { policy, state: desk.state(), root: Some("/usr".into()) };
    assert!(hold(&Gate::open(elsewhere).unwrap(), call("send", "{}")).is_new);
    assert_eq!(status(&gate, &id), Status::Approved);
}

pub fn only_the_right_people_see_and_answer(desk: &Desk) {
    let gate = desk.open(&format!("{TOOLS}\n[approvals]\nforms = true"));
    let nobody = |call: Call| changed(call, |call| call.caller.principal = Principal::default());
    let both = ["tickets:approve", "refunds:approve"];
    let mut lapsed = principal("bo", "acme", &both);
    lapsed.valid_until = Some(jiff::Timestamp::UNIX_EPOCH);
    let nameless = Principal { user: None, ..principal("", "acme", &both) };
    let calls = [
        call("send", "{}"),
        call("delete", "{}"),
        call("refund", r#"{"amount":101}"#),
        nobody(call("send", "{}")),
    ];
    // For each call: may answer, may only see, or is told that there is no such request.
    let expectations = [
        (Answerer::Owner, "assa"),
        (person("ana", "acme", &both), "ass-"),
        (Answerer::Form(principal("ana", "acme", &both)), "ass-"),
        (person("bo", "acme", &both), "-aa-"),
        (person("bo", "acme", &both[..1]), "-a--"),
        (person("bo", "globex", &both), "----"),
        (person("ana", "globex", &both), "----"),
        (Answerer::Form(principal("bo", "acme", &both)), "----"),
        (Answerer::Form(Principal::default()), "---a"),
        (Answerer::Person(Principal::default()), "----"),
        (Answerer::Person(nameless), "----"),
        (Answerer::Person(lapsed), "----"),
    ];
    for (who, expected) in expectations {
        let ids: Vec<_> = calls.iter().map(|call| hold(&gate, call.clone()).id).collect();
        let listed = gate.approvals().pending(&who).unwrap();
        let mut found = String::new();
        for (id, call) in ids.iter().zip(&calls) {
            found.push(match gate.approvals().answer(&who, id, Answer::Approve) {
                Ok(_) => 'a',
                Err(ApprovalError::Forbidden(_)) => 's',
                Err(ApprovalError::NotFound) => '-',
                Err(other) => panic!("{other}"),
            });
            assert_eq!(listed.iter().any(|request| request.id == *id), !found.ends_with('-'));
            if found.ends_with('a') {
                run(&gate, call.clone());
            }
        }
        assert_eq!(found, expected, "{who:?}");
    }
    run(&gate, call("refund", r#"{"amount":100}"#));
    for unknown in ["", "0123456789ab", "'; DROP TABLE x; --", "\0"] {
        let refused = gate.approvals().get(&Answerer::Owner, unknown);
        assert!(matches!(refused, Err(ApprovalError::NotFound)));
    }
}

pub fn a_form_approves_only_where_the_policy_opts_in(desk: &Desk) {
    let gate = desk.open(TOOLS);
    let (form, id) =
        (Answerer::Form(principal("ana", "acme", &[])), hold(&gate, call("send", "{}")).id);
    let refused = gate.approvals().answer(&form, &id, Answer::Approve).unwrap_err();
    assert!(refused.to_string().contains("forms = true"));
    gate.approvals().answer(&form, &id, Answer::Reject { note: None }).unwrap();
    assert_eq!(status(&gate, &id), Status::Rejected);
}

pub fn a_rejection_carries_its_note_and_holds(desk: &Desk) {
    let gate = desk.open(TOOLS);
    let id = hold(&gate, call("send", "{}")).id;
    let reject = |note: &str| {
        gate.approvals().answer(&Answerer::Owner, &id, Answer::Reject { note: Some(note.into()) })
    };
    assert!(matches!(reject(&"é".repeat(2001)), Err(ApprovalError::NoteTooLong)));
    reject("Ask Bo first\0\x1b[2J").unwrap();
    for _ in 0..2 {
        let refusal = refusal(&gate, call("send", "{}"));
        assert_eq!(refusal.code, Code::Rejected);
        assert!(refusal.reason.ends_with(r"Ask Bo first\u{0}\u{1b}[2J"), "{}", refusal.reason);
    }
    let late = gate.approvals().answer(&Answerer::Owner, &id, Answer::Approve).unwrap_err();
    assert_eq!(late.to_string(), "this request has already been rejected");
    assert_eq!(desk.statuses(&id), ["requested", "rejected"]);
    hold(&gate, call("send", r#"{"cc":"bo"}"#));
}

pub fn it_ends_when_every_held_call_is_cancelled(desk: &Desk) {
    let (gate, send) = (desk.open(TOOLS), || call("send", "{}"));
    let id = hold(&gate, send()).id;
    hold(&gate, send());
    gate.approvals().withdraw(&id).unwrap();
    assert_eq!(status(&gate, &id), Status::Pending);
    gate.approvals().withdraw(&id).unwrap();
    let late = gate.approvals().answer(&Answerer::Owner, &id, Answer::Approve);
    assert!(matches!(late, Err(ApprovalError::Settled(Status::Withdrawn))));

    let id = approved(&gate, send());
    gate.approvals().withdraw(&id).unwrap();
    assert!(hold(&gate, send()).is_new);
    assert_eq!(desk.statuses(&id), ["requested", "approved", "withdrawn"]);
}

pub fn a_user_has_only_so_many_waiting(desk: &Desk) {
    let gate = desk.open(&format!("{TOOLS}\n[approvals]\npending = 2"));
    let send = |n: u8| call("send", &format!(r#"{{"n":{n}}}"#));
    let id = hold(&gate, send(1)).id;
    hold(&gate, send(2));
    assert_eq!(refusal(&gate, send(3)).code, Code::QueueFull);
    assert!(!hold(&gate, send(2)).is_new);
    hold(&gate, changed(send(3), |call| call.caller.principal.user = Some("bo".into())));
    gate.approvals().answer(&Answerer::Owner, &id, Answer::Approve).unwrap();
    hold(&gate, send(3));
    run(&gate, send(1));
}

pub fn a_request_shows_everything_but_secrets(desk: &Desk) {
    // This one is also a word of the stored format.
    fs::write(desk.root.join("key"), "pending").unwrap();
    let gate = desk.open(&format!("{TOOLS}\n[secrets]\nkey.file = 'key'"));
    let show = |call| gate.approvals().get(&Answerer::Owner, &hold(&gate, call).id).unwrap();
    let long = "x".repeat(100_000);
    let args = format!(r#"{{"a":"{long}\u0000","n":1e999,"pending":"pending","password":"p"}}"#);
    let shown = leastwise::Json::from(show(call("send", &args)).args).to_string();
    assert_eq!(shown, args.replace("pending", "[redacted]"));

    let hidden = r#"{"body":"token: payload","sell_token":{"amount":99999}}"#;
    let request = show(call("send", hidden));
    let announced = json!(gate.approvals().masked(&request.id).unwrap()).to_string();
    assert_eq!(leastwise::Json::from(request.args).to_string(), hidden);
    assert!(!announced.contains("payload") && !announced.contains("amount"), "{announced}");

    let deepest = format!(r#"{{"a":{}{}}}"#, "[".repeat(60), "]".repeat(60));
    assert_eq!(leastwise::Json::from(show(call("send", &deepest)).args).to_string(), deepest);

    // A name that looks like a credential's must not hide which file is written.
    let request = json!(show(call("edit", r#"{"path":"token=ledger.txt"}"#)));
    assert_eq!(request["effects"][0]["target"], json!(desk.root.join("token=ledger.txt")));
    assert_eq!((&request["roles"], &request["undo"]), (&json!({"path": "write"}), &json!(false)));
}

#[test]
fn only_a_call_that_needs_the_store_opens_it() {
    let desk = Desk::new(None);
    let gate = desk.open(TOOLS);
    let at_once = |call| gate.decide_at_once(call, |_| Ok(())).is_ok();
    assert!(at_once(call("look", "{}")) && at_once(call("pay", r#"{"amount":101}"#)));
    assert!(!at_once(call("send", "{}")) && !at_once(call("ping", "{}")));
    assert_eq!(gate.check(&call("ping", "{}")).verdict, Verdict::Allow);
    assert!(gate.approvals().pending(&Answerer::Owner).unwrap().is_empty());
    let Step::Stop(asked) = gate.decide_asking_host(call("send", "{}")) else { panic!() };
    assert_eq!(asked.verdict, Verdict::Ask);
    assert!(!desk.state().join("store.db").exists());

    assert!(matches!(gate.decide_asking_host(call("delete", "{}")), Step::Hold(_)));
    for name in ["store.db", "store.db-wal", "store.db-shm"] {
        let file = fs::metadata(desk.state().join(name)).unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file) & 0o777, 0o600, "{name}");
    }
}

#[test]
fn faulty_settings_are_named() {
    let desk = Desk::new(None);
    let cases = [
        ("approvals.expires = '0s'", "invalid duration"),
        ("approvals.wait = '-1s'", "invalid duration"),
        ("approvals.quiet = '31d'", "30 days at most"),
        ("approvals.notify = { url = 'https://a.example', command = ['x'] }", "or a command"),
        ("approvals.notify = { url = 'https://a.example', secret = 'abc' }", "cannot be written"),
        ("store.url = 'mysql://db/x'", "not a PostgreSQL URL"),
        ("secrets.db.command = ['x']\nstore.url = '{secrets.db}'", "`env` or `file`"),
        ("tools.t.approver = 'a b'", "invalid scope"),
        ("tools.t.limit = '1.5/day'", "whole numbers"),
        ("tools.t.limit = '0/day'", "above zero"),
        ("tools.t.limit = '5/fortnight'", "20/hour"),
        ("tools.t.args.a = { type = 'text', limit = '5/day' }", "goes with"),
    ];
    let policy = desk.root.join("leastwise.toml");
    for (text, expected) in cases {
        fs::write(&policy, text).unwrap();
        let opened =
            Gate::open(Options { policy: policy.clone(), state: desk.state(), root: None });
        let fault = opened.err().expect(text).to_string();
        assert!(fault.contains(expected), "{fault}");
    }
    let policy = desk.open("approvals = { wait = '0s', expires = '7d' }").policy();
    assert_eq!(
        (policy.approvals().wait.as_secs(), policy.approvals().expires.as_secs()),
        (0, 604_800)
    );
}

#[test]
fn a_gate_with_no_policy_shows_people_their_requests_under_any() {
    let scratch = tempfile::tempdir().unwrap();
    let (policy, state) = (scratch.path().join("leastwise.toml"), scratch.path().join("state"));
    fs::write(&policy, TOOLS).unwrap();
    let gate = Gate::open(leastwise::Options { policy, state: state.clone(), root: None }).unwrap();
    let asked = call("send", "{}");
    let (mut who, id) = (asked.caller.principal.clone(), hold(&gate, asked).id);
    let bare = Gate::without_policy(state).unwrap();
    assert_eq!(bare.approvals().pending(&Answerer::Person(who.clone())).unwrap().len(), 1);
    who.user = Some("someone else".into());
    assert!(bare.approvals().pending(&Answerer::Person(who.clone())).unwrap().is_empty());
    assert!(bare.approvals().get(&Answerer::Person(who), &id).is_err());
}
