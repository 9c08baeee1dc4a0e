//! `leastwise init`: a first policy, the agents' hooks, and a gateway before each MCP server.

mod agents;
pub mod checkup;
mod credentials;
mod diff;
mod document;
mod draft;
mod gateway;
mod hooks;
mod journal;
mod plan;
mod proof;
mod server;
mod site;
mod transfer;
mod undo;

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::DirBuilderExt;
use std::process::ExitCode;

use anyhow::{Context, bail};
use leastwise_core::text::visible;

use crate::hook::Host;
use crate::options::Files;
use draft::Change;
use plan::Plan;
use site::Site;
use undo::Reversal;

#[derive(clap::Args)]
pub struct Args {
    /// Show the changes, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    /// Take back all that `init` has done, keeping later edits
    #[arg(long, conflicts_with_all = ["agents", "observe", "exec", "trust_project"])]
    undo: bool,
    /// Wire up this agent, found or not, and no other (repeatable)
    #[arg(long = "agent", value_name = "HOST", value_parser = crate::hook::hosts())]
    agents: Vec<Host>,
    /// Record what would be stopped and let it run; run again without this to enforce
    #[arg(long)]
    observe: bool,
    /// Have the hooks run allowed shell commands in the sandbox, except while observing
    #[arg(long)]
    exec: bool,
    /// Also take over the servers in files that the project's repository tracks
    #[arg(long)]
    trust_project: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let site = Site::new(files)?;
    let is_done = if args.undo { undo(&args, &site) } else { wire(&args, &site) }?;
    Ok(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn wire(args: &Args, site: &Site) -> anyhow::Result<bool> {
    let mut out = io::stdout();
    let plan = Plan::new(args, site)?;
    list(&mut out, "Found", &plan.found)?;
    let has_changes = !plan.draft.changes().is_empty();
    if has_changes {
        diff::show(&plan.draft, &mut out)?;
    }
    list(&mut out, "Servers", &plan.moved)?;
    list(&mut out, "Not moved", &plan.left)?;
    list(&mut io::stderr(), "Left untouched", &plan.faults)?;
    if !has_changes {
        writeln!(out, "Nothing to change.\n")?;
    }
    if args.dry_run {
        writeln!(out, "This was a dry run, so nothing was written.")?;
        return Ok(plan.faults.is_empty());
    }
    if has_changes {
        if !agrees(args)? {
            return Ok(false);
        }
        let _lock = lock(site)?;
        plan.draft.expect_unchanged()?;
        journal::record(&site.state, &plan.draft, &plan.notes)?;
        apply(plan.draft.changes()).context("stopped part way; `init --undo` takes it back")?;
        let backups = site.show(&journal::folder(&site.state));
        writeln!(
            out,
            "Done. Backups are in {}, for `leastwise init --undo`.\n",
            visible(&backups)
        )?;
    }
    let is_shown = proof::show(&plan.wired, site, args.observe, &mut out)?;
    list(&mut out, "Left for you", &plan.steps())?;
    Ok(is_shown && plan.faults.is_empty())
}

fn undo(args: &Args, site: &Site) -> anyhow::Result<bool> {
    let mut out = io::stdout();
    let runs = journal::runs(&site.state)?;
    if runs.is_empty() {
        writeln!(out, "Nothing to undo.")?;
        return Ok(true);
    }
    let Reversal { draft, kept, has_merged, .. } = Reversal::of(&runs, site)?;
    diff::show(&draft, &mut out)?;
    list(&mut out, "Kept", &kept)?;
    if args.dry_run {
        writeln!(out, "This was a dry run, so nothing was written.")?;
        return Ok(true);
    }
    if !agrees(args)? {
        return Ok(false);
    }
    let _lock = lock(site)?;
    draft.expect_unchanged()?;
    apply(draft.changes().into_iter().rev()).context("stopped part way; run this again")?;
    for run in &runs {
        run.forget(has_merged)?;
        // One that holds anything else stays.
        run.folders.iter().for_each(|folder| drop(std::fs::remove_dir(folder)));
    }
    writeln!(out, "Undone. Restart any agent that is running.")?;
    if has_merged {
        let backups = site.show(&journal::folder(&site.state));
        writeln!(out, "Later edits were kept. The earlier files stay in {}.", visible(&backups))?;
    }
    Ok(true)
}

fn apply<'d>(changes: impl IntoIterator<Item = &'d Change>) -> anyhow::Result<()> {
    changes.into_iter().try_for_each(Change::apply)
}

fn agrees(args: &Args) -> anyhow::Result<bool> {
    if args.yes {
        return Ok(true);
    }
    if !io::stdin().is_terminal() {
        bail!("nothing was changed, since there is no terminal to ask on; pass --yes to go ahead");
    }
    write!(io::stderr(), "Make these changes? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let agrees = matches!(&*answer.trim().to_lowercase(), "y" | "yes");
    if !agrees {
        writeln!(io::stdout(), "Nothing was changed.")?;
    }
    Ok(agrees)
}

/// Keeps a second run from writing between this one's check and its changes.
fn lock(site: &Site) -> anyhow::Result<std::fs::File> {
    let folder = journal::folder(&site.state);
    let lock = || {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let handle = std::fs::File::open(&folder)?;
        handle.lock().map(|()| handle)
    };
    lock().with_context(|| {
        format!("nothing was changed, since {} cannot be written", folder.display())
    })
}

fn list(out: &mut impl Write, heading: &str, lines: &[String]) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    writeln!(out, "{heading}:")?;
    lines.iter().try_for_each(|line| writeln!(out, "  {}", visible(line)))?;
    writeln!(out)
}
