//! Tells data flow what the user said in a host's session, and what the agent read.

use leastwise::{Caller, Json};
use leastwise_core::flow::{Conversation, Notes, mcp_documents};

use super::event::{Event, Moment};
use super::trust::Trust;
use super::{Args, Hook, Host};
use crate::options::Files;

/// With these the model writes a prompt that the host submits later, as if the user had.
const SCHEDULERS: [&str; 2] = ["CronCreate", "ScheduleWakeup"];

pub(super) fn caller(args: &Args, host: Host, event: &Event) -> Caller {
    let conversation = match event.session() {
        "" => Conversation::User,
        session => Conversation::Named(format!("{host} {session}")),
    };
    Caller { conversation, ..args.identity.caller() }
}

/// A prompt that is lost only costs questions, so nothing here stops the user from speaking.
pub(super) fn hear_prompt(args: &Args, files: &Files, host: Host, event: &Event) -> Option<String> {
    let hear = |prompt: String| -> anyhow::Result<()> {
        let start = event.start(host, &Default::default())?;
        let gate = Trust::of_hook(files, host, &start)?.open()?;
        Ok(gate.tell(&caller(args, host, event), &Notes::of_prompt(&prompt))?)
    };
    if let Some(Err(error)) = event.users_prompt().map(hear) {
        super::guard::complain(&leastwise_core::text::visible(&super::describe(&error)));
    }
    (host == Host::Cursor).then(|| r#"{"continue":true}"#.into())
}

impl Hook<'_> {
    pub(super) fn note_scheduling(&self) -> anyhow::Result<()> {
        if SCHEDULERS.contains(&self.call.tool.as_str()) {
            self.gate.tell(&self.call.caller, &Notes::of_scheduling())?;
        }
        Ok(())
    }

    pub(super) fn note_result(&self, moment: Moment) -> anyhow::Result<()> {
        let documents = || {
            let result = self.event.tool_response.and_then(|raw| Json::parse(raw.get()).ok());
            // Gemini CLI wraps what the model sees, and Cursor sends JSON as text.
            let inner = |result: &Json| match self.host {
                Host::Gemini => result.get("llmContent").cloned(),
                Host::Cursor => Json::parse(result.as_str()?).ok(),
                Host::ClaudeCode | Host::Codex => None,
            };
            let result = result.map(|result| inner(&result).unwrap_or(result));
            result.map(|result| mcp_documents(&result)).unwrap_or_default()
        };
        Ok(self.gate.overhear(&self.call, &self.event.outcome(moment, self.host), documents)?)
    }
}
