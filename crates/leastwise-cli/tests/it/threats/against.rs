//! `threats --against`, as a pull request's check.

use serde_json::Value;

use super::{CODING, HELPDESK, RECORD, project};

const TOOLS: &str = "builtin = ['read_file', 'write_file', 'run_shell', 'fetch_url', 'send_email']
secrets.key.env = 'KEY'";

/// With the old policy in another folder, and each witness put to `check`.
fn changes(old: &str, new: &str) -> (i32, Vec<Value>) {
    let project = project(&format!("{TOOLS}\n{RECORD}\n{new}"));
    project.write("../base/old.toml", format!("{TOOLS}\n{RECORD}\n{old}"));
    let ran = project.run(&["threats", "--json", "--against", "../base/old.toml"]);
    assert_eq!(ran.err, "", "{old}\n{new}");
    let changes = ran.json_lines()[0]["changes"].as_array().unwrap().clone();
    for change in changes.iter().filter(|change| change["check"] == "leastwise check") {
        let answer = project.feed(&["check"], change["witness"].to_string()).json_lines().remove(0);
        assert_eq!(answer["decision"], change["now"]);
    }
    (ran.code, changes)
}

/// Each line is the narrower policy, the wider, and what is said; `!` where a call shows it.
const WIDENINGS: &str = r#"
allow.read = ['docs'] => allow.read = ['.'] => ! can now read `.`
allow.run = ['git status'] => allow.run = ['git'] => can now run `git`
allow.run = ['ls'] => allow.run = ['@readers'] => ! can now run `@readers`
allow.email = ['a@x.example'] => allow.email = ['*@x.example'] => ! can now send mail to `*@x.example`
allow.fetch = ['https://x.example/v1'] => allow.fetch = ['x.example'] => ! can now fetch `x.example`
allow.env = ['A_B'] => allow.env = ['A_*'] => ! can now set the variable `A_*`
allow.read = [{ pattern = '.', except = ['hr'] }] => allow.read = ['.'] => ! can now read more of `.`
allow.read = ['.']; deny.read = ['**/.env*'] => allow.read = ['.'] => ! no longer forbidden to read `**/.env*`
allow.read = ['.']; deny.read = ['a'] => allow.read = ['.']; deny.read = [{ pattern = 'a', except = ['a/b'] }] => ! read some of `a`
allow.write = ['.']; ask.write = ['src'] => allow.write = ['.'] => ! no longer has to ask to write or delete `src`
 => ask.write = ['src'] => ! can now ask to write or delete `src`
ask.write = ['src'] => allow.write = ['src'] => ! can now write or delete `src`
allow.write = ['.']; deny.text = ['SECRET'] => allow.write = ['.'] => ! pass text that matches `SECRET`
 => otherwise = 'ask' => ! now put to a person
 => tools.t.args.id = 'text' => ! a new tool, `t`
tools.t.confirm = true => tools.t = {} => ! no longer needs a person's confirmation
tools.t.scopes = ['a'] => tools.t = {} => ! no longer needs the scope `a`
tools.t.approver = 'a' => tools.t = {} => approved by someone without `a`
tools.t.limit = '1/hour' => tools.t.limit = '100/day' => no longer limited to 1/hour
tools.t.args.n.max = 5 => tools.t.args.n.max = 50 => ! is no longer at most 5; now it is at most 50
tools.t.args.n.ask_above = 5 => tools.t.args.n = 'number' => ! no longer asks above 5
tools.t.args.c.one_of = ['a'] => tools.t.args.c.one_of = ['b', 'a'] => ! is no longer one of
tools.t.args.id.record = 'ticket' => tools.t.args.id = 'any' => ! can now name another owner's ticket
tools.t.args.org.bind = 'tenant' => tools.t.args.org = 'any' => ! no longer always the caller's tenant
tools.t.args.id.record = 'ticket' => tools.t.args.id = 'text' => ! can now name another owner's ticket
tools.t.args.org.bind = 'tenant' => tools.t.args.org = 'text' => ! no longer always the caller's tenant
tools.t.args.c.one_of = ['a'] => tools.t.args.c = 'text' => ! is no longer one of
 => allow.email = ['*@a.example']; deny.email = ['all@a.example'] => ! can now send mail to `*@a.example`
 => allow.write = ['.']; deny.write = ['src'] => ! can now write or delete `.`
