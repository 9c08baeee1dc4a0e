//! `leastwise mcp`: the gateway on standard input and output.

use std::process::ExitCode;

use crate::options::{Files, Identity};

#[derive(clap::Args)]
pub struct Args {
    /// Decide and record, but stop only identity, ownership and self-protection failures
    #[arg(long)]
    observe: bool,
    #[command(flatten)]
    identity: Identity,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let (gate, caller) = (files.open_gate_observing(args.observe)?, args.identity.caller());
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
