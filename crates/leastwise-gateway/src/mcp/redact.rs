//! Takes known secrets out of what goes to a client.

use std::borrow::Cow;

use leastwise::secrets::Secrets;

use super::protocol::Reply;
use super::raw::Members;

pub fn reply(secrets: &Secrets, reply: Reply) -> Reply {
    reply.map(|result| members(secrets, result)).map_err(|error| members(secrets, error))
}

/// Whatever a server wrote passes through here on its way to a client.
pub fn members(secrets: &Secrets, members: Members) -> Members {
    if secrets.is_empty() {
        return members;
    }
    match secrets.redact_json(&members.to_string()) {
        Cow::Borrowed(_) => members,
        Cow::Owned(redacted) => Members::parse(&redacted).unwrap_or_default(),
    }
}

/// The progress or the log of one request, whose messages a client may join up.
pub struct Narration<'a> {
    secrets: &'a Secrets,
    sent: String,
}

impl<'a> Narration<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, sent: String::new() }
    }

    /// `key` is the member that holds the text.
    pub fn next(&mut self, mut params: Members, key: &str) -> Members {
        if let Some(message) = params.get::<String>(key)
            && let Cow::Owned(redacted) = self.secrets.redact_next(&mut self.sent, &message)
        {
            params.set(key, redacted);
        }
        members(self.secrets, params)
    }
}
