//! Tools of plain HTTP APIs, which have no upstream: the policy says all there is to know.

use leastwise::{Permit, Runner};
use leastwise_core::json::Json;
use leastwise_core::policy::{Remote, Server, Transport};

use super::Relay;
use super::call::Ran;
use crate::mcp::protocol;

pub(super) type Api<'a> = (&'a Server, &'a Remote);

/// The API that runs this permit, if one does.
pub(super) fn of(permit: &Permit) -> Option<Api<'_>> {
    let Runner::Server { server: name, .. } = permit.runner() else { return None };
    let server = permit.policy().servers().iter().find(|server| server.name == *name)?;
    let Transport::Api(remote) = &server.launch.transport else { return None };
    Some((server, remote))
}

impl Relay {
    pub(super) async fn call_api(&self, permit: &Permit, (server, remote): Api<'_>) -> Ran {
        let answer = match self.apis.call(permit, server, remote, &self.credentials).await {
            Ok(answer) => answer,
            Err(cause) => return Ran::Failed(cause),
        };
        if answer.status.is_success() {
            let result = protocol::tool_text(&answer.text());
            return Ran::Answered(Ok(match Json::parse(&answer.body) {
                Ok(object @ Json::Object(_)) => result.with("structuredContent", object),
                _ => result,
            }));
        }
        // The body of an error cannot be filtered.
        let text = if permit.filters_result() { answer.headline() } else { answer.text() };
        match answer.is_outage() || permit.filters_result() {
            true => Ran::Failed(text),
            false => Ran::Answered(Ok(protocol::tool_error(&text))),
        }
    }
}
