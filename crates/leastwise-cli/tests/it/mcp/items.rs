//! Resources and prompts.

use serde_json::{Value, json};

use super::client::*;
use crate::project::Project;

#[track_caller]
fn assert_refused(answer: &Value) {
    assert!(answer["error"]["message"].as_str().unwrap().starts_with("DENIED: "), "{answer}");
}

#[test]
fn nothing_passes_unless_it_is_listed() {
    let project = Project::new(open_server("a", LEGACY, ""));
    let mut client = Client::open(&project, LEGACY, &[]);
    assert_eq!(client.request("resources/list", json!({}))["result"], json!({ "resources": [] }));
    assert_eq!(client.request("prompts/list", json!({}))["result"], json!({ "prompts": [] }));
    assert_refused(&client.request("resources/read", json!({ "uri": "doc://open/a" })));
    assert_refused(&client.request("prompts/get", json!({ "name": "greet" })));
    assert_eq!(pluck(&logged(&project, "decision"), "decision"), ["deny", "deny"]);
}

#[test]
fn listed_ones_pass_with_a_record() {
    for (ours, theirs) in PAIRINGS {
        let listed = "prefix = 'a_'\nresources = ['doc://open/*']\nprompts = ['greet']";
        let project = Project::new(server("a", theirs, listed));
        let mut client = Client::open(&project, ours, &[]);
        let first = client.request("resources/list", json!({}))["result"].take();
        assert_eq!(pluck(&first["resources"], "uri"), ["doc://open/a"]);
        let last =
            client.request("resources/list", json!({ "cursor": first["nextCursor"] }))["result"]
                .take();
        assert_eq!(pluck(&last["resources"], "uri"), [format!("doc://open/{theirs}")]);
        assert!(last.get("nextCursor").is_none());
        assert_eq!(
            pluck(&client.request("prompts/list", json!({}))["result"]["prompts"], "name"),
            ["a_greet"]
        );

        let read =
            client.request("resources/read", json!({ "uri": "doc://open/a" }))["result"].take();
        assert_eq!(read["contents"][0]["uri"], "doc://open/a");
        assert_eq!(read["cacheScope"] == "private", ours == MODERN);
        client.request("prompts/get", json!({ "name": "a_greet", "arguments": { "who": "x" } }));
        for uri in ["doc://shut", "doc://open/../shut", "doc://open/%2e%2e/shut"] {
            assert_refused(&client.request("resources/read", json!({ "uri": uri })));
        }
        assert_refused(
            &client
                .request("resources/read", json!({ "uri": "doc://open/a", "URI": "doc://shut" })),
        );
        assert_refused(&client.request("prompts/get", json!({ "name": "a_hidden" })));

        assert_eq!(received(&project, "a", "resources/read").len(), 1);
        let [prompt] = &received(&project, "a", "prompts/get")[..] else {
            panic!("not one prompt")
        };
        assert_eq!(
            (&prompt["params"]["name"], &prompt["params"]["arguments"]["who"]),
            (&json!("greet"), &json!("x"))
        );
        assert_eq!(pluck(&logged(&project, "outcome"), "tool"), ["resources/read", "prompts/get"]);
        client.close();
    }
}

#[test]
fn a_resource_goes_to_the_server_that_has_it() {
    let listed = "resources = ['*']";
    let project = Project::new(server("a", LEGACY, listed) + &server("b", MODERN, listed));
    let mut client = Client::open(&project, LEGACY, &[]);
    for era in [LEGACY, MODERN] {
        let read = client.request("resources/read", json!({ "uri": format!("doc://open/{era}") }));
        assert_eq!(read["result"]["contents"][0]["text"], era);
    }
}

#[test]
fn denied_files_and_expired_delegations_stay_denied() {
    let project =
        Project::new(server("a", LEGACY, "resources = ['*']\n[deny]\nread = ['**/.env']"));
    let file = |name: &str| json!({ "uri": format!("file://{}/{name}", project.top.display()) });
    let mut client = Client::open(&project, LEGACY, &[]);
    assert!(client.request("resources/read", file("work/a.txt"))["result"].is_object());
    for name in ["work/.env", "work/%2Eenv", "state/audit.log"] {
        assert_refused(&client.request("resources/read", file(name)));
    }
    for flags in [["--valid-until", "2001-01-01T00:00:00Z"], ["--profile", "unknown"]] {
        assert_refused(
            &Client::open(&project, LEGACY, &flags).request("resources/read", file("work/a.txt")),
        );
    }
}
