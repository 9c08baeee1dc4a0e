//! `leastwise pins`: shows changed tool definitions, and accepts them.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use leastwise::Json;
use leastwise::audit::Log;
use leastwise::pins::{Change, Definition, Pins};
use leastwise_core::text::{quote, visible};
use similar::TextDiff;

use crate::options::Files;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print each change as a line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Pin the definitions that `leastwise pins` showed under these ids
    Accept {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = files.open_queue()?;
    let state = gate.state_dir();
    // Gates with a store keep no pins of their own in the state folder.
    let pins = gate.shared_pins().unwrap_or_else(|| Pins::new(state));
    let (changes, faults) = pins.changes().context("cannot read the pins")?;
    for fault in &faults {
        crate::warn(&format!("error: cannot read {}", visible(&fault.to_string())));
    }
    let mut out = io::stdout().lock();
    match args.command {
        Some(Command::Accept { ids }) => {
            accept(&pins, &changes, ids, &Log::new(state), &mut out)?;
            return Ok(ExitCode::SUCCESS);
        }
        None if args.json => changes.iter().try_for_each(|change| show_json(change, &mut out))?,
        None if changes.is_empty() && faults.is_empty() => {
            writeln!(out, "No pinned tool in {} has changed.", crate::approvals::place(&gate))?;
        }
        None => show(&changes, &mut out)?,
    }
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn accept(
    pins: &Pins,
    changes: &[Change],
    mut ids: Vec<String>,
    log: &Log,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let stale = |id: &str| {
        format!(
            "no change has the id {}; run `leastwise pins` to see them as they are now",
            quote(id)
        )
    };
    ids.sort();
    ids.dedup();
    let find = |id: &String| changes.iter().find(|c| c.id == *id).with_context(|| stale(id));
    for change in ids.iter().map(find).collect::<Result<Vec<_>, _>>()? {
        ensure!(pins.accept(change, log).context("cannot accept the change")?, stale(&change.id));
        writeln!(out, "Accepted {}.", subject(change))?;
    }
    Ok(())
}

fn show(changes: &[Change], out: &mut impl Write) -> io::Result<()> {
    for change in changes {
        writeln!(out, "{}: {} changed at {:.0}", change.id, subject(change), change.seen)?;
        writeln!(out, "policy: {}\n{}", visible(&change.scope.policy), diff(change))?;
    }
    let ids: Vec<_> = changes.iter().map(|change| change.id.as_str()).collect();
    if !ids.is_empty() {
        writeln!(out, "A changed tool is hidden and denied. To trust all of these:")?;
        writeln!(out, "  leastwise pins accept {}", ids.join(" "))?;
    }
    Ok(())
}

fn show_json(change: &Change, out: &mut impl Write) -> anyhow::Result<()> {
    let mut line = serde_json::to_value(change)?;
    if let Some(members) = line.as_object_mut() {
        members.insert("diff".into(), diff(change).into());
    }
    // In ASCII, so that nothing in it is invisible or acts on a terminal.
    let mut text = String::new();
    for unit in line.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => text.push(byte.into()),
            _ => write!(text, "\\u{unit:04x}")?,
        }
    }
    Ok(writeln!(out, "{text}")?)
}

fn subject(change: &Change) -> String {
    let user = change.scope.principal.as_ref().and_then(|owner| owner.user.as_deref());
    let whose = user.map(|user| format!(" for {}", quote(user))).unwrap_or_default();
    format!("the tool {} of the server {}{whose}", quote(&change.tool), quote(&change.scope.server))
}

fn diff(change: &Change) -> String {
    let (pinned, offered) = (lines(&change.pinned), lines(&change.offered));
    if pinned == offered {
        return "(only a redacted secret differs)\n".into();
    }
    let mut config = TextDiff::configure();
    let diff = config.timeout(std::time::Duration::from_secs(1)).diff_lines(&pinned, &offered);
    diff.unified_diff().header("pinned", "offered").to_string()
}

/// A line for each member, and for each line of a description.
fn lines(definition: &Definition) -> String {
    let parsed = Json::parse(&definition.text).ok();
    let pretty = parsed.and_then(|json| serde_json::to_string_pretty(&json).ok());
    let mut shown = String::new();
    for line in pretty.as_ref().unwrap_or(&definition.text).lines() {
        for (index, piece) in line.split_inclusive("\\n").enumerate() {
            shown.extend([if index == 0 { "" } else { "      | " }, &visible(piece), "\n"]);
        }
    }
    shown
}
