//! A tool call, and whom it is made for.

use std::path::PathBuf;

use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::flow::Conversation;
use crate::json::{Json, Object};
use crate::text::quote;

/// The largest call that any front door reads.
pub const MAX_CALL_BYTES: usize = 16 << 20;

/// The person whom the agent acts for, and what they delegated.
///
/// It may gain fields: read those that you need, and do not build or destructure one.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Principal {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub valid_until: Option<Timestamp>,
}

/// What a front door knows about a call and the model cannot choose.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub principal: Principal,
    pub profile: Option<String>,
    /// The identity provider's token, kept only to be exchanged. It is never logged or passed on.
    pub token: Option<SecretString>,
    /// Whose prompt and earlier results data flow goes by.
    pub conversation: Conversation,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// As the client names it, prefix and all.
    pub tool: String,
    pub args: Object,
    pub caller: Caller,
    /// The base for relative paths; the policy's root by default.
    pub cwd: Option<PathBuf>,
    /// The server that offers the tool, where the front door knows.
    pub server: Option<String>,
}

/// A part of the principal that a policy can name.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Claim {
    User,
    Tenant,
    Agent,
}

impl Claim {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Tenant => "tenant",
            Self::Agent => "agent",
        }
    }

    /// An empty value counts as none, so it can never equal a record's empty field.
    pub fn of(self, principal: &Principal) -> Option<&str> {
        let value = match self {
            Self::User => &principal.user,
            Self::Tenant => &principal.tenant,
            Self::Agent => &principal.agent,
        };
        value.as_deref().filter(|value| !value.is_empty())
    }
}

impl Call {
    /// Reads a call line. `caller` stands in for a principal or profile that it leaves out.
    pub fn parse(line: &[u8], caller: &Caller) -> Result<Self, String> {
        if line.len() > MAX_CALL_BYTES {
            return Err(format!("the call is larger than {} MiB", MAX_CALL_BYTES >> 20));
        }
        let mut members = object("a call", Json::parse(line).map_err(|error| error.to_string())?)?;
        let mut call = Self { caller: caller.clone(), ..Self::default() };
        for (key, value) in members.iter_mut().filter(|(_, value)| **value != Json::Null) {
            let value = std::mem::take(value);
            match key {
                "tool" => call.tool = string(key, value)?,
                "args" => call.args = object("'args'", value)?,
                "profile" => call.caller.profile = Some(string(key, value)?),
                "cwd" => call.cwd = Some(string(key, value)?.into()),
                "principal" => call.caller.principal = principal(value)?,
                _ => return Err(format!("a call has no field {}", quote(key))),
            }
        }
        if call.tool.is_empty() {
            return Err("a call needs a 'tool'".into());
        }
        Ok(call)
    }
}

fn principal(value: Json) -> Result<Principal, String> {
    let mut principal = Principal::default();
    let mut members = object("'principal'", value)?;
    for (key, value) in members.iter_mut().filter(|(_, value)| **value != Json::Null) {
        match (key, std::mem::take(value)) {
            ("user", value) => principal.user = Some(string(key, value)?),
            ("tenant", value) => principal.tenant = Some(string(key, value)?),
            ("agent", value) => principal.agent = Some(string(key, value)?),
            ("scopes", Json::Array(scopes)) => {
                let scopes = scopes.into_iter().map(|scope| string(key, scope));
                principal.scopes = scopes.collect::<Result<_, _>>()?;
            }
            ("scopes", other) => {
                return Err(format!("'scopes' must be a list, not {}", other.kind()));
            }
            ("valid_until", value) => {
                let text = string(key, value)?;
                // The usual way to write "never" is a day past what a timestamp holds.
                let time =
                    if text.starts_with("9999-12-3") { Ok(Timestamp::MAX) } else { text.parse() };
                let fault = "'valid_until' must be an RFC 3339 time, such as 2030-01-01T00:00:00Z";
                principal.valid_until = Some(time.map_err(|_| fault)?);
            }
            _ => return Err(format!("a principal has no field {}", quote(key))),
        }
    }
    Ok(principal)
}

fn object(what: &str, value: Json) -> Result<Object, String> {
    match value {
        Json::Object(object) => Ok(object),
        other => Err(format!("{what} must be an object, not {}", other.kind())),
    }
}

fn string(key: &str, value: Json) -> Result<String, String> {
    match value {
        Json::String(text) => Ok(text),
        other => Err(format!("'{key}' must be a string, not {}", other.kind())),
    }
}
