//! `leastwise audit verify`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use leastwise::audit::{self, Fault, Report};
use leastwise_core::text::visible;

use super::show::word;
use super::unless_closed;

/// How many unknown calls a person is shown.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Accept a log that begins at this seq, because older files were archived
    #[arg(long, value_name = "SEQ", default_value_t = 1)]
    from: u64,
}

pub fn run(args: &Args, state: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let report = audit::verify(state, args.from)?;
    let mut out = io::stdout().lock();
    unless_closed(match json {
        true => writeln!(out, "{}", serde_json::to_string(&report)?),
        false => print(&report, &mut out),
    })?;
    Ok(if report.whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(report: &Report, out: &mut impl Write) -> io::Result<()> {
    if let Some(problem) = &report.problem {
        let file = problem.file.to_string_lossy();
        let (line, fault, detail) = (problem.line, problem.fault, &problem.detail);
        writeln!(out, "not whole: {}, line {line}: {fault}: {detail}", visible(&file))?;
        if report.lines == 0 && fault == Fault::MissingSegment && problem.file.exists() {
            writeln!(out, "hint: if older files were archived, give the first seq with --from")?;
        }
        return Ok(());
    }
    let Report { lines, seq, hash, .. } = report;
    let plural = if *lines == 1 { "" } else { "s" };
    writeln!(out, "whole: {lines} line{plural}, up to seq {seq} with hash {hash}")?;
    for recovery in &report.recoveries {
        let seq = recovery.seq;
        if let Some(bytes) = recovery.torn_bytes {
            writeln!(out, "note: seq {seq} seals {bytes} bytes of a write that was cut short")?;
        }
        if let Some(lost) = recovery.lost_seq {
            let loss = "was deleted, cut short or replaced while a gate was running";
            writeln!(out, "warning: seq {seq} records that a log up to seq {lost} {loss}")?;
        }
    }
    if report.unknown_count > 0 {
        let count = report.unknown_count;
        writeln!(out, "unknown: allowed calls with no recorded outcome: {count}; the latest:")?;
    }
    for call in report.unknown.iter().rev().take(SHOWN).rev() {
        let (tool, id) = (word(&call.tool), word(&call.id));
        writeln!(out, "  {:.0}  seq {}  {tool}  {id}", call.timestamp, call.seq)?;
    }
    Ok(())
}
