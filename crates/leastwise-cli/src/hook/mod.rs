//! `leastwise hook HOST`: one short process for each event of a coding agent's tools.

mod before;
mod event;
mod flow;
mod gateway;
mod guard;
mod reply;
mod rewrite;
pub mod trust;
pub mod wiring;

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use leastwise::{Call, Gate, Json, Object, OpenError, places};
use leastwise_core::MAX_CALL_BYTES;
pub use leastwise_core::policy::Host;
use leastwise_core::policy::{Diagnostic, Severity};
use leastwise_core::text::visible;

use crate::options::{Files, Identity, OBSERVING, duration};
use event::{Event, Moment};
use reply::Reply;
use trust::Trust;

#[derive(clap::Args)]
#[command(after_help = "Reads one event in JSON, and answers it as the host expects. With no \
    --policy it takes the user's own, rooted at the project, whose leastwise.toml can only narrow it.")]
pub struct Args {
    /// The agent that calls
    #[arg(value_parser = hosts())]
    host: Host,
    /// Decide and record, but stop only identity, ownership and self-protection failures
    #[arg(long)]
    observe: bool,
    /// Have allowed shell commands run in the sandbox, except while observing
    #[arg(long)]
    exec: bool,
    /// Deny once this long has passed; keep it under the host's time-out
    #[arg(long, value_name = "DURATION", default_value = "55s", value_parser = duration)]
    deadline: Duration,
    #[command(flatten)]
    identity: Identity,
}

/// Guard a coding agent's own tools, from its hooks
#[derive(Parser)]
#[command(bin_name = "leastwise hook")]
struct Alone {
    #[command(flatten)]
    args: Args,
    #[command(flatten)]
    files: Files,
}

/// One event of one call.
struct Hook<'a> {
    args: &'a Args,
    began: Instant,
    host: Host,
    event: &'a Event<'a>,
    /// The folder that the agent was started in.
    start: PathBuf,
    trust: Trust,
    gate: Gate,
    call: Call,
    /// The tool's name as `mcp__SERVER__TOOL`, or else as the host has it.
    common_name: String,
}

pub fn hosts() -> impl TypedValueParser<Value = Host> {
    PossibleValuesParser::new(Host::ALL.map(Host::name)).try_map(|name| name.parse::<Host>())
}

/// Runs the hook if it is what was asked for, without building every other command's options.
pub fn run_alone() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1).peekable();
    words.peek().filter(|word| *word == "hook")?;
    let Alone { args, files } = Alone::parse_from(words);
    Some(run(&args, &files))
}

pub fn run(args: &Args, files: &Files) -> ExitCode {
    let answered = guard::arm(args.deadline).map_err(Into::into).and_then(|()| answer(args, files));
    let print = |text: String| Ok(io::stdout().write_all((text + "\n").as_bytes())?);
    match answered.and_then(|text| text.map_or(Ok(()), print)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            guard::complain(&visible(&describe(&error)));
            guard::DENY.into()
        }
    }
}

