//! `leastwise audit verify`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use leastwise::audit::checkpoint::{self, PublicKey, SecretKey};
use leastwise::audit::{self, Copies, Fault, Mark, Replica, Report, Vouched};
use leastwise_core::text::visible;

use super::replicas::unreached;
use super::show::word;
use super::unless_closed;
use crate::warn;

/// How many unknown calls a person is shown.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Accept a log that begins at this seq, because older files were archived
    #[arg(long, value_name = "SEQ", default_value_t = 1)]
    from: u64,
    /// Also check the log against this file of lines from `audit checkpoint` (repeatable)
    #[arg(long = "checkpoint", value_name = "FILE")]
    checkpoints: Vec<PathBuf>,
    /// A public key from `audit key` (repeatable) [default: that of the state folder]
    #[arg(long = "key", value_name = "KEY", requires = "checkpoints")]
    keys: Vec<PublicKey>,
}

pub fn run(
    args: &Args,
    state: &Path,
    copies: Option<Copies>,
    json: bool,
) -> anyhow::Result<ExitCode> {
    // Marks are read first, so that none is ahead of the log that is then opened.
    let mut marks = checkpoints(args, state)?;
    if let Some(copies) = copies {
        marks.extend(anchors(&copies, state)?);
    }
    let report = audit::verify_against(state, args.from, marks)?;
    let mut out = io::stdout().lock();
    unless_closed(match json {
        true => writeln!(out, "{}", serde_json::to_string(&report)?),
        false => print(&report, &mut out),
    })?;
    Ok(if report.whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn checkpoints(args: &Args, state: &Path) -> anyhow::Result<Vec<Mark>> {
    let mut keys = args.keys.clone();
    if keys.is_empty() && !args.checkpoints.is_empty() {
        let own = SecretKey::read(&SecretKey::path_in(state));
        keys.push(own.context("give the checkpoints' public key with --key")?.public());
    }
    let files = args.checkpoints.iter().map(|file| checkpoint::read(file, &keys));
    Ok(files.collect::<io::Result<Vec<_>>>()?.concat())
}

fn anchors(copies: &Copies, state: &Path) -> io::Result<Vec<Mark>> {
    let marks = Replica::of(state)?.map(|replica| copies.marks(replica).map_err(unreached));
    let marks = marks.transpose()?.unwrap_or_default();
    if marks.is_empty() {
        warn("leastwise: the store has no anchor for this state folder; `serve` sets one");
    }
    Ok(marks)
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
    for (kind, vouched) in [("checkpoints", report.checkpoints), ("anchors", report.anchors)] {
        let Some(Vouched { matched, seq: up_to, archived }) = vouched else { continue };
        write!(out, "{kind}: {matched} matched")?;
        if matched > 0 {
            write!(out, ", up to seq {up_to}; lines since then: {}", seq.saturating_sub(up_to))?;
        }
        if archived > 0 {
            write!(out, "; not checked, being of archived lines: {archived}")?;
        }
        writeln!(out)?;
    }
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
