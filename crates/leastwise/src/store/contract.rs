//! What both databases must do as the clock moves. `tests/it/store` has the rest, through a gate.

use std::time::Duration;

use jiff::Timestamp;
use leastwise_core::policy::Places;
use leastwise_core::{Call, Policy, RealDisk, analyse};

use super::sql::only;
use super::*;
use crate::approvals::Status;

#[cfg(feature = "postgres")]
#[path = "../../../../tests/support/postgres.rs"]
mod server;

const HOUR: i64 = 3600;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn rows(store: &Store, table: &str) -> i64 {
    let count = format!("SELECT count(*) FROM leastwise_{table}");
    store.read(|sql| only(sql.query(&count, &[])?)?.integer()).unwrap()
}

fn admit(store: &Store, limit: &str, second: i64) -> Admission {
    let places = Places {
        policy: "/p/leastwise.toml".into(),
        root: "/p".into(),
        state: "/s".into(),
        home: None,
        binary: None,
    };
    let policy = Policy::load(&format!("tools.t.limit = '{limit}'"), places, &RealDisk).unwrap();
    let plan = analyse(&policy, &Call { tool: "t".into(), ..Call::default() }, &RealDisk);
    let counters = [Counter { key: limit.into(), charge: &plan.charges[0] }];
    store.admit("ana", &counters, None, || at(second), || Ok(())).unwrap().0
}

fn application(id: &str) -> Application {
    Application {
        id: id.into(),
        gate: "g".into(),
        digest: "d".into(),
        body: "{}".into(),
        lasts: Duration::from_secs(100),
        most_pending: 1,
    }
}

fn apply(store: &Store, id: &str, second: i64) -> Admission {
    store.admit("ana", &[], Some(&application(id)), || at(second), || Ok(())).unwrap().0
}

fn answer(store: &Store, id: &str, status: Status, second: i64) -> Status {
    let row = store.request(id, at(second)).unwrap().unwrap();
    let ruling = Ruling { status, answer: String::new(), lasts: Duration::from_secs(10) };
    store.answer(&row, &ruling, || at(second), || Ok(())).unwrap()
}

fn is_new(admission: Admission) -> bool {
    matches!(admission, Admission::Held { is_new: true, .. })
}

fn windows_slide(store: &Store) {
    let runs = |second| matches!(admit(store, "2/hour", second), Admission::Run(..));
    assert!(runs(0) && runs(1000));
    assert!(!runs(HOUR - 1));
    assert!(runs(HOUR));
    // A fixed window would have started afresh here.
    assert!(!runs(HOUR + 999));
    assert!(!runs(5), "a clock that is set back refills nothing");
    let Admission::Run(receipt, _) = admit(store, "2/hour", HOUR + 1000) else { panic!() };
    assert!(!runs(HOUR + 1001));
    store.refund("ana", &receipt).unwrap();
    assert!(runs(HOUR + 1001));
}

fn a_busy_counter_keeps_few_rows(store: &Store) {
    let before = rows(store, "charges");
    let ran = (0..40).filter(|n| matches!(admit(store, "30/day", *n), Admission::Run(..)));
    assert_eq!((ran.count(), rows(store, "charges") - before), (30, 1));
}

fn requests_and_answers_lapse(store: &Store) {
    assert!(is_new(apply(store, "a1", 0)));
    assert!(!is_new(apply(store, "a2", 99)));
    assert_eq!(answer(store, "a1", Status::Approved, 100), Status::Expired);
    assert!(is_new(apply(store, "a3", 100)), "an expired request no longer counts to the cap");
    assert_eq!(answer(store, "a3", Status::Approved, 150), Status::Pending);
    assert!(is_new(apply(store, "a4", 160)), "an approval lapses unspent");
    let replaced = store.request("a3", at(155)).unwrap().unwrap();
    assert_eq!(replaced.status, Status::Expired, "a clock that is set back does not revive it");
    assert_eq!(answer(store, "a4", Status::Rejected, 170), Status::Pending);
    assert!(matches!(apply(store, "a5", 179), Admission::Rejected(_)));
    assert!(is_new(apply(store, "a6", 180)));
    assert_eq!(store.pending("", at(279)).unwrap().len(), 1);
    assert!(store.pending("", at(280)).unwrap().is_empty());
    assert!(store.still_pending(&["a6".into()], at(280)).unwrap().is_empty());
}

fn only_what_has_lapsed_is_pruned(store: &Store) {
    store.prune(at(23 * HOUR)).unwrap();
    assert_eq!((rows(store, "requests"), rows(store, "charges")), (4, 1));
    store.prune(at(25 * HOUR)).unwrap();
    assert_eq!((rows(store, "requests"), rows(store, "charges")), (0, 0));
}