/// What to print.
fn answer(args: &Args, files: &Files) -> anyhow::Result<Option<String>> {
    let (began, mut bytes) = (Instant::now(), Vec::with_capacity(8 << 10));
    io::stdin().take(MAX_CALL_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_CALL_BYTES {
        // A host that cannot finish writing may take the hook for broken, and run the tool.
        io::copy(&mut io::stdin(), &mut io::sink())?;
    }
    let unreadable = |cause| refuse(args, files, &cause);
    let event = Event::parse(&bytes).map_err(unreadable)?;
    let host = if event.is_from_cursor() { Host::Cursor } else { args.host };
    let moment = event.moment(host).map_err(unreadable)?;
    if moment == Moment::Other || (host != args.host && cursor_has_its_own_hook()) {
        return Ok(matches!(moment, Moment::Before { .. })
            .then(|| Reply::Pass.render(host))
            .flatten());
    }
    if moment == Moment::Prompt {
        return Ok(flow::hear_prompt(args, files, host, &event));
    }
    let (tool, input) = event.call().map_err(unreadable)?;
    let start = event.start(host, &input)?;
    let mut trust = Trust::of_hook(files, host, &start)?;
    trust.layers.observing = args.observe;
    let mut gate = trust.open()?;
    gate.on_problem(guard::complain);
    crate::bundle::poll_behind(&gate, &trust.options.policy);
    gate.visit(event.session(), &call_key(&event, host, &tool, &input));

    let common = event.common_name(&tool);
    let goes_by_own_name = |common: &&String| {
        let policy = gate.policy();
        policy.declares(None, &tool) && !policy.declares(None, common)
    };
    let call = Call {
        tool: common.as_ref().filter(|common| !goes_by_own_name(common)).unwrap_or(&tool).clone(),
        args: input,
        caller: flow::caller(args, host, &event),
        cwd: Some(event.cwd().map_or_else(|| start.clone(), |cwd| start.join(cwd))),
        server: None,
    };
    let common_name = common.unwrap_or_else(|| tool.clone());
    let hook = Hook { args, began, host, event: &event, start, trust, gate, call, common_name };
    // The process is about to end, and freeing the policy piece by piece would only delay that.
    let hook = std::mem::ManuallyDrop::new(hook);
    match moment {
        Moment::Before { can_ask, can_rewrite } => {
            hook.note_scheduling()?;
            let reply = hook.before(can_ask, can_rewrite)?;
            if args.observe {
                guard::complain(OBSERVING);
            }
            Ok(reply.render(host))
        }
        _ => hook.after(moment, &tool),
    }
}

impl Hook<'_> {
    fn is_from_gateway(&self) -> bool {
        let (server, tool) = (self.event.server(), &self.common_name);
        gateway::is_own(self.host, tool, &server, &self.start, &self.trust).is_some()
    }

    fn after(&self, moment: Moment, hosts_name: &str) -> anyhow::Result<Option<String>> {
        let noted = self.note_result(moment);
        if self.is_from_gateway() {
            return noted.map(|()| None);
        }
        let Self { event, gate, .. } = self;
        let heard =
            gate.hear(&self.call.tool, &event.outcome(moment, self.host), event.milliseconds());
        let result = event.tool_response.filter(|_| moment == Moment::After);
        match result.map(|result| gate.secrets().redact_json(result.get())) {
            // An error would let the result through as it is.
            Some(Cow::Owned(redacted)) => Ok(reply::replacement(self.host, hosts_name, &redacted)),
            _ => noted.and(heard.map(|()| None).map_err(|refusal| anyhow!(refusal.reason))),
        }
    }
}

/// What the events before and after one call have in common.
fn call_key(event: &Event, host: Host, tool: &str, input: &Object) -> String {
    let has_own_event = host == Host::Cursor && (tool == "Shell" || tool.starts_with("MCP:"));
    match (event.call_id().filter(|_| !has_own_event), rewrite::command(host, tool, input)) {
        (Some(id), _) => id.into(),
        (None, Some(command)) => rewrite::original(command),
        (None, None) => format!("{tool} {}", Json::from(input.clone())),
    }
}

fn cursor_has_its_own_hook() -> bool {
    let read = |home: PathBuf| std::fs::read_to_string(wiring::user_file(Host::Cursor, &home)).ok();
    places::home().and_then(read).is_some_and(|text| text.contains(" hook cursor"))
}

/// Records an event that cannot be read, if there is a policy to record it under.
fn refuse(args: &Args, files: &Files, cause: &anyhow::Error) -> anyhow::Error {
    let cause = format!("the event cannot be read: {cause:#}");
    let start = std::env::current_dir().context("no working folder");
    if let Ok(gate) = start.and_then(|start| Trust::of_hook(files, args.host, &start)?.open()) {
        let _ = gate.refuse(&args.identity.caller(), None, &cause);
    }
    anyhow!(cause)
}

/// The agent reads this, so it quotes no line of a policy.
fn describe(error: &anyhow::Error) -> String {
    let Some(OpenError::Invalid(faults)) = error.downcast_ref() else {
        return format!("{error:#}");
    };
    let is_error = |fault: &&Diagnostic| fault.severity == Severity::Error;
    let first = faults.0.iter().find(is_error);
    let place =
        first.map(|at| format!("{}:{}: {}", at.file, at.line, at.message)).unwrap_or_default();
    format!(
        "the policy is broken ({place}), so nothing runs; tell the user to run `leastwise lint` on it"
    )
}
