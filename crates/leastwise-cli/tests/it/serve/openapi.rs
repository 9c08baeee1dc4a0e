//! Holds the served OpenAPI document to what the routes do.

use serde_json::{Value, json};

use super::Serving;
use super::client::Answer;
use super::mock_provider::Provider;
use super::person::ASKS;

/// `schema` may refer to the document's components.
#[track_caller]
fn assert_valid(document: &Value, schema: &Value, value: &Value) {
    let whole = json!({"allOf": [schema], "components": closed(document["components"].clone())});
    if let Err(fault) = jsonschema::draft202012::validate(&whole, value) {
        panic!("{fault}\nin {value}");
    }
}

/// Clients must tolerate new fields in an answer; here, one that is not documented is a fault.
fn closed(mut components: Value) -> Value {
    for name in [
        "Decision",
        "Effect",
        "Problem",
        "Evaluation",
        "DecisionPoint",
        "ProtectedResource",
        "Request",
    ] {
        components["schemas"][name]["additionalProperties"] = json!(false);
    }
    components
}

#[track_caller]
fn assert_documented(document: &Value, operation: &Value, answer: &Answer) {
    let responses = &operation["responses"];
    let response = responses.get(answer.status.to_string()).unwrap_or(&responses["default"]);
    let target = response["$ref"].as_str().and_then(|to| document.pointer(to.strip_prefix('#')?));
    let kind = answer.header("content-type").split(';').next().unwrap();
    let content = &target.unwrap_or(response)["content"][kind];
    assert!(content.is_object(), "{} does not document {answer:?}", operation["operationId"]);
    if let Some(schema) = content.get("schema") {
        assert_valid(document, schema, &answer.json());
    }
}

#[test]
fn every_operation_behaves_as_documented() {
    let provider = Provider::with(&[]);
    let gate = Serving::new(&(ASKS.to_owned() + &provider.policy("scopes = ['a']")));
    let token = gate.token("--user ana --scope leastwise:explain");
    let document = gate.get("/openapi.json").ok();
    let paths = document["paths"].as_object().unwrap();
    for (template, methods) in paths {
        let id = gate.decide("ana", "mail", &json!({"for": template}).to_string());
        let path = template.replace("{profile}", "triage").replace("{id}", &id);
        for (method, operation) in methods.as_object().unwrap() {
            let request = &operation["requestBody"]["content"]["application/json"];
            let anonymous = gate.connect().request(&method.to_uppercase(), &path, &[], "");
            let is_open = operation["security"] == json!([]);
            assert_eq!(anonymous.status, if is_open { 200 } else { 401 }, "{path}");
            assert_documented(&document, operation, &anonymous);
            if operation["security"] == json!([{"person": []}]) {
                let example =
                    if method == "post" { request["example"].to_string() } else { "".into() };
                if method == "post" {
                    assert_valid(&document, &request["schema"], &request["example"]);
                }
                for (token, status) in [(&token, 403), (&gate.token("--person"), 200)] {
                    let headers = [("Authorization", &*format!("Bearer {token}"))];
                    let answer =
                        gate.connect().request(&method.to_uppercase(), &path, &headers, &example);
                    assert_eq!(answer.status, status, "{answer:?}");
                    assert_documented(&document, operation, &answer);
                }
            } else if method == "post" {
                assert_valid(&document, &request["schema"], &request["example"]);
                for (body, status) in [(&request["example"], 200), (&json!({}), 400)] {
                    let answer = gate.post(&path, &token, body);
                    assert_eq!(answer.status, status, "{answer:?}");
                    assert_documented(&document, operation, &answer);
                }
            }
        }
        for method in
            ["get", "post", "put", "delete"].into_iter().filter(|m| methods.get(m).is_none())
        {
            let headers = [("Authorization", &*format!("Bearer {token}"))];
            let answer = gate.connect().request(&method.to_uppercase(), &path, &headers, "");
            assert_eq!(answer.status, 405, "{method} {path}");
        }
    }
    let point = gate.get("/.well-known/authzen-configuration").ok();
    for endpoint in ["access_evaluation_endpoint", "access_evaluations_endpoint"] {
        assert!(
            paths.contains_key(point[endpoint].as_str().unwrap().strip_prefix(&gate.url).unwrap())
        );
    }
    assert!(paths.contains_key("/v1/check"));
}
