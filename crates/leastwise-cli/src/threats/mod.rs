//! `leastwise threats`

mod markdown;
mod terminal;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use leastwise_core::threats::escaped;

use crate::hook::{Host, hosts};
use crate::options::Files;
use terminal::Terminal;

#[derive(clap::Args)]
#[command(
    after_help = "Exits 1 if a tool is not ready or, with --against, if anything is newly granted. \
    It runs no tool, starts no server and records nothing."
)]
pub struct Args {
    /// Say instead what the policy grants that this older one did not
    #[arg(long, value_name = "OLD.toml", conflicts_with = "host")]
    against: Option<PathBuf>,
    /// Report on a coding agent's tools as its hook would judge them, were it started here
    #[arg(long, value_parser = hosts())]
    host: Option<Host>,
    /// Print the report as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = match args.against {
        Some(_) => files.open_gate().inspect(crate::bundle::poll_if_due)?,
        None => files.open_for_report(args.host)?,
    };
    let terminal = Terminal::new(crate::wants_colour(&io::stdout()));
    let (text, passes) = if let Some(old) = &args.against {
        let changes = gate.threats_against(old)?;
        let text = match (args.json, args.markdown) {
            (true, _) => escaped(&serde_json::to_string(&changes)?),
            (_, true) => markdown::changes(&changes),
            _ => terminal.changes(&changes),
        };
        (text, !changes.wider)
    } else {
        let report = gate.threats(None);
        let text = match (args.json, args.markdown) {
            (true, _) => escaped(&serde_json::to_string(&report)?),
            (_, true) => markdown::report(&report),
            _ => terminal.report(&report),
        };
        (text, report.ready)
    };
    writeln!(io::stdout(), "{}", text.trim_end())?;
    Ok(ExitCode::from(u8::from(!passes)))
}
