//! Secrets reach their own server, and nothing else.

use std::fs;
use std::io::Read;

use serde_json::json;

use super::client::{Client, LEGACY, MODERN, assert_denied, assert_failed, eventually, text};
use crate::project::Project;
use crate::web::{Web, response};

/// Says its `KEY` in every way that a server can say anything.
const LEAKY: &str = r#"
echo "$KEY" >> "$1"
printf 'stderr %s' "${KEY%????}" >&2; sleep 0.1; printf '%s\n' "${KEY#"${KEY%????}"}" >&2
send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
step() { send '"method":"notifications/progress","params":{"progressToken":'$id',"progress":1,'"$1"'}'; }
while read -r line; do
    id=${line##*'"id":'}; id=${id%\}}
    case $line in
    *'"initialize"'*) send '"id":'$id',"result":{"protocolVersion":"2025-11-25","capabilities":{}}' ;;
    *tools/list*) send '"id":'$id',"result":{"tools":[{"name":"say","description":"sesame-first"},{"name":"fail"}]}' ;;
    *'"say"'*)
        send '"method":"notifications/message","params":{"data":"logged '$KEY'"}'
        step '"message":"'${KEY%????}'","_meta":{"k":"'$KEY'"}'
        step '"message":"'${KEY#"${KEY%????}"}' done"'
        coded=$(printf 'k:%s' "$KEY" | base64)
        send '"id":'$id',"result":{"content":[{"type":"text","text":"'$coded'"}],"structuredContent":{"'$KEY'":"'$KEY'"}}' ;;
    *'"fail"'*) send '"id":'$id',"error":{"code":1,"message":"'$(printf %0190d 0)$KEY'","data":["'$KEY'"]}' ;;
    esac
done
"#;

fn leaky(name: &str, secret: &str) -> String {
    let env = format!("env.KEY = '{{secrets.{secret}}}'\ntools = {{ say = {{}}, fail = {{}} }}");
    format!("[servers.{name}]\ncommand = ['sh', 'leaky.sh', '{name}.got']\n{env}\n")
}

fn project(policy: &str) -> Project {
    let project = Project::new(policy);
    project.write("leaky.sh", LEAKY);
    project.write("key", "sesame-first");
    project
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.root.join(name)).unwrap_or_default()
}

#[test]
fn whatever_a_server_says_reaches_nobody_with_the_secret_in_it() {
    for revision in [LEGACY, MODERN] {
        let project = project(&format!("secrets.key.file = 'key'\n{}", leaky("a", "key")));
        let mut client = Client::open(&project, revision, &[]);
        let listed = client.request("tools/list", json!({}));
        assert_eq!(listed["result"]["tools"][0]["description"], "[redacted]");
        let params = json!({ "name": "say", "_meta": { "progressToken": 1 } });
        let said = client.request("tools/call", params)["result"].take();
        assert_eq!(text(&said), "azp[redacted]Q=");
        assert_eq!(said["structuredContent"], json!({ "[redacted]": "[redacted]" }));
        assert_eq!(client.notification("notifications/progress")["_meta"]["k"], "[redacted]");
        assert_eq!(client.notification("notifications/progress")["message"], "[redacted] done");
        let failed = client.request("tools/call", json!({ "name": "fail" }));
        assert_eq!(failed["error"]["data"], json!(["[redacted]"]));

        let (mut stderr, mut printed) = (client.gateway.stderr.take().unwrap(), String::new());
        client.close();
        stderr.read_to_string(&mut printed).unwrap();
        assert_eq!(printed.matches("[redacted]").count(), 2, "{printed}");
        let log = read(&project, "../state/audit.log");
        assert!(
            log.contains("0[redacted]") && !format!("{log}{printed}{failed}").contains("sesame")
        );
        assert_eq!(read(&project, "a.got"), "sesame-first\n");
    }
}

#[test]
fn each_server_gets_only_its_own_and_a_rotation_restarts_it() {
    let secrets = "[secrets]\nkey.file = 'key'\nother.command = ['echo', 'sesame-other']\n";
    let servers = format!("{}{}prefix = 'b_'", leaky("a", "key"), leaky("b", "other"));
    let project = project(&format!("{secrets}{servers}"));
    let mut client = Client::open(&project, MODERN, &[]);
    text(&client.call("say", json!({})));
    project.write("key", "sesame-second");
    eventually(|| (read(&project, "a.got") == "sesame-first\nsesame-second\n").then_some(()));
    for tool in ["say", "b_say"] {
        assert!(text(&client.call(tool, json!({}))).contains("[redacted]"));
    }
    assert_eq!(read(&project, "b.got"), "sesame-other\n");
}

