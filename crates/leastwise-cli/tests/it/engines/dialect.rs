//! Where the interpreter and its YAML parser would differ from OPA.

use std::process::Command;

use serde_json::Value;

use super::bundles::{files, pack};
use super::opa::opa;
use super::{WIDE, assert_refused, expect, reason, with_rules};
use crate::project::Project;

/// Each is negated. `X` is missing, and then takes each of several values.
const NEGATED: &str = r#"X in {1}; 1 in X; "a", 1 in X; X > 1; X == 1; X != 1; X = 1; 1 == X; X; X.a
X == "a"; X != "a"; X != ""; X != `a`; "a" in X; ("a" in X) == true; (X in "a") == false; X == -1
is_string(X); count([X]) > 1; count([X]) == 1; f(X); f(X) == 1; X == f(O.a); g(X)
[X] == [1]; X == [1]; [X]; {"a": X}.a; O[X]; O[X] == 1; O["a"] > X; s[X]; s[[X]]; X == O.z
u; u == 1; u > 1; u in {1}; X == u; given > 1; given == 1; data.none == 1; data.none[X]
data.none.a > 1; (X > 1); (X == 1); (X) > (1); (count([X]) + 1) * 2 > 9; object.get(O, "z", X).a
[y | y := X] == [1]; count([1 | not X > 1]) > 0; count([1 | not X in {"a"}]) == 0
count([1 | "z", X in O]) == 0; [X in [1]] == [false]; (0, 1 in [X]) == true; ("a", X in O) == true
X > 1 with input.z as "a"; X > 1 with input.args.x as 0; {1} & {X} == {1}"#;

const PRELUDE: &str = "package leastwise\nimport input.args.x as given\nf(x) := 1 if x == 5\n\
    g(_) := false\nu := 1 if false\ns contains input.args.o.z\ns contains 1\n";

fn mirrored(answer: &Value) -> Value {
    let text = reason(answer).split_once(": ").unwrap_or_else(|| panic!("{answer}")).1;
    serde_json::from_str(text).unwrap()
}

#[test]
fn not_fails_on_a_missing_operand() {
    let rules = "package leastwise\ndefault decision := \"deny\"\n\
        decision := \"allow\" if not input.args.n > 100\n\
        decision := \"ask\" if {\n not input.args.who in {\n\"blocked\"}\n 1 / input.args.by\n}";
    let cases = [
        "deny open {}",
        r#"allow open {"n": 1}"#,
        r#"deny open {"n": 101}"#,
        r#"deny open {"by": 1}"#,
        r#"ask open {"who": "a", "by": 1}"#,
        r#"deny open {"who": "a", "by": 0}"#,
    ];
    assert_eq!(expect(&with_rules("rego", rules), &cases)[5]["rule"], "rules.rego:7");
}

