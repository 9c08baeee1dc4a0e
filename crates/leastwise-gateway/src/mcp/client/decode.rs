//! A client's bytes to what it asks for. Whatever could be read in two ways is refused.

use leastwise::identity::Serial;
use leastwise_core::json::{Json, Object, ParseError};
use leastwise_core::text::quote;
use leastwise_core::{Item, MAX_CALL_BYTES};

use crate::mcp::audience::{Abilities, Level};
use crate::mcp::lines::Line;
use crate::mcp::protocol::{self, Feature, LEGACY, List, MODERN, code, meta};
use crate::mcp::raw::Members;
use crate::mcp::request::{Action, Invocation};
use crate::mcp::salvage::{Label, Salvage};

/// Parsed, a list of small values takes some thirty times the memory of its text.
const MAX_VALUES: usize = 500_000;
/// Members that a server acts on, in lower case with only letters and digits.
const MEANINGFUL: [&str; 10] = [
    "name",
    "arguments",
    "uri",
    "meta",
    "method",
    "params",
    "task",
    "inputresponses",
    "requeststate",
    "proto",
];
/// Members that are for the gateway, or ask for what it does not carry.
const NOT_CARRIED: [&str; 3] = ["task", "inputResponses", "requestState"];
/// Keys of `_meta` that describe the hop from the client, not the call.
const HOP_META: [&str; 5] =
    [meta::VERSION, meta::CAPABILITIES, meta::CLIENT, meta::LOG_LEVEL, meta::PROGRESS];

pub enum Message {
    Request {
        id: Json,
        method: String,
        modern: bool,
        ask: Ask,
    },
    Cancel {
        id: Json,
        reason: String,
    },
    /// The answer to a question. It has no result if it is an error.
    Response {
        id: Json,
        result: Option<Json>,
    },
    /// To be recorded as a deny.
    Unreadable(Unreadable),
    /// A blank line, or a notification that means nothing to the gateway.
    Nothing,
}

pub enum Ask {
    Initialize {
        version: Option<String>,
        abilities: Abilities,
    },
    Discover,
    Ping,
    SetLevel(Level),
    Subscribe(String),
    Unsubscribe(String),
    /// To these lists, and these resources.
    Listen(Vec<Feature>, Vec<String>),
    Relayed {
        action: Action,
        hop: Hop,
    },
    /// To be answered with this error.
    Invalid(Members),
}

/// What a request says to the gateway itself. None of it is passed on as it came.
#[derive(Default)]
pub struct Hop {
    pub progress_token: Option<Json>,
    pub abilities: Abilities,
    pub state: Option<String>,
    pub answers: Object,
    /// Of the request's token, which the transport fills in.
    pub serial: Option<Serial>,
}

impl Ask {
    /// The tool, prompt or resource that it would run.
    pub fn target(&self) -> Option<&str> {
        let Self::Relayed { action, .. } = self else { return None };
        action.invocation().map(|call| call.target.as_str())
    }
}

pub struct Unreadable {
    pub label: Label,
    pub cause: String,
    pub answer: Answer,
}

/// How an unreadable message is answered.
pub enum Answer {
    /// With a tool's error if it is a call with an id, else with this error code.
    Refusal(i64),
    /// With this error of the protocol's, which a client acts on.
    Error(Members),
    /// Not at all: it was sent as a notification.
    Silence,
}

pub fn message(line: Line) -> Message {
    let unreadable = |label, code, cause| {
        Message::Unreadable(Unreadable { label, cause, answer: Answer::Refusal(code) })
    };
    let bytes = match line {
        Line::Whole(bytes) if bytes.trim_ascii().is_empty() => return Message::Nothing,
        Line::Whole(bytes) => bytes,
        Line::Oversized(label) => {
            let cause =
                format!("the message is too large: the limit is {} MiB", MAX_CALL_BYTES >> 20);
            return unreadable(label, code::INVALID_REQUEST, cause);
        }
    };
    if bytes.len() > MAX_VALUES {
        let mut scan = Salvage::default();
        scan.feed(&bytes);
        if scan.values() > MAX_VALUES {
            let cause = format!("the message is too large: the limit is {MAX_VALUES} values");
            return unreadable(scan.finish(), code::INVALID_REQUEST, cause);
        }
    }
    let (code, cause) = match Json::parse(&bytes) {
        Ok(Json::Object(object)) => match envelope(object, &bytes) {
            Ok(message) => return message,
            Err(cause) => (code::INVALID_REQUEST, cause),
        },
        Ok(Json::Array(_)) => {
            (code::INVALID_REQUEST, "a batch is not accepted; send one message at a time".into())
        }
        Ok(other) => {
            (code::INVALID_REQUEST, format!("a message is an object, not {}", other.kind()))
        }
        Err(error @ ParseError::Syntax(_)) => (code::PARSE, error.to_string()),
        Err(error) => (code::INVALID_REQUEST, error.to_string()),
    };
    unreadable(Label::of(&bytes), code, cause)
}

