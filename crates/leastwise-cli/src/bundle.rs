//! `leastwise bundle`, and polling on behalf of the commands that do not stay.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use leastwise::Gate;
use leastwise_core::text::visible;

use crate::options::Files;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if the server's bundle is refused or cannot be fetched.")]
pub struct Args {
    /// Print the revision as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = files.open_gate()?;
    let polled = gate.poll().inspect_err(|refusal| gate.record_refused_bundle(refusal));
    let policy = gate.policy();
    let revision = policy.engine_labels().iter().find_map(|label| label.revision.as_deref());
    let revision = revision.context("the policy names no `bundle` in `[engines]`")?;
    let text = match revision {
        _ if args.json => serde_json::json!({ "revision": revision }).to_string(),
        "" => "a bundle with no revision is in force".into(),
        _ => format!("revision {} is in force", visible(revision)),
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(if polled.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// For a command that a person runs, and that should not answer from an old bundle.
pub fn poll_if_due(gate: &Gate) {
    if gate.claim_poll()
        && let Err(refusal) = gate.poll()
    {
        crate::warn(&format!("leastwise: the last good bundle stays in force\n{refusal}"));
    }
}

/// For a hook, which keeps nobody waiting: a process of its own polls, if that is due.
pub fn poll_behind(gate: &Gate, policy_file: &Path) {
    if !gate.claim_poll() {
        return;
    }
    let started = std::env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        command.arg("bundle").arg("--policy").arg(policy_file).arg("--state").arg(gate.state_dir());
        command.arg("--root").arg(gate.policy_unrecorded().base()).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    });
    if let Err(error) = started {
        gate.report(&format!("cannot poll for the bundle: {error}"));
    }
}
