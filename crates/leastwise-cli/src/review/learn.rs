//! `leastwise learn`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use leastwise::review::PolicyText;
use leastwise::review::learn::{self, Count, Grant, Proposal, Totals};
use leastwise_core::text::{counted, quote, visible};
use similar::TextDiff;

use super::{Log, list_rules, warn_of};
use crate::options::{Files, Identity};

/// Of the calls that would still not pass. `--json` has them all.
const SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Learns from calls that ran under --observe or that a person approved. \
    If the log holds no call of this policy, it starts the policy's servers and drafts their tools.")]
pub struct Args {
    #[command(flatten)]
    log: Log,
    /// Write the proposal to the policy file
    #[arg(long)]
    apply: bool,
    /// Also propose grants that amount to running anything, such as `python -c`
    #[arg(long)]
    broad: bool,
    /// Draft entries for the servers' undeclared tools, whatever the log holds
    #[arg(long, conflicts_with_all = ["log", "since", "broad"])]
    draft: bool,
    /// Print the proposal as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    identity: Identity,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let policy = PolicyText::open(&files.whole_policy()?.options()?)?;
    let selection = args.log.selection();
    let learned = (!args.draft).then(|| learn::propose(&policy, &selection, args.broad));
    let learned = learned.transpose().context("cannot learn from the log")?;
    learned.iter().for_each(|learned| warn_of(&learned.reading));
    let is_chosen = selection.log.is_some() || selection.since.is_some();
    let (proposal, faults) = match learned.filter(|learned| is_chosen || learned.calls.logged > 0) {
        Some(learned) => (learned, Vec::new()),
        None => draft(&policy, files, &args.identity)?,
    };
    faults.iter().for_each(|fault| crate::warn(&format!("error: {}", visible(fault))));

    let is_applied = args.apply && !proposal.grants.is_empty();
    if is_applied {
        let fault = || format!("cannot write {}", policy.path().display());
        policy.replace(&proposal.text).with_context(fault)?;
    }
    let name = policy.path().file_name().unwrap_or_default().to_string_lossy();
    let diff = TextDiff::from_lines(policy.text(), &proposal.text);
    let diff = diff.unified_diff().context_radius(1).header(&name, &name).to_string();
    let mut out = io::stdout().lock();
    if args.json {
        let mut json = serde_json::to_value(&proposal)?;
        if let Some(members) = json.as_object_mut() {
            members.extend([("diff".into(), diff.into()), ("applied".into(), is_applied.into())]);
        }
        writeln!(out, "{json}")?;
    } else {
        diff.lines()
            .try_for_each(|line| writeln!(out, "{}", visible(&line.replace('\t', "    "))))?;
        show(&proposal, &mut out)?;
        match (proposal.grants.is_empty(), is_applied) {
            (true, _) => writeln!(out, "There is nothing to add.")?,
            (_, true) => writeln!(out, "Wrote {}.", visible(&policy.path().to_string_lossy()))?,
            _ => writeln!(out, "Nothing was changed. Add --apply to write this.")?,
        }
    }
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn draft(
    policy: &PolicyText,
    files: &Files,
    identity: &Identity,
) -> anyhow::Result<(Proposal, Vec<String>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (gate, caller) = (files.open_gate()?, identity.caller());
    let (listed, faults) = runtime.block_on(leastwise_gateway::mcp::survey(gate, &caller));
    Ok((learn::draft(policy, &listed)?, faults))
}

fn show(proposal: &Proposal, out: &mut impl Write) -> io::Result<()> {
    if !proposal.grants.is_empty() {
        writeln!(out)?;
        evidence(&proposal.grants, out)?;
        writeln!(out)?;
    }
    if !proposal.remaining.is_empty() {
        writeln!(out, "Would still not pass:")?;
        for one in proposal.remaining.iter().take(SHOWN) {
            writeln!(out, "  {} ({})", visible(&one.excerpt.call), evidence_of(one.count))?;
            let rule = one.rule.as_ref().map(|rule| format!(" ({})", visible(rule)));
            writeln!(
                out,
                "    {}: {}{}",
                one.decision,
                visible(&one.reason),
                rule.unwrap_or_default()
            )?;
            writeln!(out, "    not proposed: {}", visible(&one.why))?;
        }
        if let Some(more @ 1..) = proposal.remaining.len().checked_sub(SHOWN) {
            writeln!(out, "  and {more} more, which --json lists")?;
        }
        writeln!(out)?;
    }
    let Totals { logged, wanted, passing, barred, denied } = proposal.calls;
    if !proposal.unused.is_empty() {
        let heading = format!("Never used in {}:", counted(logged, "decision"));
        list_rules(&heading, &proposal.unused, out)?;
        writeln!(out)?;
    }
    if logged == 0 {
        writeln!(
            out,
            "No call was learned from. To gather some, run `hook`, `mcp` or `serve` with --observe."
        )?;
    } else if wanted == 0 {
        writeln!(out, "The policy stops no call that was observed or approved.")?;
    } else {
        let wanted = counted(wanted, "observed or approved call");
        writeln!(
            out,
            "The policy stops {wanted}. Judged again under this proposal, {passing} would pass."
        )?;
    }
    if barred > 0 {
        writeln!(out, "Still stopped, as rejected or unanswered: {}.", counted(barred, "call"))?;
    }
    if denied > 0 {
        writeln!(
            out,
            "Not learned from, as denied without --observe: {}.",
            counted(denied, "call")
        )?;
    }
    Ok(())
}

fn evidence(grants: &[Grant], out: &mut impl Write) -> io::Result<()> {
    let width = grants.iter().map(|grant| grant.pattern.chars().count()).max().unwrap_or(0).min(40);
    for Grant { verb, pattern, count, distinct, examples, warning, .. } in grants {
        let example = examples.first().filter(|_| *distinct > 1).map(|example| quote(example));
        let spread = example.map(|example| format!(": {example} and {} more", distinct - 1));
        let (pattern, count) = (visible(pattern), evidence_of(*count));
        writeln!(out, "  {verb:6}  {pattern:width$}  {count}{}", spread.unwrap_or_default())?;
        if let Some(warning) = warning {
            writeln!(out, "          warning: {}", visible(warning))?;
        }
    }
    Ok(())
}

fn evidence_of(count: Count) -> String {
    match count {
        Count { observed: 0, approved: 0 } => "listed by its server".into(),
        Count { observed, approved: 0 } => format!("{observed} observed"),
        Count { observed: 0, approved } => format!("{approved} approved"),
        Count { observed, approved } => format!("{observed} observed, {approved} approved"),
    }
}
