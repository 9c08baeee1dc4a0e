//! What a host says on standard input. Fields that are not named here are passed over.

use std::path::PathBuf;

use anyhow::{Context, bail};
use leastwise::{Json, Object, Outcome};
use leastwise_core::MAX_CALL_BYTES;
use leastwise_core::text::quote;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Host;

/// A failed command's whole output would otherwise go into the log.
const ERROR_CHARS: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event<'a> {
    hook_event_name: Option<String>,
    session_id: Value,
    conversation_id: Value,
    turn_id: Value,
    tool_use_id: Value,
    permission_mode: Value,
    cursor_version: Value,
    cwd: Option<PathBuf>,
    workspace_roots: Option<Vec<PathBuf>>,
    tool_name: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    /// Cursor's shell command, or the one that starts its MCP server.
    command: Value,
    file_path: Value,
    mcp_server_name: Value,
    mcp_server: Value,
    mcp_context: Value,
    /// Left as it was written, since it may be cut in the middle of a character.
    #[serde(borrow)]
    pub tool_response: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    is_interrupt: Value,
    /// Read late, so that no text of the user's can make the event unreadable.
    #[serde(borrow)]
    prompt: Option<&'a RawValue>,
    agent_id: Value,
    duration_ms: Value,
    // Cursor's names for those. As aliases, an event with both names could not be read.
    #[serde(borrow)]
    tool_output: Option<&'a RawValue>,
    #[serde(borrow)]
    error_message: Option<&'a RawValue>,
    duration: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Before {
        can_ask: bool,
        can_rewrite: bool,
    },
    After,
    AfterFailure,
    /// The user has said something.
    Prompt,
    /// It is about neither.
    Other,
}

/// What the host says of the MCP server behind a tool.
#[derive(Default)]
pub struct Server<'a> {
    pub name: Option<&'a str>,
    /// Which kind of settings it came from.
    pub source: Option<&'a str>,
    pub command: Option<&'a str>,
}

