//! `leastwise lint`

use std::io::{self, Write};
use std::process::ExitCode;

use leastwise::OpenError;
use leastwise_core::policy::{Diagnostics, SCHEMA};

use crate::options::Files;

#[derive(clap::Args)]
pub struct Args {
    /// Print each fault as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print the policy format's JSON Schema, for editors
    #[arg(long, conflicts_with = "json")]
    schema: bool,
    /// Print the Cedar schema of the policy's tools
    #[arg(long, conflicts_with_all = ["json", "schema"])]
    cedar_schema: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let mut out = io::stdout().lock();
    if args.schema {
        out.write_all(SCHEMA.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.cedar_schema {
        out.write_all(leastwise::engines::cedar_schema(&files.options()?)?.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let policy = match files.open_gate() {
        Ok(gate) => gate.policy(),
        Err(error) => match error.downcast_ref() {
            Some(OpenError::Invalid(faults)) if args.json => {
                print_json(&mut out, faults)?;
                return Ok(ExitCode::from(crate::BAD_USAGE));
            }
            _ => return Err(error),
        },
    };
    let warnings = policy.warnings();
    if args.json {
        print_json(&mut out, warnings)?;
        return Ok(ExitCode::SUCCESS);
    }
    let count = match warnings.0.len() {
        0 => String::new(),
        count => format!(", with {}", leastwise_core::text::counted(count as u64, "warning")),
    };
    if !count.is_empty() {
        crate::warn(&format!("{}\n", warnings.render(crate::wants_colour(&io::stderr()))));
    }
    writeln!(out, "{} is valid{count}", files.policy_file()?.display())?;
    Ok(ExitCode::SUCCESS)
}

fn print_json(out: &mut impl Write, faults: &Diagnostics) -> anyhow::Result<()> {
    for fault in &faults.0 {
        writeln!(out, "{}", serde_json::to_string(fault)?)?;
    }
    Ok(())
}
