//! `run_shell`.

use leastwise::{Gate, Permit};

use super::Failure;

pub async fn run(_gate: &Gate, _permit: &Permit) -> Result<String, Failure> {
    Err(Failure::Failed("run_shell needs the sandbox".into()))
}
