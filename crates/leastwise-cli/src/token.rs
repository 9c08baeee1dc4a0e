//! `leastwise token`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use leastwise::Caller;
use leastwise::identity::SigningKey;
use leastwise_core::text::quote;
use secrecy::ExposeSecret;

use crate::options::{Files, Identity, duration};

#[derive(clap::Args)]
#[command(after_help = "Any `serve` that shares the state folder accepts the token. With \
    --profile, it works for that profile alone.")]
pub struct Args {
    /// How long the token lasts, such as 15m, 8h or 30d
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    ttl: Duration,
    /// The agent that will hold the token
    #[arg(long)]
    agent: Option<String>,
    /// Print the token with its id and expiry, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    identity: Identity,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let mut caller = args.identity.caller();
    caller.principal.agent = args.agent;
    check(&caller)?;
    let now = Timestamp::now();
    let expires =
        now.checked_add(args.ttl)?.min(caller.principal.valid_until.unwrap_or(Timestamp::MAX));
    ensure!(expires > now, "--valid-until is in the past");
    let minted = SigningKey::open(&files.state_dir()?)?.mint(&caller, expires)?;
    let token = minted.token.expose_secret();
    if args.json {
        let id = minted.serial.id.to_string();
        writeln!(
            io::stdout(),
            "{}",
            serde_json::json!({"token": token, "id": id, "expires": expires})
        )?;
    } else {
        writeln!(io::stdout(), "{token}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// An empty value is usually an unset shell variable.
fn check(caller: &Caller) -> anyhow::Result<()> {
    let who = &caller.principal;
    let values = [
        ("user", &who.user),
        ("tenant", &who.tenant),
        ("agent", &who.agent),
        ("profile", &caller.profile),
    ];
    for (flag, value) in values {
        ensure!(value.as_deref() != Some(""), "--{flag} is empty");
    }
    if let Some(scope) = who.scopes.iter().find(|scope| scope.is_empty() || scope.contains(' ')) {
        bail!("{} is not one scope; repeat --scope for each", quote(scope));
    }
    Ok(())
}