otherwise = 'ask'; deny.email = ['*'] => otherwise = 'ask' => ! no longer forbidden to send mail
deny.env = ['CI'] =>  => no longer forbidden to set
tools.t.args.a = 'text' => tools.t.args = { a = 'text', bcc = 'text' } => ! a new argument, `bcc`
tools.t.args.p = 'read' => tools.t = {} => ! now takes any arguments
tools.t.returns.items.record = 'ticket' => tools.t = {} => return another owner's ticket
allow.read = ['.']; tools.read_file.allow.read = ['a'] => allow.read = ['.'] => ! `read_file` can now read `.`
profiles.p.tools = ['read_file']; allow.files = ['.'] => profiles.p.tools = ['*_file']; allow.files = ['.'] => ! now has `*_file`
profiles.p.tools = ['*'] => profiles.p.tools = ['*']; profiles.q.tools = ['*'] => a new profile, `q`
profiles.p.tools = ['read_file'] =>  => no profiles any more
 => servers.s.command = ['s', '--token=hunter2'] => which starts `s --token=[masked]`
servers.s = { command = ['s'], sandbox = true } => servers.s.command = ['s'] => no longer runs in the sandbox
servers.s.command = ['s'] => servers.s = { command = ['s'], env.K = '{secrets.key}' } => now sent the secret `key`
servers.s.command = ['s'] => servers.s = { command = ['s'], resources = ['*'] } => now passes the resources `*`
servers.s = { command = ['s'], standalone = true, tools.t.confirm = true } => servers.s = { command = ['s'], standalone = true, tools.t = {} } => confirmation
sandbox.read = ['@rust'] => sandbox.write = ['@rust'] => write the caches of `@rust`
 => sandbox.fetch = ['x.example'] => Sandboxed programs can now fetch `x.example`
 => sandbox.accept_missing = ['seccomp'] => may now run without `seccomp`
 => approvals.forms = true => form now approves
 => identity = { issuer = 'https://id.example', audience = 'a' } => provider's tokens are now accepted
flow.strict = false =>  => Data flow is no longer judged
flow = {}; allow.email = ['*'] => flow = {}; allow.email = ['*', 'a@x.example'] => ! though the user never named it
limits.sessions = 5 => limits.sessions = 50 => `limits.sessions` is higher
"#;

#[test]
fn says_what_widens_and_lets_the_way_back_pass() {
    for line in WIDENINGS.lines().filter(|line| !line.is_empty()) {
        let parts: Vec<String> = line.splitn(3, " => ").map(|part| part.to_owned()).collect();
        let [narrow, wide] = [0, 1].map(|at| parts[at].replace("; ", "\n"));
        let (code, found) = changes(&narrow, &wide);
        let is_said = |change: &&Value| {
            change["text"].as_str().unwrap().contains(parts[2].trim_start_matches("! "))
        };
        let said = found.iter().find(is_said).unwrap_or_else(|| panic!("{line}\n{found:?}"));
        assert_eq!(code, 1, "{line}");
        assert!(said["witness"].is_object() || !parts[2].starts_with('!'), "{line}\n{said}");
        assert_eq!(changes(&wide, &narrow), (0, Vec::new()), "{line}");
    }
}

#[test]
fn a_secret_sent_elsewhere_widens_either_way() {
    let server = |host| {
        format!("servers.s = {{ url = 'https://{host}/mcp', headers.X-Key = '{{secrets.key}}' }}")
    };
    let (code, found) = changes(&server("a.example"), &server("b.example"));
    let said = "The server `s` now is at `https://b.example/mcp`, and is sent the secret `key`";
    assert_eq!((code, &found[0]["text"]), (1, &said.into()));
}

#[test]
fn whatever_a_projects_file_stops_holding_back_counts() {
    let held_back = [
        "deny.write = ['migrations']",
        "deny.email = ['*@x.example']",
        "ask.push = ['main']",
        "allow.write = ['src']",
        "allow.fetch = []",
        "otherwise = 'deny'",
        "tools.Edit.confirm = true",
        "tools.Bash.deny.write = ['docs']",
        "tools.Bash.allow.run = ['ls']",
    ];
    let project = project("");
    project.write("../home/.config/leastwise/leastwise.toml", CODING);
    for rule in held_back {
        project.write("../old.toml", rule);
        for (new, code) in [("", 1), (rule, 0)] {
            project.write("leastwise.toml", new);
            let ran = project.run(&["threats", "--against", "../old.toml"]);
            assert_eq!(ran.code, code, "{rule}: {}{}", ran.out, ran.err);
        }
    }
}

