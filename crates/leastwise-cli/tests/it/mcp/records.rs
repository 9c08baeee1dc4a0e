//! Looking up who owns a record, and filtering what a tool returns.

use serde_json::{Value, json};

use super::client::*;
use crate::project::Project;

const POLICY: &str = r#"
tools.read_ticket.args.ticket_id = { record = "ticket" }
tools.echo.args.ticket_id = { record = "ticket" }
tools.reply.returns.items = { record = "ticket" }
tools.fail.returns.items = { record = "ticket" }
[records.ticket]
lookup = "read_ticket"
tenant = "tenant"
"#;

fn rows(tenants: &[&str]) -> Value {
    json!({ "items": tenants.iter().map(|tenant| json!({ "tenant": tenant })).collect::<Vec<_>>() })
}

fn block(text: impl ToString) -> Value {
    json!({ "type": "text", "text": text.to_string() })
}

#[test]
fn a_foreign_record_and_a_missing_one_get_the_same_answer() {
    for (ours, theirs) in PAIRINGS {
        let project = Project::new(server("a", theirs, POLICY));
        let mut client = Client::open(&project, ours, &["--tenant", "acme"]);
        assert!(!text(&client.call("echo", json!({ "ticket_id": "T-1" }))).contains("private"));
        let decisions = logged(&project, "decision");
        assert_eq!(pluck(&decisions, "tool"), ["read_ticket", "echo"]);
        assert_eq!(decisions[0]["parent"], decisions[1]["id"]);

        let foreign = client.call("echo", json!({ "ticket_id": "T-2" }));
        assert_denied(&foreign, "no such ticket");
        for missing in ["T-none", "T-prose", "T-error"] {
            assert_eq!(client.call("echo", json!({ "ticket_id": missing })), foreign);
        }
        assert_denied(&client.call("echo", json!({ "ticket_id": "T-crash" })), "lookup failed");
        let calls = received(&project, "a", "tools/call");
        assert_eq!(calls.iter().filter(|call| call["params"]["name"] == "echo").count(), 1);
        client.close();
    }
}

#[test]
fn other_tenants_rows_leave_every_copy_of_a_result() {
    let project = Project::new(server("a", LEGACY, POLICY));
    let mut client = Client::open(&project, LEGACY, &["--tenant", "acme"]);
    let mut filtered =
        |result: Value| client.call("reply", json!({ "result": result.to_string() }));
    let (all, own) = (rows(&["globex", "acme"]), rows(&["acme"]));

    let both =
        filtered(json!({ "content": [block(&all)], "structuredContent": all, "_meta": all }));
    assert_eq!(both, json!({ "content": [block(&own)], "structuredContent": own }));
    assert_eq!(filtered(json!({ "content": [block(&all)] })), json!({ "content": [block(&own)] }));
    let wrapped = |rows: &Value| json!({ "content": [block(rows)], "structuredContent": { "result": rows.to_string() } });
    assert_eq!(filtered(wrapped(&all)), wrapped(&own));

    let image = json!({ "type": "image", "data": "globex", "text": "{}" });
    let mixed = filtered(json!({ "content": [block("globex has 1"), image, block(&all)] }));
    assert_eq!(mixed["content"][0], block(&own));
    assert!(mixed.to_string().contains("withheld") && !mixed.to_string().contains("globex"));
    assert_eq!(logged(&project, "outcome")[0]["dropped"], 1);
}

#[test]
fn what_cannot_be_filtered_is_withheld() {
    let project = Project::new(server("a", LEGACY, POLICY));
    let mut client = Client::open(&project, LEGACY, &["--tenant", "acme"]);
    let unfilterable = [
        json!({ "content": [block("T-2 is private")] }).to_string(),
        json!({ "content": [], "structuredContent": { "renamed": ["T-2"] } }).to_string(),
        r#"{"content":[],"structuredContent":{"items":[],"items":["T-2"]}}"#.into(),
        json!({ "content": [block("T-2 is private")], "isError": true }).to_string(),
    ];
    for result in unfilterable {
        let meta = json!({ "progressToken": 1 });
        let call = json!({ "name": "reply", "arguments": { "result": result }, "_meta": meta });
        let answer = client.request("tools/call", call);
        assert_failed(&answer["result"], "withheld");
        assert!(!answer.to_string().contains("T-2"));
        assert_eq!(
            client.notification("notifications/progress"),
            json!({ "progress": 1, "progressToken": 1 })
        );
    }
    assert_failed(&client.call("fail", json!({})), "withheld");
    let outcomes = pluck(&logged(&project, "outcome"), "outcome");
    assert_eq!(outcomes, ["withheld", "withheld", "withheld", "failed", "failed"]);
}
