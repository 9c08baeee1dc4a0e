//! `leastwise check`

mod gates;

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use leastwise::{Call, Caller, Code, Decision, Json, Verdict};
use leastwise_core::MAX_CALL_BYTES;
use leastwise_core::flow::Conversation;
use leastwise_core::text::visible;

use crate::hook::{Host, hosts};
use crate::options::{Files, Identity};
use gates::Gates;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 for allow, 1 for deny and 3 for ask. With no TOOL, reads one call \
    in JSON from each line of input, answers each, and exits 0."
)]
pub struct Args {
    /// The tool's name
    tool: Option<String>,
    /// Its arguments, as a JSON object
    #[arg(value_name = "ARGS_JSON", default_value = "{}")]
    args: String,
    /// The base for relative paths [default: the root]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Judge a coding agent's tools as its hook would, were it started here
    #[arg(long, value_parser = hosts())]
    host: Option<Host>,
    /// Print each decision as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    identity: Identity,
    /// What the user asked for, for data flow; the task is taken to have read nothing yet
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let conversation = Conversation::own(args.prompt.as_deref());
    let caller = Caller { conversation, ..args.identity.caller() };
    let cwd = args.cwd.as_deref().map(std::path::absolute).transpose()?;
    let mut gates = Gates::open(files, args.host)?;
    let Some(tool) = args.tool else {
        check_lines(&mut gates, &caller, cwd)?;
        return Ok(ExitCode::SUCCESS);
    };
    let decision = match Json::parse(&args.args) {
        Ok(Json::Object(args)) => gates.check(Call { tool, args, caller, cwd, server: None })?,
        Ok(other) => malformed(&format!("the arguments must be an object, not {}", other.kind())),
        Err(error) => malformed(&error.to_string()),
    };
    let text = if args.json { serde_json::to_string(&decision)? } else { explain(&decision) };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::from(match decision.verdict {
        Verdict::Allow => 0,
        Verdict::Deny => 1,
        Verdict::Ask => 3,
    }))
}

/// Answers in JSON, since a program is reading.
fn check_lines(gates: &mut Gates, caller: &Caller, cwd: Option<PathBuf>) -> anyhow::Result<()> {
    let (mut input, mut out) = (io::stdin().lock(), io::stdout().lock());
    let mut line = Vec::new();
    while input.by_ref().take(MAX_CALL_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        if line.len() > MAX_CALL_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let decision = match Call::parse(text, caller) {
            Ok(call) => gates.check(Call { cwd: call.cwd.or_else(|| cwd.clone()), ..call })?,
            Err(cause) => malformed(&cause),
        };
        writeln!(out, "{}", serde_json::to_string(&decision)?)?;
        line.clear();
    }
    Ok(())
}

fn malformed(cause: &str) -> Decision {
    Decision::deny(Code::Malformed, format!("the call cannot be read: {cause}"))
}

/// The verdict and its reason, then a row for each effect.
fn explain(decision: &Decision) -> String {
    let mut text = format!("{}: {}", decision.verdict, visible(&decision.reason));
    let has_row = decision.effects.iter().any(|effect| effect.rule == decision.rule);
    if let Some(rule) =
        decision.rule.as_ref().filter(|rule| !has_row && !decision.reason.contains(&***rule))
    {
        text += &format!(" ({})", visible(rule));
    }
    if let Some(cause) = decision.detail.as_ref().filter(|_| decision.code == Code::Engine) {
        text += &format!("\n  {}", visible(cause));
    }
    let targets: Vec<_> = decision.effects.iter().map(|effect| visible(&effect.target)).collect();
    let width = targets.iter().map(|target| target.chars().count()).max().unwrap_or(0).min(60);
    for (effect, target) in decision.effects.iter().zip(&targets) {
        let rule = visible(effect.rule.as_deref().unwrap_or("no rule"));
        text +=
            &format!("\n  {:5}  {:6}  {target:width$}  {rule}", effect.verdict, effect.verb.name());
    }
    text
}
