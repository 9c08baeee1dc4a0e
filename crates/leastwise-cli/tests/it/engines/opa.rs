//! Against real OPA.

use std::process::Command;

use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256};
use serde_json::{Value, json};

use super::examples::example;
use super::{WIDE, assert_refused, decisions, expect, reason, with_rules};
use crate::project::Project;

/// Makes each call's reason its `input`.
const MIRROR: &str = "package leastwise\ndecision := \"deny\"\nreason := json.marshal(input)";

pub fn opa(project: &Project, args: &[&str]) -> String {
    let ran = Command::new("opa").args(args).current_dir(&project.root).output().expect("opa");
    let out = String::from_utf8(ran.stdout).unwrap();
    assert!(ran.status.success(), "{out}{}", String::from_utf8_lossy(&ran.stderr));
    out
}

#[test]
#[ignore = "needs opa"]
fn a_bundle_that_opa_signs_is_loaded() {
    let project = Project::new(format!(
        "{WIDE}[engines]\nbundle = {{ file = 'b.tar.gz', key = 'public.pem' }}"
    ));
    project.write("src/rules.rego", "package leastwise\ndecision := data.words.say");
    let odd = r#"{"z": [1.50, 1e3, 12345678901234567890], "say": "ask", "é<": "\u2028&\b\u0001\u007f😀"}"#;
    project.write("src/words/data.json", odd);
    project.write("src/more/data.yaml", "a: [1, two]");
    let rsa = (&PKCS_RSA_SHA256, "RS256");
    for (kind, algorithm) in [rsa, (rsa.0, "PS512"), (&PKCS_ECDSA_P256_SHA256, "ES256")] {
        let key = KeyPair::generate_for(kind).unwrap();
        project.write("private.pem", key.serialize_pem());
        project.write("public.pem", key.public_key_pem().replace('\n', "\r\n"));
        let signing = ["--signing-key", "private.pem", "--signing-alg", algorithm];
        opa(
            &project,
            &[&["build", "-b", "src", "-r", "v7", "-o", "b.tar.gz"][..], &signing].concat(),
        );
        expect(&project, &["ask open {}"]);
        assert_eq!(project.run(&["bundle"]).out, "revision v7 is in force\n");
    }
    project.write("public.pem", KeyPair::generate().unwrap().public_key_pem());
    assert_refused(&project, &["its signature is bad"]);
}

#[test]
#[ignore = "needs opa"]
fn opa_agrees_on_the_examples() {
    for name in ["starter", "helpdesk"] {
        let (project, calls) = example(name, "rego.toml");
        opa(&project, &["build", "rules.rego", "-o", "b.tar.gz"]);
        let policy = std::fs::read_to_string(project.root.join("leastwise.toml")).unwrap();
        project.write("rules.rego", MIRROR);
        let mirrored = decisions(&project, &calls);
        project.write(
            "leastwise.toml",
            policy.replace("rego = [\"rules.rego\"]", "bundle = 'b.tar.gz'"),
        );

        let asked =
            mirrored.iter().zip(decisions(&project, &calls)).filter_map(|(mirrored, ours)| {
                let input =
                    reason(mirrored).split_once(": ").filter(|_| mirrored["code"] == "engine")?.1;
                Some((serde_json::from_str::<Value>(input).ok()?, ours["decision"].clone()))
            });
        let (inputs, ours): (Vec<Value>, Vec<Value>) = asked.unzip();
        assert!(inputs.len() > 40, "{name}: {}", inputs.len());
        project.write("inputs.json", json!(inputs).to_string());
        let query = "[d | some one in input; d := data.leastwise.decision with input as one]";
        let theirs =
            opa(&project, &["eval", "-b", "b.tar.gz", "-i", "inputs.json", "-f", "raw", query]);
        assert_eq!(serde_json::from_str::<Vec<Value>>(&theirs).unwrap(), ours, "{name}");
    }
}

