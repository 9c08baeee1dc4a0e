//! `leastwise replay`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use leastwise::Verdict;
use leastwise::review::PolicyText;
use leastwise::review::replay::{self, Calls, Cause, Doubt, Report};
use leastwise_core::text::{counted, quote, visible};

use super::{Log, warn_of};
use crate::options::Files;

#[derive(clap::Args)]
#[command(after_help = "Name the changed policy with --policy, or edit the one in force. \
    Exits 2 if a line of the log is malformed, if it holds no decision, \
    or if the policy does not load where a call was made.")]
pub struct Args {
    #[command(flatten)]
    log: Log,
    /// How many calls to list for each rule
    #[arg(long, value_name = "N", default_value_t = 10)]
    show: usize,
    /// Exit 1 if any decision would flip
    #[arg(long)]
    check: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let policy = PolicyText::open(&files.whole_policy()?.options()?)?;
    let selection = args.log.selection();
    let report = replay::run(&policy, &selection, args.show).context("cannot read the log")?;
    warn_of(&report.reading);
    if report.decisions == 0 {
        let log = selection.log.map_or_else(|| files.state_dir(), Ok)?;
        anyhow::bail!("there is no decision to replay in {}", log.display());
    }
    let mut out = io::stdout().lock();
    match args.json {
        true => writeln!(out, "{}", serde_json::to_string(&report)?)?,
        false => show(&report, &mut out)?,
    }
    if report.doubts.iter().any(|group| group.cause == Doubt::Unloadable) {
        anyhow::bail!("the policy does not load where some of the calls were made");
    }
    if args.check && report.not_judged == report.decisions {
        anyhow::bail!("no decision could be judged again, so nothing was checked");
    }
    Ok(ExitCode::from(match report.reading.malformed_count {
        0 => u8::from(args.check && report.flipped > 0),
        _ => crate::BAD_USAGE,
    }))
}

fn show(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for flip in &report.flips {
        let (Cause { from, to, .. }, calls) = (&flip.cause, counted(flip.calls.count, "decision"));
        writeln!(out, "{from} -> {to}: {calls}, {}", visible(&cause(&flip.cause)))?;
        list(&flip.calls, out)?;
    }
    for group in &report.doubts {
        let calls = counted(group.calls.count, "decision");
        writeln!(out, "could not judge again: {calls}, since {}", group.why)?;
        list(&group.calls, out)?;
    }
    let Report { decisions, unchanged, flipped, not_judged, .. } = report;
    let decisions = counted(*decisions, "decision");
    writeln!(
        out,
        "{decisions}: {flipped} would flip, {unchanged} unchanged, {not_judged} not judged"
    )
}

fn cause(Cause { to, from, rule, pattern, was, code }: &Cause) -> String {
    let pattern = pattern.as_ref().map(|text| format!(" {}", quote(text))).unwrap_or_default();
    let now = match rule {
        Some(rule) => format!("by {rule}{pattern}"),
        None if *to == Verdict::Allow => "as nothing stops it now".into(),
        None if to < from => "by `otherwise`".into(),
        None => format!("by no rule ({code})"),
    };
    match was {
        Some(was) => format!("{now} (was {was})"),
        None if to < from => format!("{now} (was {code})"),
        None => now,
    }
}

fn list(group: &Calls, out: &mut impl Write) -> io::Result<()> {
    let mut last_reason = None;
    for example in &group.calls {
        let call = &example.excerpt;
        writeln!(out, "  {}:{}  {}", visible(&call.file), call.line, visible(&call.call))?;
        if let Some(reason) = example.reason.as_ref().filter(|reason| last_reason != Some(*reason))
        {
            writeln!(out, "    {}", visible(last_reason.insert(reason)))?;
        }
    }
    match group.count - group.calls.len() as u64 {
        0 => writeln!(out),
        more => writeln!(out, "  and {more} more\n"),
    }
}