impl<'a> Event<'a> {
    pub fn parse(bytes: &'a [u8]) -> anyhow::Result<Self> {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if bytes.len() > MAX_CALL_BYTES {
            bail!("it is larger than {} MiB", MAX_CALL_BYTES >> 20);
        } else if !text.starts_with(b"{") {
            bail!("it is not a JSON object");
        }
        let event: Self = serde_json::from_slice(text)?;
        let tool_response = event.tool_response.or(event.tool_output);
        Ok(Self { tool_response, error: event.error.or(event.error_message), ..event })
    }

    /// Cursor also runs the hooks in Claude Code's settings.
    pub fn is_from_cursor(&self) -> bool {
        !self.cursor_version.is_null()
    }

    pub fn moment(&self, host: Host) -> anyhow::Result<Moment> {
        let before = |can_ask, can_rewrite| Moment::Before { can_ask, can_rewrite };
        Ok(match (host, self.hook_event_name.as_deref()) {
            (Host::ClaudeCode, Some("PreToolUse") | None) => before(true, true),
            (Host::Gemini, Some("BeforeTool") | None) => before(true, true),
            (Host::Codex, Some("PreToolUse") | None) => before(false, true),
            (Host::Cursor, Some("preToolUse") | None) => before(false, true),
            (Host::Cursor, Some("beforeShellExecution" | "beforeMCPExecution")) => {
                before(true, false)
            }
            (Host::Cursor, Some("beforeReadFile" | "beforeTabFileRead")) => before(false, false),
            (Host::ClaudeCode | Host::Codex, Some("PostToolUse")) => Moment::After,
            (Host::Gemini, Some("AfterTool")) | (Host::Cursor, Some("postToolUse")) => {
                Moment::After
            }
            (Host::ClaudeCode, Some("PostToolUseFailure")) => Moment::AfterFailure,
            (Host::Cursor, Some("postToolUseFailure")) => Moment::AfterFailure,
            (Host::ClaudeCode | Host::Codex, Some("UserPromptSubmit"))
            | (Host::Gemini, Some("BeforeAgent"))
            | (Host::Cursor, Some("beforeSubmitPrompt")) => Moment::Prompt,
            (Host::Cursor, Some(name)) if name.starts_with("after") => Moment::Other,
            (Host::ClaudeCode | Host::Codex, Some("PermissionRequest" | "PermissionDenied")) => {
                Moment::Other
            }
            (_, Some(name)) if self.tool_name.is_some() || !self.command.is_null() => {
                bail!(
                    "{} is not an event of {}; is the hook wired for the right host?",
                    quote(name),
                    host.title()
                )
            }
            (_, Some(_)) => Moment::Other,
        })
    }

    fn is(&self, name: &str) -> bool {
        self.hook_event_name.as_deref() == Some(name)
    }

    pub fn session(&self) -> &str {
        self.conversation_id.as_str().or(self.session_id.as_str()).unwrap_or_default()
    }

    /// Not a subagent's brief, nor a notice that the host wraps in a tag and sends as a prompt.
    pub fn users_prompt(&self) -> Option<String> {
        let is_users =
            |text: &String| self.agent_id.is_null() && !text.trim_start().starts_with('<');
        serde_json::from_str(self.prompt?.get()).ok().filter(is_users)
    }

    pub fn call_id(&self) -> Option<&str> {
        self.tool_use_id.as_str()
    }

    pub fn is_planning(&self) -> bool {
        self.permission_mode == "plan"
    }

    /// The tool as the host names it, and its arguments.
    pub fn call(&self) -> anyhow::Result<(String, Object)> {
        let only = |key, value: &Value| [(key, value.as_str().unwrap_or_default().into())].into();
        if self.is("beforeShellExecution") {
            return Ok(("Shell".into(), only("command", &self.command)));
        } else if self.is("beforeReadFile") || self.is("beforeTabFileRead") {
            return Ok(("Read".into(), only("file_path", &self.file_path)));
        }
        let tool = self.tool_name.as_deref().filter(|name| !name.is_empty());
        let tool = tool.context("it names no tool")?;
        let mut input = Json::parse(self.tool_input.map_or("{}", RawValue::get))?;
        if let Some(inner) = input.as_str().filter(|text| text.trim_start().starts_with('{')) {
            input = Json::parse(inner)?;
        }
        let mut args = match input {
            Json::Object(args) => args,
            Json::String(_) => [("input", input)].into(),
            other => bail!("its tool_input is {}, not an object", other.kind()),
        };
        if !self.mcp_context.is_null() {
            // Gemini CLI adds this to every server's tools, for its own scheduling.
            args.remove("wait_for_previous");
        }
        // A server must not borrow the meaning of one of Cursor's own tools.
        let needs_mark = self.is("beforeMCPExecution") && !tool.starts_with("MCP:");
        Ok((if needs_mark { format!("MCP:{tool}") } else { tool.into() }, args))
    }

    /// An MCP tool's name as `mcp__SERVER__TOOL`, where the host spells it otherwise.
    pub fn common_name(&self, tool: &str) -> Option<String> {
        let own = self.mcp_context.get("tool_name").and_then(Value::as_str);
        Some(format!("mcp__{}__{}", self.server().name?, own.or(tool.strip_prefix("MCP:"))?))
    }

    pub fn server(&self) -> Server<'_> {
        let [context, server] = [&self.mcp_context, &self.mcp_server];
        let name = context.get("server_name").or(server.get("name"));
        Server {
            name: name.unwrap_or(&self.mcp_server_name).as_str(),
            source: server.get("source").and_then(Value::as_str),
            command: context.get("command").and_then(Value::as_str),
        }
    }

    /// Where the call is made, if the host says.
    pub fn cwd(&self) -> Option<&PathBuf> {
        self.cwd.as_ref().filter(|cwd| !cwd.as_os_str().is_empty())
    }

    /// The folder that the agent was started in, which neither `cd` nor an argument can change.
    /// The event's `cwd` stands in where the host names it in no other way.
    pub fn start(&self, host: Host, args: &Object) -> anyhow::Result<PathBuf> {
        let set = |name| std::env::var_os(name).map(PathBuf::from).filter(|at| at.is_absolute());
        let start = match host {
            Host::ClaudeCode => set("CLAUDE_PROJECT_DIR").or(self.cwd().cloned()),
            Host::Gemini => self.cwd().cloned(),
            // Its `cwd` is the model's to choose, but it starts a hook in the session's folder.
            // Only an event from a session has a turn.
            Host::Codex => self.cwd().filter(|_| self.turn_id.is_null()).cloned(),
            Host::Cursor => {
                let paths =
                    ["file_path", "path"].map(|key| args.get(key)?.as_str().map(PathBuf::from));
                let place = paths.into_iter().flatten().next().or(self.cwd().cloned());
                let roots = self.workspace_roots.as_deref().unwrap_or_default();
                let holds = |root: &&PathBuf| place.as_ref().is_some_and(|at| at.starts_with(root));
                let root = roots.iter().find(holds).or(roots.first()).cloned();
                // An empty list says that no folder is open.
                let cwd = self.cwd().filter(|_| self.workspace_roots.is_none()).cloned();
                // The hook itself is started in Cursor's settings, which are no project.
                Some(root.or_else(|| set("CURSOR_PROJECT_DIR")).or(cwd).unwrap_or("/".into()))
            }
        };
        start.map_or_else(std::env::current_dir, Ok).context("cannot find the working folder")
    }

    pub fn outcome(&self, moment: Moment, host: Host) -> Outcome {
        let read = |raw: Option<&RawValue>| serde_json::from_str::<Value>(raw?.get()).ok();
        let error = match host {
            Host::Gemini => {
                read(self.tool_response).and_then(|r| r.pointer("/error/message").cloned())
            }
            _ if moment == Moment::AfterFailure => Some(read(self.error).unwrap_or_default()),
            _ => None,
        };
        match error {
            _ if self.is_interrupt == true => Outcome::Cancelled,
            Some(error) => {
                let line = error.as_str().and_then(|text| text.lines().next());
                Outcome::Failed(
                    line.filter(|l| l.len() <= ERROR_CHARS).unwrap_or("an error").into(),
                )
            }
            None => Outcome::Succeeded,
        }
    }

    pub fn milliseconds(&self) -> Option<u128> {
        self.duration_ms.as_f64().or(self.duration.as_f64()).map(|ms| ms as u128)
    }
}
