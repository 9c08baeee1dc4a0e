//! State folders that released versions left behind, which every later version must open.
//!
//! `tests/states/make` records them. Their keys and tokens guard nothing.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::project::Project;
use crate::serve::Serving;

fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/states/0.1.0").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(kept(name)).unwrap().trim().into()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A copy of the folder whose requests, charges and memories were all made just now.
fn restored() -> Project {
    let project = Project::new("");
    copy(&kept("state"), &project.top.join("state"));
    let store = store(&project);
    let latest = "SELECT max(created) FROM leastwise_requests";
    let made: i64 = store.query_row(latest, [], |row| row.get(0)).unwrap();
    let age = jiff::Timestamp::now().as_microsecond() - made;
    let shift = format!(
        "UPDATE leastwise_requests SET created = created + {age}, expires = expires + {age};
         UPDATE leastwise_charges SET since = since + {age}, until = until + {age};
         UPDATE leastwise_memories SET until = until + {age};"
    );
    store.execute_batch(&shift).unwrap();
    project
}

fn store(project: &Project) -> rusqlite::Connection {
    rusqlite::Connection::open(project.top.join("state/store.db")).unwrap()
}

fn verify(project: &Project) -> Value {
    let (file, key) = (kept("checkpoints"), text("public.key"));
    let args = ["audit", "verify", "--json", "--checkpoint", file.to_str().unwrap(), "--key", &key];
    let ran = project.run(&args);
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
    ran.json_lines().remove(0)
}

#[test]
fn the_log_verifies_is_searched_and_goes_on() {
    let project = restored();
    assert!(
        fs::read_dir(kept("state")).unwrap().any(|it| it
            .unwrap()
            .path()
            .to_str()
            .unwrap()
            .contains("audit.0"))
    );
    let report = verify(&project);
    assert_eq!(report["checkpoints"], json!({"matched": 2, "seq": report["seq"], "archived": 0}));
    let found =
        project.run(&["audit", "--json", "--user", "ana", "--tool", "publish"]).json_lines();
    let statuses: Vec<_> = found.iter().filter_map(|line| line["status"].as_str()).collect();
    assert_eq!(statuses, ["requested", "approved", "spent", "requested", "approved", "requested"]);
    assert_eq!(project.run(&["audit", "key"]).out.trim(), text("public.key"));
    assert_eq!(project.run(&["revoke", "--user", "cy"]).code, 0);
    assert_eq!(verify(&project)["seq"], report["seq"].as_u64().unwrap() + 1);
}

#[test]
fn tokens_stand_or_stay_revoked() {
    let gate = Serving::start(restored(), &[]);
    gate.check(&text("agent.token")).ok();
    gate.get_as("/v1/approvals", &text("person.token")).ok();
    for name in ["revoked.token", "revoked-user.token"] {
        gate.check(&text(name)).expect(401, "has been revoked");
    }
}

/// Requests, budgets, memories and pins belong to the policy's path, so this runs where it was.
#[test]
#[cfg(target_os = "linux")]
fn approvals_budgets_memories_and_pins_still_hold() {
    use crate::mcp::client::MODERN;
    use crate::serve::mcp_user::User;

    struct Borrowed(&'static Path, fs::File);
    impl Drop for Borrowed {
        fn drop(&mut self) {
            let _ = fs::remove_dir_all(self.0);
            let _ = self.1.unlock();
        }
    }
    let top = Borrowed(Path::new("/tmp/leastwise-0.1.0"), fs::File::open("/tmp").unwrap());
    top.1.lock().unwrap();
    let _ = fs::remove_dir_all(top.0);
    fs::create_dir(top.0).unwrap();
    copy(&kept("project"), &top.0.join("project"));
    let start = || {
        let mut project = restored();
        project.root = top.0.join("project");
        Serving::start(project, &[])
    };
    let expect = |gate: &Serving, tool: &str, arguments: Value, words: &str| {
        let user = User { token: text("agent.token"), ..User::new(gate, MODERN, "") };
        user.call(json!({"name": tool, "arguments": arguments})).expect(200, words);
    };

    let gate = start();
    let pending = gate.project.run(&["approvals", "--json"]).json_lines();
    assert_eq!(pending.iter().map(|it| &it["args"]["page"]).collect::<Vec<_>>(), ["pending"]);
    assert_eq!(gate.project.run(&["approve", pending[0]["id"].as_str().unwrap()]).code, 0);
    for page in ["approved", "pending"] {
        expect(&gate, "publish", json!({"page": page}), r#""done""#);
        expect(&gate, "publish", json!({"page": page}), "PENDING");
    }
    expect(&gate, "publish", json!({"page": "spent"}), "PENDING");
    expect(&gate, "search", json!({}), r#""done""#);
    expect(&gate, "search", json!({}), "limited to 2");
    expect(&gate, "mail", json!({"to": "bo@corp.example"}), r#""done""#);
    expect(&gate, "mail", json!({"to": "eve@corp.example"}), "PENDING");
    verify(&gate.project);
    drop(gate);

    fs::write(top.0.join("project/changed"), "").unwrap();
    let gate = start();
    expect(&gate, "search", json!({}), "DENIED");
    let changes = gate.project.run(&["pins"]).out;
    assert!(changes.contains(r#"-  "description": "Searches.""#), "{changes}");
    let replayed = gate.project.run(&["replay", "--json"]);
    assert_eq!((replayed.code, &*replayed.err), (0, ""), "{}", replayed.out);
}

#[test]
fn a_newer_format_is_refused_as_such_and_left_alone() {
    let pins = fs::read_dir(kept("state/pins")).unwrap().map(|entry| entry.unwrap().file_name());
    let pins = pins.map(|name| format!("pins/{}", name.display())).find(|it| it.ends_with(".json"));
    let (pins, newer) = (pins.unwrap(), "its version, 2, needs a newer leastwise");
    let cases = [
        ("audit.log", r#"{"v":2}"#, "audit verify", "it is version 2, and this program reads 1"),
        ("audit.key", "leastwise-audit-key-2:x", "audit checkpoint", newer),
        ("kept", r#"{"v":2}"#, "audit verify --checkpoint ../state/kept", newer),
        ("kept", "", "audit verify --checkpoint x --key leastwise-audit-public-2:x", newer),
        ("replica.id", "leastwise-replica-2:x", "audit verify", newer),
        ("token.key", "leastwise-token-key-2:x", "token", newer),
        (&pins, r#"{"v":2}"#, "pins", newer),
        ("init/1/changes.json", r#"{"v":2}"#, "init --undo", newer),
    ];
    for (name, contents, args, words) in cases {
        let (project, contents) = (restored(), format!("{contents}\n"));
        project.write(&format!("../state/{name}"), &contents);
        let ran = project.run(&args.split(' ').collect::<Vec<_>>());
        let said = ran.out + &ran.err;
        assert!(ran.code != 0 && said.contains(words), "{name}: {said}");
        assert_eq!(fs::read_to_string(project.top.join("state").join(name)).unwrap(), contents);
    }

    let gate = Serving::start(restored(), &[]);
    store(&gate.project).execute_batch("PRAGMA user_version = 1000").unwrap();
    let ran = gate.project.run(&["approvals"]);
    assert!(ran.code != 0 && ran.err.contains("a newer Leastwise wrote this"), "{}", ran.err);
    let token = text("agent.token");
    gate.check(&token.replacen("lw1.", "lw2.", 1)).expect(401, "of a kind that this gate accepts");
    gate.project.write("../state/revoked.jsonl", r#"{"v":2}"#);
    gate.check(&token).expect(401, "a newer leastwise");
}