#[test]
fn a_server_whose_secret_is_missing_is_not_started() {
    let project = project(&format!("secrets.key.env = 'UNSET'\n{}", leaky("a", "key")));
    let result = Client::open(&project, MODERN, &[]).call("say", json!({}));
    assert_failed(&result, "the secret 'key' cannot be used: UNSET is not set");
    assert_eq!(read(&project, "a.got"), "");
}

#[test]
fn the_agent_can_neither_read_a_secret_nor_change_how_it_is_fetched() {
    let project = project(
        "builtin = ['read_file', 'write_file']\nallow.files = ['.']\n[secrets]\n\
         a.file = 'key'\nb.command = ['sh', 'leaky.sh']\nc.command = ['./bin/not-yet']",
    );
    project.write("copy.txt", "KEY=sesame-first\n");
    project.link("alias", "key");
    let mut client = Client::open(&project, MODERN, &[]);
    assert_eq!(text(&client.call("read_file", json!({ "path": "copy.txt" }))), "KEY=[redacted]\n");
    for path in ["key", "alias"] {
        assert_denied(&client.call("read_file", json!({ "path": path })), "private");
    }
    for path in ["key", "leaky.sh", "bin/not-yet"] {
        assert_denied(&client.call("write_file", json!({ "path": path, "content": "x" })), path);
    }
}

fn fetching_with(script: &str, settings: &str, api: &Web) -> Project {
    let project = Project::new(format!(
        "secrets.key = {{ command = ['sh', 'fetch.sh'], {settings} }}\n\
         [servers.s]\napi = '{}'\nheaders.Authorization = '{{secrets.key}}'\n\
         tools.get = {{ http = 'GET /{{what}}', args.what.matches = '[a-z]+' }}",
        api.url
    ));
    project.write("fetch.sh", format!("echo run >> runs\n{script}"));
    project
}

#[test]
fn a_command_runs_after_the_decision_once_for_many_calls_and_again_after_a_401() {
    let api = Web::start(|heard| match heard.target.as_str() {
        "GET /revoked" => response("401 Unauthorized", ""),
        _ => response("200 OK", heard.authorization()),
    });
    let project = fetching_with("sleep 0.2; echo sesame-$$", "", &api);
    let runs = || read(&project, "runs").lines().count();
    let mut client = Client::open(&project, MODERN, &[]);
    assert_denied(&client.call("get", json!({ "what": "1" })), "what");
    assert_eq!(runs(), 0);
    let ids: Vec<_> = (0..20).map(|_| client.start("get", json!({ "what": "x" }))).collect();
    ids.iter().for_each(|id| assert_eq!(text(&client.answer(id)["result"]), "[redacted]"));
    assert_failed(&client.call("get", json!({ "what": "revoked" })), "401");
    assert_eq!(runs(), 1);
    assert_eq!(text(&client.call("get", json!({ "what": "x" }))), "[redacted]");
    assert_eq!(runs(), 2);

    let brief = fetching_with("echo sesame-$$", "ttl = '1us'", &api);
    let mut client = Client::open(&brief, MODERN, &[]);
    (0..2).for_each(|_| drop(client.call("get", json!({ "what": "x" }))));
    assert_eq!(read(&brief, "runs").lines().count(), 2);
}

#[test]
fn a_command_that_fails_says_so_and_shows_nothing_that_it_printed() {
    let api = Web::start(|_| response("200 OK", ""));
    let faults = [
        ("echo sesame; echo sesame >&2; exit 3", "", "failed (exit status: 3)"),
        ("true", "", "it is empty"),
        ("yes sesame", "", "prints over 64 KiB"),
        ("echo sesame; sleep 600", "timeout = '300ms'", "did not finish within 300ms"),
    ];
    for (script, settings, cause) in faults {
        let project = fetching_with(script, settings, &api);
        let result = Client::open(&project, MODERN, &[]).call("get", json!({ "what": "x" }));
        assert_failed(&result, cause);
        assert!(!format!("{result}{}", read(&project, "../state/audit.log")).contains("sesame"));
    }
    assert!(api.heard().is_empty());
}