fn revocations_are_kept_for_each_gate(store: &Store) {
    for (gate, entry) in [("g", "x"), ("g", "x"), ("h", "y")] {
        store.revoke(gate, entry).unwrap();
    }
    let (summary, entries) = store.revocations("g", "").unwrap().unwrap();
    assert_eq!(entries, ["x"]);
    assert_eq!(store.revocations("g", &summary).unwrap(), None);
    // As after a restore: as many entries, but not the same.
    assert_eq!(store.revocations("h", &summary).unwrap().unwrap().1, ["y"]);
}

fn cancelling_makes_no_room_for_more_bytes(store: &Store) {
    let apply = |id: &str, second| {
        let application = Application { body: "x".repeat(33 << 20), ..application(id) };
        store.admit("bo", &[], Some(&application), || at(second), || Ok(())).unwrap().0
    };
    assert!(is_new(apply("b1", 0)));
    assert!(store.withdraw(&store.request("b1", at(1)).unwrap().unwrap(), at(1)).unwrap());
    assert!(matches!(apply("b2", 2), Admission::QueueFull));
}

fn a_link_works_once(store: &Store) {
    let used = ["a", "a", "b"].map(|id| store.use_once(id, at(HOUR)).unwrap());
    assert_eq!(used, [true, false, true]);
}

fn the_first_key_stays_until_it_is_discarded(store: &Store) {
    let keys =
        [("g", "1"), ("g", "2"), ("h", "3")].map(|(gate, key)| store.key(gate, key).unwrap());
    assert_eq!(keys, ["1", "1", "3"]);
    store.discard_key("g").unwrap();
    assert_eq!(["g", "h"].map(|gate| store.key(gate, "4").unwrap()), ["4", "3"]);
}

fn a_failed_edit_keeps_a_sheet_as_it_was(store: &Store) {
    let sheet = |news: &str| PinSheet { server: "a".into(), news: news.into(), text: news.into() };
    for (scope, edited) in [("s", Ok(sheet("x"))), ("s", Err(())), ("t", Ok(sheet("")))] {
        drop(store.edit_pin_sheet("g", scope, |_| edited).unwrap());
    }
    assert_eq!(
        ["g", "h"].map(|gate| store.pin_sheet(gate, "s").unwrap()),
        [Some("x".into()), None]
    );
    assert_eq!(store.pin_scopes_with_news("g").unwrap(), ["s"]);
    assert_eq!(store.pin_news("g").unwrap(), [("a".into(), "x".into())].into());
}

fn letters_come_once_and_in_order_unless_they_lapse(store: &Store) {
    for (mailbox, id) in [("m", "2"), ("m", "1"), ("m", "1"), ("n", "3")] {
        store.post_letter(mailbox, id, id, at(0)).unwrap();
    }
    assert_eq!(store.collect_letters("m", at(29)).unwrap(), ["1", "2"]);
    assert!(store.collect_letters("m", at(29)).unwrap().is_empty());
    assert!(store.collect_letters("n", at(30)).unwrap().is_empty());
    store.prune(at(31)).unwrap();
    assert_eq!(rows(store, "letters"), 0);
}

fn a_charge_from_the_future_prolongs_no_other(store: &Store) {
    let runs = |second| matches!(admit(store, "2/minute", second), Admission::Run(..));
    assert_eq!([HOUR, 0, 1, 60].map(runs), [true, true, false, true]);
}

fn keep_the_contract(open: impl Fn() -> Store) {
    let store = open();
    windows_slide(&store);
    a_busy_counter_keeps_few_rows(&store);
    requests_and_answers_lapse(&store);
    only_what_has_lapsed_is_pruned(&store);
    revocations_are_kept_for_each_gate(&store);
    cancelling_makes_no_room_for_more_bytes(&store);
    a_link_works_once(&store);
    the_first_key_stays_until_it_is_discarded(&store);
    a_failed_edit_keeps_a_sheet_as_it_was(&store);
    letters_come_once_and_in_order_unless_they_lapse(&store);
    a_charge_from_the_future_prolongs_no_other(&store);

    store.write("", |sql| sql.set_version(99)).unwrap();
    for refusal in [open().pending("", at(0)).unwrap_err(), open().prune(at(0)).unwrap_err()] {
        assert!(refusal.0.contains("a newer Leastwise wrote this database"), "{refusal}");
    }
}

#[test]
fn sqlite_keeps_the_contract() {
    let state = tempfile::tempdir().unwrap();
    keep_the_contract(|| Store::new(Place::File(state.path().join("store.db"))));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_keeps_the_contract() {
    let server = server::Postgres::start();
    let url = leastwise_core::policy::SecretText { parts: Vec::new(), end: server.database("t") };
    let database = Database { url, name: "g".into() };
    keep_the_contract(|| Store::new(Place::Server(database.clone(), Arc::default())));
}
