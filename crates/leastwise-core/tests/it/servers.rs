//! Secrets, remote servers and API routes in a policy.

use leastwise_core::json::Json;
use leastwise_core::policy::{ApiRequest, Diagnostics, Places};
use leastwise_core::{Call, Caller, Facts, Policy, Progress, RealDisk, Verdict, analyse, decide};
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const API: &str = r#"
[servers.desk]
api    = "https://desk.example/v1/?version=2"
prefix = "desk_"

[servers.desk.tools]
"*".args.org = { bind = "tenant" }
read = { http = "GET /tickets/{id}/x?q={q}&tag=in:{tag}&max=5", args = { id = "any", q = "text", tag = "text", page = "any" } }
file = { http = "DELETE /files/{path}.json", args.path.matches = '[a-z./]+' }

[servers.desk.tools.edit]
http        = "PATCH /{org}/tickets/{id}"
description = "Edits one."
args.id     = { type = "number", min = 1, max = 99, description = "Its number." }
args.org    = { bind = "tenant" }
args.note   = "text"
args.state  = { one_of = ["open", "shut"], optional = true }
args.urgent = { type = "boolean", default = false }
args."by.name" = { matches = '\w+' }
args."by.id"   = { bind = "user" }
"#;

fn load(text: &str) -> Result<Policy, Diagnostics> {
    let (policy, root, state) = ("/none/p.toml".into(), "/none".into(), "/none/state".into());
    Policy::load(text, Places { policy, root, state, home: None, binary: None }, &RealDisk)
}

/// The request, or why the call is denied.
fn request(policy: &Policy, tool: &str, args: Value) -> Result<ApiRequest, String> {
    let line = json!({"tool": tool, "args": args, "principal": {"user": "ana", "tenant": "a&b"}});
    let call = Call::parse(line.to_string().as_bytes(), &Caller::default()).unwrap();
    let plan = analyse(policy, &call, &RealDisk);
    match decide(&plan, &Facts { now: jiff::Timestamp::UNIX_EPOCH, owners: Vec::new(), flow: None })
    {
        Progress::Decided(decision) if decision.verdict == Verdict::Allow => {
            Ok(policy.api_request(tool, &plan.args).unwrap())
        }
        Progress::Decided(decision) => Err(decision.reason),
        Progress::Needs(record) => panic!("{record:?}"),
    }
}

#[test]
fn each_argument_goes_to_its_place() {
    let policy = load(API).unwrap();
    let sent = |tool, args| {
        let ApiRequest { method, url, body } = request(&policy, tool, args).unwrap();
        let target = url.as_str().strip_prefix("https://desk.example/v1").unwrap();
        format!("{method} {target} {}", body.map_or(Json::Null, Json::from))
    };
    assert_eq!(
        sent("desk_read", json!({"id": "é ?#;", "q": ["a&max=9", "+"], "tag": "t", "page": true})),
        "GET /tickets/%C3%A9%20%3F%23%3B/x?version=2&q=a%26max%3D9&q=%2B&tag=in:t&max=5&page=true&org=a%26b null"
    );
    assert_eq!(
        sent("desk_read", json!({"id": 1.5, "q": "", "page": null, "admin": []})),
        "GET /tickets/1.5/x?version=2&max=5&org=a%26b null"
    );
    assert_eq!(
        sent("desk_file", json!({"path": "a/b..c"})),
        "DELETE /files/a%2Fb..c.json?version=2&org=a%26b null"
    );
    let by = json!({"name": "x", "role": null});
    assert_eq!(
        sent("desk_edit", json!({"by": by, "id": 7, "note": "", "owner": null, "state": ""})),
        r#"PATCH /a%26b/tickets/7?version=2 {"by":{"name":"x","id":"ana"},"note":"","urgent":false}"#
    );
}

