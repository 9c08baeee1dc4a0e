//! Plain HTTP APIs as tools.

use serde_json::json;

use super::client::{Client, LEGACY, MODERN, assert_denied, assert_failed, logged, text};
use crate::project::Project;
use crate::web::{Web, response};

const TOOLS: &str = r#"
[servers.desk.tools]
read   = { http = "GET /tickets/{id}", description = "Shows one.", args.id.record = "ticket" }
note   = { http = "POST /tickets/{id}/notes", args = { id.record = "ticket", text = "text", by.bind = "user" } }
search = { http = "GET /search?q={text}", args.text = "text", returns.items.record = "ticket" }
get    = { http = "GET /{what}" }

[records.ticket]
lookup = "read"
tenant = "tenant"
"#;

const ANA: [&str; 4] = ["--user", "ana", "--tenant", "acme"];

fn desk(api: &Web, more: &str) -> Project {
    let headers = "headers.Authorization = 'Bearer {secrets.key}'";
    let server = format!("[servers.desk]\napi = '{}/v1'\n{headers}\n{more}", api.url);
    let project = Project::new(format!("secrets.key.file = 'key'\n{server}\n{TOOLS}"));
    project.write("key", "first-key\n");
    project
}

fn tickets() -> Web {
    Web::start(|heard| {
        let [ours, theirs] = ["acme", "globex"].map(|tenant| json!({ "tenant": tenant }));
        match heard.target.as_str() {
            "GET /v1/tickets/T-1" => response("200 OK", ours),
            "GET /v1/tickets/T-9" => response("200 OK", theirs),
            "GET /v1/tickets/T-500" => response("503 Service Unavailable", theirs),
            "POST /v1/tickets/T-1/notes" => response("204 No Content", ""),
            "GET /v1/search?q=a%26b" => response("200 OK", json!({ "items": [theirs, ours] })),
            "GET /v1/search" => response("400 Bad Request", theirs),
            _ => response("404 Not Found", format!("nothing for {}", heard.authorization())),
        }
    })
}

#[test]
fn tools_are_listed_and_run_with_the_credential_and_bound_arguments() {
    for revision in [LEGACY, MODERN] {
        let api = tickets();
        let project = desk(&api, "");
        let mut client = Client::open(&project, revision, &ANA);
        let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
        assert_eq!(client.tool_names(), ["get", "note", "read", "search"]);
        assert_eq!(tools[0]["inputSchema"]["required"], json!(["what"]));
        let offered = json!({ "id": { "type": "string" }, "text": { "type": "string" } });
        assert_eq!(tools[1]["inputSchema"]["properties"], offered);
        assert!(api.heard().is_empty());

        let noted = client.call("note", json!({ "id": "T-1", "text": "é\"" }));
        assert_eq!(text(&noted), "The API answered 204 No Content.");
        assert_eq!(api.targets(), ["GET /v1/tickets/T-1", "POST /v1/tickets/T-1/notes"]);
        let post = &api.heard()[1];
        assert_eq!(post.body, r#"{"text":"é\"","by":"ana"}"#);
        assert_eq!(post.authorization(), "Bearer first-key");
        assert_eq!(post.headers["content-type"], "application/json");
        let read = client.call("read", json!({ "id": "T-1" }));
        assert_eq!(read["structuredContent"], json!({ "tenant": "acme" }));
        client.close();
    }
}

#[test]
fn another_tenants_records_stay_out_of_sight() {
    let api = tickets();
    let project = desk(&api, "");
    let mut client = Client::open(&project, MODERN, &ANA);
    let [foreign, missing, down, climbing] = ["T-9", "T-404", "T-500", "../tickets/T-1"]
        .map(|id| client.call("note", json!({ "id": id, "text": "x" })));
    assert_denied(&foreign, "no such ticket");
    assert_eq!(foreign, missing);
    assert_denied(&down, "the lookup failed");
    assert_eq!(climbing, missing);
    assert_eq!(api.heard().len(), 3, "{:?}", api.targets());

    let found = client.call("search", json!({ "text": "a&b" }));
    assert_eq!(text(&found), r#"{"items":[{"tenant":"acme"}]}"#);
    assert_eq!(found["structuredContent"], json!({ "items": [{ "tenant": "acme" }] }));
    let failed = client.call("search", json!({}));
    assert_failed(&failed, "400 Bad Request");
    assert!(!format!("{failed}{down}").contains("globex"));
}

#[test]
fn a_rotated_key_is_used_and_neither_key_comes_back() {
    let api = tickets();
    let project = desk(&api, "");
    let mut client = Client::open(&project, MODERN, &ANA);
    for key in ["first-key", "second-key"] {
        project.write("key", key);
        let result = client.call("get", json!({ "what": "x" }));
        assert_failed(&result, "404 Not Found. nothing for Bearer [redacted]");
        assert_eq!(api.heard().pop().unwrap().authorization(), format!("Bearer {key}"));
    }
    for (key, cause) in [("", "it is empty"), ("abc", "too short"), ("two\nlines", "cannot hold")] {
        project.write("key", key);
        assert_failed(&client.call("get", json!({ "what": "x" })), cause);
    }
    assert_eq!(api.heard().len(), 2);
    assert!(!logged(&project, "outcome").to_string().contains("-key"));
}

#[test]
fn a_redirect_a_stall_or_a_flood_fails_that_call_alone() {
    let elsewhere = Web::start(|_| response("200 OK", "followed"));
    let moved = format!("307 Temporary Redirect\r\nLocation: {}/", elsewhere.url);
    let api = Web::start(move |heard| match heard.target.as_str() {
        "GET /v1/moved" => response(&moved, ""),
        "GET /v1/stall" => "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf".into(),
        "GET /v1/flood" => format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(17 << 20)),
        "GET /v1/babble" => "hello\r\n\r\n".into(),
        "GET /v1/binary" => response("200 OK", "\0"),
        _ => response("200 OK", "fine"),
    });
    let project = desk(&api, "");
    let mut client = Client::open(&project, MODERN, &ANA);
    let faults = [
        ("moved", "307 Temporary Redirect. Redirects are not followed"),
        ("flood", "larger than 16 MiB"),
        ("babble", "no usable answer"),
        ("binary", "binary"),
    ];
    for (what, cause) in faults {
        assert_failed(&client.call("get", json!({ "what": what })), cause);
        assert_eq!(text(&client.call("get", json!({ "what": "x" }))), "fine");
    }
    assert_eq!((api.heard().len(), elsewhere.heard().len()), (8, 0));

    let hasty = desk(&api, "timeout = '200ms'");
    let stalled = Client::open(&hasty, MODERN, &ANA).call("get", json!({ "what": "stall" }));
    assert_failed(&stalled, "did not answer within 200ms");
}
