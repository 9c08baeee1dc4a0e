//! A store that is locked, damaged, down or badly configured.

use super::*;

/// Calls that need the store are denied, and give the cause. The others go on.
#[track_caller]
fn cause_of_outage(gate: &Gate) -> String {
    run(gate, call("look", "{}"));
    let refusal = refusal(gate, call("send", "{}"));
    assert_eq!(refusal.code, Code::Unavailable);
    refusal.detail.unwrap()
}

pub fn an_unwritable_log_changes_nothing_in_the_store(desk: &Desk) {
    let gate = desk.open(TOOLS);
    let id = hold(&gate, call("send", "{}")).id;
    let (log, aside) = (desk.state().join("audit.log"), desk.root.join("aside"));
    fs::rename(&log, &aside).unwrap();
    fs::create_dir(&log).unwrap();
    let answered = gate.approvals().answer(&Answerer::Owner, &id, Answer::Approve);
    assert!(matches!(answered, Err(ApprovalError::Unavailable(_))));
    for call in [call("send", r#"{"n":2}"#), call("pay", r#"{"amount":100}"#)] {
        assert!(refusal(&gate, call).reason.contains("audit log"));
    }
    fs::remove_dir(&log).unwrap();
    fs::rename(&aside, &log).unwrap();
    let pending = gate.approvals().pending(&Answerer::Owner).unwrap();
    assert_eq!(pending.into_iter().map(|request| request.id).collect::<Vec<_>>(), [id]);
    run(&gate, call("pay", r#"{"amount":100}"#));
}

#[test]
fn a_locked_file_denies_those_who_queue_and_lets_readers_through() {
    let desk = Desk::new(None);
    let gate = desk.open(TOOLS);
    let id = hold(&gate, call("send", "{}")).id;
    let other = rusqlite::Connection::open(desk.state().join("store.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| assert!(cause_of_outage(&gate).contains("locked")));
        }
        assert_eq!(status(&gate, &id), Status::Pending);
    });
    other.execute_batch("ROLLBACK").unwrap();
    assert_eq!(hold(&gate, call("send", "{}")).id, id);
}

#[test]
fn a_damaged_file_is_left_alone_and_a_removed_one_is_made_anew() {
    let desk = Desk::new(None);
    let (gate, file) = (desk.open(TOOLS), desk.state().join("store.db"));
    fs::create_dir(desk.state()).unwrap();
    fs::write(&file, [b'x'; 5000]).unwrap();
    assert!(cause_of_outage(&gate).contains("not a database"));
    assert_eq!(gate.check(&call("ping", "{}")).code, Code::Unavailable);
    assert_eq!(fs::read(&file).unwrap(), [b'x'; 5000]);
    for _ in 0..2 {
        fs::remove_dir_all(desk.state()).unwrap();
        let held = hold(&gate, call("send", "{}"));
        assert!(held.is_new);
        assert_eq!(status(&desk.open(TOOLS), &held.id), Status::Pending);
    }
}

#[cfg(feature = "postgres")]
#[test]
fn a_server_that_never_answers_times_out_even_on_an_async_thread() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://gate:hunter2@{}/db", silent.local_addr().unwrap());
    let desk = Desk::new(Some(url));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let gate = desk.open(TOOLS);
        assert!(cause_of_outage(&gate).contains("no answer"));
        // The policy holds a password, so it is no longer the agent's to read.
        let gate = desk.open(&format!("{TOOLS}\nread.args.path = 'read'"));
        assert_eq!(
            refusal(&gate, call("read", r#"{"path":"leastwise.toml"}"#)).code,
            Code::Protected
        );
    });
    assert!(!fs::read_to_string(desk.state().join("audit.log")).unwrap().contains("hunter2"));
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_act_as_one_across_a_restart_of_the_database() {
    let server = server::Postgres::start();
    let url = server.database("shared");
    let desks = [Desk::new(Some(url.clone())), Desk::new(Some(url))];
    let policy =
        format!("{TOOLS}\n[servers.s]\nurl = 'https://s.example'\ntools.mail.confirm = true");
    let [one, two] = desks.each_ref().map(|desk| desk.open(&policy));
    let id = hold(&one, call("mail", "{}")).id;
    assert_eq!(hold(&two, call("mail", "{}")).id, id);
    assert_eq!(status(&two, &id), Status::Pending);
    run(&two, call("pay", r#"{"amount":60}"#));

    server.stop();
    assert!(cause_of_outage(&one).contains("PostgreSQL"));
    server.resume("");
    // The second never saw the outage, and still holds its dead connections.
    two.approvals().answer(&Answerer::Owner, &id, Answer::Approve).unwrap();
    run(&one, call("mail", "{}"));
    assert_eq!(refusal(&one, call("pay", r#"{"amount":60}"#)).code, Code::Budget);
    assert!(!desks[0].state().join("store.db").exists());
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_is_honoured_and_the_password_stays_secret() {
    const PASSWORD: &str = "p@ss/w?rd:%41&é";
    let mut server = server::Postgres::start();
    server::succeed(server.execute(&[&format!("ALTER ROLE admin PASSWORD '{PASSWORD}'")]));
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    server.write("server.crt", &own.cert.pem());
    server.write("server.key", &own.signing_key.serialize_pem());
    let roots = tempfile::tempdir().unwrap();
    fs::write(roots.path().join("own"), own.cert.pem()).unwrap();
    fs::write(roots.path().join("other"), other.cert.pem()).unwrap();
    let attempt = |address: &str, options: &str, password: &str| {
        let options = options.replace("ROOTS", roots.path().to_str().unwrap());
        let desk = Desk::new(Some(format!(
            "postgres://admin:{{secrets.db}}@{address}/postgres?{options}"
        )));
        fs::write(desk.root.join("db"), password).unwrap();
        let gate = desk.open(&format!("{TOOLS}\n[secrets]\ndb.file = 'db'"));
        let Step::Stop(refusal) = gate.decide(call("send", "{}")) else { return "held".into() };
        assert!(!format!("{refusal:?}").contains(password));
        refusal.detail.unwrap()
    };
    let plain = format!("127.0.0.1:{}", server.listen(""));
    assert_eq!(attempt(&plain, "", PASSWORD), "held");
    assert!(attempt(&plain, "", "mistaken").contains("password authentication failed"));
    assert!(attempt(&plain, "sslmode=require", PASSWORD).contains("does not support TLS"));

    let port = server.listen("-c ssl=on");
    let cases = [
        ("127.0.0.1", "sslmode=require", "held"),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ROOTS/own", "held"),
        ("localhost", "sslmode=verify-full&sslrootcert=ROOTS/own", "not valid for name"),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ROOTS/other", "certificate"),
        ("127.0.0.1", "sslmode=require&sslrootcert=ROOTS/other", "certificate"),
        ("127.0.0.1", "sslmode=verify-full", "certificate"),
        ("127.0.0.1", "sslmode=verify", "`sslmode` is"),
        ("127.0.0.1", "colour=blue", "unknown option"),
    ];
    for (host, options, expected) in cases {
        // A name is checked against the certificate, but only our own server is ever dialled.
        let found =
            attempt(&format!("{host}:{port}"), &format!("{options}&hostaddr=127.0.0.1"), PASSWORD);
        assert!(found.contains(expected), "{options}: {found}");
    }
}
