//! `leastwise completions` and `leastwise man`, both made from the command's own definition.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::Cli;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

#[derive(clap::Args)]
pub struct Pages {
    /// Write a page for each command into this folder, in place of printing one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn completions(args: Completions) -> anyhow::Result<ExitCode> {
    // The generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "leastwise", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man(args: Pages) -> anyhow::Result<ExitCode> {
    match args.out {
        None => Man::new(Cli::command().disable_help_subcommand(true)).render(&mut io::stdout())?,
        Some(folder) => {
            fs_err::create_dir_all(&folder)?;
            clap_mangen::generate_to(Cli::command(), &folder)
                .with_context(|| format!("cannot write in {}", folder.display()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
