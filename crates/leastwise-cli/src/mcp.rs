//! `leastwise mcp`: the gateway on standard input and output.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use leastwise::{Gate, places};
use leastwise_core::flow::{Conversation, Notes};
use leastwise_core::text::quote;

use crate::hook::trust::Trust;
use crate::hook::wiring;
use crate::options::{self, Files, Identity};

#[derive(clap::Args)]
pub struct Args {
    /// Decide and record, but stop only identity, ownership and self-protection failures
    #[arg(long)]
    observe: bool,
    /// Serve only this standalone server, with the policy rooted at the project as for a hook
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Keep data flow's memory under this name, apart from the user's other calls
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// What the user asked for, for data flow
    #[arg(long, value_name = "TEXT", requires = "task")]
    prompt: Option<String>,
    #[command(flatten)]
    identity: Identity,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let gate = match &args.server {
        Some(name) => open_for_server(name, args.observe, files)?,
        None => files.open_gate_observing(args.observe)?,
    };
    let mut caller = args.identity.caller();
    if let Some(name) = &args.task {
        caller.conversation = Conversation::Named(format!("task {name}"));
    }
    if let Some(prompt) = &args.prompt {
        gate.tell(&caller, &Notes::of_prompt(prompt))?;
    }
    if let Err(refusal) = gate.policy().check_profile(&caller) {
        crate::warn(&format!("leastwise: every call will be denied: {}", refusal.reason));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(leastwise_gateway::mcp::serve_stdio(gate, caller));
    // A read of standard input cannot be interrupted, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    served?;
    Ok(ExitCode::SUCCESS)
}

/// An agent starts this in whatever project it works in, so that project's policy only narrows.
fn open_for_server(name: &str, observing: bool, files: &Files) -> anyhow::Result<Gate> {
    let policy = files.policy.clone().or_else(places::own_policy);
    let policy = policy.context("there is no home folder; pass --policy FILE")?;
    let mut trust = Trust::in_project(files, policy, &std::env::current_dir()?)?;
    trust.layers.observing = observing;
    trust.layers.server = Some(name.into());
    trust.layers.protected.extend(places::home().iter().flat_map(|home| wiring::moved_files(home)));
    let gate = options::speaking(trust.open()?, observing);
    let (file, name) = (trust.options.policy.display(), quote(name));
    ensure!(
        !gate.policy().servers().is_empty(),
        "{file} has no server {name} with `standalone = true`"
    );
    Ok(gate)
}