fn envelope(mut message: Object, bytes: &[u8]) -> Result<Message, String> {
    let method = match message.remove("method") {
        Some(Json::String(method)) => method,
        None if message.get("result").or(message.get("error")).is_some() => {
            let id = message.remove("id").unwrap_or_default();
            return Ok(Message::Response { id, result: message.remove("result") });
        }
        _ => return Err("'method' must be a string".into()),
    };
    if message.get("jsonrpc").and_then(Json::as_str) != Some("2.0") {
        return Err("'jsonrpc' must be \"2.0\"".into());
    }
    let mut params = take_object(&mut message, "params")?;
    let runs = ["tools/call", "prompts/get", "resources/read"].contains(&method.as_str());
    let recorded = |cause: &str, answer| {
        Message::Unreadable(Unreadable { label: Label::of(bytes), cause: cause.into(), answer })
    };
    let id = match message.remove("id") {
        Some(id @ (Json::String(_) | Json::Number(_))) => id,
        Some(other) => {
            return Err(format!("'id' must be a string or a number, not {}", other.kind()));
        }
        None if runs => return Ok(recorded("a call needs an id", Answer::Silence)),
        None => return Ok(notification(&method, &params)),
    };
    let meta = take_object(&mut params, "_meta")?;
    let modern = match era(&method, &params, &meta) {
        Ok(modern) => modern,
        Err(error) if runs => {
            let cause = error.get::<String>("message").unwrap_or_default();
            return Ok(recorded(&cause, Answer::Error(error)));
        }
        Err(error) => {
            return Ok(Message::Request { id, method, modern: true, ask: Ask::Invalid(error) });
        }
    };
    let hop = hop(&mut params, &meta, modern)?;
    let action = match method.as_str() {
        "tools/call" => Action::CallTool(invocation("name", params, meta)?),
        "prompts/get" => Action::GetPrompt(invocation("name", params, meta)?),
        "resources/read" => Action::ReadResource(invocation("uri", params, meta)?),
        _ => {
            return Ok(Message::Request {
                id,
                ask: query(&method, &params, modern),
                method,
                modern,
            });
        }
    };
    Ok(Message::Request { id, method, modern, ask: Ask::Relayed { action, hop } })
}

fn hop(params: &mut Object, meta: &Object, modern: bool) -> Result<Hop, String> {
    let progress_token = meta.get(meta::PROGRESS).filter(|token| token.as_word().is_some());
    let mut hop = Hop { progress_token: progress_token.cloned(), ..Hop::default() };
    if modern {
        hop.abilities = Abilities::of(meta.get(meta::CAPABILITIES));
        hop.abilities.log_level = level(meta.get(meta::LOG_LEVEL));
        hop.answers = take_object(params, "inputResponses")?;
        hop.state = match params.remove("requestState") {
            None | Some(Json::Null) => None,
            Some(Json::String(state)) => Some(state),
            Some(_) => return Err("'requestState' must be a string".into()),
        };
    }
    Ok(hop)
}

fn level(name: Option<&Json>) -> Option<Level> {
    Level::parse(name?.as_str()?)
}

/// Whether the request is modern.
fn era(method: &str, params: &Object, meta: &Object) -> Result<bool, Members> {
    let needs_envelope = ["server/discover", "subscriptions/listen"].contains(&method)
        || meta.get(meta::CAPABILITIES).is_some();
    match meta.get(meta::VERSION).and_then(Json::as_str) {
        _ if method == "initialize" && params.get("protocolVersion").is_some() => Ok(false),
        Some(MODERN) => match meta.get(meta::CAPABILITIES) {
            Some(Json::Object(_)) => match meta.get(meta::LOG_LEVEL) {
                Some(name) if *name != Json::Null && level(Some(name)).is_none() => {
                    Err(protocol::error(code::INVALID_PARAMS, "unknown log level"))
                }
                _ => Ok(true),
            },
            _ => Err(lacks(meta::CAPABILITIES)),
        },
        Some(version) if LEGACY.contains(&version) && !needs_envelope => Ok(false),
        Some(version) => Err(unsupported(version)),
        None if needs_envelope => Err(lacks(meta::VERSION)),
        None => Ok(false),
    }
}

pub fn lacks(key: &str) -> Members {
    protocol::error(code::INVALID_PARAMS, &format!("'_meta' needs '{key}'"))
}

pub fn unsupported(version: &str) -> Members {
    let data = Members::default().with("supported", [MODERN]).with("requested", version);
    let message = format!("unsupported protocol version {}", quote(version));
    protocol::error(code::UNSUPPORTED_VERSION, &message).with("data", data)
}

