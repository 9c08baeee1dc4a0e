//! Each host's words for an answer.

use leastwise::{Json, Object};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Host;

pub enum Reply {
    /// No opinion: the host does what it would do with no hook.
    Pass,
    /// With the arguments to run instead, if they were rewritten.
    Allow(Option<Object>),
    /// These arguments, with the host left to ask about them.
    Rewrite(Object),
    Ask(String),
    Deny(String),
}

impl Reply {
    /// What to print before a tool runs.
    pub fn render(self, host: Host) -> Option<String> {
        // The other hosts rewrite only with an allow, which skips none of their questions.
        let decides = !matches!((&self, host), (Self::Rewrite(_), Host::ClaudeCode));
        let (decision, reason, input) = match self {
            // Cursor takes silence for a failure, and Codex takes a bare allow for one.
            Self::Pass if host != Host::Cursor => return None,
            Self::Allow(None) if host == Host::Codex => return None,
            Self::Pass => ("allow", None, None),
            Self::Rewrite(input) => ("allow", None, Some(input.into())),
            Self::Allow(input) => ("allow", None, input.map(Json::from)),
            Self::Ask(reason) => ("ask", Some(format!("leastwise: {reason}")), None),
            Self::Deny(reason) => ("deny", Some(format!("leastwise: {reason}")), None),
        };
        let (decision, reason) = (decides.then(|| Json::from(decision)), reason.map(Json::from));
        let event = |name: &str| ("hookEventName", Some(name.into()));
        let reply = match host {
            Host::ClaudeCode | Host::Codex => {
                let output = object([
                    event("PreToolUse"),
                    ("permissionDecision", decision),
                    ("permissionDecisionReason", reason),
                    ("updatedInput", input),
                ]);
                object([("hookSpecificOutput", Some(output))])
            }
            Host::Gemini => {
                let output =
                    input.map(|input| object([event("BeforeTool"), ("tool_input", Some(input))]));
                // Its question shows only this message.
                let shown = reason.clone().filter(|_| decision == Some("ask".into()));
                object([
                    ("decision", decision),
                    ("reason", reason),
                    ("systemMessage", shown),
                    ("hookSpecificOutput", output),
                ])
            }
            Host::Cursor => object([
                ("permission", decision),
                ("user_message", reason.clone()),
                ("agent_message", reason),
                ("updated_input", input),
            ]),
        };
        Some(reply.to_string())
    }
}

/// What to print so that the model gets `redacted`, which is JSON, for the tool's result.
pub fn replacement(host: Host, tool: &str, redacted: &str) -> Option<String> {
    let value = || serde_json::from_str::<Value>(redacted).unwrap_or_default();
    let text = |value: Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        format!("leastwise: the tool ran, and its result follows with secrets removed.\n{text}")
    };
    match host {
        Host::ClaudeCode => Some(format!(
            r#"{{"hookSpecificOutput":{{"hookEventName":"PostToolUse","updatedToolOutput":{redacted}}}}}"#
        )),
        Host::Codex => Some(json!({"decision": "block", "reason": text(value())}).to_string()),
        Host::Gemini => {
            let content = value().get("llmContent").cloned().unwrap_or_else(value);
            Some(json!({"decision": "deny", "reason": text(content)}).to_string())
        }
        Host::Cursor if tool.starts_with("MCP:") => {
            // It comes as JSON inside a string, and goes back as the JSON itself.
            let inner = value().as_str().and_then(|text| RawValue::from_string(text.into()).ok());
            let output = inner.as_deref().map_or(redacted, RawValue::get);
            Some(format!(r#"{{"updated_mcp_tool_output":{output}}}"#))
        }
        Host::Cursor => None,
    }
}

fn object<const N: usize>(members: [(&str, Option<Json>); N]) -> Json {
    let mut object = Object::default();
    for (key, value) in members {
        value.into_iter().for_each(|value| object.insert(key, value));
    }
    object.into()
}
