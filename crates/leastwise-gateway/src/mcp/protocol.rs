//! The vocabulary of MCP and JSON-RPC that both edges share.

use leastwise_core::json::{Json, Object};
use serde::Serialize;

use super::raw::Members;

/// The revision with no handshake: each request says what it speaks.
pub const MODERN: &str = "2026-07-28";
pub const NEWEST_LEGACY: &str = "2025-11-25";
/// The last revision whose requests over HTTP do not name it.
pub const UNNAMED: &str = "2025-03-26";
/// The revisions that open with `initialize`. Revisions are dates, so they compare as text.
pub const LEGACY: [&str; 4] = [NEWEST_LEGACY, "2025-06-18", UNNAMED, "2024-11-05"];

pub const ELICIT: &str = "elicitation/create";
pub const UPDATED: &str = "notifications/resources/updated";

pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub const PROGRESS: &str = "progressToken";
}

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const NO_METHOD: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    pub const LEGACY_NO_RESOURCE: i64 = -32002;
    pub const LEGACY_URL_NEEDED: i64 = -32042;
}

/// A response's `result`, or its `error`.
pub type Reply = Result<Members, Members>;

/// Something that a server offers, and whose list can change.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Feature {
    Tools,
    Prompts,
    Resources,
}

impl Feature {
    pub const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
        }
    }

    pub fn changed_method(self) -> String {
        format!("notifications/{}/list_changed", self.name())
    }

    /// The flag that asks for those notifications in `subscriptions/listen`.
    pub fn listen_flag(self) -> String {
        format!("{}ListChanged", self.name())
    }
}

/// One of the list methods.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct List {
    pub method: &'static str,
    pub feature: Feature,
    /// The member of the result that holds the entries.
    pub entries: &'static str,
    /// The member of an entry that identifies it.
    pub key: &'static str,
}

impl List {
    pub const TOOLS: Self =
        Self { method: "tools/list", feature: Feature::Tools, entries: "tools", key: "name" };
    pub const PROMPTS: Self =
        Self { method: "prompts/list", feature: Feature::Prompts, entries: "prompts", key: "name" };
    pub const RESOURCES: Self = Self {
        method: "resources/list",
        feature: Feature::Resources,
        entries: "resources",
        key: "uri",
    };
    pub const TEMPLATES: Self = Self {
        method: "resources/templates/list",
        feature: Feature::Resources,
        entries: "resourceTemplates",
        key: "uriTemplate",
    };
    pub const ALL: [Self; 4] = [Self::TOOLS, Self::PROMPTS, Self::RESOURCES, Self::TEMPLATES];
}

/// How the gateway introduces itself, to clients and to servers.
pub fn implementation() -> Json {
    Object::from([("name", "leastwise".into()), ("version", env!("CARGO_PKG_VERSION").into())])
        .into()
}

pub fn notification(method: &str, params: impl Serialize) -> Members {
    Members::default().with("jsonrpc", "2.0").with("method", method).with("params", params)
}

pub fn response(id: impl Serialize, reply: Reply) -> Members {
    let envelope = Members::default().with("jsonrpc", "2.0").with("id", id);
    match reply {
        Ok(result) => envelope.with("result", result),
        Err(error) => envelope.with("error", error),
    }
}

pub fn error(code: i64, message: &str) -> Members {
    Members::default().with("code", code).with("message", message)
}

pub fn text_block(text: &str) -> Members {
    Members::default().with("type", "text").with("text", text)
}

pub fn tool_text(text: &str) -> Members {
    Members::default().with("content", [text_block(text)])
}

/// A failure as a tool's result, which clients show to the model. It has no `structuredContent`,
/// since some clients check that against the tool's output schema even on an error.
pub fn tool_error(text: &str) -> Members {
    tool_text(text).with("isError", true)
}