#[test]
#[ignore = "needs opa"]
fn not_answers_as_in_opa() {
    let mut rules = format!("{PRELUDE}decision := \"deny\"\nreason := json.marshal(held)\n");
    for (index, written) in NEGATED.lines().flat_map(|line| line.split("; ")).enumerate() {
        let negated = written.replace('X', "input.args.x").replace('O', "input.args.o");
        rules += &format!(
            "held contains [1, {written:?}] if not {negated}\n\
             held contains [2, {written:?}] if {{\n true\n not {negated} # why\n}}\n\
             r{index} := 0 if false else := 3 if not {negated}\nheld contains [r{index}, {written:?}]\n"
        );
    }
    let project = with_rules("rego", rules);
    for x in ["", r#""x": 1,"#, r#""x": 5,"#, r#""x": "a","#, r#""x": false,"#, r#""x": {"a": 1},"#]
    {
        let args = format!(r#"{{{x} "o": {{"a": 1}}}}"#);
        project.write("input.json", format!(r#"{{"args": {args}}}"#));
        let query = ["eval", "-d", "rules.rego", "-i", "input.json", "-f", "raw"];
        let theirs = opa(&project, &[&query[..], &["data.leastwise.held"]].concat());
        let theirs: Vec<Value> = serde_json::from_str(&theirs).unwrap();
        let found = differences(&project, &args, &theirs);
        assert_eq!(found, "[[],[]]".parse::<Value>().unwrap(), "only ours, only OPA's, for {args}");
    }
}

/// What holds only here, and what holds only in OPA.
fn differences(project: &Project, args: &str, theirs: &[Value]) -> Value {
    let rules = std::fs::read_to_string(project.root.join("rules.rego")).unwrap();
    let theirs = format!("{{x | some x in {}}}", Value::from(theirs));
    let both = format!("json.marshal([held - {theirs}, {theirs} - held])");
    let project = with_rules("rego", rules.replace("json.marshal(held)", &both));
    mirrored(&expect(&project, &[&format!("deny open {args}")])[0])
}

const FAULTS: [(&str, &str); 9] = [
    ("default decision := \"deny\"", "has a default already"),
    ("x if count(input.args) == \"0\"", "different types"),
    ("x if lower(input.tool) = 1", "different types"),
    ("x if startswith(input.tool, \"a\") == \"true\"", "different types"),
    ("x if input.args.n + 1 == [2]", "different types"),
    ("x if split(input.tool, \"a\") == \"b\"", "different types"),
    ("x if upper(input.tool) * 2", "needs a number"),
    ("x if not input.args.list[_] == 1", "unsafe"),
    ("x if not startswith(input.args.list[_], \"a\")", "unsafe"),
];

fn with_default(rule: &str) -> Project {
    with_rules("rego", format!("package leastwise\ndefault decision := \"allow\"\n{rule}"))
}

#[test]
fn a_clash_of_defaults_or_types_is_refused() {
    for (rule, said) in FAULTS {
        assert_refused(&with_default(rule), &["rules.rego:3:", said]);
    }
    let linted = with_default("x if count(input.args) > \"0\"").run(&["lint"]);
    assert!(linted.code == 0 && linted.err.contains("different types"), "{}", linted.err);
}

#[test]
#[ignore = "needs opa"]
fn opa_refuses_the_same_rules() {
    for (rule, _) in FAULTS {
        let project = with_default(rule);
        let ran = Command::new("opa").arg("check").arg(project.root.join("rules.rego")).output();
        let said = String::from_utf8(ran.unwrap().stderr).unwrap();
        assert!(said.contains("rego_type_error") || said.contains("rego_unsafe"), "{rule}: {said}");
    }
}

fn with_yaml(text: &str) -> Project {
    let project = Project::new(format!("{WIDE}[engines]\nbundle = 'b.tar.gz'"));
    let rules = "package leastwise\ndecision := \"deny\"\nreason := json.marshal(data.cfg)";
    let files = [("/rules.rego", rules), ("/cfg/data.yaml", text)];
    project.write(
        "b.tar.gz",
        pack(&files.map(|(name, text)| (name.to_owned(), text.to_owned())).to_vec()),
    );
    project
}

#[test]
#[ignore = "needs opa"]
fn yaml_is_read_as_in_opa() {
    let project = with_yaml(
        "words: [yes, Yes, YES, yEs, y, N, no, on, OFF, True, tRue, \"yes\", 'no', \"\\x79\", ~, Null]\n\
         numbers: [0o10, 0x1F, 0b11, +1, 1e3, 1.0, 1.50, .5, '010', 1:30, 2020-01-01, 1.2.3, _1]\n\
         on: 1\n2: two\nempty:\nblock: |-\n  yes\nfolded: no\n  way\nsaid: hi !! there\n\
         base: &base {frozen: yes, k: 1}\nother: &other {k: 3, j: 4}\nflag: &flag off\nagain: *flag\n\
         before: {k: 2, <<: *base}\nafter: {<<: *base, k: 2}\nboth: {<<: [*base, *other]}\n\
         quoted: {'<<': 1, a: <<}\n<<: *base\n",
    );
    let theirs = opa(&project, &["eval", "-b", "b.tar.gz", "-f", "raw", "data.cfg"]);
    let ours = mirrored(&expect(&project, &["deny open {}"])[0]);
    assert_eq!(ours, theirs.parse::<Value>().unwrap());
}

#[test]
fn yaml_that_opa_might_read_otherwise_is_refused() {
    let values =
        ["010", "1_000", "0X1f", "!!str yes", "!own 1", ".inf", "{1.5: a}", "1\n---\nb: 2"];
    for value in values {
        assert_refused(&with_yaml(&format!("a: {value}")), &["data.yaml' cannot be read"]);
    }
}

#[test]
fn a_bundle_may_be_named_under_rego_and_a_folder_may_not() {
    let project = Project::new(format!("{WIDE}[engines]\nrego = ['b.tar.gz']"));
    project.write("b.tar.gz", pack(&files("ask", "one")));
    project.write("rules/a.rego", "");
    expect(&project, &["ask open {}"]);
    for (engines, said) in [
        ("bundle = 'rules'", "opa build -b rules"),
        ("rego = ['rules']", "opa build -b rules"),
        ("rego = ['b.tar.gz']\nbundle = 'b.tar.gz'", "one bundle"),
    ] {
        project.write("leastwise.toml", format!("{WIDE}[engines]\n{engines}"));
        assert_refused(&project, &[said]);
    }
}
