use crate::project::Project;

#[test]
fn shows_every_fault_with_its_line_and_a_hint() {
    let project = Project::new(
        "builtin = [\"read_fil\"]\n\n[allow]\nraed = [\".\"]\nemail = [\"corp.example\"]\n",
    );
    let ran = project.run(&["lint"]);
    let expected = r#"error: unknown built-in tool `read_fil`
 --> leastwise.toml:1:12
  |
1 | builtin = ["read_fil"]
  |            ^^^^^^^^^^
  |
  = hint: did you mean `read_file`?

error: unknown key `raed`
 --> leastwise.toml:4:1
  |
4 | raed = ["."]
  | ^^^^
  |
  = hint: did you mean `read`?

error: this pattern can never match
 --> leastwise.toml:5:10
  |
5 | email = ["corp.example"]
  |          ^^^^^^^^^^^^^^
  |
  = hint: write `*@corp.example` for everyone there
"#;
    let shown = ran.err.replace(&format!("{}/", project.root.display()), "");
    assert_eq!((ran.code, shown.as_str()), (2, expected));
    assert_eq!(project.run(&["check", "read_file"]).code, 2);
}

#[test]
fn names_the_cause_of_each_kind_of_fault() {
    let server = "[servers.a]\ncommand = ['a']\n";
    let faults = [
        ("version = 2".into(), "unknown policy version"),
        ("otherwise = 'allow'".into(), "cannot allow"),
        ("allow.read = '.'".into(), "write `['.']`"),
        ("allow.read = [“.”]".into(), "straight quotes"),
        ("allow.read = ['']".into(), "empty string"),
        ("allow.read = ['$HOME/a']".into(), "not expanded"),
        ("allow.read = ['*/../a']".into(), "cannot follow a wildcard"),
        ("allow.read = ['{org}']".into(), "placeholders are"),
        ("deny.read = ['**/*.{pem,key}']".into(), "each alternative"),
        ("deny.read = ['**.pem']".into(), "stand alone"),
        ("deny.read = [{ pattern = 'a', except = ['a'] }]".into(), "never match"),
        ("deny.read = [{ except = ['a'] }]".into(), "needs `pattern`"),
        ("deny.read = [{ pattern = 'a/b', except = ['.'] }]".into(), "covers the whole"),
        ("deny.read = [{ pattern = 'a', except = ['b'] }]".into(), "from the root"),
        ("deny.read = [{ pattern = ' a' }]".into(), "remove the space"),
        ("tools.a.args.p = { type = 'text', one_of = [1] }".into(), "takes a string"),
        ("tools.a.args.p = { min = 5, default = 1 }".into(), "would be denied"),
        ("tools.a.args.p = 'path'".into(), "`read`, `write`"),
        ("allow.text = ['a']".into(), "cannot allow"),
        ("deny.text = ['(']".into(), "unclosed group"),
        ("allow.email = ['a@b.example, c@d.example']".into(), "one bare address"),
        ("allow.fetch = ['https://a.example/?q=1']".into(), "no query"),
        ("allow.fetch = ['docs.*']".into(), "*.example.org"),
        ("tools.a.args.p = 'raed'".into(), "did you mean `read`?"),
        ("tools.a.args.p = 'sql'".into(), "needs a dialect"),
        ("tools.a.args.files.path = 'read'".into(), "\"files.path\""),
        ("tools.a.args.p = { type = 'text', max = 1 }".into(), "goes with"),
        ("tools.a.args.p = { min = 2, max = 1 }".into(), "no value can pass"),
        ("tools.a.args.p = { max = inf }".into(), "out of range"),
        ("tools.a.args.p = { matches = 'a)|(b' }".into(), "invalid regular expression"),
        ("tools.a.args.p = { record = 'ticket' }".into(), "no `[records.ticket]`"),
        ("tools.a = { args = {}, use = 'x/{y}' }".into(), "not an argument"),
        ("builtin = ['read_file']\ntools.read_file.args.path = 'text'".into(), "are fixed"),
        ("records.t = { file = 'a' }".into(), "names no owner"),
        ("tools.a = {}\nrecords.t = { lookup = 'a', user = 'u' }".into(), "how to call"),
        ("tools.read = {}\nprofiles.p.tools = ['reed']".into(), "did you mean `read`?"),
        ("smtp.host = 'mail.example'".into(), "needs `from`"),
        ("servers.a = {}".into(), "needs `command`"),
        (format!("{server}pack = 'gti'"), "did you mean `git`?"),
        (format!("builtin = ['read_file']\n{server}pack = 'filesystem'"), "prefix"),
        (format!("a = {}", "[".repeat(100_000)), ""),
    ];
    for (policy, cause) in faults {
        let ran = Project::new(&policy).run(&["lint", "--json"]);
        let says = |fault: &serde_json::Value| {
            ["message", "hint"]
                .iter()
                .any(|key| fault[key].as_str().is_some_and(|text| text.contains(cause)))
        };
        assert!(
            ran.code == 2 && ran.json_lines().iter().any(says),
            "{cause}: {}{}",
            ran.out,
            ran.err
        );
    }
}

#[test]
fn warnings_do_not_stop_a_policy() {
    let ran = Project::new("allow.read = ['a']\ndeny.files = ['a']\ntools.'x_*' = {}")
        .run(&["lint", "--json"]);
    let lines: Vec<_> =
        ran.json_lines().iter().map(|w| (w["severity"].clone(), w["line"].clone())).collect();
    assert_eq!(
        (ran.code, lines),
        (0, vec![("warning".into(), 1.into()), ("warning".into(), 3.into())])
    );
}

#[test]
fn a_policy_saved_on_windows_means_the_same() {
    let policy = "builtin = [\"read_file\"]\n\n[allow]\nread = [\n  \"My Café\",\n]\n";
    let project = Project::new(format!("\u{feff}{}", policy.replace('\n', "\r\n")));
    let ran = project.run(&["check", "--json", "read_file", r#"{"path":"My Café/a"}"#]);
    assert_eq!(
        (ran.code, &ran.json_lines()[0]["effects"][0]["rule"]),
        (0, &"leastwise.toml:5".into())
    );

    let wide: Vec<u8> =
        format!("\u{feff}{policy}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let ran = Project::new(wide).run(&["lint"]);
    assert!(ran.code == 2 && ran.err.contains("not UTF-8"), "{}", ran.err);
}