/// The requests that run nothing.
fn query(method: &str, params: &Object, modern: bool) -> Ask {
    if let Some(list) = List::ALL.into_iter().find(|list| list.method == method) {
        let cursor = match params.get("cursor") {
            None | Some(Json::Null) => None,
            Some(Json::String(cursor)) => Some(cursor.clone()),
            Some(_) => {
                return Ask::Invalid(protocol::error(code::INVALID_PARAMS, "unknown cursor"));
            }
        };
        return Ask::Relayed { action: Action::List { list, cursor }, hop: Hop::default() };
    }
    let needs = |what| {
        Ask::Invalid(protocol::error(code::INVALID_PARAMS, &format!("{method} needs {what}")))
    };
    let uri = params.get("uri").and_then(Json::as_str).map(str::to_owned);
    match method {
        "initialize" if !modern => {
            let version = params.get("protocolVersion").and_then(Json::as_str);
            let abilities = Abilities::of(params.get("capabilities"));
            Ask::Initialize { version: version.map(str::to_owned), abilities }
        }
        "server/discover" => Ask::Discover,
        "ping" if !modern => Ask::Ping,
        "logging/setLevel" if !modern => {
            level(params.get("level")).map_or_else(|| needs("a known 'level'"), Ask::SetLevel)
        }
        "resources/subscribe" if !modern => uri.map_or_else(|| needs("a 'uri'"), Ask::Subscribe),
        "resources/unsubscribe" if !modern => {
            uri.map_or_else(|| needs("a 'uri'"), Ask::Unsubscribe)
        }
        "completion/complete" => match completion(params) {
            Some(action) => Ask::Relayed { action, hop: Hop::default() },
            None => needs("a 'ref' and an 'argument'"),
        },
        "subscriptions/listen" => {
            let uris = params.get("notifications").and_then(|n| n.get("resourceSubscriptions"));
            let uris = uris.and_then(Json::as_array).unwrap_or_default().iter();
            let uris = uris.filter_map(Json::as_str).map(str::to_owned).collect();
            let flag = |feature: &Feature| params.get("notifications")?.get(&feature.listen_flag());
            let wanted = |feature: &Feature| flag(feature) == Some(&Json::Bool(true));
            Ask::Listen(Feature::ALL.into_iter().filter(wanted).collect(), uris)
        }
        _ => {
            let message = format!("the gateway does not carry {}", quote(method));
            Ask::Invalid(protocol::error(code::NO_METHOD, &message))
        }
    }
}

fn completion(params: &Object) -> Option<Action> {
    let reference = params.get("ref")?;
    let (item, key) = match reference.get("type")?.as_str()? {
        "ref/prompt" => (Item::Prompt, "name"),
        "ref/resource" => (Item::Resource, "uri"),
        _ => return None,
    };
    let mut args = Object::from([("argument", params.get("argument")?.clone())]);
    params.get("context").inspect(|context| args.insert("context", (*context).clone()));
    let target = reference.get(key)?.as_str()?.into();
    Some(Action::Complete(item, Invocation { target, args, rest: Object::default() }))
}

fn notification(method: &str, params: &Object) -> Message {
    match params.get("requestId") {
        Some(id) if method == "notifications/cancelled" => {
            let reason = params.get("reason").and_then(Json::as_str).unwrap_or("cancelled");
            Message::Cancel { id: id.clone(), reason: reason.chars().take(1024).collect() }
        }
        _ => Message::Nothing,
    }
}

fn invocation(key: &str, mut rest: Object, mut meta: Object) -> Result<Invocation, String> {
    let Some(Json::String(target)) = rest.remove(key) else {
        return Err(format!("'{key}' must be a string"));
    };
    let args = take_object(&mut rest, "arguments")?;
    for key in NOT_CARRIED {
        rest.remove(key);
    }
    if let Some((key, _)) = rest.iter().find(|(key, _)| is_lookalike(key)) {
        return Err(format!("a server could read the member {} as part of the call", quote(key)));
    }
    for key in HOP_META {
        meta.remove(key);
    }
    if !meta.is_empty() {
        rest.insert("_meta", meta);
    }
    Ok(Invocation { target, args, rest })
}

/// Some JSON libraries match keys ignoring case (by Unicode's rules), `_` and `-`, or stop at a NUL.
fn is_lookalike(key: &str) -> bool {
    let folded: String = key.chars().filter(char::is_ascii_alphanumeric).collect();
    !key.bytes().all(|byte| byte.is_ascii_graphic())
        || MEANINGFUL.contains(&folded.to_ascii_lowercase().as_str())
}

fn take_object(parent: &mut Object, key: &str) -> Result<Object, String> {
    match parent.remove(key) {
        None | Some(Json::Null) => Ok(Object::default()),
        Some(Json::Object(object)) => Ok(object),
        Some(other) => Err(format!("'{key}' must be an object, not {}", other.kind())),
    }
}
