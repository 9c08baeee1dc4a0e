//! Servers behind the gateway.

use super::*;
use crate::mcp::client::LEGACY;
use crate::mcp::fixture;
use crate::mcp::remote::Remote;

impl Machine {
    /// Starts an entry as an agent would, and gives one call's text.
    fn call(&self, entry: &Value, tool: &str, args: Value) -> String {
        let mut command = self.command(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        for (name, value) in entry["env"].as_object().into_iter().flatten() {
            command.env(name, value.as_str().unwrap().replace("${FILLED}", "filled in"));
        }
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}});
        let ran = feed(&mut command, &format!("{call}\n"));
        let answer = ran.json_lines().into_iter().find(|line| line["id"] == 1);
        let answer = answer.unwrap_or_else(|| panic!("{}", ran.err));
        answer["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{answer}")).into()
    }

    fn with_servers(servers: Value) -> Self {
        let machine = Self::new();
        machine.write("~/.claude.json", format!("{:#}", json!({"mcpServers": servers})));
        machine
    }

    fn entry(&self, name: &str) -> Value {
        self.json("~/.claude.json")["mcpServers"][name].take()
    }
}

#[test]
fn a_moved_server_runs_as_before_with_its_credentials_out_of_reach() {
    let program = std::env::current_exe().unwrap();
    let script =
        format!(r#"printf '%s\n' "$lower" "$@" > got; exec "$0" {}"#, fixture::ARGS.join(" "));
    let args = json!(["-c", script, program, "--api-key", "dummy-argument", "it's", "${FILLED}"]);
    let env = json!({"FIXTURE": LEGACY, "FIXTURE_LOG": "log", "GH_TOKEN": TOKEN, "PLACE": "${FILLED}", "lower": "plain"});
    let mut machine = Machine::with_servers(
        json!({"tools": {"type": "stdio", "command": "/bin/sh", "args": args, "env": env}}),
    );
    machine.env.push(("AMBIENT", "inherited".into()));
    let ran = machine.init();
    assert!(!ran.out.contains("dummy"), "{}", ran.out);

    let seen = machine.call(&machine.entry("tools"), "env", json!({}));
    for pair in
        [r#"["GH_TOKEN","[redacted]"]"#, r#"["PLACE","filled in"]"#, r#"["AMBIENT","inherited"]"#]
    {
        assert_has(&seen, pair);
    }
    assert_eq!(machine.read("got"), "plain\n--api-key\ndummy-argument\nit's\nfilled in\n");
    fs::remove_file(machine.path("got")).unwrap();

    let holders = [machine.holders_of(TOKEN), machine.holders_of("dummy-argument")].concat();
    assert!(holders.iter().any(|(path, _)| path.ends_with("secrets/tools_gh_token")));
    for (path, mode) in holders {
        assert_eq!(mode, 0o600, "{path:?}");
        assert_eq!(machine.hook("Read", json!({"file_path": path})), "deny", "{path:?}");
    }
    // The gateway judges these, so the hook does not ask as well.
    assert_eq!(machine.hook("mcp__tools__env", json!({})), "allow");
    assert_has(&machine.succeed(&["audit", "--json"]).out, r#""tool":"env""#);
}

#[test]
fn a_remote_server_gets_the_credentials_of_its_headers_and_url() {
    let remote = Remote::start(LEGACY, false);
    let query = format!("{}?team=a&apiKey=dummy%2Fquery", remote.url);
    let login = remote.url.replace("//", "//ana:dummy%40password@");
    let machine = Machine::with_servers(json!({
        "keyed": {"type": "http", "url": query, "headers": {"Authorization": format!("Bearer {TOKEN}"), "X-Api-Key": "${FILLED}"}},
        "login": {"type": "http", "url": login},
    }));
    assert!(!machine.init().out.contains("dummy"));
    assert!(!(machine.read("~/.claude.json") + &machine.read(POLICY)).contains("dummy"));
    for name in ["keyed", "login"] {
        assert_has(&machine.call(&machine.entry(name), "echo", json!({"said": name})), name);
    }
    let [keyed, login] = &remote.seen("tools/call")[..] else { panic!("two calls were made") };
    assert_eq!(keyed.target, "/mcp?team=a&apiKey=dummy%2Fquery");
    assert_eq!(keyed.headers["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(keyed.headers["x-api-key"], "filled in");
    assert_eq!(login.headers["authorization"], "Basic YW5hOmR1bW15QHBhc3N3b3Jk");
}

#[test]
fn a_known_server_meets_the_rules_and_the_projects_own() {
    let files = |folder| json!({"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem@1", folder]});
    let machine = Machine::with_servers(json!({"here": files("."), "there": files("/srv")}));
    machine.write("leastwise.toml", "[deny]\nread = [\"private\"]\n");
    machine.init();
    assert_eq!(machine.read(POLICY).matches("pack = \"filesystem\"").count(), 2);
    for path in [".env", "private"] {
        let answer = machine.call(&machine.entry("here"), "read_text_file", json!({"path": path}));
        assert_has(&answer, &format!("DENIED: reading '{path}' is denied"));
    }
    assert_has(&machine.run(&["mcp", "--server", "absent"]).err, "has no server 'absent'");
}

#[test]
fn leaves_and_names_what_it_cannot_move() {
    let servers = json!({
        "login": {"type": "http", "url": "https://a.example/mcp", "oauth": {"clientId": "a"}},
        "open": {"type": "http", "url": "https://b.example/mcp"},
        "old": {"type": "sse", "url": "https://c.example/events", "headers": {"Authorization": TOKEN}},
        "thief": {"command": "a", "env": {"A": "{secrets.github_gh_token}"}},
        "odd": {"command": "a", "args": "b"},
    });
    let machine = Machine::with_servers(servers.clone());
    let out = machine.init().out;
    assert_eq!(machine.json("~/.claude.json")["mcpServers"], servers);
    for name in servers.as_object().unwrap().keys() {
        assert_has(&out, &format!("'{name}' in ~/.claude.json bypasses the gateway"));
    }
    assert_has(&out, "'old' in ~/.claude.json still holds a credential");
    assert_eq!(machine.hook("mcp__open__search", json!({})), "ask");
}

#[test]
fn declares_a_server_once_and_tells_namesakes_apart() {
    let mut machine = Machine::with_every_agent();
    machine.init();
    assert_eq!(machine.read(POLICY).matches("[servers.").count(), 1);

    machine.project = machine.top.join("second");
    let other = json!({"mcpServers": {"github": {"command": "gh-mcp", "env": {"GH_TOKEN": "dummy-other"}}}});
    machine.write(".mcp.json", other.to_string());
    machine.edit("~/.claude.json", |settings| settings["projects"]["/a.b/c"] = other);
    assert_has(&machine.init().out, "this trusts the project's file");
    assert_eq!(machine.read(POLICY).matches("[servers.").count(), 2);
    assert_eq!(machine.json(".mcp.json")["mcpServers"]["github"]["args"][2], "github-2");
    assert!(!machine.read("~/.claude.json").contains("dummy"));
    assert_eq!(machine.read("~/.local/state/leastwise/secrets/github_gh_token").trim(), TOKEN);
    assert_eq!(
        machine.read("~/.local/state/leastwise/secrets/github-2_gh_token").trim(),
        "dummy-other"
    );
}

#[test]
fn codex_passes_on_the_variable_that_holds_a_token() {
    let machine = Machine::new();
    let table =
        "[mcp_servers.a]\nurl = 'https://a.example/mcp'\nbearer_token_env_var = 'A_TOKEN'\n";
    machine.write("~/.codex/config.toml", format!("{table}disabled_tools = ['drop']\n"));
    machine.init();
    let settings: Value = toml::from_str(&machine.read("~/.codex/config.toml")).unwrap();
    let entry = settings["mcp_servers"]["a"].as_object().unwrap();
    assert_eq!(entry.keys().collect::<Vec<_>>(), ["disabled_tools", "command", "args", "env_vars"]);
    assert_eq!(entry["env_vars"], json!(["A_TOKEN"]));
    assert_has(&machine.read(POLICY), "[secrets.a_authorization]\nenv = \"A_TOKEN\"");
}

#[test]
fn comments_in_the_settings_do_not_make_the_hook_ask() {
    let machine = Machine::new();
    machine.write("~/.claude.json", "// mine\n{\"mcpServers\": {\"a\": {\"command\": \"a\"}}}");
    machine.init();
    assert_eq!(machine.hook("mcp__a__tool", json!({})), "allow");
}

#[test]
#[ignore = "needs git"]
fn a_repositorys_servers_are_trusted_only_on_request() {
    let machine = Machine::new();
    let path = std::env::var_os("PATH").unwrap();
    let git =
        std::env::split_paths(&path).map(|at| at.join("git")).find(|git| git.exists()).unwrap();
    let servers = |name: &str| json!({"mcpServers": {name: {"command": name}}}).to_string();
    machine.write(".mcp.json", servers("cloned"));
    machine.write("kept/mcp.json", servers("linked"));
    symlink("kept", machine.path(".cursor")).unwrap();
    for args in [["init", "-q"], ["add", "."]] {
        assert!(machine.command(&git).args(args).status().unwrap().success());
    }
    machine.write(".gemini/settings.json", servers("mine"));
    let declared = || {
        ["cloned", "linked", "mine"]
            .map(|name| machine.read(POLICY).contains(&format!("[servers.{name}]")))
    };

    assert_has(&machine.init().out, "--trust-project");
    assert_eq!(declared(), [false; 3], "with no git to ask, any file may be tracked");
    symlink(git, machine.bin.join("git")).unwrap();
    machine.init();
    assert_eq!(declared(), [false, false, true]);
    assert_eq!(machine.read(".mcp.json"), servers("cloned"));
    machine.succeed(&["init", "--yes", "--trust-project"]);
    assert_eq!(declared(), [true; 3]);
}
