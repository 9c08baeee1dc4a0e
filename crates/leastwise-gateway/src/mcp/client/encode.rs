//! Replies in the form that a client's protocol revision expects.

use leastwise::Caller;
use leastwise_core::json::Json;

use super::decode::{Answer, Unreadable};
use crate::mcp::audience::Question;
use crate::mcp::protocol::{self, Feature, LEGACY, List, MODERN, NEWEST_LEGACY, Reply, code, meta};
use crate::mcp::raw::Members;
use crate::mcp::relay::Relay;
use crate::mcp::request::Action;

/// What a reply answers.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    List(List),
    Tool,
    Prompt,
    Resource,
    Completion,
}

impl Subject {
    pub fn of(action: &Action) -> Self {
        match action {
            Action::List { list, .. } => Self::List(*list),
            Action::CallTool(_) => Self::Tool,
            Action::GetPrompt(_) => Self::Prompt,
            Action::ReadResource(_) => Self::Resource,
            Action::Complete(..) => Self::Completion,
        }
    }

    pub fn method(self) -> &'static str {
        match self {
            Self::List(list) => list.method,
            Self::Tool => "tools/call",
            Self::Prompt => "prompts/get",
            Self::Resource => "resources/read",
            Self::Completion => "completion/complete",
        }
    }
}

/// The legacy revision to speak with a client that asks for `wanted`.
pub fn agree(wanted: Option<&str>) -> &'static str {
    LEGACY.into_iter().find(|known| Some(*known) == wanted).unwrap_or(NEWEST_LEGACY)
}

pub fn welcome(version: &str, features: &[Feature]) -> Members {
    Members::default()
        .with("protocolVersion", version)
        .with("capabilities", capabilities(features))
        .with("serverInfo", protocol::implementation())
}

pub fn discovery(features: &[Feature]) -> Members {
    let result = Members::default()
        .with("supportedVersions", [MODERN])
        .with("capabilities", capabilities(features))
        .with("_meta", Members::default().with(meta::SERVER, protocol::implementation()));
    complete(uncached(result))
}

pub fn no_session() -> Members {
    protocol::error(code::INVALID_REQUEST, "this needs a session; send initialize first")
}

pub fn complete(result: Members) -> Members {
    result.with("resultType", "complete")
}

pub fn input_required(questions: &[Question]) -> Members {
    let requests =
        questions.iter().fold(Members::default(), |all, Question { key, params, .. }| {
            all.with(
                key,
                Members::default().with("method", protocol::ELICIT).with("params", params),
            )
        });
    Members::default().with("resultType", "input_required").with("inputRequests", requests)
}

pub fn on_subscription(id: &Json) -> Members {
    Members::default().with("_meta", Members::default().with(meta::SUBSCRIPTION, id))
}

pub fn acknowledgement(id: &Json, wanted: &[Feature], uris: &[String]) -> Members {
    let mut flags =
        wanted.iter().fold(Members::default(), |all, f| all.with(&f.listen_flag(), true));
    if !uris.is_empty() {
        flags.set("resourceSubscriptions", uris);
    }
    let params = on_subscription(id).with("notifications", flags);
    protocol::notification("notifications/subscriptions/acknowledged", params)
}

/// Has an unreadable message recorded as a deny, and gives its answer, if it gets one.
pub async fn refusal(relay: &Relay, caller: Caller, unreadable: Unreadable) -> Option<Reply> {
    let Unreadable { label, cause, answer } = unreadable;
    let is_call = label.method.as_deref() == Some("tools/call");
    let tool = if is_call { label.name } else { label.method };
    let denial = relay.refuse(caller, tool, cause).await;
    match answer {
        // The era may be unknown, and a legacy client ignores the mark of a modern result.
        Answer::Refusal(_) if is_call && label.id.is_some() => {
            Some(Ok(complete(protocol::tool_error(&denial))))
        }
        Answer::Refusal(code) => Some(Err(protocol::error(code, &denial))),
        Answer::Error(error) => Some(Err(error)),
        Answer::Silence => None,
    }
}

pub fn reply(reply: Reply, subject: Subject, version: &str) -> Reply {
    match (reply, version == MODERN) {
        (Ok(result), true) => Ok(complete(match subject {
            Subject::List(_) | Subject::Resource => uncached(result),
            Subject::Tool | Subject::Prompt | Subject::Completion => result,
        })),
        (Ok(result), false) => Ok(match subject {
            Subject::List(List::TOOLS) => legacy_tools(result),
            Subject::Tool => legacy_result(result, version),
            _ => result,
        }),
        (Err(error), modern) => Err(match error.get("code") {
            Some(code::LEGACY_NO_RESOURCE) if modern => error.with("code", code::INVALID_PARAMS),
            Some(code::LEGACY_URL_NEEDED) if modern => error.with("code", code::INTERNAL),
            // These are about the gateway's request, and a client would take them for its own.
            Some(code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION) => {
                error.with("code", code::INTERNAL)
            }
            _ => error,
        }),
    }
}

fn capabilities(features: &[Feature]) -> Members {
    let mut all = Members::default();
    for feature in features {
        let mut flags = Members::default().with("listChanged", true);
        if *feature == Feature::Resources {
            flags.set("subscribe", true);
        }
        all.set(feature.name(), flags);
    }
    if features != [Feature::Tools] {
        all.set("completions", Members::default());
    }
    all.with("logging", Members::default())
}

/// What a caller may see depends on who they are and on a policy that can change at any moment.
fn uncached(result: Members) -> Members {
    result.with("ttlMs", 0).with("cacheScope", "private")
}

/// A legacy client rejects an output schema, or structured content, that is not an object's.
fn legacy_tools(result: Members) -> Members {
    let mut tools: Vec<Members> = result.get("tools").unwrap_or_default();
    for tool in &mut tools {
        if !tool.get::<Members>("outputSchema").is_some_and(|schema| schema.has("type", "object")) {
            tool.remove("outputSchema");
        }
    }
    result.with("tools", tools)
}

fn legacy_result(mut result: Members, version: &str) -> Members {
    let is_bare = result.text("structuredContent").is_some_and(|text| !text.starts_with('{'));
    if let Some(bare) = is_bare.then(|| result.remove("structuredContent")).flatten()
        && result.text("content").is_none_or(|content| content == "[]")
    {
        result.set("content", [protocol::text_block(bare.get())]);
    }
    if version < "2025-06-18"
        && let Some(blocks) = result.get::<Vec<Members>>("content")
    {
        let blocks: Vec<_> = blocks.into_iter().map(|block| early_block(block, version)).collect();
        result.set("content", blocks);
    }
    result
}

/// Turns a kind of block that came after `version` into text.
fn early_block(block: Members, version: &str) -> Members {
    if block.has("type", "resource_link") {
        protocol::text_block(&block.to_string())
    } else if block.has("type", "audio") && version < "2025-03-26" {
        protocol::text_block("(Audio, which this client's MCP revision cannot carry.)")
    } else {
        block
    }
}