#[test]
fn a_demand_on_a_hosts_tool_counts() {
    let (code, found) =
        changes("allow.read = ['.']\ntools.Read.confirm = true", "allow.read = ['.']");
    assert_eq!((code, &found[0]["check"]), (1, &"leastwise check --host claude-code".into()));
}

#[test]
fn asking_about_what_was_allowed_passes_and_names_its_side_effect() {
    let (code, found) =
        changes("allow.run = ['ls']\nallow.read = ['.']", "ask.run = ['ls']\nallow.read = ['.']");
    assert_eq!((code, &found[0]["widens"], &found[0]["now"]), (0, &false.into(), &"ask".into()));
}

#[test]
fn comments_order_and_the_files_name_change_nothing() {
    for policy in [HELPDESK, CODING] {
        let project = project(policy);
        let mut tables: Vec<&str> = policy.split("\n[").collect();
        tables[1..].reverse();
        project.write(
            "../base/was.toml",
            format!("\u{feff}# Older.\n{}\n", tables.join("\n[")).replace('\n', "\r\n"),
        );
        let ran = project.run(&["threats", "--against", "../base/was.toml"]);
        assert_eq!(
            (ran.code, &*ran.out),
            (0, "leastwise.toml is no wider than was.toml\n"),
            "{}",
            ran.err
        );
    }
}

#[test]
fn a_named_file_is_compared_with_its_old_copy() {
    let policy = "programs = ['mine.toml']";
    let project = project(policy);
    project.write("mine.toml", "[mine]\nrest = 'text'");
    project.write("../base/old.toml", policy);
    let ran = project.run(&["threats", "--against", "../base/old.toml"]);
    assert!(
        ran.code == 0 && ran.out.contains("Unknown: whether `mine.toml` changed"),
        "{}{}",
        ran.out,
        ran.err
    );
    project.write("../base/mine.toml", "[mine]\nrest = 'read'");
    let ran = project.run(&["threats", "--against", "../base/old.toml"]);
    assert!(ran.code == 1 && ran.out.contains("described differently"), "{}", ran.out);
}

#[test]
fn a_missing_or_faulty_old_policy_is_bad_usage() {
    let project = project(HELPDESK);
    project.write("old.toml", "\nalow = 1");
    for (name, said) in [("none.toml", "cannot read none.toml"), ("old.toml", "old.toml:2")] {
        let ran = project.run(&["threats", "--against", name]);
        assert!(ran.code == 2 && ran.err.contains(said), "{}", ran.err);
    }
}

#[test]
fn a_key_with_no_comparison_of_its_own_widens_either_way() {
    let server = |is_apart| format!("servers.s = {{ command = ['s'], standalone = {is_apart} }}");
    for from in [false, true] {
        let (code, found) = changes(&server(from), &server(!from));
        let said = "`servers.s.standalone` has changed, which may grant more";
        assert_eq!((code, &found[0]["text"]), (1, &said.into()));
    }
}

#[test]
fn what_an_engine_sees_in_another_form_may_get_past_it() {
    let policy = |tool| format!("allow.read = ['.']\nengines.cedar = 'r.cedar'\ntools.t = {tool}");
    let cases = [
        ("{ args.p = 'text' }", "{ args.p = 'read' }", 1),
        ("{}", "{ args.p = 'read' }", 1),
        ("{ args.p = 'text' }", "{ args.p = 'text', use = 'x/{p}' }", 1),
        ("{ args.p = 'text' }", "{ args.p = { type = 'line', matches = 'a.*' } }", 0),
    ];
    for (old, new, code) in cases {
        let project = project(&policy(new));
        project.write("old.toml", policy(old));
        project.write("r.cedar", "permit (principal, action, resource);");
        let ran = project.run(&["threats", "--against", "old.toml"]);
        let is_said = ran.out.contains("in another form");
        assert_eq!((ran.code, is_said), (code, code == 1), "{new}: {}{}", ran.out, ran.err);
    }
}

#[test]
fn a_rule_that_moves_from_ask_to_allow_is_one_change() {
    let (code, changes) = changes("ask.read = ['src']", "allow.read = ['src']");
    assert_eq!((code, changes.len()), (1, 1), "{changes:?}");
}
