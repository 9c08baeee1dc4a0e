//! Signed checkpoints, kept outside the state folder.

use std::os::unix::fs::PermissionsExt;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};

use super::*;

const CHECKED: &str = "verify --checkpoint kept";

impl Home {
    /// Adds a checkpoint to the file `kept`.
    fn checkpoint(&self, flags: &str) -> Value {
        let key =
            flags.strip_prefix("--key-file ").map_or(self.state().join("audit.key"), PathBuf::from);
        let notice = match self.0.root.join(&key).exists() {
            true => String::new(),
            false => format!("leastwise: made a new key in {}\n", key.display()),
        };
        let (code, out, err) = self.audit(&format!("checkpoint {flags}"));
        assert_eq!((code, out.lines().count(), err), (0, 1, notice));
        let earlier = fs::read_to_string(self.0.root.join("kept")).unwrap_or_default();
        self.0.write("kept", earlier + &out);
        out.parse().unwrap()
    }

    fn add(&self, count: usize) {
        (0..count).for_each(|_| self.decide("9", "cy", "read_file", "deny"));
    }

    fn rotated(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.state()).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> =
            files.filter(|it| it.to_str().unwrap().contains("audit.0")).collect();
        files.sort();
        files
    }

    #[track_caller]
    fn expect(&self, args: &str, code: i32, words: &str) {
        let (found, out, err) = self.audit(args);
        assert!(found == code && (out.clone() + &err).contains(words), "{found}: {out}{err}");
    }
}

#[test]
fn a_reviewer_needs_only_the_public_key() {
    let home = Home::with_calls();
    let checkpoint = home.checkpoint("");
    home.add(7);
    home.checkpoint("");
    home.add(2);
    let (key, secret) = (home.audit("key").1, home.state().join("audit.key"));
    assert_eq!(fs::metadata(&secret).unwrap().permissions().mode() & 0o777, 0o600);
    home.expect(CHECKED, 0, "checkpoints: 2 matched, up to seq 12; lines since then: 2");
    fs::remove_file(&secret).unwrap();
    home.expect(CHECKED, 2, "public key with --key");
    let report: Value = home.audit(&format!("{CHECKED} --json --key {key}")).1.parse().unwrap();
    assert_eq!(report["checkpoints"], json!({"matched": 2, "seq": 12, "archived": 0}));
    assert!(!secret.exists());

    // The signature as `docs/audit.md` defines it.
    let text = |name: &str| checkpoint[name].as_str().unwrap();
    let message =
        format!("leastwise audit checkpoint 1\n5\n{}\n{}\n", text("hash"), text("timestamp"));
    let key = hex::decode(key.trim().strip_prefix("leastwise-audit-public-1:").unwrap()).unwrap();
    let signature = hex::decode(text("signature")).unwrap();
    UnparsedPublicKey::new(&ED25519, key).verify(message.as_bytes(), &signature).unwrap();
}

#[test]
fn a_log_that_was_cut_short_or_written_anew_is_whole_but_for_its_checkpoints() {
    let home = Home::with_calls();
    home.checkpoint("");
    home.add(3);
    home.checkpoint("");
    let log = home.state().join("audit.log");
    let text = fs::read_to_string(&log).unwrap();
    fs::write(&log, text.strip_suffix(text.split_inclusive('\n').next_back().unwrap()).unwrap())
        .unwrap();
    home.expect("verify", 0, "whole: 7 lines");
    home.expect(CHECKED, 1, "truncated: the log ends at seq 7, and a checkpoint records seq 8");
    home.add(3);
    home.checkpoint("");
    home.expect("verify", 0, "whole: 10 lines");
    let blame = "rewritten: a checkpoint records another hash for seq 8; the change is there or before, and after seq 5";
    home.expect(CHECKED, 1, blame);

    home.rotated().into_iter().chain([log]).for_each(|file| fs::remove_file(file).unwrap());
    home.expect(CHECKED, 1, "truncated: the log ends at seq 0");
    home.add(20);
    home.expect(CHECKED, 1, "another hash for seq 5");
}

#[test]
fn archiving_old_files_is_no_way_around_the_checkpoints() {
    let home = Home::with_calls();
    home.checkpoint("");
    home.add(12);
    let mut rotated = home.rotated();
    let name = rotated.last().unwrap().file_name().unwrap().to_str().unwrap();
    let first = name.split('.').nth(1).unwrap().parse::<u64>().unwrap() + 1;
    rotated.drain(..).for_each(|file| fs::remove_file(file).unwrap());
    home.expect(CHECKED, 1, "seq 1 to 16 are missing");
    let checked = format!("{CHECKED} --from {first}");
    home.expect(&checked, 1, "none vouches for what remains");
    home.checkpoint("");
    home.expect(
        &checked,
        0,
        "up to seq 17; lines since then: 0; not checked, being of archived lines: 1",
    );
}

#[test]
fn a_checkpoint_passes_over_a_torn_tail_and_an_empty_file_but_not_a_damaged_record() {
    let home = Home::new();
    home.expect("checkpoint", 2, "has a record");
    home.add(2);
    let log = home.state().join("audit.log");
    let text = fs::read_to_string(&log).unwrap();
    fs::write(&log, text.replace("deny", "allow")).unwrap();
    home.expect("checkpoint", 2, "the last record is damaged");
    fs::write(&log, format!("{text}{{\"v\":1,\"se")).unwrap();
    assert_eq!(home.checkpoint("")["seq"], 2);
    fs::write(home.state().join("audit.000000000002.log"), text).unwrap();
    fs::write(&log, "").unwrap();
    assert_eq!(home.checkpoint("")["seq"], 2);
    home.add(1);
    home.expect(CHECKED, 0, "2 matched");
}

#[test]
fn no_line_that_the_key_did_not_sign_is_passed_over() {
    let home = Home::with_calls();
    let good = home.checkpoint("");
    home.checkpoint("--key-file elsewhere.key");
    home.expect(CHECKED, 2, "kept: line 2: it names a key that was not given");
    let keys =
        ["key", "key --key-file elsewhere.key"].map(|args| home.audit(args).1).join("--key ");
    home.expect(&format!("{CHECKED} --key {keys}"), 0, "2 matched");

    let edits = [
        ("seq", json!(4), "does not match its signature"),
        ("hash", json!("0".repeat(64)), "does not match its signature"),
        ("timestamp", json!("2001-01-01T00:00:00.000000Z"), "does not match its signature"),
        ("signature", json!("é"), "does not match its signature"),
        ("key", json!("\x1b[2J"), "64 hex digits"),
        ("extra", json!(1), "not a checkpoint"),
        ("extra", json!("x".repeat(5000)), "not a checkpoint"),
    ];
    for (name, value, words) in edits {
        let mut edited = good.clone();
        edited[name] = value;
        home.0.write("kept", format!("{good}\r\n\n{edited}\n"));
        home.expect(CHECKED, 2, "line 3");
        home.expect(CHECKED, 2, words);
    }
    home.0.write("kept", "\n");
    home.expect(CHECKED, 2, "holds no checkpoint");
    home.expect("verify --checkpoint absent", 2, "absent");
}

#[test]
fn a_new_key_is_announced() {
    let home = Home::with_calls();
    home.expect("key --key-file typo.key", 0, "made a new key in typo.key");
    assert_eq!(home.audit("key --key-file typo.key").2, "");
}