#[test]
fn an_argument_that_could_leave_its_place_is_denied() {
    let policy = load(API).unwrap();
    let reason = |tool, args| request(&policy, tool, args).unwrap_err();
    for id in [".", "..", " ", ".. ", "..;x", "%2e%2E", "%252e%252e", "a/../b", "..\\a", "a\nb"] {
        assert!(reason("desk_read", json!({"id": id})).contains("is part of a path"), "{id}");
    }
    let faults = [
        (json!({"id": "a/b"}), "cannot hold a slash"),
        (json!({"id": "a%2fb"}), "cannot hold a slash"),
        (json!({"id": ""}), "needs the argument 'id'"),
        (json!({"id": ["a"]}), "cannot be a list"),
        (json!({"id": 1, "page": {"a": 1}}), "cannot be an object"),
        (json!({"id": 1, "q": "x".repeat(40_000)}), "over 32 KiB"),
    ];
    for (args, cause) in faults {
        assert!(reason("desk_read", args).contains(cause), "{cause}");
    }
    assert!(reason("desk_file", json!({"path": "a/../b"})).contains("is part of a path"));

    let open = load("[servers.s]\napi = 'https://s.example?v=1'\ntools.t.http = 'POST /?max=5'");
    for name in ["v", "MAX", "max[]"] {
        let denied = request(open.as_ref().unwrap(), "t", json!({name: 9})).unwrap_err();
        assert!(denied.contains("the policy sets the parameter"), "{denied}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 50,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_server_reads_back_exactly_the_arguments(
        values in proptest::collection::vec(r"([./\\?#&=;%2eE+ a]|\PC){1,6}", 40),
    ) {
        let policy = load(API).unwrap();
        for value in values {
            let url = request(&policy, "desk_read", json!({"id": 1, "q": value})).unwrap().url;
            let query: Vec<String> = url.query_pairs().map(|(_, value)| value.into()).collect();
            prop_assert_eq!(query, ["2", &value, "5", "a&b"]);
            if let Ok(sent) = request(&policy, "desk_read", json!({"id": value})) {
                let path = percent_decode_str(sent.url.path()).decode_utf8().unwrap();
                let segments: Vec<&str> = path.split(['/', '\\']).collect();
                prop_assert_eq!(segments, ["", "v1", "tickets", &value, "x"]);
            }
        }
    }
}

#[test]
fn the_schema_offers_what_the_policy_takes() {
    let policy = load(API).unwrap();
    let tools = policy.api_tools(&policy.servers()[0]);
    assert_eq!(tools.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["edit", "file", "read"]);
    let name = json!({"name": {"type": "string", "pattern": r"^(?:\w+)$"}});
    let expected = json!({"name": "edit", "description": "Edits one.", "inputSchema": {
        "type": "object",
        "properties": {
            "id": {"type": "number", "description": "Its number.", "minimum": 1, "maximum": 99},
            "note": {"type": "string"},
            "state": {"type": "string", "enum": ["open", "shut"]},
            "urgent": {"type": "boolean", "default": false},
            "by": {"type": "object", "properties": name, "required": ["name"]},
        },
        "required": ["by", "id"],
        "additionalProperties": false,
    }});
    assert_eq!(tools[0].1.to_string().parse::<Value>().unwrap(), expected);
}

#[test]
fn each_fault_is_named() {
    let with = |rest: &str| format!("secrets.key.env = 'KEY'\n{rest}");
    let server = |rest: &str| with(&format!("[servers.s]\n{rest}"));
    let remote = |rest: &str| server(&format!("url = 'https://s.example'\n{rest}"));
    let tool = |rest: &str| server(&format!("api = 'https://s.example'\ntools.t = {{ {rest} }}"));
    let exchange = |rest: &str| {
        with(&format!("[secrets.x]\nexchange = 'https://id.example'\nclient_id = 'c'\n{rest}"))
    };
    let smtp = "[smtp]\nfrom = 'a@b.example'\nhost = 'h'\nuser = 'u'\npassword =";
    let faults = [
        ("secrets.a = 'hunter2'".into(), "needs one source"),
        ("secrets.a = { env = 'A', file = 'a' }".into(), "needs one source"),
        ("secrets.a = { evn = 'A' }".into(), "did you mean `env`?"),
        ("secrets.a = { env = '$A' }".into(), "the name alone"),
        ("secrets.a = { env = 'A', ttl = '1m' }".into(), "does not go with `env`"),
        ("secrets.a.command = []".into(), "needs a program"),
        ("secrets.'a b'.env = 'A'".into(), "invalid secret name"),
        (exchange(""), "add `audience` or `resource`"),
        (exchange("audience = 'a'\nclient_secret = 'hunter2'"), "cannot be written"),
        (exchange("audience = 'a'\nclient_secret = '{secrets.x}'"), "cannot log in"),
        (exchange(&format!("audience = 'a'\n{smtp} '{{secrets.x}}'")), "cannot be an exchanged"),
        (server("command = ['s', '--key={secrets.key}']"), "in a command line"),
        (server("command = ['s']\nenv.K = '{secrets.kee}'"), "did you mean `key`?"),
        (server("command = ['s']\nenv.K = '{secret.key}'"), "names no secret"),
        (server("command = ['s']\nenv.K = '{secrets.key'"), "not closed"),
        (server("command = ['s']\nheaders.A = 'a'"), "does not go with `command`"),
        (server("url = 'https://s.example/?k={secrets.key}'"), "in a URL"),
        (server("url = 'https://a:b@s.example'"), "send a login in `headers`"),
        (server("url = 's.example'"), "write it in full"),
        (remote("api = 'https://s.example'"), "only one"),
        (remote("headers = { A = '1', a = '2' }"), "given twice"),
        (remote("headers.'A b' = '1'"), "invalid header name"),
        (remote("headers.A = \"1\\r\\nB: 2\""), "one line"),
        (remote("headers.Content-Length = '1'"), "sets `Content-Length` itself"),
        (remote("tools.t.http = 'GET /'"), "goes with a server that has `api`"),
        (tool(""), "needs `http`"),
        (tool("http = '/a'"), "a method and a path"),
        (tool("http = 'GET https://other.example/'"), "a method and a path"),
        (tool("http = 'get /a'"), "the methods are"),
        (tool("http = 'GET /a/../b'"), "cannot hold `.` or `..`"),
        (tool("http = 'GET /a?{name}=1'"), "`name=value`"),
        (tool("http = 'GET /a?k={secrets.key}'"), "in a URL"),
        (tool("http = 'GET /{di}', args.id = 'text'"), "did you mean `id`?"),
        (tool("http = 'GET /', args.k.default = '{secrets.key}'"), "in an argument"),
    ];
    for (policy, cause) in faults {
        let shown = load(&policy).err().map(|faults| faults.to_string()).unwrap_or_default();
        assert!(shown.contains(cause), "{policy}\n{shown}");
    }
}

#[test]
fn credentials_in_the_clear_are_a_warning_except_on_loopback() {
    let warns = |url: &str, header: &str| {
        let text =
            format!("secrets.k.env = 'K'\nservers.s = {{ url = '{url}', headers.{header} }}");
        load(&text).unwrap().warnings().to_string().contains("unencrypted")
    };
    assert!(warns("http://s.example", "X = '{secrets.k}'"));
    assert!(warns("http://127.0.0.1.s.example", "Authorization = 'Bearer written'"));
    assert!(!warns("http://s.example", "Accept = 'text/plain'"));
    for url in ["https://s.example", "http://localhost:1", "http://127.0.0.1", "http://[::1]"] {
        assert!(!warns(url, "X = '{secrets.k}'"), "{url}");
    }
}
