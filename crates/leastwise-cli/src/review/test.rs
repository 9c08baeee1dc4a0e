//! `leastwise test`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use leastwise::Code;
use leastwise::review::cases::{self, Report, Status};
use leastwise_core::text::visible;

use super::list_rules;
use crate::hook::{Host, hosts};
use crate::options::{Files, Identity};

#[derive(clap::Args)]
#[command(after_help = "Each line of a FILE is a call in JSON, with \"expect\": allow, ask, deny \
    or stop. Exits 1 on a miss, and 2 if a case is malformed or a file holds none.")]
pub struct Args {
    /// Files of cases
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Judge a coding agent's tools as its hook would, were it started here
    #[arg(long, value_parser = hosts())]
    host: Option<Host>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    identity: Identity,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = files.open_for_report(args.host)?;
    let report = cases::run(&gate, &args.identity.caller(), &args.files)?;
    let counts = [Status::Passed, Status::Missed, Status::Malformed].map(|one| report.count(one));
    let [passed, missed, malformed] = counts;
    if let Some(file) = &args.junit {
        fs_err::write(file, report.junit())?;
    }
    let mut out = io::stdout().lock();
    if args.json {
        let Report { suites, unreached } = &report;
        let json = serde_json::json!({
            "passed": passed, "missed": missed, "malformed": malformed,
            "suites": suites, "unreached": unreached,
        });
        writeln!(out, "{json}")?;
    } else {
        show(&report, &mut out)?;
        let cases = report.suites.iter().flat_map(|suite| &suite.cases);
        let mut answers = cases.filter(|case| case.status == Status::Missed).flat_map(|it| &it.got);
        let could_be_hosts = args.host.is_none() && gate.policy_unrecorded().is_for_hooks();
        if could_be_hosts && answers.any(|answer| answer.code == Code::UnknownTool) {
            writeln!(
                out,
                "For a coding agent's own tools, add --host, as in `--host claude-code`."
            )?;
        }
        let malformed =
            if malformed > 0 { format!(", {malformed} malformed") } else { String::new() };
        writeln!(out, "{passed} passed, {missed} missed{malformed}")?;
    }
    Ok(ExitCode::from(if malformed > 0 { crate::BAD_USAGE } else { u8::from(missed > 0) }))
}

fn show(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for suite in &report.suites {
        for case in &suite.cases {
            let Some(message) = case.message.as_deref().map(visible) else { continue };
            let place = format!("{}:{}", visible(&suite.file), case.line);
            match case.status {
                Status::Malformed => crate::warn(&format!("error: {place}: {message}")),
                _ => writeln!(out, "{place}: {}\n  {message}", visible(&case.name))?,
            }
        }
    }
    list_rules("No case reached:", &report.unreached, out)
}
