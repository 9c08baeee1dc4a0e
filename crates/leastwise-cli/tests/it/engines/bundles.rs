use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{WIDE, assert_refused, expect};
use crate::project::Project;

const RULES: &str = "package leastwise\ndecision := data.rules.say";
const SECRET: &str = "a-secret-that-is-long-enough-for-hmac";

type Files = Vec<(String, String)>;

pub fn files(verdict: &str, revision: &str) -> Files {
    vec![
        ("/rules.rego".into(), RULES.into()),
        ("/rules/data.json".into(), json!({"say": verdict}).to_string()),
        ("/.manifest".into(), json!({"revision": revision}).to_string()),
    ]
}

pub fn pack(files: &Files) -> Vec<u8> {
    pack_as(files, tar::EntryType::Regular)
}

/// The names go in unchecked.
fn pack_as(files: &Files, kind: tar::EntryType) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(text.len() as u64);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&archive.into_inner().unwrap()).unwrap();
    packed.finish().unwrap()
}

fn with(mut files: Files, name: &str, text: &str) -> Files {
    files.push((name.into(), text.into()));
    files
}

fn signed(files: Files, secret: &str, scope: &str) -> Files {
    let listed = files.iter().map(|(name, text)| {
        let hash: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
        json!({"name": name, "hash": hash, "algorithm": "SHA-256"})
    });
    let claims = json!({"files": listed.collect::<Vec<_>>(), "scope": scope});
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    let token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key).unwrap();
    with(files, "/.signatures.json", &json!({"signatures": [token]}).to_string())
}

fn project(settings: &str, bundle: impl AsRef<[u8]>) -> Project {
    let project = Project::new(format!(
        "{WIDE}[secrets]\nsigning.file = 'secret'\n[engines.bundle]\nfile = 'b.tar.gz'\n{settings}"
    ));
    project.write("secret", SECRET);
    project.write("b.tar.gz", bundle);
    project
}

#[test]
fn rules_and_data_are_placed_as_opa_places_them() {
    let bundle = [
        ("./a/main.rego", "package leastwise\nimport data.lib\ndecision := lib.pick(data.x.y.say)"),
        ("old/lib.rego", "package lib\npick(word) = word { data.on }"),
        ("x/y/data.yaml", "say: ask"),
        ("data.json", "\u{feff}{\"on\": true, \"x\": {\"z\": 1}}"),
        ("other.json", "not read"),
        (".manifest", r#"{"rego_version": 1, "file_rego_versions": {"/old/*": 0}}"#),
    ];
    let bundle = bundle.map(|(name, text)| (name.into(), text.into())).into();
    let cases = ["ask open {}", r#"deny write_file {"path": "b.tar.gz"}"#];
    expect(&project("", pack(&bundle)), &cases);
}

#[test]
fn a_bad_archive_is_refused() {
    let good = || files("allow", "1");
    let whole = pack(&good());
    let faults = [
        (pack(&with(good(), "a/../../x.rego", "package x")), "leads out of its folder"),
        (pack(&with(good(), "..\\x", "")), "leads out of its folder"),
        (pack_as(&good(), tar::EntryType::Symlink), "is a link"),
        (pack(&with(good(), "rules.rego", RULES)), "twice"),
        (pack(&with(good(), "padding", &"0".repeat(33 << 20))), "unpacks to over 32 MiB"),
        (vec![0; (8 << 20) + 1], "b.tar.gz"),
        (whole[..whole.len() - 4].to_vec(), "not a whole .tar.gz"),
        (b"<html>".to_vec(), "not a whole .tar.gz"),
        (pack(&Vec::new()), "no .rego file"),
        (pack(&with(good(), "patch.json", "{}")), "delta bundle"),
        (pack(&with(good(), "data.json", &"[".repeat(100_000))), "'data.json' cannot be read"),
        (pack(&with(good(), "data.yaml", &"[".repeat(1000))), "'data.yaml' cannot be read"),
        (pack(&with(good(), "lib/x.rego", "package x\n\ny :=")), "bundle/lib/x.rego:3"),
    ];
    for (bundle, said) in faults {
        assert_refused(&project("", bundle), &[said]);
    }
}

#[test]
fn with_a_key_every_file_must_be_signed() {
    let settings = "secret = '{secrets.signing}'\nscope = 'prod'";
    let good = || signed(files("allow", "1"), SECRET, "prod");
    expect(&project(settings, pack(&good())), &["allow open {}"]);

    let (mut edited, mut short) = (good(), good());
    edited[1].1 = json!({"say": "ask"}).to_string();
    short.remove(2);
    let faults = [
        (files("allow", "1"), "it is not signed"),
        (signed(files("allow", "1"), &SECRET.to_uppercase(), "prod"), "its signature is bad"),
        (signed(files("allow", "1"), SECRET, "test"), "for the scope 'test'"),
        (with(good(), "more.rego", "package more"), "leaves out 'more.rego'"),
        (edited, "'rules/data.json' does not match"),
        (short, "lists '.manifest', which is missing"),
    ];
    for (bundle, said) in faults {
        assert_refused(&project(settings, pack(&bundle)), &[said, "leastwise.toml:"]);
    }
    assert_refused(&project("", pack(&good())), &["has no `key`"]);
    // Anyone can make an HMAC with a public key.
    assert_refused(
        &project("key = 'secret'\nscope = 'prod'", pack(&good())),
        &["not one for HS256"],
    );
}