#[test]
#[ignore = "needs opa"]
fn the_common_built_ins_answer_as_in_opa() {
    let expressions = [
        r#"regex.match(`(?i)^\w+\.pem$`, "Key.PEM")"#,
        r#"regex.replace("a-b", `(\w)-(\w)`, "$2$1")"#,
        r#"regex.split(`\s+`, "a  b")"#,
        r#"[regex.match(p, "аdmin٣\u00a0") | some p in [`^\w`, `\d`, `\s`, `^[\w-.]`, `^\W`, `^[^\w]`, `\D\S$`]]"#,
        r#"[regex.match(p, "éa") | some p in [`\ba`, `\Ba`, `^\bé`, `\\w`, `\p{L}a`, `[[:alpha:]]`]]"#,
        r#"[regex.match(p, "<&[a.-") | some p in [`\<&`, `[a&&b]`, `[[]a`, `[]a]`, `\Q[a.\E`, `[+--]`]]"#,
        r#"[regex.replace("é1", `\w`, "x"), regex.split(`\W`, "aéb"), regex.find_n(`\w+`, "aéb", -1)]"#,
        r#"[regex.template_match(t, "a.éb", "{", "}") | some t in [`a.{\w+}`, `a.{.*}b`, `{a{1}}.éb`]]"#,
        r#"yaml.unmarshal("a: [yes, 'no']")"#,
        r#"glob.match("/srv/*/a", ["/"], "/srv/x/y/a")"#,
        r#"glob.match("/srv/**", ["/"], "/srv/x/y/a")"#,
        r#"glob.match("**/.env*", ["/"], "/srv/.env.local")"#,
        r#"glob.match("/srv/**.pem", ["/"], "/srv/x/y.pem")"#,
        r#"glob.match("*.example.org", ["."], "a.b.example.org")"#,
        r#"glob.match("**.example.org", ["."], "a.b.example.org")"#,
        r#"glob.match("*.example.org", [], "a.example.org")"#,
        r#"glob.match("a:*", [":"], "a:b:c")"#,
        r#"glob.match("*@corp.example", null, "a.b@corp.example")"#,
        r#"glob.match("{cat,l?}[!a-c]", [], "lsx")"#,
        r#"glob.match(`a\*[xy]`, [], "a*y")"#,
        r#"sprintf("%s %d %v", [upper("é"), 3, {"a"}])"#,
        r#"strings.any_prefix_match("git push", ["git", "hg"])"#,
        r#"[trim_space(" a "), split("a/b", "/"), replace("aa", "a", "b"), substring("abc", 1, -1)]"#,
        r#"time.weekday(time.parse_rfc3339_ns("2030-01-01T00:00:00Z"))"#,
        r#"time.date(time.add_date(time.parse_rfc3339_ns("2030-01-31T23:00:00-02:00"), 1, -2, 30))"#,
        r#"time.date(time.add_date(time.parse_rfc3339_ns("2030-01-31T00:00:00Z"), 0, 1, 0))"#,
        r#"[time.parse_duration_ns("1h30m"), time.parse_duration_ns("-1.5s")]"#,
        r#"time.clock([0, "Europe/Lisbon"])"#,
        r#"time.now_ns() > time.parse_rfc3339_ns("2020-01-01T00:00:00Z")"#,
        r#"[net.cidr_contains("192.0.2.0/24", "192.0.2.7"), net.cidr_is_valid("x")]"#,
        r#"net.cidr_intersects("192.0.2.0/25", "192.0.2.0/24")"#,
        r#"{v | walk({"a": [1, {"b": "c"}]}, [_, v]); is_string(v)}"#,
        r#"[object.get({"a": 1}, "b", 2), units.parse_bytes("1KiB"), base64.decode("YQ==")]"#,
    ];
    let list = expressions.join(",\n");
    let rules =
        format!("package leastwise\ndecision := \"deny\"\nreason := json.marshal([{list}])");
    let project = with_rules("rego", rules);
    let parse = |text: &str| serde_json::from_str::<Vec<Value>>(text).expect(text);
    let theirs =
        parse(&opa(&project, &["eval", "-d", "rules.rego", "-f", "raw", "data.leastwise.reason"]));
    let ours = parse(reason(&expect(&project, &["deny open {}"])[0]).split_once(": ").unwrap().1);
    let differing = expressions.iter().zip(ours.iter().zip(&theirs)).filter(|(_, (a, b))| a != b);
    assert_eq!(differing.collect::<Vec<_>>(), []);
    assert_eq!(ours.len(), expressions.len());
}
